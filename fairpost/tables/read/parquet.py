"""A Parquet file as a run of batches."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fairpost.names import canonical
from fairpost.tables.read.int96 import int96_leaves, int96_unit
from fairpost.tables.read.pandas_index import RangeIndex
from fairpost.tables.read.parts import BATCH_BYTES, BATCH_ROWS, FEW_BYTES, FilePart

_SAMPLE_ROWS = 256
# Under these, text can take far less room in the file than in memory.
_SHARING = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}


class _Footer(NamedTuple):
    metadata: Any
    schema: pa.Schema
    int96_unit: str


@dataclass
class ParquetPart(FilePart):
    _as = " as Parquet"
    extension = ".parquet"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_footer"}

    @cached_property
    def _footer(self) -> _Footer:
        with self.faults(), self.filesystem.open_input_file(self.path) as file:
            metadata = pq.ParquetFile(file).metadata
            unit = int96_unit(file, metadata)
            parquet = pq.ParquetFile(file, metadata=metadata, coerce_int96_timestamp_unit=unit)
            return _Footer(metadata, parquet.schema_arrow, unit)

    @cached_property
    def _index(self) -> RangeIndex | None:
        return RangeIndex.find(self._footer.schema, lambda: self._footer.metadata.num_rows)

    @property
    def schema(self) -> pa.Schema:
        return self._index.schema if self._index else self._footer.schema

    @cached_property
    def in_nanoseconds(self) -> Collection[str]:
        return set(map(canonical, int96_leaves(self._footer.metadata).values()))

    def repetitive(self) -> list[str]:
        """The columns with few values, for which a dictionary is the fastest way in and out."""
        metadata = self._footer.metadata
        if not metadata.num_row_groups:
            return []
        chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
        return [
            chunk.path_in_schema
            for chunk in chunks
            if chunk.has_dictionary_page and chunk.total_uncompressed_size < 3 * chunk.num_values
        ]

    def read(self, columns: Collection[str] | None, last: bool) -> Iterator[pa.RecordBatch]:
        batches = self._stored(columns)
        return self._index.added_to(batches) if self._index else batches

    def _stored(self, columns: Collection[str] | None) -> Iterator[pa.RecordBatch]:
        stored = self._footer.schema
        fields = [stored.field(place) for place in self.chosen(columns) if place < len(stored)]
        text = {f.name for f in fields if f.type in (pa.string(), pa.large_string())}
        names = None if columns is None else [f.name for f in fields]
        with self.faults(), self.filesystem.open_input_file(self.path) as file:
            reader = partial(
                pq.ParquetFile,
                file,
                metadata=self._footer.metadata,
                buffer_size=1 << 18,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=self._footer.int96_unit,
            )
            parquet = reader(read_dictionary=[name for name in self.repetitive() if name in text])
            plain, leaves = reader(), _leaves(parquet, {field.name for field in fields})
            # A reader of the whole file holds on to memory from the row groups it has passed.
            for groups in self._runs_of_row_groups():
                rows = sum(parquet.metadata.row_group(group).num_rows for group in groups)
                width = _row_bytes(plain, groups, leaves, rows)
                size = min(max(int(BATCH_BYTES / width), 1), BATCH_ROWS)
                yield from parquet.iter_batches(size, groups, names, rows * width > FEW_BYTES)

    def _runs_of_row_groups(self) -> Iterator[list[int]]:
        metadata, run, rows = self._footer.metadata, [], 0
        for index in range(metadata.num_row_groups):
            run.append(index)
            rows += metadata.row_group(index).num_rows
            if rows >= BATCH_ROWS or index == metadata.num_row_groups - 1:
                yield run
                run, rows = [], 0


def _leaves(parquet: Any, names: Collection[str]) -> list[int]:
    """The places in a row group of these columns' chunks."""
    return [place for place, path in enumerate(parquet.reader.column_paths) if path[0] in names]


def _row_bytes(parquet: Any, groups: Sequence[int], leaves: Sequence[int], rows: int) -> float:
    """About how much memory a row takes: by the footer and, where that hides it, by a sample."""
    widest, hidden = 8.0, []
    # Flags are stored in bytes or bits, and many of them would else make the batches short.
    kinds = ({x.physical_type, x.converted_type} for x in map(parquet.schema.column, leaves))
    widths = [2 if kind & {"BOOLEAN", "INT_8", "UINT_8"} else 8 for kind in kinds]
    for group in map(parquet.metadata.row_group, groups):
        chunks = [group.column(leaf) for leaf in leaves]
        size = sum(
            max(c.total_uncompressed_size, width * c.num_values)
            for c, width in zip(chunks, widths, strict=True)
        )
        widest = max(widest, size / group.num_rows if group.num_rows else 0)
        hidden += [
            chunk
            for chunk in chunks
            if chunk.physical_type.endswith("BYTE_ARRAY") and _SHARING & set(chunk.encodings)
        ]
    # No value is longer than its chunk, so a small part fits one batch whatever it holds.
    if sum(c.total_uncompressed_size * max(c.num_values, rows) for c in hidden) > BATCH_BYTES:
        paths = sorted({chunk.path_in_schema for chunk in hidden})
        samples = parquet.iter_batches(_SAMPLE_ROWS, groups, paths, use_threads=False)
        if sample := next(samples, None):
            return max(widest, sample.nbytes / len(sample))
    return widest
