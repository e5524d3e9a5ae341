"""`--impact --within`: the impact ratios among rows of like strata, and a test of each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.explain import extremes
from fairpost.metrics.groups import Grouping, grouping
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.language import ByGroup, Expression, Metric
from fairpost.metrics.people import impact_effect
from fairpost.metrics.terms import Across, Apply, Rate, Term, Undefined
from fairpost.metrics.verdicts import Figure, figure, figures
from fairpost.names import canonical, column_words
from fairpost.reports.cells import number
from fairpost.reports.model import Cell
from fairpost.tables.arrays import Floats

COLUMNS = ("adjusted rate", "adjusted ratio", "CMH p")


@frozen
class Adjusted:
    cells: list[list[Cell]]  # [groups, COLUMNS]
    terms: list[str]  # what the columns mean
    notes: list[str]
    lowest: tuple[float, str] | None  # the lowest rate over the highest, and that in words


def adjusted(
    tallied: LabelledTally,
    columns: tuple[str, ...],
    within: Sequence[str],
    reference: int | None,
    intervals: Intervals,
) -> Adjusted:
    """`reference` is a place among the groups of the columns."""
    groups, strata = grouping(tallied, columns), grouping(tallied, within)
    node = ByGroup("ratio", Metric("favorable_rate"), columns, "favorable_rate", tuple(within))
    whole = bind(Expression(f"--within {' '.join(within)}", node), tallied)
    if not isinstance(whole.term, Across):
        raise TypeError(whole.term)
    rates = _mapped(whole, lambda across: across.inner, 1)
    compared, shown = np.flatnonzero(groups.compared).tolist(), figures(rates, intervals)
    cells: list[list[Cell]] = [[None] * len(COLUMNS) for _ in groups.values]
    overlap = tallied.pieces.keys() & map(canonical, columns)
    tables = None if overlap else _tables(tallied, groups, strata)
    for place, group in enumerate(compared):
        cells[group][0] = shown[place]
        if reference is None or shown[place].value is None:
            continue
        if group == reference:
            cells[group][1] = Figure(1.0)
            continue
        pair = place, compared.index(reference)
        cells[group][1] = figure(_mapped(whole, partial(_ratio, pair), math.inf), intervals)
        if tables is not None:
            effect = impact_effect(tallied, groups.scope, [group, reference])
            cells[group][2] = mantel_haenszel(tables[group], tables[reference], effect)
    by = column_words(strata.columns)
    terms = [
        f"Adjusted rate = the mean of the group's rates in the strata of {by}, weighted by the "
        "strata's shares of all decided rows. Adjusted ratio = that rate / the reference group's.",
        "CMH p = two-sided Cochran-Mantel-Haenszel test against the reference, on unweighted rows, "
        "without continuity correction.",
    ]
    unmatched = tallied.tally.rows_in(whole.term.unmatched)
    note = "Rows left out of the adjusted figures, in no stratum that has every compared group"
    notes = [f"{note}: {unmatched:,}."] if unmatched else []
    if math.isnan(lowest := whole.value()):
        return Adjusted(cells, terms, notes, None)
    low, high = sorted(extremes(whole), key=lambda end: end.end != "lowest")
    words = f"Within {by} the lowest ratio is {number(lowest)}: {low.group}, against {high.group}."
    return Adjusted(cells, terms, notes, (lowest, words))


def _mapped(formula: Formula, part: Callable[[Any], Term], most: float) -> Formula:
    """A formula for some part of its term, by each estimate, whose values go up to `most`."""
    weighted = formula.weighted and part(formula.weighted)
    return replace(formula, term=part(formula.term), weighted=weighted, span=(0, most))


def _ratio(pair: tuple[int, int], across: Across) -> Term:
    rate = across.inner
    if not isinstance(rate, Rate):
        return Undefined("no stratum has every compared group", 1)
    places = np.arange(len(rate.scope))
    return Apply("/", tuple(replace(rate, scope=rate.scope.choose(places == x)) for x in pair))


def _tables(tallied: LabelledTally, groups: Grouping, strata: Grouping) -> Floats:
    """[groups, favored or decided, strata]: rows."""
    tally, classes = tallied.tally, tallied.classes
    known = strata.scope.choose(~strata.unknown)
    cells, group, stratum = groups.scope.cross(known)
    favored = np.isin(tally.codes(DECISION), classes.favored if classes else ())
    tables = np.zeros((len(groups.scope), 2, len(known)))
    for side, entries in enumerate((favored, ~tallied.undecided(DECISION))):
        tables[group, side, stratum] = cells.total(tally.rows * entries).round()
    return tables


def mantel_haenszel(group: Floats, reference: Floats, effect: float = 1) -> float:
    """The p-value for two groups' favored and decided rows [2, strata]; NaN if nothing can vary.

    Given its margins, each stratum's count of the group's favored rows is hypergeometric. The sum
    of these is close to normal. People with several rows multiply its variance by `effect`.
    """
    varies = group[1] + reference[1] > 1
    (own, size), (favored, rows) = group[:, varies], (group + reference)[:, varies]
    variance = (size * (rows - size) * favored * (rows - favored) / (rows**2 * (rows - 1))).sum()
    excess = (own - size * favored / rows).sum()
    return math.erfc(abs(excess) / math.sqrt(2 * variance * effect)) if variance else math.nan
