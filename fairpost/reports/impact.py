"""The adverse-impact tables of hiring and lending audits. They give figures, not a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fairpost.errors import FairpostError, quote, suggestion
from fairpost.metrics.binding import Grouping, bind, grouping
from fairpost.metrics.language import parse_expression
from fairpost.metrics.terms import Rate
from fairpost.metrics.verdicts import Figure, figures
from fairpost.reports.audit import Audit, column_sets, group_cells
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Cell, Table
from fairpost.tables.arrays import Mask
from fairpost.tables.names import fold

FOUR_FIFTHS = Fraction(4, 5)


@dataclass(frozen=True)
class Impact:
    audit: Audit
    rate: str  # what the share of favorable decisions is called
    references: Sequence[str]  # COL=VALUE
    min_share: float

    def report(self) -> tuple[str, list[Table]]:
        if not self.audit.groups:
            raise FairpostError("--impact compares groups. Name a column with --group.")
        made = [self._table(columns) for columns in column_sets(self.audit.groups)]
        ratios = [ratio for _, found in made for ratio in found]
        tables = [table for table, _ in made]
        if not ratios:
            return (
                "No impact ratio is defined: too few groups, or the reference is left out.",
                tables,
            )
        lowest, group, reference = min(ratios)
        below = sum(ratio < FOUR_FIFTHS for ratio, _, _ in ratios)
        return (
            f"The lowest impact ratio is {number(float(lowest))}, counting the class "
            f"{self._favorable}: {group}, against {reference}. {below} of "
            f"{plural(len(ratios), 'ratio')} below four fifths."
        ), tables

    @property
    def _favorable(self) -> str:
        assert self.audit.evidence.classes
        return self.audit.evidence.classes.favorable_text

    def _table(self, columns: tuple[str, ...]) -> tuple[Table, list[tuple[Fraction, str, str]]]:
        evidence = self.audit.evidence
        if evidence.classes is None:
            raise FairpostError("--impact counts classes, and these decisions are amounts.")
        groups = grouping(evidence, columns)
        formula = bind(parse_expression("favorable_rate"), evidence, by=groups)
        term, tally = formula.term, evidence.tally
        assert isinstance(term, Rate)
        favored, decided, top, bottom = (
            term.scope.total(side * per_entry)
            for per_entry in (tally.rows, tally.mass)
            for side in (term.numerator, term.denominator)
        )
        rates = [Fraction(t) / Fraction(b or 1) for t, b in zip(top, bottom, strict=True)]
        thin = groups.rows < self.min_share * evidence.rows * (1 - 1e-12)
        compared = groups.compared & ~thin & (bottom > 0)
        reference = self._reference(groups, compared, rates)
        rows, ratios = group_cells(groups), []
        for group, (row, shown) in enumerate(
            zip(rows, figures(formula, self.audit.intervals), strict=True)
        ):
            if groups.rows[group] < self.audit.suppress:
                row += [None, None, None, None, "suppressed"]
                continue
            row += [int(favored[group]), shown]
            if not compared[group]:
                row += [None, None, "not compared"]
            elif reference is None or not rates[reference] or compared.sum() < 2:
                row += [
                    Figure(None, reason="no reference group to compare with, or its rate is 0"),
                    None,
                    "",
                ]
            elif group == reference:
                row += [1.0, None, "reference"]
            else:
                # Rounded, since sums of fractional weights are not exact.
                ratio = round(rates[group] / rates[reference], 13)
                chance = _fisher(favored[[group, reference]], decided[[group, reference]])
                row += [float(ratio), chance, _mark(ratio)]
                ratios.append((ratio, groups.scope.names[group], groups.scope.names[reference]))
        header = [
            *groups.columns,
            "rows",
            "favorable",
            self.rate,
            "impact ratio",
            "Fisher p",
            "mark",
        ]
        by = " and ".join(groups.columns)
        notes = [
            f"{self.rate.capitalize()} = share decided {self._favorable}, the favorable class. "
            "Impact ratio = that rate / the reference group's. Fisher p = two-sided exact test "
            "against the reference, on unweighted rows.",
            f"Rows with an unknown group: {int(groups.rows[groups.unknown].sum()):,}.",
        ]
        table_rows: Sequence[Sequence[Cell]] = rows
        key = f"impact:{','.join(columns)}"
        return Table(key, f"Impact by {by}", header, table_rows, notes, len(columns)), ratios

    def _reference(self, groups: Grouping, compared: Mask, rates: list[Fraction]) -> int | None:
        """The named group if --reference names all of its columns, else the highest."""
        named = dict(map(self._named, self.references))
        wanted = tuple(named.get(fold(column)) for column in groups.columns)
        if None in wanted:
            return max(np.flatnonzero(compared).tolist(), key=rates.__getitem__, default=None)
        found = (g for g, values in enumerate(groups.values) if tuple(map(fold, values)) == wanted)
        return next((group for group in found if compared[group]), None)

    def _named(self, spec: str) -> tuple[str, str]:
        column, _, value = spec.partition("=")
        if fold(column) not in map(fold, self.audit.groups):
            hint = suggestion(column, self.audit.groups)
            raise FairpostError(f"--reference {quote(spec)}: write COL=VALUE for a --group. {hint}")
        levels = self.audit.evidence.tally.axes[fold(column)].levels
        if not value or fold(value) not in map(fold, levels):
            raise FairpostError(
                f"--reference {quote(spec)}: no such value. {suggestion(value, levels)}"
            )
        return fold(column), fold(value)


def _mark(ratio: Fraction) -> str:
    if ratio >= FOUR_FIFTHS:
        return ""
    return "below 4/5" + (f" ({float(ratio):.10g})" if number(float(ratio)) == number(0.8) else "")


def _fisher(favored: np.ndarray, decided: np.ndarray) -> float:
    from scipy.stats import fisher_exact

    return float(fisher_exact(np.array([favored, decided - favored], np.int64)).pvalue)
