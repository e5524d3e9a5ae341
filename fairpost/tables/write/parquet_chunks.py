"""A Parquet file put together from the column chunks of others, with every offset made right."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from fairpost.tables.write.parquet_footer import (
    MAGIC,
    Footer,
    bloom_filter_length,
    shifted_offset_index,
)

_PIECE_BYTES = 1 << 22


class ChunkWriter:
    """Never seeks, so the file may be a pipe. It changes the groups and chunks that it is given.

    Raises EOFError where a source lacks the bytes that its footer points to.
    """

    def __init__(self, file: Any) -> None:
        self._file = file
        self._size = 0
        self._groups: list[Any] = []
        # Readers fetch all page indexes in one go, so these wait to stand together at the end.
        self._column_indexes: list[tuple[Any, bytes]] = []
        self._offset_indexes: list[tuple[Any, bytes]] = []
        self._write(MAGIC)

    def row_group(
        self, group: Any, chunks: Sequence[tuple[Any, Any]], moved: Mapping[int, int]
    ) -> None:
        """`chunks` pairs each with its file. `moved` gives the new places of the group's own."""
        group.file_offset = self._size
        self._copy_pages(chunks)
        group.total_compressed_size = self._size - group.file_offset
        group.columns = [chunk for _, chunk in chunks]
        group.total_byte_size = sum(c.meta_data.total_uncompressed_size for c in group.columns)
        # The order by a later column holds only among ties in all the earlier ones.
        sorting = list(takewhile(lambda by: by.column_idx in moved, group.sorting_columns or ()))
        for by in sorting:
            by.column_idx = moved[by.column_idx]
        group.sorting_columns = sorting or None
        for source, chunk in chunks:
            self._copy_bloom_filter(source, chunk.meta_data)
        self._groups.append(group)

    def finish(self, footer: Footer) -> None:
        for chunk, index in self._column_indexes:
            chunk.column_index_offset, chunk.column_index_length = self._size, len(index)
            self._write(index)
        for chunk, index in self._offset_indexes:
            chunk.offset_index_offset, chunk.offset_index_length = self._size, len(index)
            self._write(index)
        self._write(replace(footer, row_groups=self._groups).serialize())

    def _copy_pages(self, chunks: Sequence[tuple[Any, Any]]) -> None:
        runs: list[tuple[Any, int, int]] = []  # neighbours are fetched together
        position = self._size
        for source, chunk in chunks:
            start, length = _first_page(chunk.meta_data), chunk.meta_data.total_compressed_size
            self._move(source, chunk, position - start)
            position += length
            joins = runs and runs[-1][0] is source and runs[-1][2] == start
            runs.append((source, runs.pop()[1] if joins else start, start + length))
        for run in runs:
            self._copy(*run)

    def _move(self, source: Any, chunk: Any, shift: int) -> None:
        pages = chunk.meta_data
        dictionary = pages.dictionary_page_offset
        pages.dictionary_page_offset = dictionary + shift if _has_dictionary(pages) else None
        pages.data_page_offset += shift
        chunk.file_offset = 0  # deprecated, and the format asks for 0
        if chunk.column_index_offset and chunk.column_index_length:
            index = _read(source, chunk.column_index_offset, chunk.column_index_length)
            self._column_indexes.append((chunk, bytes(index)))
        if chunk.offset_index_offset and chunk.offset_index_length:
            index = _read(source, chunk.offset_index_offset, chunk.offset_index_length)
            self._offset_indexes.append((chunk, shifted_offset_index(bytes(index), shift)))
        chunk.column_index_offset = chunk.column_index_length = None
        chunk.offset_index_offset = chunk.offset_index_length = None

    def _copy_bloom_filter(self, source: Any, pages: Any) -> None:
        if start := pages.bloom_filter_offset:
            length = pages.bloom_filter_length or bloom_filter_length(source, start)
            pages.bloom_filter_offset, pages.bloom_filter_length = self._size, length
            self._copy(source, start, start + length)

    def _copy(self, source: Any, start: int, end: int) -> None:
        for offset in range(start, end, _PIECE_BYTES):
            self._write(_read(source, offset, min(_PIECE_BYTES, end - offset)))

    def _write(self, data: Any) -> None:
        self._file.write(data)
        self._size += len(data)


def _has_dictionary(pages: Any) -> bool:
    """Some writers put 0 for a dictionary page that is not there, or not pointed to."""
    return 0 < (pages.dictionary_page_offset or 0) < pages.data_page_offset


def _first_page(pages: Any) -> int:
    return pages.dictionary_page_offset if _has_dictionary(pages) else pages.data_page_offset


def _read(source: Any, offset: int, length: int) -> Any:
    if not 0 <= offset <= offset + length <= source.size():
        raise EOFError
    source.seek(offset)
    return source.read_buffer(length)
