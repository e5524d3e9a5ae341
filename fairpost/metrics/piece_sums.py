"""Summing a batch whose rows are cut into pieces, without making a row of each piece."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.buckets import bucket_count
from fairpost.tables.arrays import Floats, Hashes, Ints, Mask
from fairpost.tables.categories import Categories, combine, renumber
from fairpost.tables.shares import PIECE, WHOLE_LEVELS, Shared

# A piece's rows are rounded to this part of a piece, so that they add up to whole rows exactly.
_GRAIN = 2.0**-14
_TRACE = 1e-30
_FEW_ENTRIES = 256
_BITS = (np.arange(256) >> np.arange(8)[:, None] & 1) * 1.0  # [8, bytes]

# The rows [entries] of a group, and each of its sums [entries, ...].
_Totals = tuple[Floats, dict[str, Floats]]


@frozen
class Summand:
    """What each row adds to a sum."""

    values: Floats | None  # [rows] or [rows, k]; None for 1
    power: int = 1  # of the piece's share: 2 for a squared weight
    bucketed: bool = False  # it is also kept apart for each bucket of people


@frozen
class SummedPieces:
    """One item for the rest of each combination of categories, and one for each of its pieces."""

    axes: dict[str, Categories]  # [items]
    rows: Floats  # [items]
    sums: dict[str, Floats]  # [items, ...]
    peaks: dict[str, Floats]  # [items]
    buckets: dict[str, Floats]  # [items, buckets]


@frozen
class _Summing:
    entry: Ints  # [rows]
    size: int  # the number of entries
    slot: Ints | None  # [rows]: the entry and the bucket, where there are buckets
    rows: Summand
    summands: Mapping[str, Summand]

    def of(self, members: Any, shares: Floats | None) -> _Totals:
        """Over some rows, each counted by its share or else whole. Plain counts are made once."""
        made: dict[tuple[int, int], Floats] = {}

        def total(x: Summand) -> Floats:
            key = (x.values is None or id(x), 1 if shares is None else x.power)
            if key in made:
                return made[key].sum(axis=1) if made[key].ndim == 2 else made[key]
            values = None if x.values is None else x.values[members]
            if shares is not None:
                part = shares if x.power == 1 else shares * shares
                values = part if values is None else (values.T * part).T
            if x.bucketed and self.slot is not None:
                count = bucket_count(self.size)
                made[key] = _sum(self.slot[members], self.size * count, values).reshape(-1, count)
            else:
                made[key] = _sum(self.entry[members], self.size, values)
            return made[key]

        sums = {name: total(x) for name, x in self.summands.items()}
        return total(self.rows), sums

    def by_group(self, shared: Shared) -> Iterator[_Totals]:
        if shared.shares.dtype == bool and self.slot is None and self.size <= _FEW_ENTRIES:
            return self._by_byte(shared.shares.view(bool))
        return (self.of(members, shares) for _, members, shares in shared.members())

    def _by_byte(self, flags: Mask) -> Iterator[_Totals]:
        """Eight flags make a byte, and one sum by entry and byte serves them all."""
        entry = self.entry * 256
        for start in range(0, len(flags), 8):
            eight, byte = flags[start : start + 8], np.zeros(len(entry), np.uint8)
            for flag in eight[::-1]:
                byte += byte
                byte += flag.view(np.uint8)
            cells = _Summing(entry + byte, self.size * 256, None, self.rows, self.summands)
            rows, sums = cells.of(slice(None), None)
            for bits in _BITS[: len(eight)]:
                yield _having(bits, rows), {name: _having(bits, x) for name, x in sums.items()}


def _sum(slots: Ints, size: int, values: Floats | None) -> Floats:
    if values is not None and values.ndim == 2:
        return np.stack([np.bincount(slots, x, size) for x in values.T], 1, dtype=float)
    return np.bincount(slots, values, size).astype(float, copy=False)


def _having(bits: Floats, cells: Floats) -> Floats:
    """[entries, ...] from sums [entries * bytes, ...]: over the bytes that have a bit."""
    found: Floats = np.einsum("b,eb...->e...", bits, cells.reshape(-1, 256, *cells.shape[1:]))
    return found


def sum_pieces(
    axes: Mapping[str, Categories],
    name: str,
    rows: Floats | None,
    summands: Mapping[str, Summand],
    peaks: Mapping[str, Floats],
    people: Hashes | None,
) -> SummedPieces:
    """`name` is that of the one shared axis. `rows` is None unless the rows are pieces already."""
    shared = axes[name]
    if not isinstance(shared, Shared):
        raise TypeError(name)
    entry, examples = _entries({**axes, name: Categories(shared.codes, WHOLE_LEVELS)})
    size, slot = len(examples), None
    if people is not None:
        slot = (people & np.uint64(bucket_count(size) - 1)).view(np.int64)
        slot += entry * bucket_count(size)
    summing = _Summing(entry, size, slot, Summand(rows), summands)
    rest_rows, rest = summing.of(slice(None), None)
    sources, codes, counts, sums = [np.arange(size)], [shared.codes[examples]], [], []
    known = np.flatnonzero((codes[0] == 0) & (rest_rows > 0))
    for code, (counted, summed) in enumerate(summing.by_group(shared), len(WHOLE_LEVELS)):
        kept = counted.nonzero()[0] if shared.shares.dtype == bool else known
        # A piece of probability 0 keeps a trace of a row, or the tally would drop it.
        if rows is None:
            counts.append(PIECE * _GRAIN * np.maximum(np.rint(counted[kept] / _GRAIN), 1))
        else:
            counts.append(PIECE * np.maximum(counted[kept], _TRACE))
        sources.append(kept)
        codes.append(np.full(len(kept), code))
        sums.append({key: summed[key][kept] * PIECE**x.power for key, x in summands.items()})
    source = np.concatenate(sources)
    joined = {key: np.concatenate([rest[key], *(piece[key] for piece in sums)]) for key in summands}
    all_rows = np.concatenate([rest_rows, *counts])
    # The rest gives up what its pieces take, but keeps the squared weights of whole rows.
    for values in (all_rows, *(joined[key] for key, x in summands.items() if x.power == 1)):
        np.subtract.at(values, source[size:], values[size:].copy())
    found = {axis: x[examples][source] for axis, x in axes.items() if axis != name}
    found[name] = Categories(np.concatenate(codes), shared.levels)
    highest = {key: np.full(size, -np.inf) for key in peaks}
    for key, values in peaks.items():
        np.maximum.at(highest[key], entry, values)
    buckets = {key: joined[key] for key, x in summands.items() if x.bucketed}
    return SummedPieces(
        {axis: found[axis] for axis in axes},
        all_rows,
        joined | {key: values.sum(axis=1) for key, values in buckets.items()},
        {key: values[source] for key, values in highest.items()},
        buckets,
    )


def _entries(axes: Mapping[str, Categories]) -> tuple[Ints, Ints]:
    """As `group_by`, but a few combinations that no row has may stay, with any example."""
    length = len(next(iter(axes.values())).codes)
    entry, size = combine(list(axes.values()), length)
    if size > _FEW_ENTRIES // 4 or not length:
        entry, size = renumber(entry, size)
    entry, examples = entry.astype(np.intp), np.zeros(size, np.intp)
    examples[entry] = np.arange(length)
    return entry, examples
