"""Numbers and figures in words, the same in every format that people read."""

import math
from collections.abc import Sequence

from fairpost.errors import printable
from fairpost.metrics.verdicts import Figure
from fairpost.reports.model import Cell, Table

UNDEFINED = "undefined"
_ROUNDING_NOISE = 1e-14
_MOST_MORE_DIGITS = 13


def number(value: float) -> str:
    size = abs(value)
    if size >= 1e15 or 0 < size < 1e-3:
        return f"{value:.2g}"
    if size >= 1000 or (size > 1 and value == round(value)):
        return f"{value:,.0f}"
    return f"{value:.{4 if size < 10 else 2}f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[str], limit: int) -> str:
    """Joins up to `limit` of the items with semicolons, and counts the rest."""
    more = [f"and {len(items) - limit:,} more"] if items[limit:] else []
    return "; ".join([*items[:limit], *more])


def alike(*values: float) -> list[str]:
    """Numbers to the same last digit: that of the first, or as many more as tell them apart."""
    largest = max(map(abs, values))
    values = tuple(0.0 if abs(v) < _ROUNDING_NOISE else v for v in values)
    size = abs(values[0]) or max(map(abs, values))
    if largest >= 1e15 or 0 < size < 1e-7:
        style, digits = "e", 1
    elif 0 < size < 1e-3:
        style, digits = "f", 1 - math.floor(math.log10(size))
    else:
        whole = size > 1 and all(value == round(value) for value in values)
        style, digits = "f", 0 if size >= 1000 or whole else 4 if size < 10 else 2
    different = len({f"{value:.14e}" for value in values})
    for more in range(_MOST_MORE_DIGITS):
        texts = [f"{value:z,.{digits + more}{style}}" for value in values]
        if len(set(texts)) >= different:
            break
    return texts


def figure_parts(figure: Figure, beside: float | None = None) -> tuple[str, str]:
    """A figure's value and its interval and weighted estimate, if any, to the same digits.

    These also tell the value from the one that it stands `beside`.
    """
    if figure.value is None:
        return UNDEFINED, ""
    ends = [end for end in (figure.low, figure.high) if end is not None]
    value, *texts = alike(figure.value, *ends, *([] if beside is None else [beside]))
    other = "" if figure.weighted is None else f" (weighted {number(figure.weighted)})"
    if not ends:
        return value, other.strip()
    low = "-inf" if figure.low is None else texts[0]
    return value, f"[{low}, {'inf' if figure.high is None else texts[len(ends) - 1]}]{other}"


def cell_text(cell: Cell) -> str:
    match cell:
        case None:
            return ""
        case Figure():
            return " ".join(figure_parts(cell)).strip()
        case float():
            return number(cell) if cell == cell else UNDEFINED
        case int():
            return f"{cell:,}"
    return printable(str(cell))


def is_numeric(table: Table, column: int) -> bool:
    return any(isinstance(row[column], int | float | Figure) for row in table.rows)


def notes(table: Table, limit: int = 5) -> list[str]:
    """The table's own notes, then why its undefined figures are so."""
    figures = (cell for row in table.rows for cell in row if isinstance(cell, Figure))
    reasons = list(dict.fromkeys(figure.reason for figure in figures if figure.reason))
    more = [f"Undefined: {len(reasons) - limit:,} more such cases."] if reasons[limit:] else []
    lines = [*table.notes, *(f"Undefined: {reason}." for reason in reasons[:limit]), *more]
    return [printable(line) for line in lines]
