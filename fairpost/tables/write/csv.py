"""Rows as CSV, with every cell spelled anew."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.tables.arrays import text_bytes
from fairpost.tables.read.text import BROKEN_STREAM
from fairpost.tables.spelling import as_text, plain, value_type
from fairpost.tables.write.lines import Lines


@frozen
class Csv(Lines):
    separator: str

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in self.schema:
            if pa.types.is_nested(value_type(field.type)):
                raise FairpostError(
                    f"column {quote(field.name)} holds {field.type}, which CSV cannot. "
                    "Write a .parquet or .jsonl file, or choose columns with --keep."
                )

    def header(self) -> Any:
        return self.encode_columns([pa.array([name]) for name in self.schema.names])

    def encode_columns(self, columns: Sequence[pa.Array]) -> Any:
        """Lines of text, with quotes only where a cell needs them."""
        import pyarrow.compute as pc
        import pyarrow.csv as csv

        columns = [_writable(plain(column)) for column in columns]
        # Arrow's writer is the fastest, but it quotes all text or, as here, refuses to quote any.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            lines, table = pa.BufferOutputStream(), pa.record_batch(columns, self.schema.names)
            options = {"batch_size": 1 << 13, "delimiter": self.separator, "quoting_style": "none"}
            csv.write_csv(table, lines, csv.WriteOptions(include_header=False, **options))
            return self._compressed(lines.getvalue())
        cells, join = [self._cells(column) for column in columns], pc.JoinOptions("replace")
        cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "", options=join)
        joined = pc.binary_join_element_wise(*cells, self.separator, options=join)
        return self._compressed(text_bytes(joined)[0].data)

    def _cells(self, column: pa.Array) -> pa.Array:
        import pyarrow.compute as pc

        if pa.types.is_dictionary(column.type):
            return self._cells(column.dictionary).take(column.indices)
        text = column.cast(pa.string())
        content = text_bytes(text)[0].tobytes()
        if not any(special.encode() in content for special in ('"', "\n", "\r", self.separator)):
            return text
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return pc.if_else(pc.match_substring_regex(text, f'["\r\n{self.separator}]'), quoted, text)

    def broken_line(self) -> str:
        return BROKEN_STREAM + self.separator * len(self.schema)  # more cells than the header has


def _writable(column: pa.Array) -> pa.Array:
    if not pa.types.is_floating(column.type):
        is_spelled = pa.types.is_decimal(column.type) or pa.types.is_temporal(column.type)
        return as_text(column) if is_spelled else column
    # NaN is how pandas stores an empty number; as text it would be a group named nan.
    return pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
