"""Rows as Parquet: copied where that can be done, and otherwise encoded anew."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.tables.read.parquet import ParquetPart
from fairpost.tables.read.parts import Part
from fairpost.tables.source import path_columns
from fairpost.tables.write.casting import conform, with_dictionaries, without_repeats
from fairpost.tables.write.format import EncodedFormat, Format, Write
from fairpost.tables.write.layout import Layout
from fairpost.tables.write.parquet_metadata import arrow_entry, rewritten_metadata
from fairpost.tables.write.parquet_types import (
    parquet_writer,
    refuse_unstorable,
    storable,
    storable_schema,
)


@frozen
class Parquet(EncodedFormat):
    repetitive: Sequence[str]  # the columns that are worth a dictionary

    def encode_columns(self, columns: Sequence[pa.Array]) -> Any:
        return conform(list(map(storable, columns)), self._carried)

    @cached_property
    def _carried(self) -> pa.Schema:
        return with_dictionaries(storable_schema(self.written), self.repetitive)

    @contextmanager
    def writer(self, file: Any) -> Iterator[Write]:
        writer = parquet_writer(file, self._carried, use_dictionary=list(self.repetitive))
        metadata = self.schema.metadata or {}
        writer.add_key_value_metadata(metadata | arrow_entry(self.written, metadata))
        with writer:
            yield lambda batch: writer.write_batch(batch) if len(batch) else None


def parquet_format(layout: Layout, schema: pa.Schema, parts: Sequence[Part]) -> Format:
    first, parquets = parts[0], [part for part in parts if isinstance(part, ParquetPart)]
    if len(parquets) == len(parts):
        from fairpost.tables.write.parquet_copy import copying_format

        if copying := copying_format(layout, schema, parquets):
            return copying
    refuse_unstorable(schema)
    few = first.repetitive() if isinstance(first, ParquetPart) else []
    added = [field.name for field in layout.added if not pa.types.is_floating(field.type)]
    # A column whose type was widened to fit the other parts is described anew.
    types = dict(zip(schema.names, schema.types, strict=True))
    stored = [field.name for field in first.schema if types.get(field.name) in (None, field.type)]
    metadata = rewritten_metadata(without_repeats(schema), first.schema.metadata or {}, stored)
    return Parquet(layout, schema.with_metadata(metadata), [*few, *path_columns(first), *added])
