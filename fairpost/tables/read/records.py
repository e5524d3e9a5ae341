"""Where the records and cells of CSV text lie, found for a whole block at once.

Arrow's reader gives cells but not the bytes that they came from, which appending needs. The rules
are those of Python's csv module: a quote opens a quoted cell only at a cell's start, and within one
a doubled quote stands for itself. Spark writes \\" and \\\\ there instead, for " and \\.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairpost.tables.arrays import Ints, Mask

Bytes = NDArray[np.uint8]
LF, CR, QUOTE, BACKSLASH = b'\n\r"\\'
_NOWHERE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Records:
    """The whole records at the start of a block. All places are those of bytes in `data`."""

    data: Bytes
    separator: str
    bounds: Ints  # [records + 1]: where each starts; it ends with its line break
    cell_ends: Ints  # [cells]
    first_cells: Ints  # [records + 1]: indexes into cell_ends
    quoting: Ints  # the quotes and backslashes that are no part of a value
    quoted_marks: Ints  # the separators and line breaks within quotes
    strays: Ints  # the quotes that no program would have written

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
            cells = self.first_cells.take(rows)[:, None] + [max(index - 1, 0), index]
            ends, bounds, index = self.cell_ends.take(cells), self.bounds.take(rows), min(index, 1)
        ends = ends.reshape(len(rows), -1)
        return self._values(ends[:, index - 1] + 1 if index else bounds, ends[:, index])

    def cells(self, record: int) -> list[str]:
        ends = self.cell_ends[self.first_cells[record] : self.first_cells[record + 1]]
        return self._values(np.append(self.bounds[record], ends[:-1] + 1), ends).to_pylist()

    def _values(self, starts: Ints, ends: Ints) -> pa.Array:
        data, places = self.data, np.empty(2 * len(starts), np.int32)
        places[::2], places[1::2] = starts, ends
        if len(self.quoting) and (data.take(starts) == QUOTE).any():
            data, places = self._unquoted, places - np.searchsorted(self.quoting, places)
        # The odd entries are the gaps between the cells.
        return pick(text_between(data, places), np.arange(0, len(places), 2, dtype=np.int32))

    @cached_property
    def _unquoted(self) -> Bytes:
        return np.delete(self.data, self.quoting)

    def blank(self) -> Mask:
        """[records]: those with nothing but spaces in their cells."""
        starts = self.bounds[:-1]
        first = self.data.take(starts)
        if len(self.quoting):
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
        fitting[self.holding(self.strays)] = False
        return int(fitting.sum())


def text_between(data: Any, bounds: Ints) -> pa.Array:
    """The text from each of the rising bounds to the next, without a copy."""
    offsets = bounds.astype(np.int32, copy=False) if len(bounds) else np.zeros(1, np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def pick(texts: pa.Array, places: Ints) -> pa.Array:
    """`take`, for places that are known to exist."""
    import pyarrow.compute as pc

    return pc.take(texts, places, boundscheck=False)


def split(block: bytes, separator: str, *, backslashes: bool = False) -> Records:
    """The block must start with a record, and must not end between a CR and its LF."""
    data, has_cr = np.frombuffer(block, np.uint8), CR in block
    marked = data == LF
    if has_cr:
        returns = data == CR
        marked[1:] &= ~returns[:-1]
        marked |= returns
    marked |= data == ord(separator)
    if QUOTE in block:
        escapes = _escapes(data) if backslashes and BACKSLASH in block else _NOWHERE
        ends, quoting, quoted_marks, strays = _outside_quotes(data, marked, escapes, separator)
    else:
        ends, quoting, quoted_marks, strays = np.flatnonzero(marked), _NOWHERE, _NOWHERE, _NOWHERE
    last_cells = np.flatnonzero(data.take(ends) != ord(separator))
    stops = ends.take(last_cells) + 1
    if has_cr:
        stops += (data.take(stops - 1) == CR) & (data.take(stops, mode="clip") == LF)
    bounds, first_cells = np.append(0, stops), np.append(0, last_cells + 1)
    return Records(data, separator, bounds, ends, first_cells, quoting, quoted_marks, strays)


def _escapes(data: Bytes) -> Ints:
    """The backslashes that would escape a quote or a backslash, if they stood within quotes."""
    places = np.flatnonzero(data[:-1] == BACKSLASH)
    opens_run = np.diff(places, prepend=-2) > 1
    run_starts = np.maximum.accumulate(np.where(opens_run, places, 0))
    places = places[(places - run_starts) % 2 == 0]
    return places[np.isin(data[places + 1], (QUOTE, BACKSLASH))]


def _outside_quotes(
    data: Bytes, marked: Mask, escapes: Ints, separator: str
) -> tuple[Ints, Ints, Ints, Ints]:
    """The marks that end cells; then the quoting, quoted marks and strays of `Records`."""
    is_quote = data == QUOTE
    is_quote[escapes + 1] = False
    marks = np.flatnonzero(marked | is_quote)
    flips = is_quote.take(marks)
    which = np.flatnonzero(flips)
    quotes = marks.take(which)
    ends_cell = np.zeros(256, bool)
    ends_cell[[LF, CR, ord(separator)]] = True
    leading = ends_cell.take(data.take(quotes - 1)) | (quotes == 0)
    doubled = np.diff(quotes, prepend=-2) == 1
    outside, literal = ~flips, _NOWHERE
    if not (leading | doubled)[::2].all():
        plain = _within_unquoted_text(leading, doubled)
        flips[which[plain]] = False
        literal, quotes, doubled = quotes[plain], quotes[~plain], doubled[~plain]
    inside = np.logical_xor.accumulate(flips)
    # The second quote of a pair reopens the cell that the first seemed to close, and is kept.
    doubled[1::2] = False
    quoting = quotes[~doubled]
    if len(escapes):
        quoting = np.union1d(quoting, escapes[np.searchsorted(quotes, escapes) % 2 == 1])
    closing = quotes[1::2]
    following = data.take(closing + 1, mode="clip")
    strays = np.append(literal, closing[~ends_cell.take(following) & (following != QUOTE)])
    return marks[outside & ~inside], quoting, marks[outside & inside], strays


def _within_unquoted_text(leading: Mask, doubled: Mask) -> Mask:
    """[quotes]: those that stand for themselves, as in 5'11".

    An even run of quotes changes nothing. An odd run that leads a cell opens or closes quoting;
    after any other odd run, quoting is closed.
    """
    firsts = np.flatnonzero(~doubled)
    lengths = np.diff(firsts, append=len(doubled))
    odd, leads = lengths % 2 == 1, leading[firsts]
    turns = np.cumsum(odd & leads)
    open_after = (turns - np.maximum.accumulate(np.where(odd & ~leads, turns, 0))) % 2 == 1
    return np.repeat(~np.append(False, open_after[:-1]) & ~leads, lengths)
