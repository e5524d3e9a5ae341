"""A bounded sample of rows that does not depend on their order, batches or parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Hashes, Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.folds import HALF, folds, key_units, row_units
from fairpost.tables.keys import group_words, mix
from fairpost.tables.shares import Between, Shared


class Sampler:
    """Draws each batch's part of a sample, for `scan` to merge. It serves one pass."""

    def __init__(self, limit: int, key: Sequence[str] = ()) -> None:
        self._limit, self._key = limit, key
        # The lowest ranks so far. Threads may overwrite each other's: any is a valid ceiling.
        self._lowest: Hashes = np.zeros(0, np.uint64)

    def draw(
        self,
        batch: Batch,
        columns: Mapping[str, Any],
        *,
        among: Mask | None = None,
        identity: Sequence[Any] = (),
    ) -> Sample:
        """`columns` hold all the batch's rows, of which only those `among` may be drawn.

        `identity` are fewer columns from which the others follow, to be hashed in their place.
        """
        identity = identity or list(columns.values())
        content = None if self._key else row_identity(*identity)
        ranks = key_units(batch, self._key) if content is None else content >> HALF
        rows = np.arange(len(batch)) if among is None else np.flatnonzero(among)
        population = len(rows)
        # A batch that is tried again without its invalid rows must leave no trace of them.
        rows = rows[self._may_enter(ranks[rows], remember=not batch.reading.skip_invalid)]
        content = row_identity(*(x[rows] for x in identity)) if content is None else content[rows]
        hashes = ranks[rows] << HALF | content & np.uint64(0xFFFFFFFF)
        first, hashes, copies = _smallest(hashes, np.ones(len(rows), np.int64), self._limit)
        rows = rows[first]
        drawn = {name: column[rows] for name, column in columns.items()}
        return Sample(drawn, hashes, copies, self._limit, population, bool(self._key))

    def _may_enter(self, ranks: Hashes, *, remember: bool) -> Mask:
        """[rows]. Passing over the others saves copying them, and leaves the sample the same."""
        known = self._lowest
        fresh = ranks[ranks < known[-1]] if len(known) == self._limit else ranks
        rising = np.sort(np.concatenate([known, fresh]))
        lowest = rising[_run_starts(rising)[: self._limit]]
        if remember:
            self._lowest = lowest
        return ranks <= lowest.max(initial=0)


@frozen
class Sample:
    """The different rows with the smallest hashes, in the order of their hashes.

    Equal rows are held once, so that a common row cannot fill the sample. `spread` restores the
    proportions.
    """

    columns: Mapping[str, Any]  # arrays [rows, ...] or Categories
    hashes: Hashes  # [rows]: the top half from the key if there is one, the rest from the row
    copies: Ints  # [rows]
    limit: int
    population: int
    keyed: bool

    @classmethod
    def merge(cls, parts: Sequence[Sample]) -> Sample:
        columns = {
            name: (column.concatenate if isinstance(column, Categories) else np.concatenate)(
                [part.columns[name] for part in parts]
            )
            for name, column in parts[0].columns.items()
        }
        hashes = np.concatenate([part.hashes for part in parts])
        copies = np.concatenate([part.copies for part in parts])
        first, hashes, copies = _smallest(hashes, copies, parts[0].limit)
        population = sum(part.population for part in parts)
        return replace(parts[0], population=population)._with(columns, first, hashes, copies)

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def footprint(self) -> int:
        """About how many entries of a tally would take as much memory."""
        return len(self) * (2 + len(self.columns)) // 4

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def folds(self, count: int) -> Ints:
        """[rows]. Spread the sample first, so that the copies of a row can part."""
        return folds(self.hashes >> HALF if self.keyed else row_units(self.hashes), count)

    def spread(self) -> Sample:
        """Up to `limit` rows, each repeated in proportion to its copies."""
        total = int(self.copies.sum())
        size = min(total, self.limit)
        places = (2 * np.arange(size) + 1) * total // max(2 * size, 1)
        rows = np.searchsorted(np.cumsum(self.copies), places, side="right")
        return self._with(self.columns, rows, self.hashes[rows], np.ones(size, np.int64))

    def _with(self, columns: Mapping[str, Any], rows: Ints, hashes: Hashes, copies: Ints) -> Sample:
        taken = {name: column[rows] for name, column in columns.items()}
        return replace(self, columns=taken, hashes=hashes, copies=copies)


def _smallest(hashes: Hashes, copies: Ints, limit: int) -> tuple[Ints, Hashes, Ints]:
    """For each of the smallest different hashes: a row that has it, the hash, and its copies."""
    order = np.argsort(hashes)
    starts = _run_starts(hashes[order])
    first = np.minimum.reduceat(order, starts)[:limit]
    return first, hashes[first], np.add.reduceat(copies[order], starts)[:limit]


def _run_starts(rising: Hashes) -> Ints:
    return np.flatnonzero(np.diff(rising, prepend=~rising[:1]))


def row_identity(*columns: Any) -> Hashes:
    """[rows]: a hash of Categories and of arrays [rows] or [rows, k]. Equal rows share it."""
    identity: Any = np.uint64(0)
    for column in columns:
        if isinstance(column, Shared):
            # A sum, so that neither the order of the groups nor an unused one leaves a trace.
            words = group_words(Categories(np.arange(len(column.groups)), column.groups))
            shares = (np.rint(x * 1e4).astype(np.uint64) for x in column.shares)
            column = sum(map(np.multiply, shares, words), column.codes.astype(np.uint64))
        elif isinstance(column, Between):
            column = row_identity(column.corners.T, column.shares.T)
        elif isinstance(column, Categories) and isinstance(column.levels, range):
            column = column.codes
        elif isinstance(column, Categories) and isinstance(next(iter(column.levels), ""), int):
            column = np.array(column.levels)[column.codes]
        elif isinstance(column, Categories):
            column = group_words(column)
        for values in np.atleast_2d(column.T):
            # At single precision, so that a float32 and its spelling in a CSV are the same.
            bits = values if values.dtype == np.uint64 else (values + 0.0).astype("f4").view("u4")
            identity = mix(bits.astype(np.uint64) + identity)
    return identity
