"""Dates and times in cells and in subsets, and the periods that `--bins` cuts them into.

A time is read as the clock showed it in its own zone, so a timestamp column and its spelling in a
CSV file fall on the same days.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date, datetime, time, timedelta

import numpy as np
import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.names import canonical
from fairpost.tables.arrays import Ints, Mask
from fairpost.tables.categories import Categories, renumber
from fairpost.tables.numbers import ABSENT

PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: "{:04}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: f"{day.year:04}-{day.month:02}",
    "quarter": lambda day: f"{day.year:04}-Q{(day.month + 2) // 3}",
    "year": lambda day: f"{day.year:04}",
}
NONE = np.iinfo(np.int64).min
AMBIGUOUS = "could have its day or its month first"
_EPOCH, _MICROSECOND, _DAY = datetime(1970, 1, 1), timedelta(microseconds=1), 86_400_000_000
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)")
_CLOCK = re.compile(r"(.+?)(?:(?:,? +|t)(\d\d?):(\d\d\S*?) ?([ap]m)?(?: ?(utc))?)?")
_MONTHS = "january february march april may june july august september october november december"


class AmbiguousDateError(ValueError):
    """The day and the month could be either way round."""


@frozen
class Times:
    """Both are [rows], in microseconds from 1970, and NONE for an empty cell."""

    clock: Ints
    utc: Ints | None = None  # also NONE where a cell names no zone; None where none does
    invalid: Mask | None = None
    ambiguous: Mask | None = None


def parse_time(text: str) -> datetime:
    """ISO 8601, or another spelling that has one reading. Raises ValueError for the rest."""
    with suppress(ValueError):
        return datetime.fromisoformat(text.strip())
    if not (parts := _CLOCK.fullmatch(" ".join(text.lower().split()))):
        raise ValueError(text)
    day, hour, rest, half, utc = parts.groups()
    if hour is None:
        return datetime.combine(_day(day), time())
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    clock = time.fromisoformat(f"{hours:02}:{rest.upper()}{'Z' if utc else ''}")
    return datetime.combine(_day(day), clock)


def _day(text: str) -> date:
    if found := _YEAR_FIRST.fullmatch(text):
        return date(*map(int, found.groups()))
    if found := _YEAR_LAST.fullmatch(text):
        month, day = sorted(map(int, found.groups()[:2]))
        if month < day <= 12 or len(found[3]) == 2:
            raise AmbiguousDateError(text)
        return date(int(found[3]), month, day)
    words, numbers = re.findall(r"[a-z]{3,}", text), sorted(re.findall(r"\d+", text), key=len)
    months = [n for n, name in enumerate(_MONTHS.split(), 1) if any(map(name.startswith, words))]
    if len(months) != 1 or list(map(len, numbers)) not in ([1, 4], [2, 4]):
        raise ValueError(text)
    return date(int(numbers[1]), months[0], int(numbers[0]))


def microseconds(moment: datetime) -> tuple[int, int]:
    """From 1970, by its own clock and in UTC. The second is NONE where it names no zone."""
    clock, offset = (moment.replace(tzinfo=None) - _EPOCH) // _MICROSECOND, moment.utcoffset()
    return clock, NONE if offset is None else clock - offset // _MICROSECOND


def read_times(array: pa.Array, empty: Collection[str]) -> Times:
    """`empty` holds the canonical spellings that also mean an empty cell."""
    kind = array.type
    if not empty and pa.types.is_timestamp(kind) and kind.tz:
        import pyarrow.compute as pc

        return Times(_counted(pc.local_timestamp(array)), _counted(array))
    if not empty and (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        return Times(_counted(array))
    if not empty and kind == pa.string():
        with suppress(pa.ArrowInvalid):
            return Times(_counted(array.cast(pa.timestamp("us"))))
    values = Categories.of(array)
    found = np.full((2, len(values.levels)), NONE)
    faults = np.zeros((2, len(values.levels)), bool)
    for code, level in enumerate(values.levels):
        try:
            spellings = {canonical(level), canonical(level).partition(" 00:00:00")[0]}
            if spellings.isdisjoint((*ABSENT, "nat", *empty)):
                found[:, code] = microseconds(parse_time(level))
        except ValueError as error:
            faults[int(isinstance(error, AmbiguousDateError)), code] = True
    return Times(*found[:, values.codes], *faults[:, values.codes])


def _counted(array: pa.Array) -> Ints:
    times = array.to_numpy(zero_copy_only=False).astype("datetime64[us]", copy=False)
    counted: Ints = times.view(np.int64)
    return counted


def is_on_calendar(clock: Ints) -> Mask:
    """Whether each time is empty or in the years 1 to 9999."""
    first, last = (microseconds(end)[0] for end in (datetime.min, datetime.max))
    return (clock == NONE) | ((first <= clock) & (clock <= last))


def first_day(period: str) -> date:
    """Of a period, from its name in `PERIODS`."""
    year, _, rest = period.partition("-")
    if rest.startswith("Q"):
        return date(int(year), 3 * int(rest[1]) - 2, 1)
    return date.fromisoformat(f"{period}-1" if rest.startswith("W") else f"{period}-01-01"[:10])


def periods(clock: Ints, period: str) -> Categories:
    """Each time's period, by a name that sorts as time runs."""
    known = clock != NONE
    days = clock[known] // _DAY
    first = int(days.min()) if len(days) else 0
    place, count = renumber(days - first, int(days.max(initial=first)) - first + 1)
    present = np.zeros(count, np.int64)
    present[place] = days
    names = [PERIODS[period](_EPOCH.date() + timedelta(day)) for day in present.tolist()]
    levels, level = np.unique(np.array(names, str), return_inverse=True)
    codes = np.full(len(clock), len(levels), np.int32)
    codes[known] = level[place]
    return Categories(codes, [*levels.tolist(), ""])
