"""A run of rows, whose columns are checked as they are asked for."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import field, replace
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.names import NUMBER, canonical, find_columns, places_by_name
from fairpost.tables import dates, numbers
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.categories import Categories
from fairpost.tables.read.parts import Part
from fairpost.tables.shares import GroupColumns
from fairpost.tables.spelling import as_text, plain, refuse_periods, valid_text

MAX_VALUES = 10_000
# Scores are often written to a few decimals, or computed in single precision.
ROUNDING = 1e-4


@frozen
class Reading:
    """How cells are read. `bins` has rising edges or a period, by canonical column name."""

    bins: Mapping[str, Sequence[float] | str] = field(default_factory=dict)
    skip_invalid: bool = False
    decimal: str | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)  # a class for each canonical value
    empty: frozenset[str] = frozenset()  # canonical group values that mean an empty cell
    meanings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # aliases by column
    groupings: Mapping[str, GroupColumns] = field(default_factory=dict)  # by canonical name


class InvalidCells(FairpostError):
    """Raised only under --skip-invalid, so that the batch is tried again without these rows."""

    def __init__(self, rows: Mask) -> None:
        self.rows = rows


@frozen
class Batch:
    table: pa.RecordBatch
    part: Part
    start: int
    reading: Reading
    kept: Ints | None = None  # [rows]: their places in the table, where others were left out
    asked: set[str] = field(default_factory=set)  # the canonical names of the columns read so far
    _known: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table if self.kept is None else self.kept)

    @property
    def skipped(self) -> int:
        return len(self.table) - len(self)

    def only(self, rows: Mask) -> Batch:
        """The same batch with the other rows left out. Errors still name the file's own lines."""
        kept = np.flatnonzero(rows) if self.kept is None else self.kept[rows]
        return replace(self, kept=kept, _known={})

    def left_out(self) -> Batch:
        rows = np.delete(
            np.arange(len(self.table)), slice(None) if self.kept is None else self.kept
        )
        return replace(self, kept=rows, _known={})

    def once(self, key: Any, compute: Callable[[], Any]) -> Any:
        """The result of `compute`, kept for the next caller with the same key."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def release(self, names: Collection[str]) -> None:
        """Let go of these columns' `numbers`, in a pass that reads many in turn."""
        for name in names:
            self._known.pop((canonical(name), False), None)

    def column(self, name: str) -> pa.Array:
        self.asked.add(canonical(name))
        places = self._places(name)
        array, *repeats = (plain(self.table.column(place)) for place in places)
        for repeat in repeats:
            if (row := _first_difference(array, repeat)) is not None:
                raise FairpostError(
                    f"{self.part.place(self.start + row)}: {quote(name)} names {len(places)} "
                    f"columns, whose cells differ: {quote(array[row])} and {quote(repeat[row])}. "
                    "Rename all but one."
                )
        return array if self.kept is None else array.take(self.kept)

    def _places(self, name: str) -> Sequence[int]:
        """From an index of the header, as a pass may ask for each of a thousand columns."""
        places = self.once("places", lambda: places_by_name(self.table.schema.names))
        found = places.get(canonical(name))
        return found or find_columns(name, self.table.schema.names, self.part.name)

    def flat(self, name: str) -> pa.Array:
        array = self.column(name)
        refuse_periods(self.table.schema.field(self._places(name)[0]))
        if pa.types.is_nested(array.type):
            raise FairpostError(
                f"{self.part.name}, column {quote(name)} holds {array.type}, not single values. "
                "Name another column."
            )
        return array

    def numbers(self, name: str, *, optional: bool = False) -> Floats:
        """[rows], all finite; NaN for an empty cell if `optional`. Do not write to the result."""
        return self.once((canonical(name), optional), lambda: self._numbers(name, optional))

    def amounts(self, name: str) -> Floats:
        """As optional `numbers`, with NaN also for the values that --missing names."""
        empty = self.reading.empty
        if not empty:
            return self.numbers(name, optional=True)
        return self.once((canonical(name), empty), lambda: self._numbers(name, True, empty))

    def _numbers(self, name: str, optional: bool, empty: Collection[str] = ()) -> Floats:
        decimal = self.reading.decimal or ("?" if self.part.decimal_commas else None)
        values, invalid = numbers.parse(self.flat(name), decimal)
        if empty:
            marks = [float(x) for x in empty if NUMBER.fullmatch(x) or x in ("inf", "-inf")]
            values = np.where(np.isin(values, self.as_stored(name, marks)), np.nan, values)
            if invalid is not None and invalid.any():
                invalid &= self.values(name).lookup(list(empty)) < 0
        if invalid is not None and invalid.any():
            self.reject(name, invalid, numbers.fault(self.cell(name, int(invalid.argmax()))))
        if not np.isfinite(values).all():
            bad = np.isinf(values) if optional else ~np.isfinite(values)
            if bad.any():
                self.reject(name, bad, "is not a finite number")
        return values

    def times(self, name: str) -> dates.Times:
        """A column of dates or timestamps, or of their text."""
        return self.once((canonical(name), "times", self.reading.empty), lambda: self._times(name))

    def _times(self, name: str) -> dates.Times:
        times = dates.read_times(self.flat(name), self.reading.empty)
        way_out = "Write dates year first, as in 2027-03-04."
        if times.ambiguous is not None and times.ambiguous.any():
            # Not for --skip-invalid, which would leave out the first twelve days of every month.
            strict = replace(self, reading=replace(self.reading, skip_invalid=False))
            strict.reject(name, times.ambiguous, dates.AMBIGUOUS, way_out)
        invalid = ~dates.is_on_calendar(times.clock)
        if (invalid := invalid if times.invalid is None else times.invalid).any():
            self.reject(name, invalid, "is not a date", way_out)
        return times

    def as_spelled(self, columns: Iterable[str]) -> Batch:
        """A batch that reads these columns, if float32, as their spelling in a CSV. It is slow."""
        known = {}
        for name in (name for name in columns if pa.types.is_float32(self.column(name).type)):
            self.numbers(name)
            exact = self.column(name).cast(pa.string()).cast(pa.float64())
            known[canonical(name), False] = exact.to_numpy()
        return replace(self, _known=known) if known else self

    def probabilities(self, name: str) -> Floats:
        """[rows], within [0, 1]."""
        return self.as_probabilities(name, self.numbers(name))

    def as_probabilities(self, name: str, values: Floats) -> Floats:
        """`values` [..., rows] come from the named column."""
        if not values.size or (values.min() >= 0 and values.max() <= 1):
            return values
        outside = np.atleast_2d(np.abs(values - 0.5)).max(axis=0) > 0.5 + ROUNDING
        if outside.any():
            problem = "is not a probability from 0 to 1 (for logits, pass --logits)"
            self.reject(name, outside, problem)
        return values.clip(0, 1)

    def weights(self, name: str | None) -> Floats | None:
        """[rows], or None where there is no weight column."""
        if name is None:
            return None
        values = self.numbers(name)
        if (values < 0).any():
            self.reject(name, values < 0, "is a negative weight")
        return values

    def as_stored(self, name: str, limits: Any) -> Any:
        """Limits that a float32 column meets just where its spelling in a CSV would."""
        limits = np.asarray(limits, np.float64)
        if not pa.types.is_float32(self.column(name).type):
            return limits
        with np.errstate(over="ignore"):
            single = limits.astype(np.float32)
        spelled, nearest = single.astype(str).astype(np.float64), single.astype(np.float64)
        beside = np.nextafter(nearest, np.where(limits > spelled, np.inf, -np.inf))
        return np.where(limits == spelled, nearest, beside)

    def values(self, name: str) -> Categories:
        """The column as it is spelled, with any number of levels."""
        return self.once((canonical(name), "values"), lambda: self._values(name))

    def _values(self, name: str) -> Categories:
        values = Categories.of(self.flat(name))
        if canonical(name) not in self.part.in_nanoseconds:
            return values
        # One spelling in every part and saved policy, in whichever unit the part is read.
        levels = [re.sub(r"\.\d{6}(?!\d)", r"\g<0>000", level) for level in values.levels]
        return Categories(values.codes, levels)

    def categories(self, name: str) -> Categories:
        """The column's groups as they are spelled, or its ranges or periods under --bins."""
        if grouping := self.reading.groupings.get(canonical(name)):
            raise FairpostError(
                f"{quote(name)} is made by {grouping.option}, and here a row needs one known "
                "value. Name a column."
            )
        if edges := self.reading.bins.get(canonical(name)):
            if isinstance(edges, str):
                return dates.periods(self.times(name).clock, edges)
            values = self.amounts(name)
            codes = np.searchsorted(self.as_stored(name, edges), values, side="right")
            return Categories(codes + np.isnan(values), [*range_names(edges), ""])
        groups = self.values(name)
        if len(groups.levels) > MAX_VALUES and np.count_nonzero(groups.counts()) > MAX_VALUES:
            raise too_many_values(name)
        return groups.renamed(dict.fromkeys(self.reading.empty, ""))

    def outcomes(self, name: str) -> Categories:
        """A column of classes as it is spelled, but for --alias and --decision-means."""
        meanings = self.reading.meanings.get(canonical(name), {})
        return self.values(name).renamed({**self.reading.aliases, **meanings})

    def cell(self, name: str, row: int) -> str:
        cell = self.column(name)[row : row + 1]
        is_native = pa.types.is_nested(cell.type) or pa.types.is_floating(cell.type)
        value = (cell if is_native else valid_text(as_text(cell)))[0].as_py()
        return "" if value is None else str(value)

    def place(self, row: int) -> str:
        return self.part.place(self.start + (row if self.kept is None else int(self.kept[row])))

    def reject(self, name: str, rows: Mask, problem: str, way_out: str = "") -> NoReturn:
        """Refuse these rows' cells in the named column, or skip them under --skip-invalid."""
        if self.reading.skip_invalid:
            raise InvalidCells(rows)
        row = int(rows.argmax())
        cell = self.cell(name, row)
        raise FairpostError(
            f"{self.place(row)}, column {quote(name)}: "
            f"{quote(cell) if cell.strip() else 'an empty cell'} {problem}. "
            f"{way_out or 'Fix the row or pass --skip-invalid.'}"
        )


def _first_difference(first: pa.Array, second: pa.Array) -> int | None:
    """The first row in which the columns are spelled differently, so NaN equals NaN."""
    if first.equals(second):
        return None
    cells = (
        map(str, x.to_pylist()) if pa.types.is_nested(x.type) else _texts(x)
        for x in (first, second)
    )
    return next((row for row, (a, b) in enumerate(zip(*cells, strict=True)) if a != b), None)


def _texts(array: pa.Array) -> list[str]:
    return as_text(array).fill_null("").to_pylist()


def range_names(edges: Sequence[float]) -> list[str]:
    text = [numbers.number_text(edge) for edge in edges]
    inner = [f"{low} to under {high}" for low, high in pairwise(text)]
    return [f"under {text[0]}", *inner, f"{text[-1]} and over"]


def too_many_values(name: str) -> FairpostError:
    return FairpostError(
        f"column {quote(name)} has too many different values to be groups (the limit is "
        f"{MAX_VALUES:,}, with two rows a value). If it is an id, it belongs in --key; "
        f"if it is a number or a date, cut it with --bins {name}=EDGE,EDGE or {name}=month."
    )
