"""Exact weighted quantiles in two passes and bounded memory.

The first pass keeps a `Sketch`: the values with their masses or, past a limit, some of them, each
with the mass of those just below it. It knows how much mass may have moved past any point, so it
brackets a quantile for certain. The second pass keeps the values inside the bracket.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

_BATCH_POINTS, _POINTS = 1 << 11, 1 << 14
ROUNDING = 5e-11  # of the mass: more than a long sum of weights drifts, and less than any row
_EXACT = 1 << 16  # up to so many different values, one pass is enough

Reader = Callable[[Batch], tuple[Floats, Floats | None]]  # values [rows], and their weights if any


def quantiles(source: Source, read: Reader, shares: Sequence[float]) -> Floats:
    """For each share, the smallest value with that much of the mass at or below it.

    The result is empty where there is no mass.
    """
    sketch = scan(source, partial(_sketch, read))
    if not sketch.mass:
        return np.empty(0)
    if not sketch.error:
        return np.array([sketch.reaching(share * sketch.mass) for share in shares])
    brackets = [sketch.bracket(share) for share in shares]
    inside = scan(source, partial(_inside, read, brackets))
    return np.array([b.quantile(*found) for b, found in zip(brackets, inside, strict=True)])


def _sketch(read: Reader, batch: Batch) -> Sketch:
    return Sketch.of(*read(batch), _EXACT)


def _inside(
    read: Reader, brackets: Sequence[Bracket], batch: Batch
) -> tuple[tuple[float, Sketch], ...]:
    values, weights = read(batch)
    return tuple(bracket.count(values, weights) for bracket in brackets)


@frozen
class Sketch:
    values: Floats  # rising
    masses: Floats
    limit: float = np.inf  # so many different values are kept exactly
    error: float = 0.0  # the mass up to any value is at most this much more than is kept there

    @classmethod
    def of(cls, values: Floats, weights: Floats | None, limit: float = np.inf) -> Sketch:
        return cls(*_summed(values, weights), limit)._bounded(_BATCH_POINTS)

    @classmethod
    def merge(cls, parts: Sequence[Sketch]) -> Sketch:
        values = np.concatenate([part.values for part in parts])
        masses = np.concatenate([part.masses for part in parts])
        error = sum(part.error for part in parts)
        return cls(*_summed(values, masses), parts[0].limit, error)._bounded(_POINTS)

    def _bounded(self, points: int) -> Sketch:
        fits = len(self.values) <= (points if self.error else self.limit)
        return self if fits else self.thinned(points)

    def thinned(self, points: int) -> Sketch:
        """At most so many of the values, at equal steps of the mass."""
        upto = np.cumsum(self.masses)
        kept = np.unique(np.searchsorted(upto, upto[-1] * (np.arange(1, points + 1) / points)))
        masses = np.diff(upto[kept], prepend=0)
        return Sketch(self.values[kept], masses, self.limit, self.error + upto[-1] / points)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def mass(self) -> float:
        return float(self.masses.sum())

    def reaching(self, mass: float) -> float:
        """The smallest value that has this much of the mass at or below it."""
        place = np.searchsorted(np.cumsum(self.masses), mass - ROUNDING * self.mass)
        return float(self.values[min(int(place), len(self) - 1)])

    def bracket(self, share: float) -> Bracket:
        upto, wanted, slack = np.cumsum(self.masses), share * self.mass, 1e-9 * self.mass
        low, high = np.searchsorted(upto, [wanted - self.error - slack, wanted + slack])
        ends = np.concatenate([[-np.inf], self.values, [np.inf]])
        return Bracket(float(ends[low]), float(ends[high + 1]), wanted * (1 - ROUNDING))


@frozen
class Bracket:
    """A quantile lies above `low`, and at or below `high`."""

    low: float
    high: float
    mass: float  # that is to lie at or below the quantile

    def count(self, values: Floats, weights: Floats | None) -> tuple[float, Sketch]:
        """The mass below the bracket, and all that is in it."""
        below = values <= self.low
        inside = np.flatnonzero(~below & (values <= self.high))
        if weights is None:
            return float(np.count_nonzero(below)), Sketch.of(values[inside], None)
        return float(weights[below].sum()), Sketch.of(values[inside], weights[inside])

    def quantile(self, below: float, inside: Sketch) -> float:
        return inside.reaching(self.mass - below)


def _summed(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    if weights is None:
        distinct, counts = np.unique(values, return_counts=True)
        return distinct + 0.0, counts.astype(float)
    distinct, place = np.unique(values, return_inverse=True)
    return distinct + 0.0, np.bincount(place, weights, len(distinct)).astype(float)
