"""Which separator a CSV file uses, and where its header is."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from fairpost.errors import FairpostError
from fairpost.tables.numbers import looks_numeric

MAX_LINE_BYTES = 1 << 21
_RECORDS = 200
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+,\d+([eE][-+]?\d+)?\s*%?\s*")


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: tuple[str, ...]
    header_line: int  # the rows start after this line
    has_rows: bool
    decimal_commas: bool


def records(lines: io.TextIOBase, separator: str) -> "csv.Reader":  # type: ignore[name-defined]
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    return csv.reader(lines, delimiter=separator)


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def sniff(opening: str, place: str) -> Dialect:
    """The dialect under which the opening lines agree best with their header."""
    if not opening.strip(",;|\t\r\n "):
        raise FairpostError(f"{place} is empty. It needs a header and rows.")
    return max((_try(opening, separator) for separator in ",\t;|"), key=lambda pair: pair[0])[1]


def _try(opening: str, separator: str) -> tuple[tuple[int, ...], Dialect]:
    reader = records(io.StringIO(opening, newline=""), separator)
    numbered = ((reader.line_num, cells) for cells in reader if not is_blank(cells))
    sample = list(islice(numbered, _RECORDS if separator in opening else 2))
    lines, rows = zip(*sample, strict=True)
    width = max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1])[0]
    start = next((i for i, cells in enumerate(rows) if not _is_title(cells, width)), 0)
    if any(map(looks_numeric, rows[start])):
        # Those may be data, under a header that is too short: the reader will say so.
        above = [i for i in range(start) if len(rows[i]) > max(1, width // 2) and rows[i][-1]]
        mostly = 2 * sum(map(looks_numeric, rows[start])) > width
        start = above[-1] if above else 0 if mostly and width <= 2 else start
    header, body = rows[start], rows[start + 1 :]
    agreeing = sum(1 if len(cells) == len(header) else -1 for cells in body)
    commas = separator != "," and any(
        _DECIMAL_COMMA.fullmatch(cell) and (separator == ";" or not re.search(r",\d{3}$", cell))
        for cells in body
        for cell in cells
    )
    dialect = Dialect(separator, tuple(header), lines[start], bool(body), commas)
    return (len(header) > 1, agreeing, len(header)), dialect


def _is_title(cells: list[str], width: int) -> bool:
    """Spreadsheets pad a title with empty cells; other programs leave it short."""
    filled = max(i for i, cell in enumerate(cells) if cell.strip()) + 1
    return len(cells) < width or 2 * filled <= width
