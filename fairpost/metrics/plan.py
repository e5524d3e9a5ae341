"""What a set of expressions needs counted, and the counting of a batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics import labelled_tally as axes
from fairpost.metrics.amount_sums import AmountPlan, summed_by
from fairpost.metrics.amounts import DECISIONS
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.conditions import Beyond, OfDecision
from fairpost.metrics.contents import (
    decision_tests_in,
    group_columns_in,
    metrics_in,
    names_decision,
    tests_in,
)
from fairpost.metrics.estimates import Pieces
from fairpost.metrics.flag_tests import flag_axes
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import ByGroup, Expression, Metric, walk
from fairpost.metrics.magnitudes import magnitudes
from fairpost.metrics.minimum import NO_MINIMUM, GroupMinimum
from fairpost.metrics.score_counts import ScoreCounts
from fairpost.metrics.shorthands import for_task
from fairpost.metrics.tally import Tally
from fairpost.names import canonical, distinct
from fairpost.tables.arrays import Floats, Hashes
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Classes
from fairpost.tables.folds import batch_units, place_units
from fairpost.tables.grid import Distinct, Grid
from fairpost.tables.groupings import group_axis
from fairpost.tables.keys import people
from fairpost.tables.roles import Roles
from fairpost.tables.sample import row_identity
from fairpost.tables.scan import scan
from fairpost.tables.shares import GroupColumns
from fairpost.tables.source import Source

LABEL_BINS = 20
UNLABELLED = ("average", "std")  # what a report gives of numbers that no label judges

Counted = tuple[Tally, ...]  # the main tally, then those of each ranking
_Measured = tuple[dict[str, Categories], dict[str, Floats]]  # axes and sums, both [rows]


@frozen
class TallyPlan:
    roles: Roles
    columns: tuple[str, ...]  # the group columns
    tests: tuple[Beyond, ...]
    others: Mapping[str, bool]  # further decision columns: may they spell the classes otherwise?
    scores: ScoreCounts
    label_grid: Grid | None  # in a regression
    minimum: GroupMinimum
    marks: Mapping[str, Callable[[Batch], Categories]] = field(default_factory=dict)  # more axes
    decision_tests: Sequence[OfDecision] = ()
    groupings: Mapping[str, GroupColumns] = field(default_factory=dict)  # by canonical name
    averaged: frozenset[str] = frozenset()  # the axes over whose groups a mean is taken
    amounts: AmountPlan = field(default_factory=AmountPlan)
    paired: bool = False  # with other tallies of the same rows, so its buckets are kept

    @classmethod
    def of(
        cls,
        source: Source,
        roles: Roles,
        expressions: Sequence[Expression],
        groups: Sequence[str] = (),
        minimum: GroupMinimum = NO_MINIMUM,
        judged: str | None = None,
        *,
        binned: bool = True,
    ) -> TallyPlan:
        """Ranking metrics and regressions take a pass here, to place their bins.

        `judged` is the file's column of decisions, where those are not made by the run.
        Unless `binned`, the caller places the rankings' bins.
        """
        for expression in expressions:
            _refuse_ambiguous_decision(expression, source, judged)
        expressions = [for_task(expression, roles.classes) for expression in expressions]
        metrics = metrics_in(expressions)
        for expression in expressions:
            for metric in metrics_in([expression]):
                _check_fit(expression, metric, roles, source)
        orders = [test for test in tests_in(expressions) if isinstance(test, Beyond)]
        others = {source.column(m.of_column): True for m in metrics if m.of_column}
        others |= {source.column(m.against): False for m in metrics if m.against}
        summed = [
            [pair for m in metrics_in([e]) if m.amount for pair in summed_by(m.name, m.amount)]
            for e in expressions
        ]
        labels = None if roles.classes else _distinct_labels(source, roles)
        if labels and not len(labels.values):  # so a report has only the decisions to show
            summed += [summed_by(name, DECISIONS) for name in UNLABELLED]
        return cls(
            roles,
            tuple(map(source.column, distinct([*groups, *group_columns_in(expressions)]))),
            tuple({test.axis: test for test in orders}.values()),
            others,
            ScoreCounts.of(source, roles, metrics, binned=binned),
            labels.grid(LABEL_BINS) if labels else None,
            minimum,
            marks=flag_axes(expressions, source.reading.groupings),
            groupings=source.reading.groupings,
            averaged=frozenset(map(canonical, _averaged_columns(expressions))),
            decision_tests=tuple(dict.fromkeys(decision_tests_in(expressions))),
            amounts=AmountPlan.of(source, summed),
        )

    def group_axes(self, batch: Batch) -> dict[str, Categories]:
        """The axes that say who a row is: the group columns and the subsets' tests."""
        columns = {canonical(column): group_axis(batch, column) for column in self.columns}
        columns |= {axis: mark(batch) for axis, mark in self.marks.items()}
        return columns | {test.axis: test.categories(batch) for test in self.tests}

    def count(
        self,
        batch: Batch,
        decisions: Mapping[str, Any] | None = None,
        *,
        axes_too: Mapping[str, Categories] | None = None,
        sums_too: Mapping[str, Floats] | None = None,
        by_person: bool = False,
        units: Hashes | None = None,
    ) -> Counted:
        """`decisions` holds, by axis, class codes or a regression's predictions: [rows].

        A tally with `axes_too` is long, so it keeps buckets of people only if asked `by_person`.
        `units` choose the rows' buckets, where other tallies are to have the same.
        """
        groups, weights = self.group_axes(batch), self.roles.weights(batch)
        outcomes: dict[str, Categories] = {}
        sums: dict[str, Floats] = {}
        peaks = None
        if self.roles.classes:
            outcomes = self.class_axes(batch, decisions or {}, self.roles.classes)
            bins, sums, peaks = self.scores.count_losses(batch, outcomes[axes.LABEL].codes)
            outcomes |= bins
        elif self.label_grid:
            outcomes, sums = self._amounts(batch, decisions or {}, self.label_grid)
            peaks = self._largest(batch, decisions or {})
        groups |= self._tested(outcomes, decisions or {})
        if units is None and (by_person or not axes_too):
            units = self._units(batch, {**groups, **outcomes})
        amounts = self.amounts.count(batch, decisions or {}, self.roles.classes, weights)
        main = Tally.of(
            {**groups, **outcomes, **amounts.axes, **(axes_too or {})},
            len(batch),
            weights=weights,
            sums={**sums, **amounts.sums, **amounts.products, **(sums_too or {})},
            peaks={**(peaks or {}), **amounts.peaks},
            skipped=batch.skipped,
            people=units,
            bucketed=[*(sums if self.scores.has_others or self.paired else ()), *amounts.sums],
        )
        if batch.skipped:
            main = replace(main, skipped_by=self._skipped(batch))
        return (main, *self.scores.count_ranks(batch, self.roles, groups, units))

    @property
    def _joins_pieces(self) -> bool:
        """Whether some figure adds up several pieces of a row, which must then vary together."""
        measured = [self.groupings[a] for a in self.groupings.keys() & map(canonical, self.columns)]
        return any(
            g.kind == "probabilities" or canonical(g.name) in self.averaged for g in measured
        )

    def _units(self, batch: Batch, counted: Mapping[str, Categories]) -> Hashes | None:
        """[rows]: a hash of each row's person or, to pair scores or pieces, of the row."""
        if self.roles.key:
            return people(batch, self.roles.key)
        if not (self.scores.has_others or self._joins_pieces):
            return None
        if batch.start and not self.scores.has_others:
            # Past a file's first batch, hashing the cells would cost as much as counting them.
            return place_units(batch)
        columns = self.scores.columns(batch)
        weights = self.roles.weights(batch)
        identity = row_identity(
            *(x for axis, x in counted.items() if axis != axes.LOSS_BIN),
            *columns,
            *([] if weights is None else [weights]),
        )
        return batch_units(identity, batch)

    def _tested(
        self, outcomes: Mapping[str, Categories], decisions: Mapping[str, Any]
    ) -> dict[str, Categories]:
        """The axes that subsets read of the decisions, which the rankings then need too."""
        if self.roles.classes:
            return {axis: outcomes[axis] for axis in decisions if self.decision_tests}
        return {
            test.axis_for(axis): test.of_numbers(predictions)
            for test in self.decision_tests
            for axis, predictions in decisions.items()
        }

    def _skipped(self, batch: Batch) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        # The cells that these are made from may be the invalid ones.
        made = {*batch.reading.bins, *self.groupings}
        for column in (c for c in self.columns if canonical(c) not in made):
            groups = batch.left_out().categories(column)
            for level, rows in zip(groups.levels, groups.counts().tolist(), strict=True):
                counts[canonical(column), canonical(level)] += rows
        return +counts

    def finish(self, counted: Counted) -> LabelledTally:
        main, *ranks = counted
        columns = {canonical(column): column for column in self.columns}
        spellings = {column: main.spellings(axis) for axis, column in columns.items()}
        merged = {c: [same for same in values if same[1:]] for c, values in spellings.items()}
        repeated = bool(self.roles.key and main.buckets and main.buckets.has_repeats(main.squares))
        if not (repeated or self.paired or self.scores.has_others or self._joins_pieces):
            main = replace(main, buckets=None)
        tally = main.normalized()
        return LabelledTally(
            tally,
            self.roles.classes,
            columns,
            self.minimum,
            self.scores.by_ranking(ranks),
            {column: values for column, values in merged.items() if values},
            self._label_centre,
            main.skipped_by,
            self.roles.label,
            self.roles.weight,
            amounts={a.axis(axes.DECISION): a.text for a in self.amounts.amounts if a.columns},
            repeated=repeated,
            pieces={a: Pieces.of(g, tally) for a, g in self.groupings.items() if a in columns},
        )

    def class_axes(
        self, batch: Batch, decisions: Mapping[str, Any], classes: Classes
    ) -> dict[str, Categories]:
        """The axes of the label, of these decisions and of the other columns of decisions."""
        labels = self.roles.labels(batch)
        others = {
            axes.other_axis(column): classes.decisions.codes(batch, column, synonyms=synonyms)
            for column, synonyms in self.others.items()
        }
        columns = {axes.LABEL: labels, **decisions, **others}
        return {
            axis: Categories.numbered(
                codes, len(classes if axis == axes.LABEL else classes.decisions) + 1
            )
            for axis, codes in columns.items()
        }

    @property
    def _label_centre(self) -> float:
        cuts = self.label_grid.cuts if self.label_grid else ()
        return float(cuts[len(cuts) // 2]) if len(cuts) else 0.0

    def _amounts(self, batch: Batch, decisions: Mapping[str, Any], grid: Grid) -> _Measured:
        labels, size = self.roles.amounts(batch), len(grid)
        bins, centred = grid.bins(labels), labels - self._label_centre
        unlabelled = np.isnan(labels)
        bins[unlabelled], centred[unlabelled] = size, 0
        outcomes = {axes.LABEL: Categories.numbered(bins, size + 1)}
        sums = {"label": centred, "label squared": centred * centred}
        others = {axes.other_axis(c): batch.numbers(c, optional=True) for c in self.others}
        for axis, predictions in {**decisions, **others}.items():
            errors = predictions - labels
            # The figures before a fit get no intervals, so they need no bins.
            unbinned = Categories(np.isnan(errors).view(np.int8), [0, axes.NO_LABEL])
            binned = unbinned if axis == axes.BEFORE else magnitudes(errors)
            if (undecided := np.isnan(predictions)).any():
                codes = np.where(undecided, np.intp(len(binned.levels)), binned.codes)
                binned = Categories(codes, [*binned.levels, axes.NO_DECISION])
            outcomes[axis] = binned
            errors[np.isnan(errors)] = 0
            sums |= {
                f"signed{axis}": errors,
                f"absolute{axis}": np.abs(errors),
                f"squared{axis}": errors * errors,
            }
        return outcomes, sums

    def _largest(self, batch: Batch, decisions: Mapping[str, Any]) -> dict[str, Floats]:
        """The batch's largest absolute label or prediction, repeated for each row."""
        labels = np.fmax.reduce(np.abs(self.roles.amounts(batch)), initial=0)
        return {
            f"largest{axis}": np.full(len(batch), np.fmax.reduce(np.abs(values), initial=labels))
            for axis, values in decisions.items()
        }


def _averaged_columns(expressions: Iterable[Expression]) -> list[str]:
    comparisons = (n for e in expressions for n in walk(e.node) if isinstance(n, ByGroup))
    return [c for n in comparisons if n.operator in ("mean", "geomean") for c in n.columns]


def _refuse_ambiguous_decision(expression: Expression, source: Source, judged: str | None) -> None:
    name = OfDecision.column
    if names_decision([expression]) and source.has(name) and canonical(judged or "") != name:
        raise FairpostError(
            f"in {quote(expression.text)}: decision is ambiguous, since {source.name} has a column "
            f"{quote(source.column(name))} that is not what is judged here. Rename that column."
        )


def _check_fit(expression: Expression, metric: Metric, roles: Roles, source: Source) -> None:
    definition, problem = CATALOGUE[metric.name], None
    if definition.family == "regression" and roles.classes:
        problem = "is for amounts, and the label holds classes. Use brier, or --task regression"
    elif definition.family not in ("regression", "amount", "any") and not roles.classes:
        problem = "is for classes, and the label holds amounts. Use mse, mae, bias or r2"
    elif definition.needs_label and roles.label is None:
        problem = f'needs labels, and {source.name} has no column "label". Name it with --label'
    elif definition.reads_score and not metric.of_score:
        if roles.scores is None:
            problem = f'needs scores, and {source.name} has no column "score". Pass --score'
        elif len(roles.classes or ()) > max(roles.scores.width, 2):
            problem = "needs a score for each class. Name them, as in --score 'p_*'"
    for column in metric.amount.columns if metric.amount else ():
        source.column(column)
    if problem:
        raise FairpostError(f"in {quote(expression.text)}: {metric.name} {problem}.")


def _distinct_labels(source: Source, roles: Roles) -> Distinct:
    work = partial(_labels, roles)
    return scan(source, work) if roles.label else work(source.empty())


def _labels(roles: Roles, batch: Batch) -> Distinct:
    return Distinct.of(roles.amounts(batch), 1 << 12)
