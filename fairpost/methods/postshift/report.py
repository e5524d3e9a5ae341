"""What a `postshift` fit found, and how far it can be trusted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairpost.errors import quote
from fairpost.methods.postshift.fit import Fitted
from fairpost.methods.postshift.options import PostshiftOptions
from fairpost.methods.postshift.sides import Side
from fairpost.methods.postshift.solver.choose import BLEND, FOLDS, MIXTURE, OWN, Fit, Problem
from fairpost.methods.postshift.trusted import Trusted
from fairpost.methods.postshift.weights import weight_sections
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import Expression
from fairpost.metrics.verdicts import Figure
from fairpost.reports.audit import Audit
from fairpost.reports.cells import cell_text, number, plural
from fairpost.reports.model import Cell, Chart, Fact, Section, Series, Table
from fairpost.tables.roles import Roles

_NAMES = {
    "full": "full weights",
    "diagonal": "diagonal weights",
    BLEND: "a blend of full and diagonal weights",
    MIXTURE: "a mixture of rules, by lottery",
    OWN: "the model's own decisions",
}


@dataclass(frozen=True)
class Scored:
    """One metric on the oracle's rows."""

    before: Figure
    fitted: Figure
    held_out: Figure | None


@dataclass(frozen=True)
class Account:
    fitted: Fitted
    trusted: Trusted
    options: PostshiftOptions
    goal: str  # the objective's text, or the command's program
    scored: dict[str, Scored]  # by text; the goal first
    audit: Audit  # of the policy's decisions on the oracle's rows

    @classmethod
    def of(cls, fitted: Fitted, trusted: Trusted, side: Side, options: PostshiftOptions) -> Account:
        expressions, groups = side.expressions, side.groups
        fit, rows = fitted.fit, fitted.problem.rows
        own, intervals = rows.plug_in(rows.own_weights()), Intervals(options.level)
        audit = Audit(
            trusted.judged(own, fit.mixture.chances(rows), options.seed), groups, intervals, True
        )
        before, after, held_out = audit.figures_before(expressions), audit.figures(expressions), {}
        if fit.held_out_chances is not None:
            tallied = trusted.judged(own, fit.held_out_chances, options.seed)
            held_out = Audit(tallied, (), intervals).figures(expressions)
        scored = {text: Scored(before[text], after[text], held_out.get(text)) for text in after}
        if options.oracle_command:
            first, last = (Figure(fit.search.values[name]) for name in (OWN, fit.chosen))
            scored = {f"the answer of {options.program}": Scored(first, last, None), **scored}
        return cls(fitted, trusted, options, next(iter(scored)), scored, audit)

    @property
    def fit(self) -> Fit:
        return self.fitted.fit

    @property
    def problem(self) -> Problem:
        return self.fitted.problem

    def settings(self) -> dict[str, Any]:
        options = self.options
        goal = {"maximize": options.maximize, "minimize": options.minimize}
        goal["oracle_command"] = options.oracle_command and options.program
        stated = {name: value for name, value in goal.items() if value}
        return {**stated, "weights": options.weights, "chosen": self.fit.chosen}

    def figures(self, expressions: Sequence[Expression]) -> dict[str, tuple[Figure, Figure]]:
        return {
            e.text: (self.scored[e.text].before, self.scored[e.text].fitted) for e in expressions
        }

    def findings(self) -> list[str]:
        return [self._outcome(), *filter(None, [self._doubt(), self._shortage(), self._lottery()])]

    def _outcome(self) -> str:
        goal = self.scored[self.goal]
        before = cell_text(goal.before)
        if self.fit.chosen == OWN:
            return (
                f"The policy keeps the model's own decisions, for which {self.goal} is {before} "
                "on the oracle: no weights clearly do better."
            )
        fitted = f"{cell_text(replace(goal.fitted, low=None, high=None))} as fitted"
        if goal.held_out is None:
            return f"On the oracle, {self.goal} goes from {before} to {fitted}."
        held_out = f"{cell_text(goal.held_out)} on held-out rows"
        return f"On the oracle, {self.goal} goes from {before} to {held_out} ({fitted})."

    def _doubt(self) -> str | None:
        goal = self.scored[self.goal]
        if self.fit.chosen == OWN:
            return None
        if goal.held_out is None:
            why = (
                "the command judges all rows at once"
                if self.options.oracle_command
                else "the metric needs every row"
            )
            return f"No oracle rows could be held out, since {why}. Expect less on new rows."
        if self.fit.held_out[self.fit.chosen] < self.fit.held_out[OWN]:
            return (
                "On held-out rows the policy does no better than the model's own decisions, though "
                "not clearly worse. Get more oracle rows before relying on it."
            )
        return None

    def _shortage(self) -> str | None:
        if not self.fit.search.short_of_queries:
            return None
        needed = len(self.problem.rows.basis) * len(self.problem.rows.scores) ** (
            1 if self.options.weights == "diagonal" else 2
        )
        return (
            f"{self.problem.budget:,} queries are too few to elicit every weight. One round takes "
            f"up to {needed:,}; raise --max-queries to a few times that."
        )

    def _lottery(self) -> str | None:
        values = self.fit.search.values
        gain = values.get(MIXTURE, -math.inf) - values[self.fit.chosen]
        if self.options.key or not 0 < gain < math.inf:
            return None
        return f"With --key, a lottery between rules would add {number(gain)} on the fitted rows."

    def facts(self, roles: Roles) -> list[Fact]:
        search, rows, goal = self.fit.search, len(self.trusted.order), self.scored[self.goal]
        size = (
            "large probes, as the oracle does not answer small ones"
            if search.probes.drawn
            else "small probes"
        )
        repeats = (
            f" Each of {FOLDS} held-out folds repeats the search." if self.fit.held_out else ""
        )
        oracle = {
            "name": self.trusted.source.name,
            "rows": rows,
            "metric": self.goal,
            "before": goal.before.value,
        }
        oracle |= {"fitted": goal.fitted.value, "held_out": goal.held_out and goal.held_out.value}
        skipped = self.trusted.tallied.tally.skipped
        left_out = f", and {skipped:,} invalid ones left out" if skipped else ""
        labels = (
            "Its labels may be noisy" if roles.label else "It has no labels, so its scores stood in"
        )
        return [
            Fact(
                "oracle",
                oracle,
                f"Oracle: {self.trusted.source.name}, {plural(rows, 'row')}{left_out}"
                + (
                    f", with labels in {quote(label)}."
                    if (label := self.trusted.roles.label)
                    else "."
                ),
            ),
            Fact(
                "queries",
                search.queries,
                f"Queries: {search.queries:,} of {self.problem.budget:,}, with {size}.{repeats}",
            ),
            Fact("probe_size", search.probes.size),
            Fact("chosen", self.fit.chosen, f"Chosen: {_NAMES[self.fit.chosen]}."),
            Fact(
                "training_labels",
                bool(roles.label),
                f"Tables that do not name the oracle are about the input. {labels}.",
            ),
        ]

    def sections(self) -> list[Section]:
        by_group = [
            replace(
                table, key=f"oracle_{table.key}", title=f"{table.title}, on the oracle (fitted)"
            )
            for table in self.audit.by_group()
        ]
        assert self.trusted.roles.classes
        weights = weight_sections(self.fitted.rules, self.trusted.roles.classes.names)
        return [self._oracle(), self._candidates(), *self._rounds(), *weights, *by_group]

    def _oracle(self) -> Table:
        rows: list[list[Cell]] = [
            [text, s.before, s.fitted, s.held_out] for text, s in self.scored.items()
        ]
        note = "Held out: each fifth of the rows is decided by the whole procedure run on the rest."
        return self._table(
            "oracle_metrics", "On the oracle", ["metric", "before", "fitted"], rows, note
        )

    def _candidates(self) -> Table:
        rows: list[list[Cell]] = [
            [_NAMES[name], self._shown(value), self._shown(self.fit.held_out.get(name, math.nan))]
            for name, value in self.fit.search.values.items()
        ]
        note = "The first stays unless another beats it on held-out rows by two standard errors."
        return self._table(
            "candidates", "Candidates, on the oracle", ["candidate", "fitted"], rows, note
        )

    def _table(
        self, key: str, title: str, columns: list[str], rows: list[list[Cell]], note: str
    ) -> Table:
        """The rows end in a held-out figure, which is dropped where there is none."""
        if self.fit.held_out:
            return Table(key, title, [*columns, "held out"], rows, [note])
        return Table(key, title, columns, [row[:-1] for row in rows])

    def _rounds(self) -> list[Section]:
        paths = self.fit.search.paths
        rows: list[list[Cell]] = [
            [
                count,
                *(
                    self._shown(path[count].value) if count < len(path) else None
                    for path in paths.values()
                ),
            ]
            for count in range(max(map(len, paths.values())))
        ]
        series = []
        for name, path in paths.items():
            defined = np.flatnonzero(np.isfinite([done.value for done in path])).tolist()
            series.append(
                Series(_NAMES[name], defined, [self._sign * path[count].value for count in defined])
            )
        return [
            Chart("Progress on the oracle (fitted)", "round", self.goal, series),
            Table(
                "rounds",
                "The value after each round",
                ["round", *(_NAMES[name] for name in paths)],
                rows,
            ),
        ]

    @property
    def _sign(self) -> int:
        return -1 if self.options.minimize else 1

    def _shown(self, value: float) -> float | None:
        return self._sign * value + 0.0 if math.isfinite(value) else None
