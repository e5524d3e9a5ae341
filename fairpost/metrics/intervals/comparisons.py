"""The ends of a maximum, a minimum, a gap or a ratio of uncertain members.

The two sides differ. To show that a maximum is large takes a bound that holds for all members at
once, since one of many is always high by chance. To show that it is small takes only each member's
own bound: the true maximum is one of them (the intersection-union principle).
"""

from collections.abc import Callable

import numpy as np

from fairpost.metrics.terms import REDUCTIONS
from fairpost.tables.arrays import Floats, Ints

Ends = tuple[Floats, Floats]  # pessimistic and optimistic: each [parts, draws]

_LEANINGS = np.linspace(0, 1, 6)[:, None]


def upper_limit(high: Floats, level: float) -> Floats:
    """[...]: the upper limit of a two-sided interval, from draws [..., draws]."""
    place = -max(int((high.shape[-1] + 1) * (1 - level) / 2 + 1e-9), 1)
    return np.partition(np.where(np.isnan(high), np.inf, high), place)[..., place]


def compare(operator: str, low: Floats, high: Floats, level: float | None = None) -> Ends:
    """Over the members on the first axis.

    With a `level`, the result is for an interval at that level, and keeps only the draws of the
    member or pair with the furthest limit. Without, it may be combined with other terms.
    """
    if operator in ("mean", "geomean"):
        floor = 0 if operator == "geomean" else -np.inf
        return REDUCTIONS[operator](low.clip(floor)), REDUCTIONS[operator](high)
    if operator == "max":
        return largest(low, high, level)
    if operator == "min":
        return _smallest(low, high, level)
    top, bottom = largest(low, high), _smallest(low, high)
    if operator == "gap":
        widest = _widest_pair(np.subtract, low, high, level) if level else top[1] - bottom[0]
        return (top[0] - bottom[1]).clip(0), widest
    lowest = -_widest_pair(lambda a, b: -b / a, low, high, level) if level else bottom[0] / top[1]
    return lowest.clip(0, 1), (bottom[1] / top[0].clip(1e-300)).clip(0, 1)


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
    centre, spread = low.mean(axis=-1, keepdims=True), low.std(axis=-1, keepdims=True)
    moves = spread > 1e-12 * np.abs(centre)
    fall = np.where(moves, (centre - low) / spread, -np.inf).max(axis=0)
    return np.where(moves, centre - fall * spread, low.min(axis=-1, keepdims=True)).max(axis=0)


def _furthest(high: Floats, level: float) -> Floats:
    """The draws of the member whose upper limit is highest."""
    member = upper_limit(high, level).argmax(axis=0)
    return np.take_along_axis(high, member[None, ..., None], axis=0)[0]


def _widest_pair(
    apart: Callable[[Floats, Floats], Floats], low: Floats, high: Floats, level: float
) -> Floats:
    """The draws of the pair whose upper limit of `apart(higher, lower)` is highest."""
    higher, lower = np.meshgrid(_contenders(high, level), _contenders(-low, level))
    differ = higher != lower
    # Two extra rows, both at their worst, are one too many once the members have enough rows.
    step = np.nan_to_num(high - low, posinf=0)
    thinness = step.mean(axis=-1, keepdims=True) / (high + low).std(axis=-1, keepdims=True)
    spared = step * np.nan_to_num(0.5 - 2 * thinness).clip(0, 0.5)
    low, high = low + spared, high - spared
    return _furthest(apart(high[higher[differ]], low[lower[differ]]), level)


def _contenders(high: Floats, level: float) -> Ints:
    """The members that can be the higher one of the widest pair.

    A pair's limit counts only a share of each member's own margin, which depends on the partner.
    So these are the two highest at each of several shares.
    """
    ranked, count = np.sort(high), high.shape[-1]  # several times as fast as `np.median`
    middle = (ranked[..., (count - 1) // 2] + ranked[..., count // 2]) / 2
    middle, limit = np.where(np.isnan(ranked[..., -1]), np.nan, middle), upper_limit(high, level)
    reach = np.nan_to_num(middle + _LEANINGS * (limit - middle), nan=np.inf)
    return np.unique(np.argsort(reach, axis=1)[:, -2:])
