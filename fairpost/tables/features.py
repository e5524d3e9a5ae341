"""`--feature` columns as a matrix: numbers standardized, categories as one column per value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import msgspec
import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.names import canonical, reading_order
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.categories import rows_by_value
from fairpost.tables.numbers import ABSENT, looks_numeric
from fairpost.tables.scan import scan
from fairpost.tables.source import Source
from fairpost.tables.spelling import as_text

MAX_WIDTH = 2_000
MIN_ROWS = 10  # a rule made from fewer rows would describe individuals


class Feature(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A number less `mean` over `scale` or, given `values`, one 0/1 column for each of them."""

    column: str
    mean: float = 0.0
    scale: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    values: tuple[str, ...] | None = None
    rare: float = 0.0  # the share of the fitted rows that had none of the values

    def numbers(self, batch: Batch) -> Floats:
        """[rows], through single precision, so that a float32 and its CSV spelling are the same."""
        values = batch.numbers(self.column, optional=True)
        if (unusable := ~(np.abs(values) < 1e38)).any():
            way_out = f"Fill it in, or cut the column with --bins {self.column}=EDGE,EDGE."
            batch.reject(self.column, unusable, "cannot be a numeric feature", way_out)
        return values.astype(np.float32).astype(np.float64)

    def names(self) -> list[str]:
        if self.values is None:
            return [self.column]
        return [f"{self.column} = {value or '(missing)'}" for value in self.values]


def feature_names(features: Sequence[Feature]) -> list[str]:
    """[width]"""
    return [name for feature in features for name in feature.names()]


def feature_matrix(features: Sequence[Feature], batch: Batch) -> Floats:
    """[rows, width]. A rare or unseen category is 0 in all of its feature's columns."""
    matrix, column = np.zeros((len(feature_names(features)), len(batch))), 0
    for feature in features:
        if feature.values is None:
            matrix[column] = (feature.numbers(batch) - feature.mean) / feature.scale
        else:
            place = batch.categories(feature.column).lookup(feature.values)
            rows = np.flatnonzero(place >= 0)
            matrix[column + place[rows], rows] = 1
        column += len(feature.names())
    return matrix.T


def learn_features(source: Source, columns: Sequence[str]) -> tuple[Feature, ...]:
    """One pass. Categories with under ten rows get no column, so a policy names no one."""
    if not columns:
        return ()
    head = source.head(*columns)
    numeric = {column: _is_numeric(head, column) for column in columns}
    summaries = scan(source, partial(_summarize, numeric))
    features = tuple(map(_feature, numeric, summaries))
    if (width := len(feature_names(features))) > MAX_WIDTH:
        widest = max(features, key=lambda feature: len(feature.names()))
        raise FairpostError(
            f"the --feature columns make {width:,} inputs and the limit is {MAX_WIDTH:,}. "
            f"Leave some out, such as {quote(widest.column)}."
        )
    return features


def _is_numeric(head: Batch, column: str) -> bool:
    array = head.flat(column)
    if canonical(column) in head.reading.bins or pa.types.is_boolean(array.type):
        return False
    cells = as_text(array[:2000]).drop_null().to_pylist()
    filled = [cell for cell in cells if canonical(cell) not in ABSENT]
    return 2 * sum(map(looks_numeric, filled)) >= len(filled)


@dataclass(frozen=True)
class _Spread:
    rows: int
    mean: float
    squares: float  # around the mean

    @classmethod
    def of(cls, values: Floats) -> _Spread:
        mean = float(values.sum()) / max(len(values), 1)
        return cls(len(values), mean, float(np.square(values - mean).sum()))

    @classmethod
    def merge(cls, parts: Sequence[_Spread]) -> _Spread:
        rows = sum(part.rows for part in parts)
        mean = sum(part.rows * part.mean for part in parts) / max(rows, 1)
        return cls(rows, mean, sum(p.squares + p.rows * (p.mean - mean) ** 2 for p in parts))


def _summarize(numeric: Mapping[str, bool], batch: Batch) -> tuple[_Spread | Counter[str], ...]:
    return tuple(
        _Spread.of(Feature(column).numbers(batch))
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
        return Feature(column, mean, scale)
    common = {value: rows for value, rows in rows_by_value(summary).items() if rows >= MIN_ROWS}
    rare = round(1 - sum(common.values()) / max(summary.total(), 1), 3)
    return Feature(column, values=tuple(sorted(common, key=reading_order)), rare=rare)
