"""The report for a terminal: the finding first, aligned, within 100 columns."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from fairpost.errors import printable
from fairpost.reports.cells import cell_text, is_numeric, notes
from fairpost.reports.model import ReportData, Table, Text
from fairpost.reports.words import NAMES

WIDTH = 100
_LABEL_WIDTH = 46
_WORDS_WIDTH = 22
_GAP = "  "


def render(report: ReportData) -> str:
    blocks = [
        _wrapped(report.findings),
        _wrapped([fact.text for fact in report.facts if fact.text]),
    ]
    blocks += [block(section) for section in report.sections if isinstance(section, Table | Text)]
    text = "\n\n".join("\n".join(lines) for lines in blocks if lines)
    short = [n for n in report.formulas if n in NAMES and re.search(rf"  {n}\b", text)]
    key = _wrapped(["; ".join(f"{name} = {NAMES[name]}" for name in short)])
    return "\n".join([text, "", *key] if key else [text]) + "\n"


def block(section: Table | Text) -> list[str]:
    if isinstance(section, Text):
        return [*_wrapped([section.title]), *_wrapped(section.lines, _GAP)]
    return [*_wrapped([section.title]), *_table(section), *_wrapped(notes(section), _GAP)]


def panels(table: Table) -> int:
    """How many blocks the table is cut into."""
    return len(_layout(table)[-1])


def _wrapped(paragraphs: Sequence[str], indent: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, indent, indent + _GAP, break_on_hyphens=False)
    return [line for paragraph in paragraphs for line in wrapper.wrap(printable(paragraph))]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _layout(table: Table) -> tuple[list[list[str]], list[int], list[list[int]]]:
    """The cells' text, the columns' widths, and the columns of each panel."""
    grid = [[printable(c) for c in table.columns], *([*map(cell_text, r)] for r in table.rows)]
    widths = [max(_width(row[column]) for row in grid) for column in range(len(table.columns))]
    numeric = [is_numeric(table, column) for column in range(len(widths))]
    labels = list(range(table.labels))
    if sum(widths) + len(_GAP) * len(widths) > WIDTH:
        for column, heading in enumerate(grid[0]):  # it wraps between its words
            widths[column] = max(
                map(_width, ["", *heading.split(), *(r[column] for r in grid[1:])])
            )
        while sum(widths[: table.labels]) > _LABEL_WIDTH:
            widths[max(labels, key=widths.__getitem__)] -= 1
    # Words wrap, so they give way before a table is split.
    words = [column for column in range(table.labels, len(widths)) if not numeric[column]]
    while words and sum(widths) + len(_GAP) * len(widths) > WIDTH:
        widest = max(words, key=widths.__getitem__)
        if widths[widest] <= _WORDS_WIDTH:
            break
        widths[widest] -= 1
    narrowest = [min(width, _WORDS_WIDTH) for width in widths[: table.labels]]
    if sum([*narrowest, *widths[table.labels :]]) + len(_GAP) * len(widths) <= WIDTH:
        while sum(widths) + len(_GAP) * len(widths) > WIDTH:
            widths[max(labels, key=widths.__getitem__)] -= 1
    room = WIDTH - sum(widths[column] + len(_GAP) for column in labels)
    panels: list[list[int]] = [[]]
    for column in range(table.labels, len(widths)):
        if panels[-1] and sum(widths[c] + len(_GAP) for c in [*panels[-1], column]) > room:
            panels.append([])
        panels[-1].append(column)
    return grid, widths, panels


def _table(table: Table) -> Iterator[str]:
    """Columns that do not fit go into further panels, each under the rows' names."""
    grid, widths, panels = _layout(table)
    numeric = [is_numeric(table, column) for column in range(len(widths))]
    labels = list(range(table.labels))
    for panel in panels:
        if panel is not panels[0]:
            yield ""
        for row in grid:
            yield from _lines([(row[c], widths[c], numeric[c]) for c in labels + panel])


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width * len(text) // _width(text), 1))


def _lines(cells: list[tuple[str, int, bool]]) -> Iterator[str]:
    folded = [[text] if _width(text) <= width else _wrap(text, width) for text, width, _ in cells]
    for depth in range(max(map(len, folded))):
        line = ""
        for lines, (_, width, right) in zip(folded, cells, strict=True):
            text = lines[depth] if depth < len(lines) else ""
            padding = " " * (width - _width(text))
            line += _GAP + (padding + text if right else text + padding)
        yield line.rstrip()
