"""`--feature` columns as a matrix: numbers standardized, categories as one column per value."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Literal

import msgspec
import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.names import canonical, describe, reading_order
from fairpost.tables.arrays import Floats, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories, rows_by_value
from fairpost.tables.groupings import shared_axis
from fairpost.tables.numbers import ABSENT, looks_numeric
from fairpost.tables.scan import scan
from fairpost.tables.shares import GroupColumns
from fairpost.tables.source import Source
from fairpost.tables.spelling import as_text

MAX_WIDTH = 2_000
MIN_ROWS = 10  # a rule made from fewer rows would describe individuals
_FENCE = 4.0  # on a normal curve, where a box plot ends its whiskers


class Feature(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A number less `mean` over `scale` or, given `values`, one 0/1 column for each of them."""

    column: str
    mean: float = 0.0
    scale: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    values: tuple[str, ...] | None = None
    rare: float = 0.0  # the share of the fitted rows that had none of the values, or no number
    within: tuple[float, float] | None = None  # a number outside counts as the nearer end
    # An empty number that is not refused counts as the mean. "own" adds a 0/1 column for it.
    empty: Literal["refused", "mean", "own"] = "refused"
    flags: Literal["one", "list"] | None = None  # the column is one flag, or lists any `values`

    def __post_init__(self) -> None:
        if self.flags and not self.values:
            raise ValueError("flags need values")

    def numbers(self, batch: Batch) -> Floats:
        """[rows], through single precision, so that a float32 and its CSV spelling are the same."""
        values = batch.numbers(self.column, optional=True)
        unusable = ~(np.abs(values) < 1e38) if self.empty == "refused" else np.abs(values) >= 1e38
        if unusable.any():
            way_out = f"Fill it in, or cut the column with --bins {self.column}=EDGE,EDGE."
            batch.reject(self.column, unusable, "cannot be a numeric feature", way_out)
        return values.astype(np.float32).astype(np.float64)

    def flagged(self, batch: Batch) -> Mask:
        """[values, rows]. An empty cell sets no flag."""
        values = self.values or ()
        named = values if self.flags == "one" else ()
        axis = shared_axis(batch, GroupColumns(self.column, "flags", (self.column,), named))
        places = Categories(np.arange(len(values)), values).lookup(axis.groups)
        return np.vstack([axis.shares, np.zeros(len(batch), bool)])[places].astype(bool, copy=False)

    def refuse_others(self, batch: Batch) -> None:
        """Refuse a category that has no column."""
        axis = batch.categories(self.column)
        if (others := axis.lookup(self.values or ()) < 0).any():
            row = int(others.argmax())
            cell = describe([self.column], [axis.levels[axis.codes[row]]])
            raise FairpostError(
                f"{batch.place(row)}: the fit saw {quote(cell, 200)} in under ten rows, or never. "
                "Fix the value, fit again, or drop --unseen refuse."
            )

    def encode(self, numbers: Floats) -> Floats:
        """[its columns, rows]"""
        standard = (
            (numbers.clip(*self.within) if self.within else numbers) - self.mean
        ) / self.scale
        if self.empty == "refused":
            return standard[None]
        empty = np.isnan(numbers)
        standard[empty] = 0.0
        return np.array([standard, empty]) if self.empty == "own" else standard[None]

    def names(self) -> list[str]:
        if self.values is not None:
            return [f"{self.column} = {value or '(missing)'}" for value in self.values]
        if self.empty == "own":
            return [self.column, f"{self.column} = (missing)"]
        return [self.column]


def feature_names(features: Sequence[Feature]) -> list[str]:
    """[width]"""
    return [name for feature in features for name in feature.names()]


def feature_matrix(features: Sequence[Feature], batch: Batch) -> Floats:
    """[rows, width]. A rare or unseen category is 0 in all of its feature's columns."""
    matrix, column = np.zeros((len(feature_names(features)), len(batch))), 0
    for feature in features:
        if feature.values is None:
            matrix[column : column + len(feature.names())] = feature.encode(feature.numbers(batch))
        elif feature.flags:
            matrix[column : column + len(feature.values)] = feature.flagged(batch)
        else:
            place = batch.categories(feature.column).lookup(feature.values)
            rows = np.flatnonzero(place >= 0)
            matrix[column + place[rows], rows] = 1
        column += len(feature.names())
    return matrix.T


def learn_features(
    source: Source, columns: Sequence[str], *, allow_empty: bool = False
) -> tuple[Feature, ...]:
    """One pass. Categories with under ten rows get no column, so a policy names no one."""
    if not columns:
        return ()
    head = source.head(*columns)
    numeric = {column: _is_numeric(head, column) for column in columns}
    summaries = scan(source, partial(_summarize, numeric, allow_empty))
    features = tuple(map(_feature, numeric, summaries))
    if (width := len(feature_names(features))) > MAX_WIDTH:
        widest = max(features, key=lambda feature: len(feature.names()))
        raise FairpostError(
            f"the --feature columns make {width:,} inputs and the limit is {MAX_WIDTH:,}. "
            f"Leave some out, such as {quote(widest.column)}."
        )
    return features


def without_outliers(feature: Feature, numbers: Floats) -> Feature:
    """A numeric feature held within fences, and standardized by a sample of it as so held.

    Each fence stands some times as far from the median as the typical number on its side, so a
    skewed column and one that is mostly 0 keep their shape. Ten rows lie at or beyond it.
    """
    numbers = np.sort(numbers[~np.isnan(numbers)])
    if len(numbers) < 2 * MIN_ROWS:
        return msgspec.structs.replace(feature, mean=0.0, scale=1.0, within=(0.0, 0.0))
    median = numbers[len(numbers) // 2]
    low, high = (
        median + _FENCE * (np.median(side) - median) if len(side) else median
        for side in (numbers[numbers < median], numbers[numbers > median])
    )
    low, high = max(low, numbers[MIN_ROWS - 1]), min(high, numbers[-MIN_ROWS])
    # Rounded, so that neither repeats one person's number.
    digits = 2 - math.floor(math.log10(high - low or abs(high) or 1))
    within = round(float(low), digits) + 0.0, round(float(high), digits) + 0.0
    held = numbers.clip(*within)
    mean, scale = (round(float(x), digits + 3) + 0.0 for x in (held.mean(), held.std()))
    return msgspec.structs.replace(feature, mean=mean, scale=scale or 1.0, within=within)


def _is_numeric(head: Batch, column: str) -> bool:
    array = head.flat(column)
    if canonical(column) in head.reading.bins or pa.types.is_boolean(array.type):
        return False
    cells = as_text(array[:2000]).drop_null().to_pylist()
    filled = [cell for cell in cells if canonical(cell) not in ABSENT]
    return 2 * sum(map(looks_numeric, filled)) >= len(filled)


@frozen
class _Spread:
    rows: int
    mean: float
    squares: float  # around the mean
    empty: int  # further rows

    @classmethod
    def of(cls, values: Floats) -> _Spread:
        empty = np.isnan(values)
        values = values[~empty] if empty.any() else values
        mean = float(values.sum()) / max(len(values), 1)
        return cls(len(values), mean, float(np.square(values - mean).sum()), int(empty.sum()))

    @classmethod
    def merge(cls, parts: Sequence[_Spread]) -> _Spread:
        rows = sum(part.rows for part in parts)
        mean = sum(part.rows * part.mean for part in parts) / max(rows, 1)
        squares = sum(p.squares + p.rows * (p.mean - mean) ** 2 for p in parts)
        return cls(rows, mean, squares, sum(part.empty for part in parts))


def _summarize(
    numeric: Mapping[str, bool], allow_empty: bool, batch: Batch
) -> tuple[_Spread | Counter[str], ...]:
    return tuple(
        _Spread.of(Feature(column, empty="mean" if allow_empty else "refused").numbers(batch))
        if is_numeric
        else batch.categories(column).rows_by_spelling()
        for column, is_numeric in numeric.items()
    )


def _feature(column: str, summary: _Spread | Counter[str]) -> Feature:
    if isinstance(summary, _Spread):
        deviation = (summary.squares / max(summary.rows, 1)) ** 0.5
        varies = deviation > 1e-9 * abs(summary.mean)
        # Rounded, so that the order in which rows were added up leaves no trace.
        mean, scale = (float(f"{x:.9g}") for x in (summary.mean, deviation if varies else 1.0))
        if not summary.empty:
            return Feature(column, mean, scale)
        rare = round(summary.empty / (summary.rows + summary.empty), 3)
        own = summary.empty >= MIN_ROWS
        return Feature(column, mean, scale, rare=rare, empty="own" if own else "mean")
    common = {value: rows for value, rows in rows_by_value(summary).items() if rows >= MIN_ROWS}
    rare = round(1 - sum(common.values()) / max(summary.total(), 1), 3)
    return Feature(column, values=tuple(sorted(common, key=reading_order)), rare=rare)
