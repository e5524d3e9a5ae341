"""Parquet to Parquet: the input's column chunks are copied as bytes, beside new ones.

A chunk holds no offsets, so it can stand anywhere in a file. The footer and the offset indexes do,
and are written anew. Arrow encodes the new columns into a small file in memory, in the input's row
groups, and its chunks are copied from there in the same way.
"""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.names import canonical, find_column
from fairpost.tables.batch import Batch
from fairpost.tables.read.parquet import ParquetPart
from fairpost.tables.read.parts import FEW_BYTES
from fairpost.tables.source import schema_of
from fairpost.tables.write.casting import conform, with_dictionaries
from fairpost.tables.write.format import Format, Write
from fairpost.tables.write.layout import Layout, with_skipped_rows
from fairpost.tables.write.parquet_chunks import ChunkWriter
from fairpost.tables.write.parquet_footer import Footer, FooterColumn
from fairpost.tables.write.parquet_metadata import arrow_entry, arrow_fields, rewritten_metadata
from fairpost.tables.write.parquet_types import parquet_writer

_MAX_GROUP_ROWS = 1 << 26  # Arrow writes no larger row group


@frozen
class ParquetCopy(Format):
    layout: Layout
    schema: pa.Schema  # of the output
    encoded: pa.Schema  # the columns that have no chunks to copy: the added ones come last
    parts: dict[str, ParquetPart]  # by name
    footer: Footer  # of the output, but for its row groups

    @property
    def decoded(self) -> frozenset[str]:
        return frozenset(map(canonical, self._derived))

    @property
    def _derived(self) -> list[str]:
        """The input's columns that stand only in its path or its metadata."""
        return self.encoded.names[: -len(self.layout.added)]

    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> tuple[str, pa.RecordBatch]:
        names, part = batch.table.schema.names, batch.part.name
        derived = [batch.table.column(find_column(name, names, part)) for name in self._derived]
        return part, conform([*derived, *with_skipped_rows(batch, added)], self.encoded)

    @contextmanager
    def writer(self, file: Any) -> Iterator[Write]:
        # On a thread of its own, so that the next row group is decided while this one is copied.
        with ExitStack() as inputs, ThreadPoolExecutor(1) as thread:
            copying = _Copying(self, ChunkWriter(file), inputs, thread)
            yield copying.add
            copying.finish()


def copying_format(
    layout: Layout, schema: pa.Schema, parts: Sequence[ParquetPart]
) -> ParquetCopy | None:
    """The format, if the chunks of all the parts can stand in one file."""
    footers = [_copyable_footer(part) for part in parts]
    if None in footers:
        return None
    first, *others = sorted(filter(None, footers), key=lambda footer: _writer(footer)[1])
    kept = _kept(first, schema)
    own = (layout.schema(part.schema if layout.by_part else schema_of(part)) for part in parts)
    if any(set(columns.names) != set(schema.names) for columns in own) or any(
        _writer(other)[0] != _writer(first)[0]
        or _kept(other, schema) != kept
        or not _same_to_arrow(first, other, kept)
        for other in others
    ):
        return None
    encoded = pa.schema(field for field in schema if field.name not in kept)
    encoded = with_dictionaries(encoded, encoded.names)
    new = Footer.read(_encode(encoded, []))
    columns = kept | _kept(new, schema)
    footer = replace(
        first,
        columns=[columns[name] for name in schema.names],
        metadata=_metadata(first, schema),
        # Readers go by this name to work around a writer's faults, so it stays with the chunks.
        # But in files with its own name, fastparquet takes short cuts that Arrow's do not allow.
        created_by=(new if b"fastparquet" in first.created_by else first).created_by,
    )
    return ParquetCopy(layout, schema, encoded, {part.name: part for part in parts}, footer)


def _copyable_footer(part: ParquetPart) -> Footer | None:
    """The part's footer without its row groups, which would fill memory over many parts."""
    with part.faults(), part.filesystem.open_input_file(part.path) as file:
        footer = Footer.read(file)
    program, version = _writer(footer)
    if (
        footer.encrypted
        or len(footer.places()) < len(footer.columns)  # a name is repeated
        or (program == b"parquet-mr" and version < [1, 2, 9])  # too small sizes: PARQUET-816
        or any(group.num_rows > _MAX_GROUP_ROWS for group in footer.row_groups)
        or any(chunk.file_path for group in footer.row_groups for chunk in group.columns)
    ):
        return None
    return replace(footer, row_groups=[])


def _kept(footer: Footer, schema: pa.Schema) -> dict[str, FooterColumn]:
    names = set(schema.names)
    return {column.name: column for column in footer.columns if column.name in names}


def _same_to_arrow(one: Footer, other: Footer, names: Collection[str]) -> bool:
    """Columns that are stored alike may still differ, as in a time zone or an enum's values."""
    ours, theirs = (arrow_fields(footer.metadata) for footer in (one, other))
    if not (ours and theirs):
        return ours == theirs
    return all(
        name in ours and name in theirs and ours[name].equals(theirs[name], check_metadata=True)
        for name in names
    )


def _writer(footer: Footer) -> tuple[bytes, list[int]]:
    program, _, version = footer.created_by.partition(b" version ")
    return program, [int(number) for number in re.findall(rb"\d+", version)[:3]]


def _metadata(footer: Footer, schema: pa.Schema) -> dict[bytes, bytes]:
    metadata = rewritten_metadata(schema, footer.metadata, footer.places())
    # As the writer gave them, which is not always as they are read here.
    if not (given := arrow_fields(footer.metadata)):
        return metadata
    fields = [given.get(field.name, field) for field in schema]
    return metadata | arrow_entry(pa.schema(fields), metadata)


def _encode(schema: pa.Schema, groups: Sequence[pa.Table], indexed: bool = False) -> Any:
    """A Parquet file in memory with these row groups."""
    file = pa.BufferOutputStream()
    few = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with parquet_writer(file, schema, use_dictionary=few, write_page_index=indexed) as writer:
        for rows in groups:
            writer.write_table(rows, len(rows))
    return pa.BufferReader(file.getvalue())


@dataclass
class _Copying:
    """Holds the new columns of a row group until it has all its rows, and then writes it."""

    format: ParquetCopy
    chunks: ChunkWriter
    inputs: ExitStack
    thread: ThreadPoolExecutor
    _part: ParquetPart | None = None
    _groups: deque[Any] = field(default_factory=deque)  # of that part, and not yet written
    _held: list[pa.RecordBatch] = field(default_factory=list)
    _busy: Future[None] | None = None

    def add(self, encoded: tuple[str, pa.RecordBatch]) -> None:
        name, batch = encoded
        if (part := self.format.parts[name]) is not self._part:
            self._open(part)
        self._held.append(batch)
        rows, ready = pa.Table.from_batches(self._held), []
        while self._groups and len(rows) >= self._groups[0].num_rows:
            group = self._groups.popleft()
            ready.append((group, rows.slice(0, group.num_rows)))
            rows = rows.slice(group.num_rows)
        self._held = rows.to_batches()
        if ready:
            self._wait()
            if self._file.size() < FEW_BYTES:
                self._write(part, ready)
            else:
                self._busy = self.thread.submit(self._write, part, ready)

    def finish(self) -> None:
        self._close()
        self.chunks.finish(self.format.footer)

    def _open(self, part: ParquetPart) -> None:
        self._close()
        with part.faults():
            self._file = self.inputs.enter_context(part.filesystem.open_input_file(part.path))
            footer = Footer.read(self._file)
        self._part, self._places = part, footer.places()
        self._groups.extend(group for group in footer.row_groups if group.num_rows)

    def _close(self) -> None:
        self._wait()
        self.inputs.close()
        if self._part and (self._groups or any(map(len, self._held))):
            raise self._part.damaged("its footer gives another number of rows than it has")

    def _wait(self) -> None:
        if self._busy:
            self._busy.result()

    def _write(self, part: ParquetPart, ready: Sequence[tuple[Any, pa.Table]]) -> None:
        indexed = any(chunk.offset_index_offset for chunk in ready[0][0].columns)
        memory = _encode(self.format.encoded, [rows for _, rows in ready], indexed)
        new = Footer.read(memory)
        places, names = new.places(), self.format.schema.names
        leaves = [
            (memory, leaf) if name in places else (self._file, leaf)
            for name in names
            for leaf in places.get(name) or self._places[name]
        ]
        moved = {leaf: place for place, (file, leaf) in enumerate(leaves) if file is self._file}
        for (group, _), ours in zip(ready, new.row_groups, strict=True):
            chunks = [(f, (ours if f is memory else group).columns[leaf]) for f, leaf in leaves]
            try:
                self.chunks.row_group(group, chunks, moved)
            except EOFError as error:
                raise part.damaged("its footer points outside it") from error
