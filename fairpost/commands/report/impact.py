"""The adverse-impact tables of hiring and lending audits. They give figures, not a verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from fairpost.commands.report import adjusted, contrasts
from fairpost.errors import FairpostError, quote, suggestion
from fairpost.frozen import frozen
from fairpost.metrics.amounts import Amount
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.groups import Grouping, grouping
from fairpost.metrics.labelled_tally import DECISION
from fairpost.metrics.language import parse_expression
from fairpost.metrics.levels import percent
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.people import impact_effect
from fairpost.metrics.verdicts import Figure, figures
from fairpost.names import MANY_COLUMNS, canonical, column_words
from fairpost.reports.audit import Audit, group_cells, listed_sets, not_compared
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Cell, Table, Text
from fairpost.reports.words import quantity, unknown_hint
from fairpost.tables.arrays import Mask
from fairpost.tables.classes import Classes

FOUR_FIFTHS = Fraction(4, 5)
SCORING_RATE = "scoring rate"
_RATE = parse_expression("favorable_rate")
_REASONS_SHOWN = 3
_FEW_ROWS = 30
_LIMITS = ("ratio low", "ratio high")
_COMPARISON = ("impact ratio", "mark", "Fisher p")


@frozen
class _Made:
    table: Table
    terms: list[str]  # what its columns mean
    ratios: list[tuple[Fraction, str, str, int]]  # each with its two groups and the smaller's rows
    why: str  # there are none, if so
    adjusted: tuple[float, str] | None  # the lowest ratio within the strata, and that in words


@frozen
class Impact:
    audit: Audit
    rate: str  # what the share of favorable decisions is called
    references: Mapping[str, str]  # the reference group's value in each column
    min_share: float
    within: Sequence[str] = ()  # the columns of the strata
    score: Amount | None = None

    def report(self) -> tuple[str, list[Table | Text]]:
        if not self.audit.groups:
            raise FairpostError("--impact compares groups. Name a column with --group.")
        made = list(map(self._table, listed_sets(self.audit.groups, self.audit.tallied)))
        # An intersection of very many columns has groups of a row or two, and ratios of 0.
        told = [each for each in made if each.table.labels <= MANY_COLUMNS]
        scope = "" if len(told) == len(made) else " by one column"
        ratios = [ratio for each in told for ratio in each.ratios]
        terms = dict.fromkeys(term for each in made for term in each.terms)
        tables: list[Table | Text] = [each.table for each in made]
        tables.append(Text("impact_terms", "How to read the impact tables", list(terms)))
        if not ratios:
            reasons = list(dict.fromkeys(each.why for each in made))[:_REASONS_SHOWN]
            return f"No impact ratio is defined: {'; '.join(reasons)}.", tables
        lowest, group, reference, fewest = min(ratios)
        below = sum(ratio < FOUR_FIFTHS for ratio, *_ in ratios)
        alike = [each.adjusted for each in told if each.adjusted]
        within = f" {min(alike)[1]}" if alike else ""
        share = quantity(_RATE.node, float(lowest), float(FOUR_FIFTHS))
        fare = "get the favorable decision"
        if self.rate == SCORING_RATE:
            fare = "score on the favorable side of the median"
        caveat = ""
        if fewest < _FEW_ROWS:
            caveat = (
                f" One of the two has only {plural(fewest, 'row')}; --min-group-size leaves such "
                "groups out."
            )
        return (
            f"Rows with {group} {fare} {share} as often as those with "
            f"{reference}.{caveat} The lowest impact ratio{scope} is {number(float(lowest))}, "
            f"counting the class {self._classes.favorable_text} as favorable, with {below:,} of "
            f"{plural(len(ratios), 'ratio')} below four fifths.{within}"
            f"{unknown_hint(group, reference)}"
        ), tables

    @property
    def _classes(self) -> Classes:
        if self.audit.tallied.classes is None:
            raise FairpostError("--impact counts classes, and these decisions are amounts.")
        return self.audit.tallied.classes

    @property
    def _name(self) -> str:
        """The rate's name for people, who must not take it for a `selection_rate` that differs."""
        same = self._classes.favorable_names == (self._classes.positive_decision,)
        return self.rate if same else self.rate.replace("selection", "favorable")

    def _table(self, columns: tuple[str, ...]) -> _Made:
        tallied, tally, classes = self.audit.tallied, self.audit.tallied.tally, self._classes
        sides = np.isin(tally.codes(DECISION), classes.favored), ~tallied.undecided(DECISION)
        groups = grouping(tallied, columns)
        formula = bind(_RATE, tallied, by=groups)
        favored, decided = (groups.scope.total(side * tally.rows) for side in sides)
        top, bottom = (groups.scope.total(side * tally.mass) for side in sides)
        rates = [Fraction(t) / Fraction(b or 1) for t, b in zip(top, bottom, strict=True)]
        thin = groups.rows < GroupMinimum(share=self.min_share).rows(tallied.rows)
        compared = groups.compared & ~thin & (bottom > 0)
        reference = self._reference(groups, compared, rates)
        rows, ratios, hidden = group_cells(groups), [], tallied.hidden(groups.scope)
        left_out = {
            "suppressed": hidden,
            "unknown": groups.unknown,
            "under --min-group-size": groups.rows < tallied.minimum.size,
            "under --min-group-share": thin,
            "with no decided rows": decided == 0,
            "of weight 0": bottom == 0,
        }
        why = self._no_ratio(groups, left_out, reference, rates)
        # Fisher's test needs counts of different people.
        overlap = tallied.pieces.keys() & map(canonical, columns)
        found = figures(formula, self.audit.intervals)
        for group, (row, shown) in enumerate(zip(rows, found, strict=True)):
            if hidden[group]:
                row += [None, None, None, "suppressed", None]
                continue
            row += [round(favored[group]), shown]
            if not compared[group]:
                row += [None, "not compared", None]
            elif why or reference is None:
                row += [Figure(None, reason=why), "", None]
            elif group == reference:
                row += [1.0, "reference", None]
            else:
                # Rounded, since sums of fractional weights are not exact.
                ratio = round(rates[group] / rates[reference], 13)
                pair = [group, reference]
                effect = impact_effect(tallied, groups.scope, pair)
                counts = (np.round(side[pair] / effect) for side in (favored, decided))
                chance = None if overlap else _fisher(*counts)
                row += [float(ratio), _mark(ratio), chance]
                names = groups.scope.names
                ratios.append((ratio, names[group], names[reference], int(groups.rows[pair].min())))
        header = [*groups.columns, "rows", "favorable", self.rate, *_COMPARISON]
        by = column_words(groups.columns)
        terms = [
            f"{self._name.capitalize()} = share decided {classes.favorable_text}, the favorable "
            "class. Impact ratio = that rate / the reference group's.",
            "Fisher p = two-sided exact test against the reference, on unweighted rows.",
        ]
        notes = [f"Rows with an unknown group: {int(groups.rows[groups.unknown].sum()):,}."]
        added, cells, meant = self._contrasts(groups, formula, compared, reference, ratios=not why)
        rows = [[*row, *more] for row, more in zip(rows, cells, strict=True)]
        header, terms = [*header, *added], [*terms, *meant]
        if overlap:
            notes.append("No test is given, since these groups share rows.")
        if formula.weighted:
            header.append("weighted ratio")
            terms.append("Weighted ratio = the impact ratio by the weighted estimate.")
            base = None if why or reference is None else found[reference].weighted
            for row, shown, is_compared in zip(rows, found, compared, strict=True):
                row.append((shown.weighted or 0) / base if base and is_compared else None)
        lowest, sized = (
            None,
            replace(tallied, minimum=replace(tallied.minimum, share=self.min_share)),
        )
        if self.within:
            alike = adjusted.adjusted(sized, columns, self.within, reference, self.audit.intervals)
            rows = [[*row, *cells] for row, cells in zip(rows, alike.cells, strict=True)]
            header, lowest = [*header, *adjusted.COLUMNS], alike.lowest
            terms, notes = [*terms, *alike.terms], [*notes, *alike.notes]
        place = {name: group for group, name in enumerate(groups.scope.names)}
        table = Table(
            f"impact:{','.join(columns)}",
            f"Impact by {by}",
            header,
            rows,
            [*notes, *not_compared(replace(groups, small=groups.small | thin), sized)],
            len(columns),
            headings={self.rate: self._name},
            detail=3 if len(columns) > MANY_COLUMNS else 0,
            limits={_COMPARISON[0]: _LIMITS},
            notable=[place[name] for ratio, name, *_ in sorted(ratios) if ratio < FOUR_FIFTHS],
        )
        return _Made(table, terms, ratios, why, lowest)

    def _contrasts(
        self,
        groups: Grouping,
        rates: Formula,
        compared: Mask,
        reference: int | None,
        *,
        ratios: bool,
    ) -> tuple[list[str], list[list[Cell]], list[str]]:
        """Further columns: their names, each group's cells, and what they mean."""
        tallied, intervals = self.audit.tallied, self.audit.intervals
        header = [*_LIMITS]
        terms = [f"Square brackets hold {percent(intervals.confidence)} intervals."]
        if self.score:
            header.append("score difference")
            terms.append(
                f"Score difference = (mean {self.score.text} - the reference's) / its standard "
                "deviation in all rows."
            )
        cells: list[list[Cell]] = [[None] * len(header) for _ in compared]
        if reference is None:
            return header, cells, terms
        others = [group for group in np.flatnonzero(compared).tolist() if group != reference]
        limits = contrasts.ratio_limits(rates, reference, intervals)
        for group in others if ratios else ():
            cells[group][:2] = limits[group]
        if self.score:
            apart = contrasts.score_differences(self.score, tallied, groups, reference, intervals)
            for group in others:
                cells[group][2] = apart[group]
        return header, cells, terms

    def _no_ratio(
        self,
        groups: Grouping,
        left_out: Mapping[str, Mask],
        reference: int | None,
        rates: list[Fraction],
    ) -> str:
        """Why the table has no ratio; nothing if it has one."""
        causes = np.select(list(left_out.values()), list(left_out), "")
        compared, by = causes == "", column_words(groups.columns)
        if compared.sum() < 2:
            counts = Counter(causes[~compared].tolist())
            others = ", ".join(f"{count:,} {cause}" for cause, count in counts.items())
            few = f"fewer than 2 groups of {by} to compare"
            return f"{few} (left out: {others})" if others else few
        if reference is None:
            named = self._named_group(groups)
            if named is None:
                return f"no row is in the reference group of {by}"
            return f"the reference, {groups.scope.names[named]}, is left out ({causes[named]})"
        if rates[reference]:
            return ""
        if any(rates[group] for group in np.flatnonzero(compared).tolist()):
            return f"the {self._name} of the reference, {groups.scope.names[reference]}, is 0"
        return (
            f"nobody in the compared groups is decided {self._classes.favorable_text}, the "
            f"favorable class, so every {self._name} is 0"
        )

    def _reference(self, groups: Grouping, compared: Mask, rates: list[Fraction]) -> int | None:
        """The named group if --reference names all of its columns, else the highest."""
        if None in self._wanted(groups):
            return max(np.flatnonzero(compared).tolist(), key=rates.__getitem__, default=None)
        named = self._named_group(groups)
        return named if named is not None and compared[named] else None

    def _wanted(self, groups: Grouping) -> tuple[str | None, ...]:
        named = dict(self._named(*pair) for pair in self.references.items())
        return tuple(named.get(canonical(column)) for column in groups.columns)

    def _named_group(self, groups: Grouping) -> int | None:
        wanted = self._wanted(groups)
        found = (
            g for g, values in enumerate(groups.values) if tuple(map(canonical, values)) == wanted
        )
        return next(found, None)

    def _named(self, column: str, value: str) -> tuple[str, str]:
        spec = f"{column}={value}"
        if canonical(column) not in map(canonical, self.audit.groups):
            hint = suggestion(column, self.audit.groups)
            raise FairpostError(f"--reference {quote(spec)}: write COL=VALUE for a --group. {hint}")
        levels = self.audit.tallied.membership(column).names
        if not value or canonical(value) not in map(canonical, levels):
            raise FairpostError(
                f"--reference {quote(spec)}: no such value. {suggestion(value, levels)}"
            )
        return canonical(column), canonical(value)


def _mark(ratio: Fraction) -> str:
    if ratio >= FOUR_FIFTHS:
        return ""
    return "below 4/5" + (f" ({float(ratio):.10g})" if number(float(ratio)) == number(0.8) else "")


def _fisher(favored: np.ndarray, decided: np.ndarray) -> float:
    from scipy.stats import fisher_exact

    return float(fisher_exact(np.array([favored, decided - favored], np.int64)).pvalue)
