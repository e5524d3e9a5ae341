"""Cut values for a numeric column that do not depend on its scale or on the rows' order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Hashes, Ints
from fairpost.tables.keys import mix

_SLOTS, _FEWEST = 1 << 18, 1 << 10


@frozen
class Distinct:
    """All of a column's distinct values or, past `limit`, those with the smallest hashes."""

    values: Floats  # rising
    limit: int
    complete: bool
    low: float  # of all the rows
    high: float

    @classmethod
    def of(cls, values: Floats, limit: int) -> Distinct:
        """The distinct values of one batch, leaving out NaN."""
        if np.isnan(values).any():
            values = values[~np.isnan(values)]
        low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        if len(values) > 8 * limit:
            few = np.unique(values[_hashes(values) < np.uint64(2 * limit * 2**64 // len(values))])
            if len(few) > limit:
                return cls._bounded(few, limit, False, low, high)
        return cls._bounded(np.unique(values), limit, True, low, high)

    @classmethod
    def merge(cls, parts: Sequence[Distinct]) -> Distinct:
        values = np.unique(np.concatenate([part.values for part in parts]))
        low, high = min(part.low for part in parts), max(part.high for part in parts)
        return cls._bounded(values, parts[0].limit, all(p.complete for p in parts), low, high)

    @classmethod
    def _bounded(cls, values: Floats, limit: int, whole: bool, low: float, high: float) -> Distinct:
        if len(values) <= limit:
            return cls(values + 0.0, limit, whole, low, high)
        chosen = np.argpartition(_hashes(values), limit)[:limit]
        return cls(np.sort(values[chosen]) + 0.0, limit, False, low, high)

    @property
    def footprint(self) -> int:
        return len(self.values)

    def grid(self, size: int | None = None) -> Grid:
        """At most `size` bins with about as many distinct values in each."""
        cuts = self.values
        if size is not None and len(cuts) > size:
            cuts = cuts[np.arange(1, size + 1) * len(cuts) // size - 1]
        return Grid(cuts[:-1])


def _hashes(values: Floats) -> Hashes:
    return mix((values + 0.0).view(np.uint64))


@frozen
class Grid:
    """Bin i holds the values above cut i - 1, up to and including cut i."""

    cuts: Floats  # [bins - 1], rising

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def bins(self, values: Floats) -> Ints:
        """[rows]: `searchsorted(cuts, values)`, with most rows found by table look-up."""
        if len(values) < _FEWEST or not 8 < len(self.cuts) < _SLOTS // 8:
            return self._searched(values)
        bins = self._guide.take(self._slots(values)).astype(np.intp)
        unsure = np.flatnonzero(bins < 0)
        bins += ~(values <= self.cuts.take(bins))
        bins[unsure] = self._searched(values[unsure])
        return bins

    def _searched(self, values: Floats) -> Ints:
        if min(len(values), len(self.cuts)) < _FEWEST:
            return np.searchsorted(self.cuts, values)
        # Among many cuts, a search in rising order more than pays for the sort.
        order, bins = np.argsort(values), np.empty(len(values), np.intp)
        bins[order] = np.searchsorted(self.cuts, values[order])
        return bins

    @property
    def _size(self) -> int:
        return min(_SLOTS, 32 * len(self))

    def _slots(self, values: Floats) -> Ints:
        size = self._size
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (values - self.cuts[0]) * ((size - 3) / (self.cuts[-1] - self.cuts[0])) + 1
        return np.fmax(np.fmin(scaled, size - 1, out=scaled), 0, out=scaled).astype(np.intp)

    @cached_property
    def _guide(self) -> Ints:
        """[slots]: the one cut to compare a slot's values with, or -1 where several fall in it."""
        inside = np.bincount(self._slots(self.cuts), minlength=self._size)
        first = np.minimum(np.cumsum(inside) - inside, len(self.cuts) - 1)
        return np.where(inside > 1, -1, first).astype(np.int16)
