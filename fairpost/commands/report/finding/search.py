"""The search for the conditions on one or two columns under which a ratio is furthest up.

With r = numerator - ratio * denominator for each row, a group's excess is R = sum(r). If the
group is like the other rows, R has a variance V, and Bennett's bound puts its log chance under

    -evidence = -(V / b^2) h(b R / V),    h(u) = (1 + u) log(1 + u) - u,

where b = sum(r^3) / sum(r^2) allows for rare, large errors. A condition pays for the number of
others that are as simple, so a second test must earn its place.

Every pair of columns is tried on coarse cuts, and the best pair is refined on fine ones. Its rows
are then set aside, so the next group is neither a copy nor a shadow of it.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from fairpost.commands.report.finding.axes import Levels, SearchAxis
from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints, Mask

MOST_GROUPS = 10
_WORTH_TESTING = -1.0  # evidence less price; the best of pure noise is about 0
_REFINEMENTS = 3


@frozen
class Excesses:
    """The rows that no earlier group holds. Arrays are [rows], and 0 for the other rows."""

    counted: Floats  # 1 where the denominator is not 0
    excess: Floats
    size: Floats  # the squared denominator
    variance: float  # of an excess, for a size of 1
    skew: float
    fewest: float  # rows of a group

    @classmethod
    def of(cls, top: Floats, bottom: Floats, people: Ints | None, fewest: float) -> "Excesses":
        excess = top - bottom * top.sum() / bottom.sum()
        squares = excess * excess
        by_row = float(squares.sum())
        by_person = by_row if people is None else float((np.bincount(people, excess) ** 2).sum())
        variance = max(by_row, by_person) / float((bottom * bottom).sum())
        skew = float((squares * excess).sum()) / by_row if by_row else 0.0
        return cls((bottom > 0) * 1.0, excess, bottom * bottom, variance, skew, fewest)

    @cached_property
    def _whole(self) -> tuple[float, float]:
        return float(self.counted.sum()), float(self.size.sum())

    def sums(self, codes: Ints, size: int, rows: Ints | slice = slice(None)) -> Floats:
        """[rows, excess or size; levels]"""
        codes = codes[rows].astype(np.intp, copy=False)
        parts = (self.counted, self.excess, self.size)
        return np.stack([np.bincount(codes, part[rows], size) for part in parts])

    def evidence(self, sums: Floats) -> Floats:
        rows, excess, size = sums
        variance = self.variance * size * (1 - size / self._whole[1])
        large = (rows >= self.fewest) & (self._whole[0] - rows >= self.fewest)
        usable = large & (excess > 0) & (variance > 0)
        excess, variance = excess[usable], variance[usable]
        u = np.maximum(self.skew * excess / variance, 1e-4)
        found = np.full(rows.shape, -np.inf)
        found[usable] = excess**2 / variance * ((1 + u) * np.log1p(u) - u) / u**2
        return found


@frozen
class TrialGroup:
    tests: tuple[tuple[SearchAxis, Levels], ...]
    merit: float  # its evidence less its price

    @property
    def where(self) -> str:
        return " and ".join(axis.condition(levels) for axis, levels in self.tests)

    @cached_property
    def rows(self) -> Mask:
        inside: Mask = np.all([np.isin(axis.codes, levels) for axis, levels in self.tests], axis=0)
        return inside


def search(
    axes: Sequence[SearchAxis], top: Floats, bottom: Floats, people: Ints | None, fewest: float
) -> Iterator[TrialGroup]:
    """Groups in which sum(top) / sum(bottom) is high, the surest first. Arrays are [rows]."""
    axes = [axis for axis in axes if len(axis.coarse[1].price)]
    column_price = math.log(max(len(axes), 1))
    families = [*combinations(axes, 1), *combinations(axes, 2)]
    # By falling merit, with the round in which that was found. Only the leaders are tried again.
    queue = [(-math.inf, number, -1) for number in range(len(families))]
    free, starts = np.ones(len(top), bool), {}
    for turn in range(MOST_GROUPS):
        if not queue or np.count_nonzero(bottom[free]) < 2 * fewest:
            return
        left = Excesses.of(top * free, bottom * free, people, fewest)
        while queue[0][2] < turn:
            number = queue[0][1]
            merit, starts[number] = _coarse(families[number], left)
            price = column_price * len(families[number])
            heapq.heapreplace(queue, (price - merit, number, turn))
        if queue[0][0] == math.inf:
            return
        family, start = families[queue[0][1]], starts[queue[0][1]]
        groups = [_refined((axis,), 0, left) for axis in family]
        if family[1:]:
            groups.append(_refined(family, start, left))
        best = max(groups, key=lambda group: group.merit - column_price * len(group.tests))
        if best.merit - column_price * len(best.tests) < _WORTH_TESTING:
            return
        yield best
        free &= ~best.rows


def _coarse(family: Sequence[SearchAxis], left: Excesses) -> tuple[float, int]:
    """The merit of the best coarse condition, and its choice on the last axis."""
    codes, choices = family[0].coarse
    width = choices.members.shape[1]
    if family[1:]:
        others, theirs = family[1].coarse
        depth = theirs.members.shape[1]
        sums = left.sums(codes * depth + others, width * depth).reshape(3, width, depth)
        merit = left.evidence(choices.members @ sums @ theirs.members.T)
        merit -= choices.price[:, None] + theirs.price
    else:
        merit = left.evidence(left.sums(codes, width) @ choices.members.T) - choices.price
    return float(merit.max()), int(merit.argmax()) % merit.shape[-1]


def _refined(family: Sequence[SearchAxis], start: int, left: Excesses) -> TrialGroup:
    """Takes the best fine choice on each axis in turn, among the rows of the other's."""
    if not family[1:]:
        levels, evidence, price = _best(family[0], slice(None), left)
        return TrialGroup(((family[0], levels),), evidence - price)
    codes, choices = family[1].coarse
    among, evidence = choices.members[start][codes], 0.0
    chosen: dict[int, tuple[Levels, float]] = {}
    for place in (0, 1) * _REFINEMENTS:
        levels, evidence, price = _best(family[place], np.flatnonzero(among), left)
        chosen[place], among = (levels, price), np.isin(family[place].codes, levels)
    tests = tuple((axis, chosen[place][0]) for place, axis in enumerate(family))
    return TrialGroup(tests, evidence - sum(price for _, price in chosen.values()))


def _best(axis: SearchAxis, rows: Ints | slice, left: Excesses) -> tuple[Levels, float, float]:
    """The levels with the most merit among these rows, their evidence and their price."""
    sums = left.sums(axis.codes, axis.size, rows)
    choices = axis.fine(sums[1] / np.sqrt(np.where(sums[2] > 0, sums[2], 1)))
    evidence = left.evidence(sums @ choices.members.T)
    # Rounded, so that the order of the rows cannot break a tie.
    best = int(np.argmax((evidence - choices.price).round(6)))
    return choices.levels(best), float(evidence[best]), float(choices.price[best])
