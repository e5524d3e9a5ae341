"""The oracle's rows, held in memory in an order that does not depend on the file's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.methods.postshift.sides import Side
from fairpost.methods.postshift.solver.choose import BLOCKS
from fairpost.methods.postshift.solver.oracle import Metric
from fairpost.metrics.binding import bind
from fairpost.metrics.explain import reason, spoilt_by_some_groups
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LABEL, LabelledTally
from fairpost.metrics.language import Expression
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.policies import lottery
from fairpost.policies.kinds.plug_in import single_precision
from fairpost.tables.arrays import Floats, Hashes, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.keys import fingerprints, mix
from fairpost.tables.roles import Roles
from fairpost.tables.sample import row_identity
from fairpost.tables.scan import attempt, merge
from fairpost.tables.source import Source

MAX_ROWS = 1_000_000
_ROW = " row"


@dataclass(frozen=True)
class Trusted:
    """Every array is in the canonical order."""

    source: Source
    roles: Roles
    batches: Sequence[Batch]  # in the file's order, less any skipped rows
    order: Ints  # [rows]: their places in the batches, end to end
    entry: Ints  # [rows]: their entries in the evidence, which has one for each row
    tallied: LabelledTally
    lots: Hashes  # [rows]: the keys' fingerprints, or stand-ins where the oracle has no key

    @classmethod
    def read(
        cls, side: Side, using: Sequence[str], features: Sequence[Feature], smallest: int
    ) -> Trusted:
        """`smallest` is --min-group-size."""
        source, roles, batches, counts, start = side.source, side.roles, [], [], 0
        plan = TallyPlan.of(source, roles, side.expressions, [*side.groups, *using], smallest)
        for whole in source.batches(None):
            batch, counted = attempt(partial(_count, plan, features, start), whole)
            batches.append(batch)
            counts.append(counted)
            if (start := start + len(batch)) > MAX_ROWS:
                raise FairpostError(
                    f"{source.name}: an oracle holds at most {MAX_ROWS:,} rows. Sample it."
                )
        tallied = plan.finish(merge(counts))
        if not tallied.tally.mass.any():
            raise FairpostError(f"{source.name} has no rows. The oracle needs some.")
        entry = np.argsort(tallied.tally.codes(_ROW))
        identity = np.concatenate([_identity(roles, features, batch) for batch in batches])
        cell = tallied.tally.groups(_cell_axes(tallied))[0][entry]
        # By label first, so that dealing the rows out gives each fold its share of a rare class.
        order = np.lexsort((cell, identity, tallied.tally.codes(LABEL)[entry]))
        lots = identity[order] if roles.key else mix(np.arange(start, dtype=np.uint64))
        return cls(source, roles, batches, order, entry[order], tallied, lots)

    def gather(self, read: Callable[[Batch], Any]) -> Floats:
        """[..., rows], from a function that gives that for a batch."""
        joined = np.concatenate([read(batch) for batch in self.batches], axis=-1)
        return np.ascontiguousarray(joined[..., self.order])

    @property
    def mass(self) -> Floats:
        """[rows]"""
        return self.tallied.tally.mass[self.entry]

    def blocks(self) -> Ints:
        """[rows]: dealt in turn, except that one key's rows stay together."""
        _, first, key = np.unique(self.lots, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[key] % BLOCKS

    def metric_of(self, expression: Expression, sign: int) -> Callable[[Floats], Metric]:
        """The expression as a function of chances, for any masses [rows]; `sign` -1 minimizes."""
        tally, classes = self.tallied.tally, len(self.roles.classes or ())
        axes = _cell_axes(self.tallied)
        crossed = tally.marginal(axes).crossed(DECISION, classes)
        # Crossing counts each row once for every class.
        smallest = self.tallied.min_group_size * classes
        formula = bind(expression, replace(self.tallied, tally=crossed, min_group_size=smallest))
        if DECISION not in formula.axes:
            raise FairpostError(
                f"{quote(expression.text)} does not depend on the decisions, so no policy can "
                "change it. Use a metric such as accuracy, gmean or macro_f1."
            )
        if np.isnan(formula.value()):
            way_out = "use another metric"
            if spoilt_by_some_groups(formula):
                way_out = "leave small groups out with --min-group-size"
            raise FairpostError(
                f"{self.source.name}: {quote(expression.text)} is undefined: {reason(formula)}. "
                f"Add oracle rows, or {way_out}."
            )
        cell = tally.groups(axes)[0][self.entry]
        entries = (cell * classes + np.arange(classes)[:, None]).ravel().astype(np.intp)

        def metric(mass: Floats, chances: Floats) -> float:
            decided = np.bincount(entries, (chances * mass).ravel(), len(crossed))
            return sign * formula.value(decided.astype(np.float64, copy=False))

        return lambda mass: partial(metric, mass)

    def judged(self, before: Floats, after: Floats, seed: int) -> LabelledTally:
        """The evidence of two classifiers' chances [classes, rows], decided by the lottery."""
        tally = self.tallied.tally
        axes = {axis: tally.axes[axis] for axis in _cell_axes(self.tallied)}
        for axis, chances in ((BEFORE, before), (DECISION, after)):
            decisions = np.empty(len(tally), np.intp)
            decisions[self.entry] = lottery.pick(chances, lottery.draws(self.lots, seed))
            axes[axis] = Categories.numbered(decisions, len(chances) + 1)
        return replace(self.tallied, tally=tally.regrouped(axes))


def _count(plan: TallyPlan, features: Sequence[Feature], start: int, batch: Batch) -> Counted:
    # Every column is read here, so that --skip-invalid leaves a bad row out of all that follows.
    _identity(plan.roles, features, batch)
    place = Categories.numbered(start + np.arange(len(batch)), 1 << 31)
    return plan.count(batch, {}, axes_too={_ROW: place})


def _identity(roles: Roles, features: Sequence[Feature], batch: Batch) -> Hashes:
    assert roles.scores
    contents = single_precision(roles.scores, batch).T, feature_matrix(features, batch)
    return fingerprints(batch, roles.key) if roles.key else row_identity(*contents)


def _cell_axes(tallied: LabelledTally) -> list[str]:
    return [axis for axis in tallied.tally.axes if axis != _ROW]
