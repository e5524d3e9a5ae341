"""A Parquet file as a run of batches."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairpost.errors import FairpostError, printable
from fairpost.tables.read.parts import BATCH_ROWS, FilePart

_BATCH_CELLS = 1 << 21


def batch_rows(columns: int) -> int:
    return max(1 << 13, min(BATCH_ROWS, _BATCH_CELLS // max(columns, 1)))


@dataclass
class ParquetPart(FilePart):
    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_footer"}

    @cached_property
    def _footer(self) -> tuple[Any, pa.Schema]:
        with self._faults(), self.filesystem.open_input_file(self.path) as file:
            parquet = pq.ParquetFile(file)
            return parquet.metadata, parquet.schema_arrow

    @property
    def schema(self) -> pa.Schema:
        return self._footer[1]

    def repetitive(self) -> list[str]:
        """The columns with few values, for which a dictionary is the fastest way in and out."""
        metadata = self._footer[0]
        if not metadata.num_row_groups:
            return []
        chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
        return [
            chunk.path_in_schema
            for chunk in chunks
            if chunk.has_dictionary_page and chunk.total_uncompressed_size < 3 * chunk.num_values
        ]

    def read(self, columns: Collection[str] | None, last: bool) -> Iterator[pa.RecordBatch]:
        fields = [self.schema.field(index) for index in self.chosen(columns)]
        text = {f.name for f in fields if f.type in (pa.string(), pa.large_string())}
        names = None if columns is None else [f.name for f in fields]
        with self._faults(), self.filesystem.open_input_file(self.path) as file:
            parquet = pq.ParquetFile(
                file,
                metadata=self._footer[0],
                read_dictionary=[name for name in self.repetitive() if name in text],
                buffer_size=1 << 18,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            # A reader of the whole file holds on to memory from the row groups it has passed.
            for groups in self._runs_of_row_groups():
                yield from parquet.iter_batches(batch_rows(len(fields)), groups, names)

    def _runs_of_row_groups(self) -> Iterator[list[int]]:
        metadata, run, rows = self._footer[0], [], 0
        for index in range(metadata.num_row_groups):
            run.append(index)
            rows += metadata.row_group(index).num_rows
            if rows >= BATCH_ROWS or index == metadata.num_row_groups - 1:
                yield run
                run, rows = [], 0

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise FairpostError(
                f"{self.name}: cannot read it as Parquet ({printable(str(error).strip())}). "
                "If it is truncated or damaged, copy or export it again."
            ) from error
