"""JSON Lines: an object on each line. Any line may bring a new column, so one pass finds them."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.tables.arrays import Ints, text_between
from fairpost.tables.read import json_columns
from fairpost.tables.read.json_columns import BadLine, ColumnType
from fairpost.tables.read.text import BROKEN_STREAM, TYPED, TextPart

T = TypeVar("T")
MAX_LINE_BYTES = 1 << 26
BLOCK_BYTES = 1 << 22
_THREADS = 8


@frozen
class _JsonBlock:
    lines: pa.Array  # those that are not blank
    numbers: Ints  # [lines], from 1


@dataclass
class JsonLinesPart(TextPart):
    extension = ".jsonl"

    @cached_property
    def schema(self) -> pa.Schema:
        seen: dict[str, ColumnType] = {}
        for found in self._each_block(json_columns.column_types):
            seen |= {name: seen.get(name, column) | column for name, column in found.items()}
        if not seen:
            raise FairpostError(f"{self.name} has no columns: every object in it is empty.")
        return pa.schema({name: column.kind for name, column in seen.items()})

    def read(self, columns: Collection[str] | None, last: bool) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(map(self.schema.field, self.chosen(columns) or [0]))
        return self._each_block(partial(_batch, schema, columns is not None and TYPED in columns))

    def place(self, row: int) -> str:
        for block in self._blocks():
            if row < len(block.lines):
                break
            row -= len(block.lines)
        return self._line(block.numbers[row])

    def _each_block(self, parse: Callable[[pa.Array], T]) -> Iterator[T]:
        """Parses the blocks in order. That is most of a pass, so a few are parsed at once."""

        def run(block: _JsonBlock) -> T:
            try:
                return parse(block.lines)
            except BadLine as bad:
                raise self._bad_line(block, bad.row) from None

        threads, waiting = min(_THREADS, pa.cpu_count()), deque[Future[T]]()
        with ThreadPoolExecutor(threads) as pool:
            for block in self._blocks():
                waiting.append(pool.submit(run, block))
                if len(waiting) > threads:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def _blocks(self) -> Iterator[_JsonBlock]:
        import pyarrow.compute as pc

        first = 1
        for text in self._whole_lines():
            bounds = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
            lines = text_between(text, bounds)
            block = _JsonBlock(lines, np.arange(first, first + len(lines)))
            first += len(lines)
            if pc.starts_with(lines, "{").false_count:
                lines = pc.utf8_ltrim(lines, " \t\r\n\ufeff")
                filled = np.flatnonzero(pc.binary_length(lines))
                block = _JsonBlock(lines.take(filled), block.numbers[filled])
                if (row := pc.starts_with(block.lines, "{").index(False).as_py()) >= 0:
                    raise self._bad_line(block, row)
            if len(block.lines):
                yield block

    def _whole_lines(self) -> Iterator[bytes]:
        """UTF-8 that ends with a line break."""
        with self.faults(), self._as_utf8() as text:
            rest = b""
            while chunk := text.read(BLOCK_BYTES) or (rest and b"\n"):
                whole, end, rest = (rest + chunk).rpartition(b"\n")
                if len(rest) > MAX_LINE_BYTES:
                    raise FairpostError(
                        f"{self.name}: a line is longer than the limit of "
                        f"{MAX_LINE_BYTES >> 20} MiB. Put each row's object on its own line."
                    )
                if not whole.isascii():
                    whole.decode()
                yield whole + end

    def _bad_line(self, block: _JsonBlock, row: int) -> FairpostError:
        line = block.lines[row].as_py().strip()
        if line == BROKEN_STREAM:
            return self._broken()
        return FairpostError(
            f"{self._line(block.numbers[row])}: {quote(line)} is not one whole JSON object. "
            "Put each row on a line of its own, as `jq -c` does, or export the file again if it "
            "is cut short."
        )


def _batch(schema: pa.Schema, with_lines: bool, lines: pa.Array) -> pa.RecordBatch:
    batch = pa.record_batch(json_columns.columns(lines, schema), schema=schema)
    return batch.append_column(TYPED, lines) if with_lines else batch
