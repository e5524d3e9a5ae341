"""A stray quote, closed by another many lines on, makes one cell of all the rows between them."""

import re
from collections.abc import Sequence

import numpy as np

from fairpost.tables.arrays import Ints, Mask
from fairpost.tables.numbers import ABSENT, looks_numeric
from fairpost.tables.read.dialect import is_blank
from fairpost.tables.read.records import Records


def suspects(records: Records, width: int) -> Ints:
    """The records whose first line and half of the others have enough separators to be rows."""
    if not len(records.quoted_breaks):
        return np.zeros(0, np.int64)
    marks = np.sort(np.append(records.cell_ends, records.quoted_marks), kind="stable")
    line_ends = np.flatnonzero(records.data.take(marks) != ord(records.separator))
    places = marks.take(line_ends)
    full = np.diff(line_ends, prepend=-1) >= width
    filled = np.diff(places, prepend=-1) > len("\r\n")
    firsts = np.searchsorted(places, records.bounds)

    def later_lines(flags: Mask) -> Ints:
        before = np.append(0, np.cumsum(flags))
        return before[firsts[1:]] - before[firsts[:-1] + 1]

    rows = later_lines(full)
    return np.flatnonzero(full[firsts[:-1]] & (rows > 0) & (2 * rows >= later_lines(filled)))


def swallowing_cell(cells: Sequence[str], separator: str) -> str | None:
    """The cell of this record, if any, whose first line and most others are like whole rows.

    A line is like a row if it has as many cells, with numbers in most of the places where the
    record has them. Prose has the right number of commas by chance, but not that.
    """
    width = len(cells)
    for index, cell in enumerate(cells if width > 1 else ()):
        first, *others = (line.split(separator) for line in re.split("\r\n|[\r\n]", cell))
        after = width - index - 1
        if not others or len(first) <= after:
            continue
        others[-1].extend(cells[index + 1 :])
        rows = [row for row in others if len(row) == width and not is_blank(row)]
        if not rows or 2 * len(rows) < sum(not is_blank(row) for row in others):
            continue
        numeric = [i for i, other in enumerate(cells) if i != index and looks_numeric(other)]
        opening = [*cells[:index], *first[-after - 1 :]]
        alike = sum(_has_numbers(row, numeric) for row in rows)
        if _has_numbers(opening, numeric) and 2 * alike >= len(rows):
            return cell
    return None


def _has_numbers(row: Sequence[str], places: Sequence[int]) -> bool:
    found = sum(looks_numeric(row[i]) or row[i].strip().lower() in ABSENT for i in places)
    return not places or 2 * found > len(places)
