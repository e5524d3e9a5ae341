"""The ends of a maximum, a minimum, a gap or a ratio of uncertain members.

The two sides differ. To show that a maximum is large takes a bound that holds for all members at
once, since one of many is always high by chance. To show that it is small takes only each member's
own bound: the true maximum is one of them (the intersection-union principle).
"""

from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.terms import REDUCTIONS
from fairpost.tables.arrays import Floats, Ints

Ends = tuple[Floats, Floats]  # pessimistic and optimistic: each [parts, draws]

_LEANINGS = np.linspace(0, 1, 6)[:, None]


def upper_limit(high: Floats, level: float) -> Floats:
    """[...]: the upper limit of a two-sided interval, from draws [..., draws]."""
    place = -max(int((high.shape[-1] + 1) * (1 - level) / 2 + 1e-9), 1)
    limit = np.partition(high, place)[..., place]
    return np.where(np.isnan(limit), np.inf, limit)


@frozen(eq=False)
class Members:
    """The ends of the members that are compared, which lie on the first axis.

    With a `level`, a result is for an interval at that level, and keeps only the draws of the
    member or pair with the furthest limit. Without, it may be combined with other terms.
    """

    low: Floats
    high: Floats
    level: float | None = None

    def compare(self, operator: str) -> Ends:
        low, high, level = self.low, self.high, self.level
        if operator in ("mean", "geomean"):
            floor = 0 if operator == "geomean" else -np.inf
            return REDUCTIONS[operator](low.clip(floor)), REDUCTIONS[operator](high)
        if operator == "max":
            return largest(low, high, level)
        if operator == "min":
            return _smallest(low, high, level)
        top, bottom = self._extremes
        if operator == "gap":
            widest = _furthest(np.subtract(*self._pairs), level) if level else top[1] - bottom[0]
            return (top[0] - bottom[1]).clip(0), widest
        if level:
            higher, lower = self._pairs
            lowest = -_furthest(-lower / higher, level)
        else:
            lowest = bottom[0] / top[1]
        return lowest.clip(0, 1), (bottom[1] / top[0].clip(1e-300)).clip(0, 1)

    @cached_property
    def _extremes(self) -> tuple[Ends, Ends]:
        return largest(self.low, self.high), _smallest(self.low, self.high)

    @cached_property
    def _pairs(self) -> Ends:
        """The draws of the higher and the lower member of each pair that may be the widest."""
        assert self.level
        tops, bottoms = (_contenders(x, self.level) for x in (self.high, -self.low))
        lower, higher = np.nonzero(bottoms[:, None] != tops)
        highs = self.high[tops] - self._spared(tops)
        lows = self.low[bottoms] + self._spared(bottoms)
        return highs[higher], lows[lower]

    def _spared(self, members: Ints) -> Floats:
        """Two extra rows, both at their worst, are one too many once members have enough rows."""
        low, high = self.low[members], self.high[members]
        step = np.nan_to_num(high - low, posinf=0)
        thinness = step.mean(axis=-1, keepdims=True) / (high + low).std(axis=-1, keepdims=True)
        return step * np.nan_to_num(0.5 - 2 * thinness).clip(0, 0.5)


def largest(low: Floats, high: Floats, level: float | None = None) -> Ends:
    highest = _furthest(high, level) if level else high.max(axis=0)
    least, most = low.min(), low.max()
    if not (0 <= least <= most <= 1 or -1 <= least <= most <= 0):
        return _simultaneous(low), highest
    # Rates are skewed near 0 and 1. As angles they are close to normal, far into the tails.
    offset = float(least < 0)
    angles = _simultaneous(np.arcsin(np.sqrt(low + offset))).clip(0, np.pi / 2)
    return np.sin(angles) ** 2 - offset, highest


def _smallest(low: Floats, high: Floats, level: float | None = None) -> Ends:
    lowest, highest = largest(-high, -low, level)
    return -highest, -lowest


def _simultaneous(low: Floats) -> Floats:
    """Moves every member by as many standard deviations as the one that fell furthest."""
    centre = low.mean(axis=-1, keepdims=True)
    falls = centre - low
    spread = np.sqrt((falls * falls).mean(axis=-1, keepdims=True))
    still = ~(spread > 1e-12 * np.abs(centre))[..., 0]
    falls /= spread
    falls[still] = -np.inf
    moved = centre - falls.max(axis=0) * spread
    moved[still] = low[still].min(axis=-1, keepdims=True)
    return moved.max(axis=0)


def _furthest(high: Floats, level: float) -> Floats:
    """The draws of the member whose upper limit is highest."""
    member = upper_limit(high, level).argmax(axis=0)
    return np.take_along_axis(high, member[None, ..., None], axis=0)[0]


def _contenders(high: Floats, level: float) -> Ints:
    """The members that can be the higher one of the widest pair.

    A pair's limit counts only a share of each member's own margin, which depends on the partner.
    So these are the two highest at each of several shares.
    """
    ranked, count = np.sort(high), high.shape[-1]  # several times as fast as `np.median`
    middle = (ranked[..., (count - 1) // 2] + ranked[..., count // 2]) / 2
    middle, limit = np.where(np.isnan(ranked[..., -1]), np.nan, middle), upper_limit(ranked, level)
    reach = np.nan_to_num(middle + _LEANINGS * (limit - middle), nan=np.inf)
    return np.flatnonzero(np.bincount(np.argsort(reach, axis=1)[:, -2:].ravel()))
