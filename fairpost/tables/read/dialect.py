"""Which separator a CSV file uses, and where its header is."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.tables.numbers import looks_numeric

MAX_LINE_BYTES = 1 << 21
_RECORDS = 200
_BYTE_ORDER_MARK = "\ufeff"
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n)|[^\r\n]+")
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+,\d+([eE][-+]?\d+)?\s*%?\s*")


@frozen
class Dialect:
    separator: str
    header: tuple[str, ...]
    header_line: int  # the rows start after this line
    above: str  # what stands before the header: a byte order mark, a title
    typed_header: str  # without its line break
    line_break: str
    decimal_commas: bool

    @property
    def has_title(self) -> bool:
        return bool(self.above.removeprefix(_BYTE_ORDER_MARK))

    @property
    def rows_offset(self) -> int:
        """Where the rows start, in bytes of UTF-8."""
        return len((self.above + self.typed_header + self.line_break).encode())


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def sniff(opening: str, place: str) -> Dialect:
    """The dialect under which the opening lines agree best with their header."""
    if not opening.strip(f'{_BYTE_ORDER_MARK},;|"\t\r\n '):
        raise FairpostError(f"{place} is empty. It needs a header and rows.")
    readings = [opening]
    if '\\"' in opening:
        # Spark's escaped quote, as a doubled one of the same length.
        readings.insert(0, re.sub(r'(\\\\)|\\"', lambda found: found[1] or '""', opening))
    tried = (_try(opening, text, separator) for separator in ",\t;|" for text in readings)
    return max(tried, key=lambda pair: pair[0])[1]


def _records(text: str, separator: str) -> Iterator[tuple[slice, list[str]]]:
    """Each record that is not blank: where it stands in the text, and its cells."""
    start = end = int(text.startswith(_BYTE_ORDER_MARK))

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(text, end):
            end = line.end()
            yield line[0]

    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    for cells in csv.reader(lines(), delimiter=separator):
        if not is_blank(cells):
            yield slice(start, end), cells
        start = end


def _try(opening: str, text: str, separator: str) -> tuple[tuple[int, ...], Dialect]:
    sample = islice(_records(text, separator), _RECORDS if separator in text else 2)
    spans, rows = zip(*sample, strict=True)
    width = max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1])[0]
    start = next((i for i, cells in enumerate(rows) if not _is_title(cells, width)), 0)
    if any(map(looks_numeric, rows[start])):
        # Those may be data, under a header that is too short: the reader will say so.
        above = [i for i in range(start) if len(rows[i]) > max(1, width // 2) and rows[i][-1]]
        mostly = 2 * sum(map(looks_numeric, rows[start])) > width
        start = above[-1] if above else 0 if mostly and width <= 2 else start
    if rows[start + 2 :] and _names_groups_of_columns(rows[start], rows[start + 1]):
        start += 1
    header, body = rows[start], rows[start + 1 :]
    agreeing = sum(1 if len(cells) == len(header) else -1 for cells in body)
    commas = separator != "," and any(
        _DECIMAL_COMMA.fullmatch(cell) and (separator == ";" or not re.search(r",\d{3}$", cell))
        for cells in body
        for cell in cells
    )
    span = spans[start]
    typed = opening[span].rstrip("\r\n")
    line_break = opening[span][len(typed) :] or "\n"
    line = len(_LINE.findall(opening, 0, span.stop))
    above_it = opening[: span.start]
    dialect = Dialect(separator, tuple(header), line, above_it, typed, line_break, commas)
    return (len(header) > 1, agreeing, len(header)), dialect


def _names_groups_of_columns(cells: list[str], below: list[str]) -> bool:
    """Merged cells above the header: each name is followed by the empty cells that it spans."""
    named = sum(bool(cell.strip()) for cell in cells)
    is_header = all(cell.strip() and not looks_numeric(cell) for cell in below)
    return is_header and 2 < 2 * named <= len(cells) == len(set(below)) and not cells[-1].strip()


def _is_title(cells: list[str], width: int) -> bool:
    """Spreadsheets pad a title with empty cells; other programs leave it short."""
    filled = max(i for i, cell in enumerate(cells) if cell.strip()) + 1
    return len(cells) < width or 2 * filled <= width
