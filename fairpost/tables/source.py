"""The rows that a command reads: their columns, and their batches in order."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import field, replace
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote, suggestion
from fairpost.frozen import frozen
from fairpost.names import canonical, distinct, find_column
from fairpost.tables.batch import Batch, Reading
from fairpost.tables.progress import Progress
from fairpost.tables.read.agreement import Agreement
from fairpost.tables.read.parts import Part

_PARTITION_TYPE = pa.dictionary(pa.int32(), pa.string())


@frozen
class Running:
    """Where and how visibly the passes run. No result depends on it."""

    jobs: int | None = None
    scheduler: str | None = None
    progress: Progress = field(default_factory=Progress)


@frozen
class Source:
    name: str
    parts: Sequence[Part]
    reading: Reading
    running: Running

    @cached_property
    def agreement(self) -> Agreement:
        return Agreement({part.name: schema_of(part) for part in self.parts})

    @property
    def schema(self) -> pa.Schema:
        """Every column that any part has."""
        return self.agreement.schema

    def has(self, name: str) -> bool:
        return canonical(name) in map(canonical, self.schema.names)

    def column(self, name: str) -> str:
        """The column's name as the file spells it, or a grouping's. Every part must have it."""
        if grouping := self.reading.groupings.get(canonical(name)):
            for column in grouping.columns:
                self.agreement.require_everywhere(column)
            return grouping.name
        self.agreement.require_everywhere(name)
        return self.schema.names[find_column(name, self.schema.names, self.name)].strip()

    def columns(self, patterns: Iterable[str], *, without: Iterable[str] = ()) -> tuple[str, ...]:
        """The columns with these names or globs. A glob passes over those in `without`."""
        spared = {"", *map(canonical, without)}
        found: list[str] = []
        for pattern in patterns:
            if self.has(pattern) or not set(pattern) & set("*?["):
                found.append(self.column(pattern))
                continue
            free = [name for name in self.schema.names if canonical(name) not in spared]
            matched = [
                self.column(name)
                for name in free
                if fnmatchcase(canonical(name), canonical(pattern))
            ]
            if not matched:
                raise FairpostError(
                    f"{self.name}: no column matches {quote(pattern)}. {suggestion(pattern, free)}"
                )
            found += matched
        return distinct(found)

    def empty(self) -> Batch:
        return _batch(_no_rows(self.parts[0]), self.parts[0], 0, self.reading)

    def head(self, *columns: str) -> Batch:
        """The first batch that has rows, if any has."""
        batches = self.batches({canonical(name) for name in columns})
        return next(filter(len, batches), self.empty())

    def batches(self, columns: Collection[str] | None, *, last: bool = False) -> Iterator[Batch]:
        """At least one batch of every part, with at least the columns of these canonical names."""
        for part in self.parts:
            start = 0
            wanted = columns
            if wanted is not None and not part.chosen(wanted):
                wanted = {*wanted, *map(canonical, part.schema.names[:1])}
            for table in part.read(wanted, last):
                yield _batch(table, part, start, self.reading)
                start += len(table)
            if not start:
                yield _batch(_no_rows(part), part, 0, self.reading)

    def of_part(self, part: Part) -> Source:
        return replace(self, parts=[part], running=Running(self.running.jobs))


def schema_of(part: Part) -> pa.Schema:
    added = [pa.field(column, _PARTITION_TYPE) for column in path_columns(part)]
    return pa.schema([*part.schema, *added], part.schema.metadata)


def path_columns(part: Part) -> list[str]:
    """The Hive columns that stand only in the part's path."""
    stored = {canonical(name) for name in part.schema.names} if part.partition else ()
    return [column for column in part.partition if canonical(column) not in stored]


def _no_rows(part: Part) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, kind) for kind in part.schema.types], schema=part.schema)


def _batch(table: pa.RecordBatch, part: Part, start: int, reading: Reading) -> Batch:
    for column in path_columns(part):
        value = part.partition[column]
        codes = pa.array(np.zeros(len(table), np.int32)) if value else pa.nulls(len(table), "int32")
        table = table.append_column(column, pa.DictionaryArray.from_arrays(codes, [value]))
    return Batch(table, part, start, reading)
