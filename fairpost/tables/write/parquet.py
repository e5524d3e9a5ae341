"""Rows as Parquet, with every column encoded anew."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairpost.tables.read.parquet import ParquetPart
from fairpost.tables.read.parts import Part
from fairpost.tables.source import path_columns
from fairpost.tables.write.casting import conform
from fairpost.tables.write.format import Encoding, Format, Write
from fairpost.tables.write.layout import Layout


@dataclass(frozen=True)
class Parquet(Encoding):
    repetitive: Sequence[str]  # the columns that are worth a dictionary

    def encode_columns(self, columns: Sequence[pa.Array]) -> Any:
        """Text that was read as a dictionary stays one: Parquet stores the two alike."""
        return conform(columns, self._carried)

    @property
    def _carried(self) -> pa.Schema:
        return pa.schema(
            field.with_type(pa.dictionary(pa.int32(), pa.string()))
            if field.name in self.repetitive and field.type in (pa.string(), pa.large_string())
            else field
            for field in self.schema
        )

    @contextmanager
    def writer(self, file: Any) -> Iterator[Write]:
        # Differences are quicker to write than a dictionary, and smaller for ids and flags.
        deltas = [
            field.name
            for field in self.schema
            if pa.types.is_integer(field.type)
            and (field.type.bit_width == 8 or field.name not in self.repetitive)
            and self.schema.names.count(field.name) == 1
        ]
        writer = pq.ParquetWriter(
            file,
            self._carried,
            use_dictionary=[name for name in self.repetitive if name not in deltas],
            column_encoding=dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
            write_batch_size=1 << 14,
            store_schema=False,
        )
        # Readers restore the input's own types from this entry.
        described = base64.b64encode(self.schema.serialize())
        writer.add_key_value_metadata({**(self.schema.metadata or {}), b"ARROW:schema": described})
        with writer:
            yield lambda batch: writer.write_batch(batch) if len(batch) else None


def parquet_format(layout: Layout, schema: pa.Schema, parts: Sequence[Part]) -> Format:
    few = parts[0].repetitive() if isinstance(parts[0], ParquetPart) else []
    words = [field.name for field in layout.added if field.type == pa.string()]
    return Parquet(layout, schema, [*few, *path_columns(parts[0]), *words])
