"""Metrics of decisions that are left to chance, from the counts that are expected.

Entry e of a tally becomes entries e * decisions + 0, 1, …, one for each decision, which share out
its rows and its mass. So every group keeps its size, and any expression binds to the result as it
does to decisions that were made. A rate is the ratio of two expected sums.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.buckets import variance
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.tally import WEIGHT, WEIGHT_SQUARED
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.categories import Categories


@frozen(eq=False)
class ChanceTally:
    """A tally whose decisions are yet to be drawn.

    To try many chances, bind an expression to `even` once and give the formula their `masses`.
    """

    tallied: LabelledTally
    decisions: int

    @cached_property
    def even(self) -> LabelledTally:
        """Every decision is equally likely, so every rate that can be defined is."""
        return self.under(np.full((self.decisions, len(self.tallied.tally)), 1 / self.decisions))

    def under(self, chances: Floats) -> LabelledTally:
        """The tally to expect, given each decision's chance on each entry [decisions, entries]."""
        tally = self.tallied.tally
        entry, decision = np.divmod(np.arange(len(tally) * self.decisions), self.decisions)
        axes = {name: categories[entry] for name, categories in tally.axes.items()}
        axes[DECISION] = Categories.numbered(decision, self.decisions + 1)
        whole = {**tally.sums, WEIGHT: tally.mass}
        if self.tallied.repeated and tally.buckets:
            # A bucket's decisions are not known, so each entry only keeps its number of people.
            whole[WEIGHT_SQUARED] = np.maximum(variance(tally.buckets.mass), tally.squares)
        sums = {
            name: (chances * values).T.ravel() for name, values in whole.items() if values.ndim == 1
        }
        # Rows stay whole: rounding their running total loses none of them.
        ends = chances[:-1].cumsum(axis=0) * tally.rows
        if tally.rows.dtype.kind != "f":
            ends = np.rint(ends).astype(np.int64)
        rows = np.diff(ends, axis=0, prepend=0, append=[tally.rows]).T.ravel()
        peaks = {name: values[entry] for name, values in tally.peaks.items()}
        return replace(
            self.tallied,
            tally=replace(tally, axes=axes, rows=rows, sums=sums, peaks=peaks, buckets=None),
            knots=self.tallied.knots or {},
        )

    def masses(self, chances: Floats) -> Floats:
        """The masses [entries * decisions] that chances [decisions, entries] give to `even`."""
        return (chances * self.tallied.tally.mass).T.ravel()

    def masses_of_rows(self, entry: Ints) -> Callable[[Floats, Floats], Floats]:
        """Like `masses`, where the chances differ among the rows of an entry.

        `entry` is [rows]. The function takes the rows' weights [rows] and their chances
        [decisions, rows].
        """
        slots = (
            entry.astype(np.intp) * self.decisions + np.arange(self.decisions)[:, None]
        ).ravel()
        size = len(self.tallied.tally) * self.decisions

        def masses(weights: Floats, chances: Floats) -> Floats:
            return np.asarray(np.bincount(slots, (chances * weights).ravel(), size), np.float64)

        return masses
