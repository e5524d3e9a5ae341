"""Rows as JSON Lines. A row that was read from JSON keeps its values as they were typed."""

from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from fairpost.frozen import frozen
from fairpost.names import canonical
from fairpost.tables.arrays import text_bytes
from fairpost.tables.batch import Batch
from fairpost.tables.read import json_columns
from fairpost.tables.read.text import TYPED
from fairpost.tables.source import path_columns
from fairpost.tables.write.json_values import joined, member_pieces, objects
from fairpost.tables.write.layout import with_skipped_rows
from fairpost.tables.write.lines import Lines


@frozen
class JsonLines(Lines):
    appends: bool  # every part is JSON Lines

    @property
    def decoded(self) -> frozenset[str] | None:
        return frozenset([TYPED]) if self.appends else self.layout.keep

    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any:
        if not len(batch.table):
            return b""
        if TYPED not in batch.table.schema.names:
            return super().encode(batch, added)
        from_path = [name for name in path_columns(batch.part) if name in self.schema.names]
        first, *rest = member_pieces(
            [*from_path, *self.schema.names[-len(added) :]],
            [*map(batch.table.column, from_path), *with_skipped_rows(batch, added)],
        )
        lines = pc.ascii_rtrim_whitespace(self._kept(batch.table.column(TYPED)))
        unclosed = pc.binary_slice(lines.view(pa.binary()), 0, -1).view(pa.string())
        is_empty = pc.ends_with(pc.ascii_rtrim_whitespace(unclosed), "{")
        name = pc.if_else(is_empty, first[1:], first) if is_empty.true_count else first
        return self._compressed(text_bytes(joined(unclosed, name, *rest, "}\n"))[0].data)

    def encode_columns(self, columns: Sequence[pa.Array]) -> Any:
        names = self.written.names
        return self._compressed(text_bytes(objects(names, columns, "}\n"))[0].data)

    def _kept(self, lines: pa.Array) -> pa.Array:
        if (keep := self.layout.keep) is None:
            return lines
        rows = json_columns.members(lines)
        kept = (
            {name: value for name, value in row.items() if canonical(name) in keep} for row in rows
        )
        return pa.array(map(msgspec.json.encode, kept), pa.string())
