"""The figures that the user asked for, in each group, and as lines over a date's periods."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fairpost.errors import FairpostError
from fairpost.metrics.binding import bind
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.contents import amounts_in, group_columns_in, metrics_in
from fairpost.metrics.groups import Grouping, grouping
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import ByGroup, Expression, Subset, reads_earlier, walk
from fairpost.metrics.verdicts import Figure, figures
from fairpost.names import canonical
from fairpost.reports.audit import Audit, group_cells
from fairpost.reports.model import Cell, Chart, Section, Series, Table
from fairpost.tables.dates import first_day

_MOST_RANKED = 200  # groups whose ranking metrics get intervals, which take a redrawing each
_TICKS = 6

Periods = Mapping[str, Figure]  # by name, as 2024-03


def can_split(expression: Expression, column: str) -> bool:
    """Not by a column that it compares or selects by: one group would leave it undefined."""
    return canonical(column) not in map(canonical, group_columns_in([expression]))


def breakouts(
    audit: Audit,
    expressions: Sequence[Expression],
    bins: Mapping[str, object],
    earlier: LabelledTally | None = None,
) -> Iterator[Section]:
    """`bins` are those of --bins, by canonical column; a period is a word.

    The lines also run over the periods of `earlier` rows, which are counted for the same figures.
    """
    for column in audit.groups:
        is_dated = isinstance(bins.get(canonical(column)), str)
        asked = [expression for expression in expressions if can_split(expression, column)]
        if not (asked or is_dated):
            continue
        groups = grouping(audit.tallied, [column])
        found, notes = _in_groups(audit, groups, asked)
        if asked:
            rows: list[list[Cell]] = [
                [*names, *cells]
                for names, *cells in zip(group_cells(groups), *found.values(), strict=True)
            ]
            header = [f"{column} (group)" if column in (*found, "rows") else column, "rows", *found]
            title = f"The figures asked for, by {column}"
            yield Table(f"metrics:{column}", title, header, rows, notes, plot=not is_dated)
        if is_dated and any(value for (value,) in groups.values):
            drawn = asked or audit.main[:1]
            lines = found if asked else _in_groups(audit, groups, drawn)[0]
            old = (
                _earlier_periods(replace(audit, tallied=earlier), column, drawn) if earlier else {}
            )
            for text, cells in lines.items():
                periods = {"earlier rows": old[text]} if text in old else {}
                yield _chart(text, column, {text: _periods(groups, cells), **periods})


def _in_groups(
    audit: Audit, groups: Grouping, expressions: Sequence[Expression]
) -> tuple[dict[str, list[Figure | None]], list[str]]:
    """Each figure for every group, and notes on those that are left out."""
    found, notes, hidden = {}, [], audit.tallied.hidden(groups.scope)
    for expression in expressions:
        picks_rows = any(isinstance(node, Subset | ByGroup) for node in walk(expression.node))
        if audit.suppress and (picks_rows or amounts_in([expression])):
            notes.append(f"Suppressed: {expression.text}, which could stand on too few rows.")
            continue
        try:
            formula = bind(expression, audit.tallied, by=groups)
        except FairpostError as error:  # together, the groups can pass the limit
            notes.append(f"Left out: {error}")
            continue
        ranks = any(CATALOGUE[m.name].family == "ranking" for m in metrics_in([expression]))
        intervals = None if ranks and len(groups.rows) > _MOST_RANKED else audit.intervals
        cells = zip(figures(formula, intervals), hidden, strict=True)
        found[expression.text] = [None if is_hidden else cell for cell, is_hidden in cells]
    return found, notes


def _periods(groups: Grouping, cells: Sequence[Figure | None]) -> Periods:
    dated = zip(groups.values, cells, strict=True)
    return {name: cell or Figure(None) for (name,), cell in dated if name}


def _earlier_periods(
    audit: Audit, column: str, expressions: Sequence[Expression]
) -> dict[str, Periods]:
    groups = grouping(audit.tallied, [column])
    own = [expression for expression in expressions if not reads_earlier(expression.node)]
    found, _ = _in_groups(audit, groups, own)
    return {text: _periods(groups, cells) for text, cells in found.items()}


def _chart(text: str, column: str, lines: Mapping[str, Periods]) -> Chart:
    """Periods stand as far apart as they are in time."""
    names = sorted({name for periods in lines.values() for name in periods})
    days = {name: float(first_day(name).toordinal()) for name in names}
    series = []
    for label, periods in lines.items():
        dated = sorted(periods)
        for part in ("value", "low", "high"):
            values = (getattr(periods[name], part) for name in dated)
            heights = [math.nan if value is None else value for value in values]
            line = Series(label, [days[name] for name in dated], heights)
            series.append(line if part == "value" else replace(line, style="dashed"))
    ticks = [(days[name], name) for name in names[:: math.ceil(len(names) / _TICKS)]]
    return Chart(f"{text} over time, with its interval", column, text, series, x_ticks=ticks)
