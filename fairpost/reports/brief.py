"""The one place that shortens a report for the screen. `--full` and the files never come here.

Findings, facts, verdicts and the overall figures stay whole. A table that an option asked for
always stays, with every column; the others stay while there is room. A long table keeps its most
telling rows, and a wide one gives up intervals. One of `detail` 0 may be twice as long and as wide.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.verdicts import Figure
from fairpost.names import MANY_COLUMNS
from fairpost.reports import text
from fairpost.reports.cells import first_few, plural
from fairpost.reports.model import Cell, ReportData, Table, Text

LINES = 100  # two screens
_ROWS = 12
_SPARED = 3  # a few rows more take less room than the note that they are missing
_TITLES = 4
_WHOLE = "overall"
# The columns whose intervals are a table's point, and are the last to go.
_COMPARISONS = ("impact ratio", "adjusted ratio", "difference", "best of many")
_ASKED = 1  # the highest `detail` of a table that always stays


def shortened(report: ReportData) -> ReportData:
    whole = [section for section in report.sections if isinstance(section, Table | Text)]
    cut = _stacked([_fewer_rows(s) if isinstance(s, Table) else _text(s) for s in whole])
    short = [_fitted(section) if isinstance(section, Table) else section for section in cut]
    room = LINES - text.render(replace(report, sections=[])).count("\n")
    kept = set()
    for index in sorted(range(len(short)), key=lambda index: _detail(short[index])):
        lines = len(text.block(short[index])) + 1
        if lines <= room or _detail(short[index]) <= _ASKED:
            kept.add(index)
            room -= lines
    sections = [section for index, section in enumerate(short) if index in kept]
    if sections == whole:
        return report
    dropped = [section.title for index, section in enumerate(short) if index not in kept]
    named = [f"Left out: {first_few(dropped, _TITLES)}."] if dropped else []
    closing = (
        "Shortened. --full prints every table, row and interval, and --report FILE saves them."
    )
    return replace(report, sections=[*sections, Text("shortened", closing, named)])


def _detail(section: Table | Text) -> int:
    return section.detail if isinstance(section, Table) else 0


def _text(section: Text) -> Text:
    if not section.long or len(section.lines) <= _ROWS + _SPARED:
        return section
    return replace(section, lines=[*section.lines[:_ROWS], "… and more."])


def _fewer_rows(table: Table) -> Table:
    """Keep the notable rows, then the largest groups or, with no sizes, the first rows."""
    most, of_groups = _ROWS * (1 if table.detail else 2), ":" in table.key
    all_or_none = table.key == _WHOLE or (table.detail > _ASKED and not of_groups)
    if all_or_none or len(table.rows) <= most + _SPARED:
        return table
    order, which = list(range(len(table.rows))), "the first"
    if of_groups and "rows" in table.columns:
        sizes = [row[table.columns.index("rows")] for row in table.rows]
        order.sort(key=lambda row: -size if isinstance(size := sizes[row], int) else 0)
        which = "those that stand out, and the largest" if table.notable else "the largest"
    if len(table.notable) > most / 2:
        order, which = [], "those that stand out"
    kept = sorted(list(dict.fromkeys([*table.notable, *order]))[:most])
    note = f"{len(kept)} of {plural(len(table.rows), 'row')}: {which}."
    return replace(table, rows=[table.rows[row] for row in kept], notes=[note, *table.notes])


def _stacked(sections: Sequence[Table | Text]) -> list[Table | Text]:
    """Where many group columns each have a table of one kind, those become one table."""
    kinds: dict[tuple[str, ...], list[Table]] = defaultdict(list)
    for table in sections:
        if isinstance(table, Table) and table.detail <= _ASKED and table.labels == 1:
            kind, _, column = table.key.partition(":")
            if column and table.title.endswith(table.columns[0]):
                kinds[kind, *table.columns[1:]].append(table)
    many = [tables for tables in kinds.values() if len(tables) > MANY_COLUMNS]
    stacks = {id(tables[0]): _stack(tables) for tables in many}
    gone = {id(table) for tables in many for table in tables[1:]}
    return [stacks.get(id(section), section) for section in sections if id(section) not in gone]


def _stack(tables: Sequence[Table]) -> Table:
    first, rows, notes = tables[0], [], []
    for table in tables:
        column = table.columns[0]
        rows += [[f"{column} = {name}", *cells] for name, *cells in table.rows]
        shared = [note for note in table.notes if all(note in other.notes for other in tables)]
        notes += [f"{column}: {note}" for note in table.notes if note not in shared]
    title = first.title.removesuffix(first.columns[0]) + "group"
    columns = ["group", *first.columns[1:]]
    return replace(first, title=title, columns=columns, rows=rows, notes=[*shared, *notes])


def _fitted(table: Table) -> Table:
    """With as many intervals as fit in the fewest blocks. A metric's name may wrap to that end."""
    columns = range(len(table.columns) - 1, table.labels - 1, -1)
    vital = [column for column in columns if table.columns[column] in _COMPARISONS]
    spare = [column for column in columns if column not in vital]
    for layout in _narrower(table, spare) if vital else ():
        if text.panels(layout) == 1:
            return layout
    names = [name.replace("_", " ") if name in CATALOGUE else name for name in table.columns]
    tables = table, replace(table, columns=names)
    layouts = (layout for each in tables for layout in _narrower(each, [*spare, *vital]))
    return min(layouts, key=lambda layout: max(text.panels(layout), 1 if table.detail else 2))


def _narrower(table: Table, columns: Sequence[int]) -> Iterator[Table]:
    """The table, then without the intervals of one more of these columns each time."""
    yield table
    for column in columns:
        rows = [[*row[:column], _bare(row[column]), *row[column + 1 :]] for row in table.rows]
        yield (table := replace(table, rows=rows))


def _bare(cell: Cell) -> Cell:
    return Figure(cell.value, reason=cell.reason) if isinstance(cell, Figure) else cell
