"""Which columns are written."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.names import canonical, find_columns
from fairpost.tables.batch import Batch


@frozen
class Conversion:
    """An input column that is written in another type than it is read in."""

    type: pa.DataType
    cells: Callable[[Batch], pa.Array]


@frozen
class Layout:
    """The written columns: the input's (canonical names, or None for all), then the added."""

    keep: frozenset[str] | None
    added: Sequence[pa.Field]
    by_part: bool = False  # one file for each part, whose Hive columns stay in its path
    converted: Mapping[str, Conversion] = field(default_factory=dict)  # by canonical name

    def schema(self, stored: pa.Schema) -> pa.Schema:
        kept = [f for f in stored if self.keep is None or canonical(f.name) in self.keep]
        types = {name: conversion.type for name, conversion in self.converted.items()}
        kept = [f.with_type(types.get(canonical(f.name), f.type)) for f in kept]
        if clashes := {canonical(f.name) for f in kept} & {canonical(f.name) for f in self.added}:
            raise FairpostError(
                f"the input already has a column {quote(min(clashes))}. Give the new one another "
                "name with --as NAME."
            )
        # pandas' own note on the columns holds only while they are all there.
        return pa.schema([*kept, *self.added], stored.metadata if self.keep is None else None)

    def columns(self, batch: Batch, added: Sequence[pa.Array], schema: pa.Schema) -> list[pa.Array]:
        table, names = batch.table, schema.names[: -len(added)]
        if table.schema.names != names:
            prefix = table.schema.names[: len(names)] == names
            table = table.select(list(range(len(names))) if prefix else _places(names, batch))
        columns = [
            self.converted[canonical(name)].cells(batch)
            if canonical(name) in self.converted
            else column
            for name, column in zip(names, table.columns, strict=True)
        ]
        return [*columns, *with_skipped_rows(batch, added)]


def _places(names: Sequence[str], batch: Batch) -> list[int]:
    """Where the batch has these columns. The second of a repeated name is its second there."""
    places, seen = [], Counter[str]()
    for name in names:
        found = find_columns(name, batch.table.schema.names, batch.part.name)
        if len(found) != sum(canonical(other) == canonical(name) for other in names):
            raise FairpostError(
                f"{batch.part.name} and the first part differ in how many columns they call "
                f"{quote(name)}. Rename all but one, or pass -o FOLDER/."
            )
        places.append(found[seen[canonical(name)]])
        seen[canonical(name)] += 1
    return places


def with_skipped_rows(batch: Batch, added: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """The added columns with an empty cell for each row that --skip-invalid left out."""
    if batch.kept is None:
        return added
    source = np.full(len(batch.table), -1)
    source[batch.kept] = np.arange(len(batch))
    return [column.take(pa.array(source, mask=source < 0)) for column in added]
