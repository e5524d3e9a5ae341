"""Summing a batch whose rows are cut into pieces, without making a row of each piece."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairpost.tables.arrays import Floats, Ints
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
    column: Ints | None = None  # [rows]: where the sum is kept in `width` columns, the row's own
    width: int = 1

    @property
    def counts(self) -> bool:
        return self.values is None and self.column is None

    def total(self, entry: Ints, entries: int, members: Any, shares: Floats | None) -> Floats:
        """[entries, ...] over the `members`, whose `entry` is given."""
        values = None if self.values is None else self.values[members]
        if shares is not None:
            shares = shares if self.power == 1 else shares * shares
            values = shares if values is None else (values.T * shares).T
        if values is not None and values.ndim == 2:
            return np.stack([np.bincount(entry, x, entries) for x in values.T], 1, dtype=float)
        if self.column is None:
            return np.bincount(entry, values, entries).astype(float)
        slots = entry * self.width + self.column[members]
        return np.bincount(slots, values, entries * self.width).reshape(entries, self.width) * 1.0


@dataclass(frozen=True)
class SummedPieces:
    """One item for the rest of each combination of categories, and one for each of its pieces."""

    axes: dict[str, Categories]  # [items]
    rows: Floats  # [items]
    sums: dict[Any, Floats]  # [items, ...]
    peaks: dict[str, Floats]  # [items]


def sum_pieces(
    axes: Mapping[str, Categories],
    name: str,
    rows: Floats | None,
    summands: Mapping[Any, Summand],
    peaks: Mapping[str, Floats],
) -> SummedPieces:
    """`name` is that of the one shared axis. `rows` is None unless the rows are pieces already."""
    shared = axes[name]
    if not isinstance(shared, Shared):
        raise TypeError(name)
    entry, examples = group_by(list(axes.values()), len(shared.codes))
    entry, size, count = entry.astype(np.intp), len(examples), Summand(rows)

    def totals(members: Any, shares: Floats | None) -> tuple[Floats, dict[Any, Floats]]:
        own = entry[members]
        counted = count.total(own, size, members, shares)
        return counted, {
            key: counted
            if rows is None and x.counts and (x.power == 1 or shares is None)
            else x.total(own, size, members, shares)
            for key, x in summands.items()
        }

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
    return SummedPieces(
        {axis: found[axis] for axis in axes},
        np.concatenate([rest_rows, *counts]),
        {key: np.concatenate([rest[key], *(piece[key] for piece in sums)]) for key in summands},
        {key: values[source] for key, values in highest.items()},
    )
