"""The standard tables: the main figures overall and by group, and the gaps between groups."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics import catalogue
from fairpost.metrics.amount_sums import SQUARED
from fairpost.metrics.amounts import DECISIONS
from fairpost.metrics.binding import Formula, as_ratio, bind
from fairpost.metrics.contents import metrics_in
from fairpost.metrics.explain import Extreme, extremes
from fairpost.metrics.groups import MAX_GROUPS, Grouping, grouping
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LabelledTally
from fairpost.metrics.language import ByGroup, Expression, Metric, parse_expression
from fairpost.metrics.levels import percent
from fairpost.metrics.plan import UNLABELLED
from fairpost.metrics.published import scopes_read
from fairpost.metrics.shorthands import for_task
from fairpost.metrics.syntax import value_text
from fairpost.metrics.verdicts import Figure, figure, figures
from fairpost.names import MANY_COLUMNS, canonical, column_words, shown
from fairpost.reports import words
from fairpost.reports.cells import plural
from fairpost.reports.model import Cell, Table, Text
from fairpost.tables.classes import Classes

CLASSES_BY_GROUP = 4
_MOST_NAMING_CELLS = 500_000


@frozen
class Gap:
    metric: str
    expression: Expression  # of the gap
    columns: tuple[str, ...]
    gap: Figure
    ratio: Figure | None
    earlier: Figure | None
    ends: Sequence[Extreme]  # the highest and the lowest group, where defined


def listed_sets(groups: Sequence[str], tallied: LabelledTally) -> list[tuple[str, ...]]:
    """The column sets that a report lists: without an intersection too fine to be read."""
    sets, crossed = tallied.column_sets(groups), tallied.crossed(groups)
    if crossed[1:]:
        cells = len(tallied.tally.groups(map(canonical, crossed))[1])
        if cells > min(MAX_GROUPS, _MOST_NAMING_CELLS // len(crossed)):
            return sets[:-1]
    return sets


def group_cells(groups: Grouping) -> list[list[Cell]]:
    return [
        [*map(shown, values), int(rows)]
        for values, rows in zip(groups.values, groups.rows, strict=True)
    ]


def not_compared(groups: Grouping, tallied: LabelledTally) -> list[str]:
    """Why some groups are listed and left out of the gaps and ratios, if any are."""
    fewest, option = tallied.fewest_rows, tallied.minimum.option(tallied.rows)
    causes = {
        "": groups.compared | tallied.hidden(groups.scope),
        "whose value is missing": groups.unknown,
        f"with under {fewest:,} rows ({option})": groups.rows < fewest,
    }
    found = Counter(np.select(list(causes.values()), list(causes), "of weight 0").tolist())
    why = "; ".join(f"{plural(count, 'group')} {cause}" for cause, count in found.items() if cause)
    return [f"Not compared: {why}."] if why else []


@frozen
class Audit:
    tallied: LabelledTally
    groups: Sequence[str]
    intervals: Intervals
    before: bool = False  # whether to set the BEFORE axis's figures beside the decisions'
    suppress: int = 0
    gaps: list[Gap] = field(default_factory=list)  # filled by `by_group`
    _figures: dict[str, Figure] = field(default_factory=dict)

    @cached_property
    def main(self) -> list[Expression]:
        """The figures that stand in the group tables."""
        classes, labelled = self.tallied.classes, self.tallied.labelled.any()
        if classes is None:
            summed = DECISIONS.axis(DECISION) + SQUARED in self.tallied.tally.sums
            own = [f"{name}(decision)" for name in UNLABELLED if summed]
            return list(map(parse_expression, ["mse", "mae", "bias"] if labelled else own))
        positive, decisions = classes.positive_decision, classes.decisions.names
        rates = [parse_expression("selection_rate")] if positive is not None else []
        if classes.favorable not in (None, positive):
            rates.insert(0, parse_expression("favorable_rate"))
        if (classes.actions or not rates) and len(decisions) <= CLASSES_BY_GROUP:
            rates += [
                Expression(f"selection_rate({value_text(c)})", Metric("selection_rate", c))
                for c in decisions
                if c not in (positive, classes.favorable)
            ]
        judged = ["accuracy", "balanced_accuracy", "macro_f1"]
        if len(classes) == 2:
            judged = ["accuracy", "tpr", "fpr", *([] if self.before else ["fnr", "precision"])]
        return rates + list(map(parse_expression, judged if labelled and classes.predicts else []))

    def _bind(self, expression: Expression, axis: str, by: Grouping | None = None) -> Formula:
        return bind(expression, self.tallied, decision=axis, by=by)

    def _figure(self, expression: Expression, axis: str, intervals: Intervals | None) -> Figure:
        formula = self._bind(expression, axis)
        if self.suppress:
            for scope in scopes_read(expression, self.tallied):
                if (scope.total(self.tallied.tally.rows) < self.suppress).any():
                    return Figure(None, reason=f"suppressed, under {self.suppress} rows")
                if self.tallied.hidden(scope).any():
                    return Figure(None, reason="suppressed, as it would give a hidden figure away")
        return figure(formula, intervals)

    def figures(self, expressions: Sequence[Expression]) -> dict[str, Figure]:
        for expression in expressions:
            if expression.text not in self._figures:
                self._figures[expression.text] = self._figure(expression, DECISION, self.intervals)
        return {expression.text: self._figures[expression.text] for expression in expressions}

    def in_words(self, expressions: Sequence[Expression]) -> list[str]:
        """A clause for each figure."""
        classes, found = self.tallied.classes, self.figures(expressions)
        return [
            f"{words.named(e, classes)} is undefined ({found[e.text].reason})"
            if (value := found[e.text].value) is None
            else words.in_words(e, value, classes)
            for e in expressions
        ]

    def figures_before(self, expressions: Sequence[Expression]) -> dict[str, Figure]:
        return {e.text: self._figure(e, BEFORE, None) for e in expressions} if self.before else {}

    def overall(self, expressions: Sequence[Expression] = ()) -> Table:
        classes, extra = self.tallied.classes, []
        if self.tallied.labelled.any():
            if classes is None:
                extra = ["rmse", "r2"]
            elif len(classes) == 2:
                extra = ["base_rate"]
        return self.listed([*self.main, *map(parse_expression, extra), *expressions])

    def listed(self, expressions: Sequence[Expression]) -> Table:
        after, before = self.figures(expressions), self.figures_before(expressions)
        rows: list[list[Cell]] = [
            [text, *([before[text]] if self.before else []), found] for text, found in after.items()
        ]
        columns = ["metric", *(["before", "after"] if self.before else ["value"])]
        title = f"Overall, with {percent(self.intervals.confidence)} intervals"
        notes = [note for e in expressions for note in self._worst_classes(e, after[e.text])]
        return Table("overall", title, columns, rows, list(dict.fromkeys(notes)))

    def _worst_classes(self, expression: Expression, found: Figure) -> list[str]:
        """Names the class behind each gap that stands for the worst one's."""
        classes = self.tallied.classes
        if found.value is None or not classes or for_task(expression, classes) == expression:
            return []
        metrics = dict.fromkeys(end.metric for end in extremes(self._bind(expression, DECISION)))
        return [f"In {expression.text} the worst class sets the gap: {', '.join(metrics)}."]

    def by_class(self) -> list[Table]:
        classes = self.tallied.classes
        if classes and classes.actions:
            return [self._by_action(classes)]
        if classes is None or len(classes) == 2:
            return []
        names = ["selection_rate", *(["tpr", "precision"] if self.tallied.labelled.any() else [])]
        rows: list[list[Cell]] = []
        for c in classes.names:
            metrics = (Expression(name, Metric(name, c)) for name in names)
            rows.append(
                [c, *(self._figure(metric, DECISION, self.intervals) for metric in metrics)]
            )
        return [Table("by_class", "By class", ["class", *names], rows, plot=True)]

    def _by_action(self, classes: Classes) -> Table:
        """How often each action is taken and, of two classes, how often its rows are positive."""
        with_labels = len(classes) == 2 and self.tallied.labelled.any()
        rows: list[list[Cell]] = []
        for action in classes.actions:
            name = value_text(action)
            texts = [f"selection_rate({name})", f"base_rate[decision == {name}]"]
            shown = map(parse_expression, texts if with_labels else texts[:1])
            rows.append([action, *(self._figure(e, DECISION, self.intervals) for e in shown)])
        columns = ["action", "selection_rate", *(["base_rate"] if with_labels else [])]
        return Table("by_action", "By action", columns, rows, plot=True)

    def by_group(self) -> list[Table | Text]:
        listed = listed_sets(self.groups, self.tallied)
        sections: list[Table | Text] = [
            t for columns in listed for t in self._by_only(columns)._tables(columns)
        ]
        if listed != self.tallied.column_sets(self.groups):
            why = "Not listed: it has too many groups. For its figures, name fewer columns."
            sections.append(Text("intersection", f"By {column_words(self.groups)}", [why]))
        return sections

    def _by_only(self, columns: tuple[str, ...]) -> "Audit":
        """Summed over the other group columns, where many make the tally as long as the file."""
        tallied = self.tallied
        if len(tallied.columns) <= MANY_COLUMNS:
            return self
        kept = {axis: tallied.columns[axis] for axis in map(canonical, columns)}
        axes = [a for a in tallied.tally.axes if a in kept or a not in tallied.columns]
        tally = tallied.tally.marginal(axes)
        if tallied.published:
            entry = tallied.tally.groups(axes)[0]
            tallied = replace(tallied, published=tallied.published.regrouped(entry, len(tally)))
        pieces = {axis: tallied.pieces[axis] for axis in tallied.pieces.keys() & kept}
        return replace(self, tallied=replace(tallied, tally=tally, columns=kept, pieces=pieces))

    def _tables(self, columns: tuple[str, ...]) -> Iterator[Table]:
        groups, key = grouping(self.tallied, columns), ",".join(columns)
        values: dict[str, Sequence[Cell]] = {}
        gaps: list[Gap] = []
        before = {e.text: f"{e.text} before" for e in self.main} if self.before else {}
        for expression in self.main:
            if before:
                values[before[expression.text]] = figures(self._bind(expression, BEFORE, groups))
            values[expression.text] = figures(
                self._bind(expression, DECISION, groups), self.intervals
            )
            gaps.append(self._gap(expression, groups.columns))  # while its draws are at hand
        hidden = self.tallied.hidden(groups.scope)
        values = {
            name: [None if h else c for c, h in zip(cells, hidden, strict=True)]
            for name, cells in values.items()
        }
        if not groups.compared.all():
            marks = np.select([hidden, ~groups.compared], ["suppressed", "not compared"], "")
            values = {"note": marks.tolist(), **values}
        rows = [
            [*names, *cells]
            for names, *cells in zip(group_cells(groups), *values.values(), strict=True)
        ]
        header = [
            *(f"{c} (group)" if c in (*values, "rows") else c for c in groups.columns),
            "rows",
            *values,
        ]
        by = column_words(groups.columns)
        ends = dict.fromkeys(end.group for gap in gaps for end in gap.ends)
        detail = 3 if columns[1:] else 1
        yield Table(
            f"by:{key}",
            f"By {by}",
            header,
            rows,
            not_compared(groups, self.tallied),
            labels=len(columns),
            plot=True,
            before=before,
            detail=detail,
            notable=[groups.scope.names.index(n) for n in ends if n in groups.scope.names][:6],
        )
        if gaps:
            self.gaps.extend(gaps)
            yield replace(self._gap_table(f"gaps:{key}", f"Gaps by {by}", gaps), detail=detail + 1)

    def _gap(self, expression: Expression, columns: tuple[str, ...]) -> Gap:
        gap = Expression(expression.text, ByGroup("gap", expression.node, columns, expression.text))
        formula = self._bind(gap, DECISION)
        found = figure(formula, self.intervals)
        signed = expression.text == "bias"
        return Gap(
            expression.text,
            gap,
            columns,
            found,
            None if signed else figure(as_ratio(formula), self.intervals),
            figure(self._bind(gap, BEFORE)) if self.before else None,
            [] if found.value is None else extremes(formula),
        )

    def _gap_table(self, key: str, title: str, gaps: Sequence[Gap]) -> Table:
        def bare(gap: Gap, name: str) -> str:
            for column in gap.columns if len(gap.columns) <= MANY_COLUMNS else ():
                name = name.replace(f"{column} = ", "", 1)
            return name

        rows: list[list[Cell]] = [
            [
                gap.metric,
                *([gap.earlier] if self.before else []),
                gap.gap,
                gap.ratio,
                *([bare(gap, end.group) for end in gap.ends] or ["", ""]),
            ]
            for gap in gaps
        ]
        earlier = ["gap before"] if self.before else []
        return Table(key, title, ["metric", *earlier, "gap", "ratio", "highest", "lowest"], rows)

    def formulas(self, expressions: Sequence[Expression]) -> dict[str, str]:
        """The formula of each metric in the tables so far, and in these expressions."""
        plain = (parse_expression(text) for text in self._figures if text in catalogue.CATALOGUE)
        used = metrics_in([*self.main, *plain, *expressions])
        return {metric.name: catalogue.CATALOGUE[metric.name].formula for metric in used} | {
            "gap": "the largest group's value less the smallest's",
            "ratio": "the smallest group's value over the largest's",
        }
