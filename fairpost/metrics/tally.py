"""Rows summed into one entry per combination of categories. Tallies of batches merge."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairpost.frozen import frozen
from fairpost.metrics.buckets import MASS, Buckets, Watched
from fairpost.metrics.piece_sums import Summand, sum_pieces
from fairpost.names import canonical, reading_order
from fairpost.tables.arrays import Floats, Hashes, Ints, Mask
from fairpost.tables.categories import Categories, combine, group_by
from fairpost.tables.shares import Between, Shared, grams_of, unfolded

WEIGHT = "weight"
WEIGHT_SQUARED = "weight squared"
_TRACE = 1e-100  # of a row keeps an entry in the tally


@frozen
class Tally:
    axes: Mapping[str, Categories]  # [entries]
    rows: NDArray[Any]  # [entries]: whole numbers, unless a shared axis cuts rows into pieces
    sums: Mapping[str, Floats]  # [entries] or [entries, k]
    peaks: Mapping[str, Floats] = field(default_factory=dict)  # [entries]: maxima
    skipped: int = 0  # rows left out under --skip-invalid
    skipped_by: Counter[tuple[str, str]] = field(default_factory=Counter)  # by axis and value
    buckets: Buckets | None = None  # where the rows were counted by person
    grams: Mapping[str, Floats] = field(default_factory=dict)  # Σ p pᵀ, by axis of probabilities

    @classmethod
    def of(
        cls,
        axes: Mapping[str, Categories],
        rows: int,
        *,
        weights: Floats | None = None,
        sums: Mapping[str, Floats] | None = None,
        peaks: Mapping[str, Floats] | None = None,
        skipped: int = 0,
        people: Hashes | None = None,
        bucketed: Iterable[str] = (),
    ) -> Tally:
        """Tally rows. `sums` are per row, [rows] or [rows, k], and are weighted here.

        With each row's person, the mass and the sums named `bucketed` are also kept by bucket.
        """
        sums = dict(sums or {})
        if any(isinstance(axis, Between) for axis in axes.values()):
            if sums or peaks:
                raise ValueError("rows that lie between levels have no further sums")
            return replace(_shared_out(axes, rows, weights, people), skipped=skipped)
        if any(isinstance(axis, Shared) for axis in axes.values()):
            tally = _in_pieces(axes, rows, weights, sums, peaks or {}, people, bucketed)
            return replace(tally, skipped=skipped, grams=grams_of(axes, weights))
        if weights is not None:
            sums = {name: (values.T * weights).T for name, values in sums.items()}
            sums = {**sums, WEIGHT: weights, WEIGHT_SQUARED: weights * weights}
        buckets = None
        if people is not None:
            summands = {MASS: weights, **{name: sums[name] for name in bucketed}}
            buckets = partial(Buckets.of, people=people, sums=summands)
        return _summed(axes, rows, None, sums, peaks or {}, skipped, buckets)

    @classmethod
    def merge(cls, parts: Sequence[Tally]) -> Tally:
        first = parts[0]
        axes = {name: Categories.concatenate([p.axes[name] for p in parts]) for name in first.axes}
        sums = {name: np.concatenate([p.sums[name] for p in parts]) for name in first.sums}
        peaks = {name: np.concatenate([p.peaks[name] for p in parts]) for name in first.peaks}
        rows = np.concatenate([part.rows for part in parts])
        kept = [part.buckets for part in parts if part.buckets]
        buckets = partial(Buckets.merged, kept) if kept else None
        merged = _summed(axes, len(rows), rows, sums, peaks, sum(p.skipped for p in parts), buckets)
        grams = {axis: np.sum([part.grams[axis] for part in parts], 0) for axis in first.grams}
        skipped_by = sum((part.skipped_by for part in parts), Counter[tuple[str, str]]())
        return replace(merged, skipped_by=skipped_by, grams=grams)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def mass(self) -> Floats:
        """[entries]: the sum of the weights, or the rows where there are none."""
        return self.sums[WEIGHT] if WEIGHT in self.sums else self.rows.astype(np.float64)

    @property
    def squares(self) -> Floats:
        """[entries]: the sum of the squared weights."""
        return self.sums.get(WEIGHT_SQUARED, self.mass)

    @property
    def footprint(self) -> int:
        """About how many plain entries would take as much memory."""
        return len(self) + (
            sum(map(np.size, self.buckets.sums.values())) // 4 if self.buckets else 0
        )

    @property
    def units(self) -> Ints:
        """[entries]: the rows or, for pieces of rows, as many whole ones as would vary as much."""
        if self.rows.dtype.kind != "f":
            return self.rows
        effective = self.mass**2 / np.where(self.squares > 0, self.squares, 1)
        return np.rint(effective).clip(1).astype(np.int64)

    def rows_in(self, entries: Mask) -> int:
        return round(float(self.rows[entries].sum()))

    def codes(self, axis: str) -> Ints:
        return self.axes[axis].codes

    def groups(self, axes: Iterable[str]) -> tuple[Ints, Ints]:
        """Each entry's combination of these axes [entries], and one entry of each [groups]."""
        return group_by([self.axes[axis] for axis in axes], len(self))

    def match_entries(self, axes: Mapping[str, Categories]) -> Ints:
        """For other entries or rows of the same file, an entry that agrees on the shared axes.

        This tally must be normalized.
        """
        length = len(next(x for x in axes.values() if isinstance(x, Categories)).codes)
        both = []
        for name in (name for name in self.axes if name in axes):
            own, other = self.axes[name], axes[name]
            codes = other.codes if isinstance(other.levels, range) else other.lookup(own.levels)
            both.append(Categories(np.concatenate([own.codes, codes]), own.levels))
        group, examples = group_by(both, len(self) + length)
        examples[group[: len(self)]] = np.arange(len(self))
        return examples[group[len(self) :]]

    def regrouped(self, axes: Mapping[str, Categories]) -> Tally:
        """The same rows summed by other axes, given per entry."""
        buckets = self.buckets.regrouped if self.buckets else None
        summed = _summed(axes, len(self), self.rows, self.sums, self.peaks, self.skipped, buckets)
        return replace(summed, grams=self.grams)

    def marginal(self, axes: Iterable[str]) -> Tally:
        return self.regrouped({axis: self.axes[axis] for axis in axes})

    def spellings(self, axis: str) -> list[list[str]]:
        """The spellings of each value of a text axis, commonest first; values in reading order."""
        categories = self.axes[axis]
        rows = np.bincount(categories.codes, self.rows, len(categories.levels))
        totals: dict[str, float] = {}
        for code in np.flatnonzero(rows).tolist():
            totals[categories.levels[code]] = totals.get(categories.levels[code], 0) + rows[code]
        same: dict[str, list[str]] = {}
        for level in sorted(totals, key=lambda level: (-totals[level], level)):
            same.setdefault(canonical(level), []).append(level)
        return [same[value] for value in sorted(same, key=reading_order)]

    def normalized(self) -> Tally:
        """Merges each value's spellings, and sorts the entries whatever the order of the rows."""
        axes = dict(self.axes)
        for name, categories in self.axes.items():
            if isinstance(categories.levels, range):
                continue
            if categories.levels and isinstance(categories.levels[0], str):
                levels = [same[0].strip() for same in self.spellings(name)]
                axes[name] = Categories(categories.lookup(levels), levels)
            else:
                sizes, codes = np.unique(categories.levels, return_inverse=True)
                axes[name] = Categories(codes[categories.codes], sizes.tolist())
        return self.regrouped(axes)


def _shared_out(
    axes: Mapping[str, Categories], length: int, weights: Floats | None, people: Hashes | None
) -> Tally:
    """`Tally.of` for rows between levels. A piece takes its share of the row's squared weight."""
    names = [name for name, axis in axes.items() if isinstance(axis, Between)]
    row, cut, share = unfolded(axes, length, names)
    count = partial(Tally.of, cut, len(row))
    people = None if people is None else people[row]
    if weights is None:
        plain = weighted = count(weights=share, sums={"share": share}, people=people)
    else:
        plain = count(weights=share, sums={"share": share, "squares": weights[row] ** 2})
        weighted = count(weights=share * weights[row], people=people)
    # Where a shared axis cuts the pieces again, this is the size of its own pieces; else 1.
    size = plain.squares / np.maximum(plain.sums["share"], _TRACE)
    sums = {WEIGHT: weighted.mass, WEIGHT_SQUARED: size * plain.sums.get("squares", plain.mass)}
    return replace(weighted, rows=np.maximum(plain.mass, _TRACE), sums=sums)


def _in_pieces(
    axes: Mapping[str, Categories],
    length: int,
    weights: Floats | None,
    sums: Mapping[str, Floats],
    peaks: Mapping[str, Floats],
    people: Hashes | None,
    bucketed: Iterable[str],
) -> Tally:
    """`Tally.of` for shared axes. All but the widest are cut row by row, which is slower."""
    *others, widest = sorted(
        (name for name, axis in axes.items() if isinstance(axis, Shared)),
        key=lambda name: len(axes[name].levels),
    )
    row: Any = slice(None)
    share = None
    if others:
        row, axes, share = unfolded(axes, length, others)
        weights = share if weights is None else share * weights[row]
    kept = set() if people is None else {WEIGHT, *bucketed}
    values = {name: x if weights is None else (x[row].T * weights).T for name, x in sums.items()}
    summands = {
        name: Summand(x, bucketed=name in kept) for name, x in {WEIGHT: weights, **values}.items()
    }
    summands[WEIGHT_SQUARED] = Summand(None if weights is None else weights * weights, power=2)
    peaks = {name: x[row] for name, x in peaks.items()}
    found = sum_pieces(
        axes, widest, share, summands, peaks, None if people is None else people[row]
    )
    buckets = None
    if people is not None:
        by_bucket = {MASS if name == WEIGHT else name: x for name, x in found.buckets.items()}
        buckets = Buckets(by_bucket, Watched.of(people, len(people))).regrouped
    return _summed(found.axes, len(found.rows), found.rows, found.sums, found.peaks, 0, buckets)


def _summed(
    axes: Mapping[str, Categories],
    length: int,
    rows: NDArray[Any] | None,
    sums: Mapping[str, Floats],
    peaks: Mapping[str, Floats],
    skipped: int,
    buckets: Callable[[Ints, int], Buckets] | None,  # given each one's entry, and their number
) -> Tally:
    combined, size = combine(list(axes.values()), length)
    combined = combined.astype(np.intp, copy=False)

    def summed(values: Any) -> Floats:
        found = np.zeros(size)
        np.add.at(found, combined, np.asarray(values, float))  # faster than `np.bincount`
        return found

    counts = summed(1 if rows is None else rows)
    entries = np.flatnonzero(counts)

    def total(values: Floats) -> Floats:
        if values.ndim == 2 and values.shape[1] > 64:
            wide = np.zeros((len(entries), values.shape[1]))
            np.add.at(wide, np.searchsorted(entries, combined), values)
            return wide
        columns = [summed(x)[entries] for x in np.atleast_2d(values.T)]
        return np.stack(columns, axis=1, dtype=float).reshape(len(entries), *values.shape[1:])

    def peak(values: Floats) -> Floats:
        highest = np.full(size, -np.inf)
        np.maximum.at(highest, combined, values)
        return highest[entries]

    def by_bucket() -> Buckets | None:
        if buckets is None:
            return None
        entry = combined if len(entries) == size else (np.cumsum(counts > 0) - 1).take(combined)
        return buckets(entry, len(entries))

    return Tally(
        _entry_axes(axes, combined, size, entries),
        counts[entries].astype(np.int64 if rows is None else rows.dtype),
        {name: total(values) for name, values in sums.items()},
        {name: peak(values) for name, values in peaks.items()},
        skipped,
        buckets=by_bucket(),
    )


def _entry_axes(
    axes: Mapping[str, Categories], combined: Ints, size: int, entries: Ints
) -> dict[str, Categories]:
    shape = [max(len(categories.levels), 1) for categories in axes.values()]
    if np.prod(shape, dtype=object) == size:
        left, codes = entries.astype(np.int32), {}
        for name, width in zip(reversed(list(axes)), reversed(shape), strict=True):
            left, codes[name] = np.divmod(left, width)
        return {name: Categories(codes[name], axes[name].levels) for name in axes}
    example = np.empty(size, np.intp)
    example[combined] = np.arange(len(combined))
    example = example if len(entries) == size else example[entries]
    return {name: categories[example] for name, categories in axes.items()}
