"""The oracle's rows, held in memory in an order that does not depend on the file's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.methods.postshift.gather.sides import Side
from fairpost.methods.postshift.solver.choose import BLOCKS
from fairpost.methods.postshift.solver.oracle import CellMetric
from fairpost.methods.postshift.solver.rows import ScoredRows
from fairpost.metrics.binding import bind
from fairpost.metrics.chances import ChanceTally
from fairpost.metrics.explain import reason, spoilt_by_some_groups
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LABEL, LabelledTally
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.names import canonical
from fairpost.policies import lottery
from fairpost.policies.basis import Basis
from fairpost.policies.kinds.plug_in import single_precision
from fairpost.tables.arrays import Floats, Hashes, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.folds import row_units, stratified_folds
from fairpost.tables.keys import fingerprints
from fairpost.tables.sample import row_identity
from fairpost.tables.scan import attempt, merge

MAX_ROWS = 1_000_000
_ROW = " row"  # the axis that gives each row an entry of its own


@frozen
class OracleRows:
    side: Side
    batches: Sequence[Batch]  # in the file's order, less any skipped rows
    order: Ints  # [rows]: their places in the batches, end to end
    entry: Ints  # [rows]: their entries in the tally
    tallied: LabelledTally
    cell: Ints  # [rows]: their entries in `cells`
    cells: ChanceTally  # as `tallied`, with the rows that a metric cannot tell apart in one entry
    units: Hashes  # [rows]: the keys' fingerprints, or stand-ins where the oracle has no key

    @classmethod
    def read(
        cls, side: Side, using: Sequence[str], features: Sequence[Feature], minimum: GroupMinimum
    ) -> OracleRows:
        source, roles, start = side.source, side.roles, 0
        plan = TallyPlan.of(source, roles, side.expressions, [*side.groups, *using], minimum)

        def count(batch: Batch) -> tuple[Hashes, Counted]:
            # Every column is read here, so that --skip-invalid drops a bad row for good.
            contents = single_precision(roles.scores, batch).T, feature_matrix(features, batch)
            identity = fingerprints(batch, roles.key) if roles.key else row_identity(*contents)
            place = Categories.numbered(start + np.arange(len(batch)), 1 << 31)
            return identity, plan.count(batch, axes_too={_ROW: place}, by_person=True)

        parts = []
        for whole in source.batches(None):
            batch, found = attempt(count, whole)
            parts.append((batch, *found))
            if (start := start + len(batch)) > MAX_ROWS:
                raise FairpostError(
                    f"{source.name}: an oracle holds at most {MAX_ROWS:,} rows. Sample it."
                )
        batches, identities, counts = zip(*parts, strict=True)
        tallied = plan.finish(merge(counts))
        tally, identity = tallied.tally, np.concatenate(identities)
        if not tally.mass.any():
            raise FairpostError(f"{source.name} has no rows. The oracle needs some.")
        entry, axes = np.argsort(tally.codes(_ROW)), [axis for axis in tally.axes if axis != _ROW]
        cell = tally.groups(axes)[0][entry]
        cells = ChanceTally(replace(tallied, tally=tally.marginal(axes)), len(roles.classes))
        for expression in side.expressions:
            bind(expression, cells.even)  # a slip in it is refused even if no report is made
        order = np.lexsort((cell, identity, tally.codes(LABEL)[entry]))
        units = identity[order] if roles.key else row_units(identity[order])
        return cls(side, batches, order, entry[order], tallied, cell[order], cells, units)

    def _joined(self, read: Callable[[Batch], Any]) -> Floats:
        """Gives [..., rows], from a function that gives that for a batch."""
        joined = np.concatenate([read(batch) for batch in self.batches], axis=-1)
        return np.ascontiguousarray(joined[..., self.order])

    def points(self, features: Sequence[Feature]) -> Floats:
        """The features' standardized values [rows, width]."""
        return self._joined(lambda batch: feature_matrix(features, batch).T).T

    def value_counts(self, column: str) -> Counter[str]:
        return self.tallied.tally.axes[canonical(column)].rows_by_spelling()

    def scored(self, basis: Basis) -> ScoredRows:
        scores = self._joined(partial(single_precision, self.side.roles.scores))
        functions = self._joined(lambda batch: basis.matrix(basis.evaluate(batch)))
        rows = ScoredRows.of(scores, functions, self.tallied.tally.mass[self.entry])
        return replace(rows, people=np.unique(self.units, return_inverse=True)[1])

    def labels(self) -> Ints | None:
        """The class codes [rows], with one past the last for a row without; None if none has."""
        roles = replace(self.side.roles, label=self.side.roles.label or self.side.command_label)
        try:
            labels = self._joined(roles.labels).astype(np.intp)
        except FairpostError:  # a command may keep anything in that column
            return None
        return labels if (labels < len(roles.classes)).any() else None

    def blocks(self) -> Ints:
        """Each row's block [rows]. The blocks share out every class, however rare."""
        return stratified_folds(self.units, self.tallied.tally.codes(LABEL)[self.entry], BLOCKS)

    def objective(self, sign: int) -> CellMetric:
        """The first expression times `sign`, which is -1 where it is to be minimized."""
        expression = self.side.expressions[0]
        formula = bind(expression, self.cells.even)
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
                f"{self.side.source.name}: {quote(expression.text)} is undefined: "
                f"{reason(formula)}. Add oracle rows, or {way_out}."
            )
        return CellMetric(
            self.cells.masses_of_rows(self.cell),
            lambda masses: sign * formula.values(masses)[0],
            self.tallied.tally.mass[self.entry],
        )

    def decided(self, before: Floats, after: Floats, seed: int) -> LabelledTally:
        """The tally of the decisions that the lottery draws from two sets of chances."""
        tally, draws = self.tallied.tally, lottery.draws(self.units, seed)
        axes = {axis: values for axis, values in tally.axes.items() if axis != _ROW}
        for axis, chances in ((BEFORE, before), (DECISION, after)):
            decisions = np.empty(len(tally), np.intp)
            decisions[self.entry] = lottery.pick(chances, draws)
            axes[axis] = Categories.numbered(decisions, len(chances) + 1)
        return replace(self.tallied, tally=tally.regrouped(axes))
