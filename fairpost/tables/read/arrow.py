"""Arrow IPC, as a file (Feather) or a stream."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from fairpost.tables.read.pandas_index import RangeIndex
from fairpost.tables.read.parts import BATCH_BYTES, BATCH_ROWS, FilePart


@dataclass
class ArrowPart(FilePart):
    is_stream: bool
    compression: str | None = None  # around a whole stream
    _as = " as Arrow"

    @property
    def extension(self) -> str:
        return ".arrows" if self.is_stream else ".arrow"

    @cached_property
    def _stored(self) -> pa.Schema:
        with self._reader([]) as reader:
            return reader.schema

    @cached_property
    def _index(self) -> RangeIndex | None:
        return RangeIndex.find(self._stored, lambda: sum(map(len, self._batches([0]))))

    @property
    def schema(self) -> pa.Schema:
        return self._index.schema if self._index else self._stored

    def read(self, columns: Collection[str] | None, last: bool) -> Iterator[pa.RecordBatch]:
        stored = [place for place in self.chosen(columns) if place < len(self._stored)]
        batches = _evened(self._batches(stored or [0]))
        return self._index.added_to(batches) if self._index else batches

    def _batches(self, fields: list[int]) -> Iterator[pa.RecordBatch]:
        with self._reader(fields) as reader:
            count = 0 if self.is_stream else reader.num_record_batches
            for batch in reader if self.is_stream else map(reader.get_batch, range(count)):
                # Arrow trusts a file's offsets, and a damaged one would crash it later.
                batch.validate(full=True)
                yield batch

    @contextmanager
    def _reader(self, fields: list[int]) -> Iterator[Any]:
        """Reads the fields in these places, or all of them if none is given."""
        options = pa.ipc.IpcReadOptions(included_fields=fields)
        with self.faults():
            if self.is_stream:
                with self.filesystem.open_input_stream(self.path, self.compression) as stream:
                    yield pa.ipc.open_stream(stream, options=options)
            else:
                with self.filesystem.open_input_file(self.path) as file:
                    yield pa.ipc.open_file(file, options=options)


def _evened(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Writers store anything from one row to all of them in a batch."""
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        weight = batch.get_total_buffer_size()
        step = max(1, min(BATCH_ROWS, len(batch) * BATCH_BYTES // max(weight, 1)))
        # Joining dictionaries could reorder their values, or overflow their indices.
        alone = any(map(pa.types.is_dictionary, batch.schema.types))
        if waiting and (rows + len(batch) > BATCH_ROWS or size + weight > BATCH_BYTES):
            yield _joined(waiting)
            waiting, rows, size = [], 0, 0
        if alone or len(batch) > step:
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))
        else:
            waiting.append(batch)
            rows, size = rows + len(batch), size + weight
    if waiting:
        yield _joined(waiting)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(batches) if batches[1:] else batches[0]
