"""Summing a batch whose rows are cut into pieces, without making a row of each piece."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairpost.metrics.buckets import bucket_count
from fairpost.tables.arrays import Floats, Hashes, Ints
from fairpost.tables.categories import Categories, group_by
from fairpost.tables.shares import PIECE, Shared

# A piece's rows are rounded to this part of a piece, so that they add up to whole rows exactly.
_GRAIN = 2.0**-14
_TRACE = 1e-30


@dataclass(frozen=True)
class Summand:
    """What each row adds to a sum."""

    values: Floats | None  # [rows] or [rows, k]; None for 1
    power: int = 1  # of the piece's share: 2 for a squared weight
    bucketed: bool = False  # it is kept apart for each bucket of people


def _total(slots: Ints, size: int, values: Floats | None, shares: Floats | None) -> Floats:
    """[size, ...]: the sum of values * shares in each slot, where None stands for ones."""
    if shares is not None:
        values = shares if values is None else (values.T * shares).T
    if values is not None and values.ndim == 2:
        return np.stack([np.bincount(slots, x, size) for x in values.T], 1, dtype=float)
    return np.bincount(slots, values, size).astype(float, copy=False)


@dataclass(frozen=True)
class SummedPieces:
    """One item for the rest of each combination of categories, and one for each of its pieces."""

    axes: dict[str, Categories]  # [items]
    rows: Floats  # [items]
    sums: dict[str, Floats]  # [items, ...]
    peaks: dict[str, Floats]  # [items]
    buckets: dict[str, Floats]  # [items, buckets]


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
    entry, examples = group_by(list(axes.values()), len(shared.codes))
    entry, size, count = entry.astype(np.intp), len(examples), bucket_count(len(examples))
    slot = (
        entry if people is None else entry * count + (people & np.uint64(count - 1)).view(np.int64)
    )

    counter = Summand(rows)

    def totals(members: Any, shares: Floats | None) -> tuple[Floats, dict[str, Floats]]:
        """The rows [size], and each sum [size, ...]. Plain counts are made once."""
        made: dict[tuple[int, int], Floats] = {}

        def total(x: Summand) -> Floats:
            key = (x.values is None or id(x), 1 if shares is None else x.power)
            if key not in made:
                values = None if x.values is None else x.values[members]
                part = shares if shares is None or x.power == 1 else shares * shares
                places, width = (slot, count) if x.bucketed else (entry, 1)
                summed = _total(places[members], size * width, values, part)
                made[key] = summed.reshape(size, count) if x.bucketed else summed
            elif made[key].ndim == 2 and not x.bucketed:
                return made[key].sum(axis=1)
            return made[key]

        sums = {key: total(x) for key, x in summands.items()}
        return total(counter), sums

    rest_rows, rest = totals(slice(None), None)
    sources, codes, counts, sums = [np.arange(size)], [shared.codes[examples]], [], []
    for code, members, shares in shared.members():
        counted, summed = totals(members, shares)
        kept = np.flatnonzero(counted if shares is None else codes[0] == 0)
        if rows is None:
            counted = np.rint(counted / _GRAIN) * _GRAIN
        piece_rows = np.zeros(size)
        # A piece of probability 0 keeps a trace of a row, or the tally would drop it.
        piece_rows[kept] = PIECE * np.maximum(counted[kept], _GRAIN if rows is None else _TRACE)
        rest_rows = rest_rows - piece_rows
        sources.append(kept)
        codes.append(np.full(len(kept), code))
        counts.append(piece_rows[kept])
        sums.append({key: summed[key][kept] * PIECE**x.power for key, x in summands.items()})
        for key in (key for key, x in summands.items() if x.power == 1):
            rest[key] = rest[key] - PIECE * summed[key]
    source = np.concatenate(sources)
    found = {axis: values[examples] for axis, values in axes.items() if axis != name}
    found = {axis: values[source] for axis, values in found.items()}
    found[name] = Categories(np.concatenate(codes), shared.levels)
    highest = {key: np.full(size, -np.inf) for key in peaks}
    for key, values in peaks.items():
        np.maximum.at(highest[key], entry, values)
    joined = {key: np.concatenate([rest[key], *(piece[key] for piece in sums)]) for key in summands}
    buckets = {key: joined[key] for key, x in summands.items() if x.bucketed}
    return SummedPieces(
        {axis: found[axis] for axis in axes},
        np.concatenate([rest_rows, *counts]),
        joined | {key: values.sum(axis=1) for key, values in buckets.items()},
        {key: values[source] for key, values in highest.items()},
        buckets,
    )
