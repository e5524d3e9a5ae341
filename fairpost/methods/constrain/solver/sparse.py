"""A sparse matrix with the few operations that a program needs. SciPy's is slow to import."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints


@frozen
class Sparse:
    row: Ints  # [entries] ascending
    column: Ints  # [entries]
    value: Floats  # [entries]
    shape: tuple[int, int]

    @classmethod
    def of_rows(cls, columns: Sequence[Ints], values: Sequence[Floats], width: int) -> Sparse:
        row = np.repeat(np.arange(len(columns)), [len(own) for own in columns])
        column, value = np.concatenate(columns), np.concatenate(values)
        kept = value != 0
        return cls(row[kept], column[kept], value[kept], (len(columns), width))

    @cached_property
    def starts(self) -> Ints:
        """[rows + 1] where each row's entries begin."""
        return np.searchsorted(self.row, np.arange(self.shape[0] + 1))

    @cached_property
    def T(self) -> Sparse:
        order = np.argsort(self.column, kind="stable")
        return Sparse(self.column[order], self.row[order], self.value[order], self.shape[::-1])

    def __abs__(self) -> Sparse:
        return replace(self, value=np.abs(self.value))

    def __matmul__(self, other: Floats) -> Floats:
        """[rows, ...] for a vector [columns] or a matrix [columns, k]."""
        return self._by_row(np.add, (other[self.column].T * self.value).T)

    def largest(self, factors: Floats | None = None) -> Floats:
        """[rows] the largest size of an entry, after scaling the columns by `factors`."""
        scaled = self.value if factors is None else self.value * factors[self.column]
        return self._by_row(np.maximum, np.abs(scaled))

    def block(self, rows: Ints) -> tuple[Ints, Floats]:
        """The columns [k] that these rows touch, ascending, and their values there [rows, k]."""
        counts = self.starts[rows + 1] - self.starts[rows]
        place = np.repeat(np.arange(len(rows)), counts)
        entries = (self.starts[rows + 1] - counts.cumsum())[place] + np.arange(len(place))
        columns, position = np.unique(self.column[entries], return_inverse=True)
        values = np.zeros((len(rows), len(columns)))
        values[place, position] = self.value[entries]
        return columns, values

    @cached_property
    def _filled(self) -> Ints:
        return np.flatnonzero(np.diff(self.starts))

    def _by_row(self, operation: np.ufunc, entries: Floats) -> Floats:
        result = np.zeros((self.shape[0], *entries.shape[1:]))
        result[self._filled] = operation.reduceat(entries, self.starts[self._filled])
        return result
