"""Where the records and cells of CSV text lie, found for a whole block at once.

Arrow's reader gives cells but not the bytes that they came from, which appending needs.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.tables.arrays import Ints, Mask, take_unchecked, text_between
from fairpost.tables.read.quoting import NOWHERE, QUOTE, Bytes, Quoting

LF, CR = b"\n\r"


@frozen
class Records:
    """The whole records at the start of a block. All places are those of bytes in `data`."""

    data: Bytes
    separator: str
    bounds: Ints  # [records + 1]: where each starts; it ends with its line break
    cell_ends: Ints  # [cells]
    first_cells: Ints  # [records + 1]: indexes into cell_ends
    quoting: Quoting | None  # None where there are no quotes
    quoted_marks: Ints  # the separators and line breaks within quotes

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def widths(self) -> Ints:
        """[records]: their numbers of cells."""
        return np.diff(self.first_cells)

    @cached_property
    def quoted_breaks(self) -> Ints:
        return self.quoted_marks[self.data[self.quoted_marks] != ord(self.separator)]

    def lines_before(self, record: int) -> int:
        return record + int(np.searchsorted(self.quoted_breaks, self.bounds[record]))

    def holding(self, places: Ints) -> Ints:
        """The record at each place; `len(self)` past the last."""
        return np.searchsorted(self.bounds, places, side="right") - 1

    def text(self, rows: Ints) -> pa.Array:
        """These records, which must rise, as they were typed."""
        every = text_between(self.data, self.bounds)
        return every if len(rows) == len(self) else every.take(rows)

    def column(self, rows: Ints, index: int) -> pa.Array:
        """One cell of these records, which must rise and have equally many."""
        if len(rows) == len(self):
            ends, bounds = self.cell_ends[: self.first_cells[-1]], self.bounds[:-1]
        else:
            cells = self.first_cells.take(rows)[:, None] + np.array([max(index - 1, 0), index])
            ends, bounds, index = self.cell_ends.take(cells), self.bounds.take(rows), min(index, 1)
        ends = ends.reshape(len(rows), -1)
        return self._values(ends[:, index - 1] + 1 if index else bounds, ends[:, index])

    def cells(self, record: int) -> list[str]:
        ends = self.cell_ends[self.first_cells[record] : self.first_cells[record + 1]]
        return self._values(np.append(self.bounds[record], ends[:-1] + 1), ends).to_pylist()

    def _values(self, starts: Ints, ends: Ints) -> pa.Array:
        data, places = self.data, np.empty(2 * len(starts), np.int32)
        places[::2], places[1::2] = starts, ends
        if self.quoting and (quoted := self.quoting.inside.take(starts)).any():
            places[::2] += quoted
            places[1::2] -= self.quoting.closes_cell.take(ends - 1)
            escapes = self.quoting.escapes
            near = escapes[slice(*np.searchsorted(escapes, [starts[0], ends[-1]]))]
            if (np.searchsorted(places, near, side="right") % 2).any():
                data = self.quoting.unescaped
                places -= np.searchsorted(escapes, places)
        # The odd entries are the gaps between the cells.
        cells = np.arange(0, len(places), 2, dtype=np.int32)
        return take_unchecked(text_between(data, places), cells)

    def blank(self) -> Mask:
        """[records]: those with nothing but spaces in their cells."""
        starts = self.bounds[:-1]
        first = self.data.take(starts)
        if self.quoting:
            first = self.data.take(starts + (first == QUOTE))
        blank = (first <= ord(" ")) | (first == QUOTE) | (first == ord(self.separator))
        if blank.any():
            import pyarrow.compute as pc

            cell = r'("\s*")?\s*'
            pattern = f"^({cell}[{self.separator}])*{cell}$"
            matches = pc.match_substring_regex(self.text(np.flatnonzero(blank)), pattern)
            blank[blank.copy()] = matches.to_numpy(zero_copy_only=False)
        return blank

    def well_formed(self, width: int) -> int:
        """How many records have this many cells and no stray quote."""
        fitting = np.append(self.widths == width, False)
        if self.quoting:
            fitting[self.holding(self.quoting.strays)] = False
        return int(fitting.sum())


def split(block: bytes, separator: str, *, backslashes: bool = False) -> Records:
    """The block must start with a record, and must not end between a CR and its LF."""
    data, has_cr = np.frombuffer(block, np.uint8), CR in block
    breaks, marks = data == LF, data == ord(separator)
    marks |= breaks
    if has_cr:
        returns = data == CR
        marks |= returns
    quoting = Quoting.of(data, marks, backslashes) if QUOTE in block else None
    if has_cr:
        second_halves = breaks[1:] & returns[:-1]
        breaks |= returns
        breaks[1:] ^= second_halves
        marks[1:] ^= second_halves
    quoted_marks = NOWHERE
    if quoting:
        within = marks & quoting.inside
        marks ^= within
        quoted_marks = np.flatnonzero(within)
        breaks[quoted_marks] = False
    ends = np.flatnonzero(marks)
    first_cells, bounds = _record_starts(ends, breaks)
    if has_cr:
        bounds[1:] += (data.take(bounds[1:] - 1) == CR) & (data.take(bounds[1:], mode="clip") == LF)
    return Records(data, separator, bounds, ends, first_cells, quoting, quoted_marks)


def _record_starts(ends: Ints, breaks: Mask) -> tuple[Ints, Ints]:
    """[records + 1] twice: the cell, and the byte, that follows each line break."""
    count = np.count_nonzero(breaks)
    width = int(np.searchsorted(ends, breaks.argmax())) + 1 if count else 1
    # Nearly always every record is as wide as the first, and the other cells need no look.
    first_cells, stops = np.arange(0, count * width + 1, width), ends[width - 1 :: width][:count]
    if len(stops) < count or not breaks.take(stops).all():
        last_cells = np.flatnonzero(breaks.take(ends))
        first_cells, stops = np.append(0, last_cells + 1), ends.take(last_cells)
    bounds = np.zeros(count + 1, np.int64)
    np.add(stops, 1, out=bounds[1:])
    return first_cells, bounds
