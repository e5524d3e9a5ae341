"""Each rate of the stochastic classifier beside that of the decisions, with the bounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairpost.methods.derandomize.solver.bounds import Bounds, Masses
from fairpost.metrics.binding import Grouping, bind, grouping
from fairpost.metrics.chances import ChanceTally
from fairpost.metrics.explain import reason
from fairpost.metrics.labelled_tally import DECISION, LABEL, LabelledTally
from fairpost.metrics.language import Expression, Metric
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.metrics.terms import Rate
from fairpost.metrics.verdicts import Figure
from fairpost.names import column_words
from fairpost.policies.policy import Decided
from fairpost.reports.audit import group_cells, listed_sets
from fairpost.reports.cells import number
from fairpost.reports.model import Bars, Cell, Section, Table
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.keys import fingerprints
from fairpost.tables.sample import row_identity

# Past this many classes, only accuracy has bounds.
_BOUNDED_CLASSES = 20
_COLUMNS = [
    "rate",
    "stochastic",
    "decided",
    "off by",
    "lower bound",
    "threshold bound",
    "lottery bound",
]


@dataclass(frozen=True)
class Gathering:
    """Counts a batch. Its outcomes are the positive class or, of many, being right and each."""

    plan: TallyPlan
    method: str

    def __call__(self, batch: Batch, decided: Decided) -> tuple[Counted, Masses]:
        roles = self.plan.roles
        assert roles.scores and roles.classes
        chances, labels = roles.scores.chances(batch), roles.labels(batch)
        if chances.ndim == 1:
            outcomes = chances[:, None]
            doubt = np.minimum(outcomes, 1 - outcomes)
            sums = {"chance": outcomes, "doubt": doubt}
        else:
            chances = chances / chances.sum(axis=0)
            both = (chances, chances.argmax(axis=0) == np.arange(len(chances))[:, None])
            label, rows = np.minimum(labels, len(chances) - 1), np.arange(len(batch))
            each = len(chances) * (len(chances) <= _BOUNDED_CLASSES)
            outcomes, likeliest = (np.vstack([x[label, rows], x[:each]]).T for x in both)
            doubt = np.minimum(outcomes, 1 - outcomes)
            sums = {"chance": chances.T, "doubt": doubt, "rounding": np.abs(likeliest - outcomes)}
        lots = decided.fingerprints
        if lots is None:
            # With no key, rows with the same probabilities cannot be told apart.
            lots = fingerprints(batch, roles.key) if roles.key else row_identity(chances.T)
        axes = self.plan.group_axes(batch) | {
            LABEL: Categories.numbered(labels, len(roles.classes) + 1)
        }
        masses = Masses.of(
            axes, lots, outcomes, doubt, roles.weights(batch), self.method == "cluster"
        )
        return self.plan.count(batch, {DECISION: decided.decisions}, sums_too=sums), masses


class Comparison:
    def __init__(self, tallied: LabelledTally, masses: Masses, method: str, keyed: bool) -> None:
        assert tallied.classes
        self._evidence, self._classes, self._method = tallied, tallied.classes, method
        self._bounds, self._has_lots = Bounds(masses, tallied), keyed or method == "cluster"
        tally = tallied.tally
        chance = tally.sums["chance"]
        by_class = (
            np.column_stack([tally.mass - chance[:, 0], chance]) if chance.shape[1] == 1 else chance
        )
        chances = by_class.T.clip(0) / np.where(tally.mass > 0, tally.mass, 1)
        self._stochastic = ChanceTally(tallied, len(self._classes)).under(chances)
        self._expected = self._stochastic.tally.mass

    def expected(self, expressions: Sequence[Expression]) -> dict[str, Figure]:
        """The figures of the stochastic classifier's expected counts."""
        found = {}
        for expression in expressions:
            formula = bind(expression, self._stochastic)
            value = formula.value(self._expected)
            undefined = np.isnan(value) and Figure(None, reason=reason(formula, 0, self._expected))
            found[expression.text] = undefined or Figure(value)
        return found

    def report(
        self, groups: Sequence[str], expressions: Sequence[Expression]
    ) -> tuple[str, list[Section]]:
        overall = self._rows(())
        extra = [self._figures(expression, ())[0] + [None] * 3 for expression in expressions]
        notes = [
            "Lower bound: no fixed decisions can match every rate more closely. Threshold bound: "
            "the most that thresholding can be off. Lottery bound: the most that hashing keys or "
            "clusters is off, for 95% of the seeds."
            + ("" if self._bounds.exact else " The masses are bounded from a sketch.")
        ]
        sections: list[Section] = [Table("overall", "Overall", _COLUMNS, [*overall, *extra], notes)]
        place = _COLUMNS.index(
            "threshold bound" if self._method == "threshold" else "lottery bound"
        )
        drawn = [
            row
            for row in overall
            if all(isinstance(row[i], float) and row[i] == row[i] for i in (3, place))
        ]
        if not drawn:
            return "There are no rows to decide.", sections
        series = {_COLUMNS[i]: [abs(row[i]) for row in drawn] for i in (4, 3, place)}  # type: ignore[arg-type]
        names = [str(row[0]) for row in drawn]
        sections.append(
            Bars(
                "The achieved error beside its bounds",
                "distance from the stochastic rate",
                names,
                series,
            )
        )
        for columns in listed_sets(groups, self._evidence):
            header, title = (
                [*columns, *_COLUMNS],
                f"Against the stochastic classifier, by {column_words(columns)}",
            )
            sections.append(
                Table(
                    f"bounds:{','.join(columns)}",
                    title,
                    header,
                    self._rows(columns),
                    labels=len(columns) + 1,
                )
            )
        name, stochastic, decided, difference, bound = (drawn[0][i] for i in (0, 1, 2, 3, place))
        return (
            f"By {self._method}, {name} is {number(decided)} against the stochastic classifier's "  # type: ignore[arg-type]
            f"{number(stochastic)}: off by {number(abs(difference))}, where the {_COLUMNS[place]} "  # type: ignore[arg-type]
            f"is {number(bound)}."  # type: ignore[arg-type]
        ), sections

    def _rates(self) -> list[tuple[Expression, int | None]]:
        """Each rate, with the outcome whose chance it averages, if it has bounds."""
        names, labelled = self._classes.names, self._evidence.labelled.any()
        if len(names) == 2:
            listed = ["selection_rate", *(["accuracy", "tpr", "fpr", "precision"] * bool(labelled))]
            return [(Expression(n, Metric(n)), None if n == "precision" else 0) for n in listed]
        bounded = len(names) <= _BOUNDED_CLASSES
        return [(Expression("accuracy", Metric("accuracy")), 0)] * bool(labelled) + [
            (
                Expression(f'selection_rate("{c}")', Metric("selection_rate", c)),
                i + 1 if bounded else None,
            )
            for i, c in enumerate(names)
        ]

    def _by(self, tallied: LabelledTally, columns: Sequence[str]) -> Grouping | None:
        return grouping(tallied, columns) if columns else None

    def _figures(self, rate: Expression, columns: Sequence[str]) -> list[list[Cell]]:
        decided = bind(rate, self._evidence, by=self._by(self._evidence, columns)).values()
        formula = bind(rate, self._stochastic, by=self._by(self._stochastic, columns))
        expected = formula.values(self._expected)
        return [
            [rate.text, *row]
            for row in np.column_stack([expected, decided, decided - expected]).tolist()
        ]

    def _rows(self, columns: Sequence[str]) -> list[list[Cell]]:
        groups, tally = self._by(self._evidence, columns), self._evidence.tally
        names = [cells[:-1] for cells in group_cells(groups)] if groups else [[]]
        by_rate = []
        for rate, outcome in self._rates():
            term = bind(rate, self._evidence, by=groups).term
            bounds: list[list[Cell]] = [[None] * 3] * len(names)
            if outcome is not None and isinstance(term, Rate):
                lower, lottery = self._bounds.of(term, outcome, tally.sums["doubt"][:, outcome])
                rounding = tally.sums.get("rounding", tally.sums["doubt"])[:, outcome]
                with np.errstate(invalid="ignore"):
                    threshold = term.scope.total(rounding * term.denominator) / term.scope.total(
                        tally.mass * term.denominator
                    )
                known = np.column_stack([lower, threshold, lottery]).tolist()
                bounds = known if self._has_lots else [[*row[:2], None] for row in known]
            by_rate.append(
                [[*a, *b] for a, b in zip(self._figures(rate, columns), bounds, strict=True)]
            )
        return [[*name, *rows[g]] for g, name in enumerate(names) for rows in by_rate]
