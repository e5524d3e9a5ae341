"""Rows as Arrow IPC: a file (Feather) or a stream."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from fairpost.errors import FairpostError, printable
from fairpost.frozen import frozen
from fairpost.tables.spelling import VIEWS, plain
from fairpost.tables.write.casting import conform
from fairpost.tables.write.format import EncodedFormat, Write

# The start of a message that never comes. A stream that merely stopped would be read as whole.
_CUT_SHORT = b"\xff\xff\xff\xff\x08\0\0\0"


@frozen
class Arrow(EncodedFormat):
    is_stream: bool = False
    compression: str | None = None  # of the buffers within

    def encode_columns(self, columns: Sequence[pa.Array]) -> Any:
        own = [_compacted(column) if column.type in VIEWS else column for column in columns]
        return conform(own, self.written)

    @contextmanager
    def writer(self, file: Any) -> Iterator[Write]:
        schema = self.written
        new = pa.ipc.new_stream if self.is_stream else pa.ipc.new_file
        writer = new(file, schema, options=pa.ipc.IpcWriteOptions(compression=self.compression))

        def write(batch: pa.RecordBatch) -> None:
            with _faults():
                writer.write_batch(batch)

        try:
            if self.is_stream or not any(map(pa.types.is_dictionary, self.schema.types)):
                yield write
            else:
                yield from _with_shared_dictionaries(schema, write)
        except BaseException:
            with suppress(OSError):
                file.write(_CUT_SHORT)
                file.flush()
            raise
        writer.close()


def _compacted(views: pa.Array) -> pa.Array:
    """A slice of views would be written with all the text of the batch that it was cut from."""
    own = pa.concat_arrays([views.cast(VIEWS[views.type])]).cast(views.type)
    valid, *rest = own.buffers()
    # Where all text is short, pyarrow 21 leaves a null buffer, on which its writer crashes.
    buffers = [valid, *(buffer for buffer in rest if buffer is not None)]
    return pa.Array.from_buffers(views.type, len(views), buffers) if len(views) else views


def _with_shared_dictionaries(schema: pa.Schema, write: Write) -> Iterator[Write]:
    """A file has one dictionary for a column, known only at the end, so batches wait on disk."""
    shared = {
        i: pa.array([], kind.value_type)
        for i, kind in enumerate(schema.types)
        if pa.types.is_dictionary(kind)
    }
    with tempfile.TemporaryFile() as spool:
        with pa.ipc.new_stream(spool, schema) as waiting:

            def hold(batch: pa.RecordBatch) -> None:
                with _faults():
                    for place, known in shared.items():
                        shared[place] = _extended(known, batch[place].dictionary)
                waiting.write_batch(batch)

            yield hold
        spool.seek(0)
        for batch in pa.ipc.open_stream(spool):
            with _faults():
                columns = [
                    _recoded(column, shared[place]) if place in shared else column
                    for place, column in enumerate(batch.columns)
                ]
            write(pa.record_batch(columns, schema=schema))


def _extended(known: pa.Array, values: pa.Array) -> pa.Array:
    if not len(known) or known.equals(values):
        return values
    both = pa.concat_arrays([known, values])
    united = both.cast(VIEWS.get(both.type, both.type)).unique().cast(both.type)
    return _compacted(united) if united.type in VIEWS else united


def _recoded(column: pa.Array, shared: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    if column.dictionary.equals(shared):
        return column
    codes = pc.index_in(plain(column.dictionary), plain(shared)).take(column.indices)
    return pa.DictionaryArray.from_arrays(
        codes.cast(column.type.index_type), shared, ordered=column.type.ordered
    )


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise FairpostError(
            "the categories of a column change along the rows, and do not fit one Arrow file "
            f"({printable(str(error).strip())}). Write a .arrows or .parquet file."
        ) from error
