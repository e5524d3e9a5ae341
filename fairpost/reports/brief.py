"""The one place that shortens a report for the screen. `--full` and the files never come here.

Findings, facts, verdicts and the overall figures stay whole. A long table keeps its most telling
rows, a wide one gives up intervals, and tables stay while there is room. A table of `detail` 0,
such as one that an option asked for, comes first and may be twice as long and twice as wide.
"""

from collections.abc import Iterator
from dataclasses import replace

from fairpost.metrics.verdicts import Figure
from fairpost.reports import text
from fairpost.reports.cells import plural
from fairpost.reports.model import Cell, ReportData, Table, Text

LINES = 100  # two screens
_ROWS = 12
_SPARED = 3  # a few rows more take less room than the note that they are missing
_TITLES = 4
_WHOLE = "overall"


def shortened(report: ReportData) -> ReportData:
    whole = [section for section in report.sections if isinstance(section, Table | Text)]
    short = [_table(s) if isinstance(s, Table) else _text(s) for s in whole]
    room = LINES - text.render(replace(report, sections=[])).count("\n")
    kept = set()
    for index in sorted(range(len(short)), key=lambda index: _rank(short[index], index)):
        lines = len(text.block(short[index])) + 1
        if lines <= room or _rank(short[index], index) < 0:
            kept.add(index)
            room -= lines
    sections = [section for index, section in enumerate(short) if index in kept]
    if sections == whole:
        return report
    dropped = [section.title for index, section in enumerate(short) if index not in kept]
    more = [f"and {len(dropped) - _TITLES:,} more"] if dropped[_TITLES:] else []
    named = [f"Left out: {'; '.join([*dropped[:_TITLES], *more])}."] if dropped else []
    closing = (
        "Shortened. --full prints every table, row and interval, and --report FILE saves them."
    )
    return replace(report, sections=[*sections, Text("shortened", closing, named)])


def _rank(section: Table | Text, index: int) -> int:
    """Room goes to the lowest first. Those under 0 need none."""
    if isinstance(section, Text) or section.key == _WHOLE or index == 0:
        return -1
    return section.detail


def _text(section: Text) -> Text:
    if not section.long or len(section.lines) <= _ROWS + _SPARED:
        return section
    return replace(section, lines=[*section.lines[:_ROWS], "… and more."])


def _table(table: Table) -> Table:
    scale = 1 if table.detail else 2
    table = table if table.key == _WHOLE else _fewer_rows(table, scale * _ROWS)
    return min(_narrower(table), key=lambda narrower: max(text.panels(narrower), scale))


def _fewer_rows(table: Table, most: int) -> Table:
    """Keep the notable rows, then the largest groups or, with no sizes, the first rows."""
    if len(table.rows) <= most + _SPARED:
        return table
    order, which = list(range(len(table.rows))), "the first"
    if ":" in table.key and "rows" in table.columns:
        sizes = [row[table.columns.index("rows")] for row in table.rows]
        order.sort(key=lambda row: -size if isinstance(size := sizes[row], int) else 0)
        which = "those that stand out, and the largest" if table.notable else "the largest"
    kept = sorted(list(dict.fromkeys([*table.notable, *order]))[:most])
    note = f"{most} of {plural(len(table.rows), 'row')}: {which}."
    return replace(table, rows=[table.rows[row] for row in kept], notes=[note, *table.notes])


def _narrower(table: Table) -> Iterator[Table]:
    """The table, then with ever fewer intervals, from the right."""
    yield table
    for column in reversed(range(table.labels, len(table.columns))):
        rows = [[*row[:column], _bare(row[column]), *row[column + 1 :]] for row in table.rows]
        yield (table := replace(table, rows=rows))


def _bare(cell: Cell) -> Cell:
    return replace(cell, low=None, high=None) if isinstance(cell, Figure) else cell
