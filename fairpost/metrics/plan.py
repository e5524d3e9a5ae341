"""What a set of expressions needs counted, and the counting of a batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.metrics import labelled_tally as axes
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.conditions import Beyond, OfDecision, OneOf, Test, tests
from fairpost.metrics.estimates import Pieces
from fairpost.metrics.flag_tests import flag_axes
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import ByGroup, Expression, Metric, Subset, walk
from fairpost.metrics.minimum import NO_MINIMUM, GroupMinimum
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import HIT, SCORE_BIN
from fairpost.metrics.view import CALIBRATION_BINS
from fairpost.names import canonical, distinct
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories, renumber
from fairpost.tables.classes import Classes, Scores
from fairpost.tables.grid import Distinct, Grid
from fairpost.tables.groupings import group_axis
from fairpost.tables.roles import Roles
from fairpost.tables.scan import scan
from fairpost.tables.shares import GroupColumns
from fairpost.tables.source import Source

LABEL_BINS = 20
# Scores are ranked exactly up to this many different values, and in fewer bins past it.
_EXACT_SCORES, _SCORE_BINS = 1 << 18, 1 << 15
_FEWER_SCORES = 1 << 16, 1 << 12  # the same where each row is in pieces, an entry for each group

Counted = tuple[Tally, ...]  # the main tally, then one for each ranked class
_Measured = tuple[dict[str, Categories], dict[str, Floats]]  # axes and sums, both [rows]


def metrics_in(expressions: Iterable[Expression]) -> list[Metric]:
    return [n for e in expressions for n in walk(e.node) if isinstance(n, Metric)]


def tests_in(expressions: Iterable[Expression]) -> list[Test]:
    """The subsets' tests of the file's columns."""
    return [test for test in _all_tests(expressions) if not isinstance(test, OfDecision)]


def decision_tests_in(expressions: Iterable[Expression]) -> list[OfDecision]:
    return [test for test in _all_tests(expressions) if isinstance(test, OfDecision)]


def _all_tests(expressions: Iterable[Expression]) -> list[Test]:
    subsets = (n for e in expressions for n in walk(e.node) if isinstance(n, Subset))
    return [test for subset in subsets for test in tests(subset.condition)]


def group_columns_in(expressions: Iterable[Expression], *, strata: bool = True) -> tuple[str, ...]:
    """The columns whose values the expressions compare, select or, as `strata`, adjust for."""
    columns: list[str] = []
    for node in (node for expression in expressions for node in walk(expression.node)):
        if isinstance(node, ByGroup):
            columns += (*node.columns, *node.within) if strata else node.columns
        elif isinstance(node, Subset):
            columns += [test.column for test in tests(node.condition) if isinstance(test, OneOf)]
    return distinct(columns)


@dataclass(frozen=True)
class _Ranking:
    """The bins of one class's score, for metrics such as `auc`."""

    scores: Scores
    code: int
    grid: Grid


@dataclass(frozen=True)
class TallyPlan:
    roles: Roles
    columns: tuple[str, ...]  # the group columns
    tests: tuple[Beyond, ...]
    others: Mapping[str, bool]  # further decision columns: may they spell the classes otherwise?
    score_losses: Scores | None  # the scores whose losses are summed, if any metric reads them
    rankings: Sequence[_Ranking]
    label_grid: Grid | None  # in a regression
    minimum: GroupMinimum
    marks: Mapping[str, Callable[[Batch], Categories]] = field(default_factory=dict)  # more axes
    decision_tests: Sequence[OfDecision] = ()
    groupings: Mapping[str, GroupColumns] = field(default_factory=dict)  # by canonical name

    @classmethod
    def of(
        cls,
        source: Source,
        roles: Roles,
        expressions: Sequence[Expression],
        groups: Sequence[str] = (),
        minimum: GroupMinimum = NO_MINIMUM,
        judged: str | None = None,
    ) -> TallyPlan:
        """Ranking metrics and regressions take a pass here, to place their bins.

        `judged` is the file's column of decisions, where those are not made by the run.
        """
        metrics = metrics_in(expressions)
        for expression in expressions:
            _refuse_ambiguous_decision(expression, source, judged)
            for metric in metrics_in([expression]):
                _check_fit(expression, metric, roles, source)
        orders = [test for test in tests_in(expressions) if isinstance(test, Beyond)]
        others = {source.column(m.of_column): True for m in metrics if m.of_column}
        others |= {source.column(m.against): False for m in metrics if m.against}
        return cls(
            roles,
            tuple(map(source.column, distinct([*groups, *group_columns_in(expressions)]))),
            tuple({test.axis: test for test in orders}.values()),
            others,
            roles.scores if any(CATALOGUE[m.name].family == "score" for m in metrics) else None,
            _rankings(source, roles, metrics),
            None if roles.classes else scan(source, partial(_labels, roles)).grid(LABEL_BINS),
            minimum,
            marks=flag_axes(expressions, source.reading.groupings),
            groupings=source.reading.groupings,
            decision_tests=tuple(dict.fromkeys(decision_tests_in(expressions))),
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
    ) -> Counted:
        """`decisions` holds, by axis, class codes or a regression's predictions: [rows]."""
        groups, weights = self.group_axes(batch), self.roles.weights(batch)
        outcomes: dict[str, Categories] = {}
        sums: dict[str, Floats] = {}
        peaks = None
        if self.roles.classes:
            outcomes, sums = self._classes(batch, decisions or {}, self.roles.classes)
        elif self.label_grid:
            outcomes, sums = self._amounts(batch, decisions or {}, self.label_grid)
            peaks = self._largest(batch, decisions or {})
        groups |= self._tested(outcomes, decisions or {})
        main = Tally.of(
            {**groups, **outcomes, **(axes_too or {})},
            len(batch),
            weights=weights,
            sums={**sums, **(sums_too or {})},
            peaks=peaks,
            skipped=batch.skipped,
        )
        if batch.skipped:
            main = replace(main, skipped_by=self._skipped(batch))
        return (main, *(self._ranked(batch, groups, weights, each) for each in self.rankings))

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
        main, *rankings = counted
        columns = {canonical(column): column for column in self.columns}
        spellings = {column: main.spellings(axis) for axis, column in columns.items()}
        merged = {c: [same for same in values if same[1:]] for c, values in spellings.items()}
        tally = main.normalized()
        return LabelledTally(
            tally,
            self.roles.classes,
            columns,
            self.minimum,
            dict(zip((ranking.code for ranking in self.rankings), rankings, strict=True)),
            {column: values for column, values in merged.items() if values},
            self._label_centre,
            main.skipped_by,
            self.roles.label,
            self.roles.weight,
            pieces={a: Pieces.of(g, tally) for a, g in self.groupings.items() if a in columns},
        )

    def _classes(self, batch: Batch, decisions: Mapping[str, Any], classes: Classes) -> _Measured:
        labels = self.roles.labels(batch)
        others = {
            axes.other_axis(column): classes.codes(batch, column, synonyms=synonyms)
            for column, synonyms in self.others.items()
        }
        columns = {axes.LABEL: labels, **decisions, **others}
        outcomes = {a: Categories.numbered(codes, len(classes) + 1) for a, codes in columns.items()}
        if not self.score_losses:
            return outcomes, {}
        bins, sums = _score_losses(self.score_losses.probabilities(batch), labels)
        return outcomes | bins, sums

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
            binned = unbinned if axis == axes.BEFORE else _magnitudes(errors)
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

    def _ranked(
        self, batch: Batch, groups: Mapping[str, Categories], weights: Floats | None, by: _Ranking
    ) -> Tally:
        labels, bins = (
            self.roles.labels(batch),
            by.grid.bins(_class_scores(by.scores, by.code, batch)),
        )
        ranked = {
            **groups,
            HIT: Categories.numbered(labels == by.code, 2),
            SCORE_BIN: Categories.numbered(bins, len(by.grid)),
        }
        keep = labels < len(self.roles.classes or ())
        return Tally.of(
            {axis: categories[keep] for axis, categories in ranked.items()},
            int(keep.sum()),
            weights=None if weights is None else weights[keep],
        )


def _refuse_ambiguous_decision(expression: Expression, source: Source, judged: str | None) -> None:
    name = OfDecision.column
    if decision_tests_in([expression]) and source.has(name) and canonical(judged or "") != name:
        raise FairpostError(
            f"in {quote(expression.text)}: decision is ambiguous, since {source.name} has a column "
            f"{quote(source.column(name))} that is not what is judged here. Rename that column."
        )


def _check_fit(expression: Expression, metric: Metric, roles: Roles, source: Source) -> None:
    definition, problem = CATALOGUE[metric.name], None
    if definition.family == "regression" and roles.classes:
        problem = "is for amounts, and the label holds classes. Use brier, or --task regression"
    elif definition.family not in ("regression", "any") and not roles.classes:
        problem = "is for classes, and the label holds amounts. Use mse, mae, bias or r2"
    elif definition.needs_label and roles.label is None:
        problem = f'needs labels, and {source.name} has no column "label". Name it with --label'
    elif definition.family in ("score", "ranking"):
        if roles.scores is None:
            problem = f'needs scores, and {source.name} has no column "score". Pass --score'
        elif len(roles.classes or ()) > max(roles.scores.width, 2):
            problem = "needs a score for each class. Name them, as in --score 'p_*'"
    if problem:
        raise FairpostError(f"in {quote(expression.text)}: {metric.name} {problem}.")


def _labels(roles: Roles, batch: Batch) -> Distinct:
    return Distinct.of(roles.amounts(batch), 1 << 12)


def _rankings(source: Source, roles: Roles, metrics: Sequence[Metric]) -> list[_Ranking]:
    ranked = [metric for metric in metrics if CATALOGUE[metric.name].family == "ranking"]
    scores, classes = roles.scores, roles.classes
    if not (ranked and scores and classes):
        return []
    wanted = {metric.of_class or classes.positive for metric in ranked}
    codes = range(len(classes)) if None in wanted else sorted(set(map(classes.index, wanted)))
    exact, bins = _FEWER_SCORES if source.reading.groupings else (_EXACT_SCORES, _SCORE_BINS)
    found = scan(source, partial(_distinct_scores, scores, codes, exact))
    return [
        _Ranking(scores, code, values.grid(None if values.complete else bins))
        for code, values in zip(codes, found, strict=True)
    ]


def _distinct_scores(
    scores: Scores, codes: Sequence[int], most: int, batch: Batch
) -> tuple[Distinct, ...]:
    return tuple(Distinct.of(_class_scores(scores, code, batch), most) for code in codes)


def _class_scores(scores: Scores, code: int, batch: Batch) -> Floats:
    if scores.width > 1:
        return scores.probabilities(batch)[code]
    return scores.ranking(batch) * (1 if code else -1)


def _score_losses(chances: Floats, labels: Ints) -> _Measured:
    """`chances` is [classes, rows]. The sums of rows with no label are never read."""
    labels = np.minimum(labels, len(chances) - 1)
    of_label = chances[labels, np.arange(len(labels))]
    if len(chances) == 2:
        confidence, right, brier = chances[1], labels == 1, (1 - of_label) ** 2
    else:
        confidence, right = chances.max(axis=0), chances.argmax(axis=0) == labels
        brier = (chances * chances).sum(axis=0) - 2 * of_label + 1
    tiny = np.finfo(np.float64).eps
    log_loss = -np.log(of_label.clip(tiny, 1 - tiny))
    edges = (np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS).astype(np.float32)
    tenth = np.searchsorted(edges, confidence.astype(np.float32))
    bins = {
        axes.LOSS_BIN: _magnitudes(np.maximum(log_loss, 1e-4)),
        axes.CONFIDENCE_BIN: Categories.numbered(2 * tenth + right, 2 * CALIBRATION_BINS),
    }
    return bins, {"brier": brier, "log_loss": log_loss, "overconfidence": confidence - right}


def _magnitudes(values: Floats) -> Categories:
    """Bins by sign and half-octave. Sums stay exact; intervals learn from them how rows vary."""
    with np.errstate(over="ignore"):
        bits = (values.astype(np.float32).view(np.uint32) >> 22).astype(np.intp)
    bits[np.isnan(values)] = 1 << 10
    codes, _ = renumber(bits, (1 << 10) + 1)
    levels = np.flatnonzero(np.bincount(bits))
    return Categories(codes, np.where(levels == 1 << 10, axes.NO_LABEL, levels).tolist())
