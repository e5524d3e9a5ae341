"""A searched column as levels, and a set of its levels as a condition of the metric language."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.conditions import match_form
from fairpost.metrics.syntax import column_text, value_text
from fairpost.names import reading_order
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.categories import Categories
from fairpost.tables.numbers import number_text

_MOST_LEVELS = 128
_COARSE_SHARES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98)
_FEW_NUMBERS = 16  # up to so many, every cut is a coarse one
_MOST_VALUES, _LONGEST_VALUE = 8, 100  # in one condition, which must stay short enough to parse

Levels = tuple[int, ...]


@frozen
class LevelSets:
    """Sets of an axis's levels, each with the log of the number of sets that are as simple."""

    members: Mask  # [sets, levels]
    price: Floats  # [sets]

    def levels(self, choice: int) -> Levels:
        return tuple(np.flatnonzero(self.members[choice]).tolist())


@frozen
class ValueLevels:
    """A column of values. The last level holds those that are too rare, or too long, to name."""

    column: str
    codes: Ints  # [rows]
    values: Sequence[str]

    @classmethod
    def of(cls, column: str, cells: Categories, fewest: int) -> "ValueLevels":
        spellings: dict[str, str] = {}
        rows: dict[str, int] = {}
        for spelling, count in sorted(cells.rows_by_spelling().items(), key=lambda x: (-x[1], x)):
            form = match_form(spelling)
            spellings.setdefault(form, spelling if form else "")
            rows[form] = rows.get(form, 0) + count
        usable = (f for f in rows if rows[f] >= fewest and len(f) <= _LONGEST_VALUE)
        commonest = sorted(usable, key=lambda form: (-rows[form], form))[: 4 * _MOST_LEVELS]
        places = {form: n for n, form in enumerate(sorted(commonest, key=reading_order))}
        codes = cells.recode([places.get(match_form(x), len(places)) for x in cells.levels])
        return cls(column, codes, [spellings[form] for form in places])

    @property
    def size(self) -> int:
        return len(self.values) + 1

    @cached_property
    def coarse(self) -> tuple[Ints, LevelSets]:
        """Each row's level [rows], and each single value."""
        count = len(self.values)
        return self.codes, LevelSets(np.eye(count, self.size, dtype=bool), self._price(1, count))

    def fine(self, promise: Floats) -> LevelSets:
        """The value with the most `promise` [levels], then the first two, and so on."""
        order = np.argsort(-promise[:-1], kind="stable")[:_MOST_VALUES]
        members = np.cumsum(np.eye(self.size, dtype=bool)[order], axis=0) > 0
        return LevelSets(
            members, np.concatenate([self._price(n + 1, 1) for n in range(len(order))])
        )

    def _price(self, values: int, sets: int) -> Floats:
        return np.full(sets, math.log(max(math.comb(len(self.values), values), 2)))

    def condition(self, levels: Levels) -> str:
        name, values = column_text(self.column), [value_text(self.values[n]) for n in levels]
        return f"{name} in ({', '.join(values)})" if values[1:] else f"{name} == {values[0]}"


@frozen
class RangeLevels:
    """A column of numbers. Level n runs from cut n - 1 to under cut n; the last is for none."""

    column: str
    codes: Ints  # [rows]
    cuts: Floats

    @classmethod
    def of(cls, column: str, numbers: Floats, edges: Sequence[float] = ()) -> "RangeLevels":
        """`numbers` are in single precision, so that every format cuts them alike."""
        cuts = np.array(edges or _round_cuts(np.sort(numbers[~np.isnan(numbers)])), float)
        with np.errstate(over="ignore"):
            codes = np.searchsorted(cuts.astype(np.float32), numbers, side="right")
        return cls(column, (codes + np.isnan(numbers)).astype(np.int32), cuts)

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    @cached_property
    def coarse(self) -> tuple[Ints, LevelSets]:
        """Each row's level among fewer [rows], and the ranges of those."""
        kept = np.arange(len(self.cuts))
        if len(kept) > _FEW_NUMBERS:
            below = np.cumsum(np.bincount(self.codes, minlength=self.size)[:-1])
            places = np.searchsorted(below, np.multiply(_COARSE_SHARES, below[-1]))
            kept = np.unique(places.clip(max=len(kept) - 1))
        merged = np.append(np.searchsorted(kept, np.arange(self.size - 1)), len(kept) + 1)
        return merged.astype(np.int32)[self.codes], _ranges(len(kept) + 1)

    def fine(self, promise: Floats) -> LevelSets:
        return _ranges(self.size - 1)

    def condition(self, levels: Levels) -> str:
        name, first, last = column_text(self.column), levels[0], levels[-1]
        if first == self.size - 1:
            return f"missing({name})"
        if first == 0 and last == len(self.cuts):
            return f"not missing({name})"
        if last == len(self.cuts):
            return f"{name} >= {number_text(self.cuts[first - 1])}"
        low = f"{number_text(self.cuts[first - 1])} <= " if first else ""
        return f"{low}{name} < {number_text(self.cuts[last])}"


SearchAxis = ValueLevels | RangeLevels


def _ranges(count: int) -> LevelSets:
    """Every run of `count` levels, and then the empty cells."""
    first, last = (np.append(ends, count)[:, None] for ends in np.triu_indices(count))
    levels = np.arange(count + 1)
    bounds = ((first > 0) & (first < count)).astype(int) + (last < count - 1)
    # Neighbouring cuts select much the same rows, so many of them cost no more than a few.
    price = math.log(2) + bounds[:, 0] * math.log(min(count, _FEW_NUMBERS))
    return LevelSets((levels >= first) & (levels <= last), price)


def _round_cuts(rising: Floats) -> list[float]:
    """The roundest number between each quantile and the next, or each value and the next."""
    marks = np.unique(rising)
    if len(marks) > _MOST_LEVELS:
        marks = np.unique(rising[np.linspace(0, len(rising) - 1, _MOST_LEVELS).astype(int)])
    spelled = [float(str(mark)) for mark in marks if np.isfinite(mark)]
    return [_roundest(low, high) for low, high in pairwise(spelled)]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    size = math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(-size, 10 - size):
        for step in (10.0**-digits, 10.0**-digits / 2):
            cut = round(math.floor(high / step + 1e-9) * step, digits + 1)
            if low < cut <= high:
                return cut
    return high
