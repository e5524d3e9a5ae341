"""A categorical column as small integers, and grouping by several of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.names import canonical
from fairpost.tables.arrays import Ints, Mask, text_bytes
from fairpost.tables.spelling import as_text, hashable, valid_text

_DENSE = 1 << 22


@frozen
class Categories:
    codes: Ints  # [rows], indexes into levels
    levels: Sequence[Any]  # text as spelled ("" is the missing value), or a range for plain codes

    @classmethod
    def numbered(cls, codes: Ints | Mask, size: int) -> Categories:
        return cls(codes.view(np.int8) if codes.dtype == bool else codes, range(size))  # type: ignore[arg-type]

    @classmethod
    def of(cls, array: pa.Array) -> Categories:
        """A plain Arrow array, with its values as text. Levels may repeat or be unused."""
        if not len(array):
            return cls(np.zeros(0, np.int8), [])
        if pa.types.is_integer(array.type) and not array.null_count:
            values = array.to_numpy()
            low, high = int(values.min()), int(values.max())
            if high - low < 128:
                codes = (values - low if low else values).astype(np.int8, copy=False)
                return cls(codes, [str(value) for value in range(low, high + 1)])
        if array.type == pa.string() and not array.null_count:
            data, bounds = text_bytes(array)
            # One character a cell, as 0/1 labels are in a CSV file: the byte is its own code.
            if len(data) == len(array) and (np.diff(bounds) == 1).all() and data.max() < 128:
                low, high = int(data.min()), int(data.max())
                return cls((data - low).view(np.int8), list(map(chr, range(low, high + 1))))
        if not pa.types.is_dictionary(array.type):
            array = hashable(array).dictionary_encode()
        levels = _as_text(array.dictionary)
        if not array.null_count:
            return cls(array.indices.to_numpy(), levels)
        return cls(array.indices.cast(pa.int32()).fill_null(len(levels)).to_numpy(), [*levels, ""])

    @classmethod
    def concatenate(cls, parts: Sequence[Categories]) -> Categories:
        if all(part.levels == parts[0].levels for part in parts):
            return cls(np.concatenate([part.codes for part in parts]), parts[0].levels)
        union: dict[Any, int] = {}
        codes = [
            part.recode([union.setdefault(level, len(union)) for level in part.levels])
            for part in parts
        ]
        return cls(np.concatenate(codes), list(union))

    def __getitem__(self, rows: Ints | Mask) -> Categories:
        return Categories(self.codes[rows], self.levels)

    def recode(self, new_codes: Sequence[int]) -> Ints:
        """[rows]: the new code of each row's level."""
        return np.array(new_codes, dtype=np.int32).take(self.codes)

    def renamed(self, names: Mapping[str, str]) -> Categories:
        """With new names for the levels that have these canonical spellings."""
        if not names:
            return self
        return Categories(self.codes, [names.get(canonical(level), level) for level in self.levels])

    def lookup(self, known: Sequence[str]) -> Ints:
        """[rows]: each row's place among the known values, however it is spelled; else -1."""
        places = {canonical(value): place for place, value in enumerate(known)}
        return self.recode([places.get(canonical(level), -1) for level in self.levels])

    def counts(self) -> Ints:
        """[levels]"""
        return np.bincount(self.codes, minlength=len(self.levels))

    def rows_by_spelling(self) -> Counter[str]:
        """The rows of each value that occurs, without the spaces around it."""
        rows = Counter[str]()
        for level, count in zip(self.levels, self.counts().tolist(), strict=True):
            rows[level.strip()] += count
        return +rows

    def present(self) -> list[Any]:
        return [self.levels[code] for code in np.flatnonzero(self.counts()).tolist()]


def rows_by_value(rows_by_spelling: Counter[str]) -> Counter[str]:
    """Each value under its commonest spelling, with the rows of all its spellings."""
    commonest: dict[str, str] = {}
    rows = Counter[str]()
    for spelling, count in sorted(rows_by_spelling.items(), key=lambda item: (-item[1], item[0])):
        rows[commonest.setdefault(canonical(spelling), spelling)] += count
    return rows


def _as_text(values: pa.Array) -> list[str]:
    if values.type in (pa.string(), pa.large_string()):
        return [value or "" for value in valid_text(values).to_pylist()]
    if pa.types.is_decimal(values.type):
        # Without trailing zeros, as a float is, so that 0/1 labels give whole decisions.
        return list(map(canonical, _as_text(as_text(values))))
    if pa.types.is_floating(values.type):
        # NumPy spells a float32 as a CSV would, and NaN is how pandas writes an empty number.
        numbers = values.to_numpy(zero_copy_only=False)
        return ["" if np.isnan(x) else np.format_float_positional(x + 0, trim="-") for x in numbers]
    return _as_text(as_text(values))


def combine(axes: Sequence[Categories], rows: int) -> tuple[Ints, int]:
    """One code per row for its combination of levels, in their order, and a bound on the codes."""
    combined, size = np.zeros(rows, np.int32), 1
    for axis in axes:
        width = max(len(axis.levels), 1)
        if size * width >= 1 << 62:
            combined, size = renumber(combined, size)
        if size * width >= 1 << 31:
            combined = combined.astype(np.int64, copy=False)
        if size > 1:
            combined *= width
        combined += axis.codes
        size *= width
    return (combined, size) if size <= min(_DENSE, 4 * rows + 64) else renumber(combined, size)


def renumber(codes: Ints, size: int) -> tuple[Any, int]:
    """Codes 0, 1, … for the values that occur, in order, and how many there are."""
    if size > min(_DENSE, 8 * len(codes)):
        return _renumber_sparse(codes, size)
    codes, occurs = codes.astype(np.intp, copy=False), np.zeros(size, bool)
    occurs[codes] = True
    values, places = np.flatnonzero(occurs), np.empty(size, np.int32)
    places[values] = np.arange(len(values))
    return places.take(codes), len(values)


def _renumber_sparse(codes: Ints, size: int) -> tuple[Any, int]:
    """Each row rides in the low bits of its code, as a sort is far faster than an `argsort`."""
    bits = len(codes).bit_length()
    if not len(codes) or bits >= 32 or int(size) << bits >= 1 << 63:
        values, inverse = np.unique(codes, return_inverse=True)
        return inverse, len(values)
    packed = np.left_shift(codes, bits, dtype=np.int64)
    packed |= np.arange(len(codes), dtype=np.int32)
    packed.sort()
    ranks, places = np.zeros(len(codes), np.int32), np.empty(len(codes), np.int32)
    np.cumsum(packed[1:] ^ packed[:-1] >= 1 << bits, out=ranks[1:])
    packed &= (1 << bits) - 1
    places[packed] = ranks
    return places, int(ranks[-1]) + 1


def group_by(axes: Sequence[Categories], rows: int) -> tuple[Ints, Ints]:
    """Each row's group [rows], and one row of each group [groups]. Groups sort as their codes."""
    group, size = renumber(*combine(axes, rows))
    example = np.empty(size, np.int64)
    example[group] = np.arange(rows)
    return group, example


def values_at(axes: Sequence[Categories], rows: Ints) -> list[tuple[str, ...]]:
    """For each of the rows, its value on every axis."""
    return [tuple(axis.levels[axis.codes[row]] for axis in axes) for row in rows]
