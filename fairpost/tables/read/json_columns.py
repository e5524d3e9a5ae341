"""Lines of JSON objects as Arrow columns, with no value changed by a guess at its type.

A string stays a string, though it look like a date. A column that no Arrow type holds, such as
numbers mixed with words or whole numbers past 64 bits, is read as text.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.tables.arrays import leaves, text_bytes

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
# Python writes these three words, though JSON does not have them.
_NOT_FINITE = re.compile(r'"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)')
_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,}\]]")


class BadLine(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


@frozen
class ColumnType:
    """What a column holds in some of the lines."""

    kind: pa.DataType
    long_integers: bool = False  # that a float would round

    @classmethod
    def of(cls, column: pa.Array, text: pa.Buffer) -> ColumnType:
        sizes = {pa.int64(): 0.0, pa.float64(): 0.0}
        for leaf in (leaf for leaf in leaves(column) if leaf.type in sizes):
            largest = np.abs(leaf.drop_null().to_numpy() * 1.0).max(initial=0)
            sizes[leaf.type] = max(sizes[leaf.type], largest)
        if sizes[pa.float64()] >= 2**53 and _LONG_INTEGER.search(text):
            return cls(pa.string())
        return cls(_without_dates(column.type), sizes[pa.int64()] >= 2**53)

    def __or__(self, other: ColumnType) -> ColumnType:
        long_integers = self.long_integers or other.long_integers
        schemas = [pa.schema({"": seen.kind}) for seen in (self, other)]
        with suppress(pa.ArrowException):
            promotion = "default" if long_integers and not self.kind.num_fields else "permissive"
            return ColumnType(
                pa.unify_schemas(schemas, promote_options=promotion).types[0], long_integers
            )
        return ColumnType(pa.string())


def column_types(lines: pa.Array) -> dict[str, ColumnType]:
    text = _text(lines)
    if (table := _parse(text, len(lines))) is not None:
        return {name: ColumnType.of(table[name], text) for name in table.schema.names}
    rows, found = members(lines), {}
    for name in dict.fromkeys(name for row in rows for name in row):
        text = _alone(rows, name)
        table = _parse(text, len(rows))
        found[name] = ColumnType(pa.string()) if table is None else ColumnType.of(table[0], text)
    return found


def columns(lines: pa.Array, schema: pa.Schema) -> list[pa.Array]:
    """The lines' columns, in the types that `column_types` found for the whole file."""
    if (table := _parse(_text(lines), len(lines), schema)) is not None:
        return table.columns
    rows, found = members(lines), []
    for field in schema:
        table = _parse(_alone(rows, field.name), len(rows), pa.schema({"v": field.type}))
        found.append(_as_text(rows, field.name) if table is None else table[0])
    return found


def members(lines: pa.Array) -> list[dict[str, Any]]:
    """Each line's values as they were typed, parsed slowly and one line at a time."""
    rows = []
    for row, line in enumerate(lines.to_pylist()):
        if "NaN" in line or "Infinity" in line:
            line = _NOT_FINITE.sub(_finite, line)
        try:
            rows.append(_OBJECT.decode(line))
        except (msgspec.MsgspecError, RecursionError):
            raise BadLine(row) from None
    return rows


def _finite(match: re.Match[str]) -> str:
    return "null" if match[1] == "NaN" else f'"{match[1]}"' if match[1] else match[0]


def _parse(text: pa.Buffer, rows: int, schema: pa.Schema | None = None) -> pa.RecordBatch | None:
    """None where Arrow cannot read one object from each line."""
    import pyarrow.json as json

    others = "infer" if schema is None else "ignore"
    with suppress(pa.ArrowException):
        table = json.read_json(
            pa.BufferReader(text),
            json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
        )
        table.validate()  # pyarrow 21 miscounts the nulls that open a list
        if len(table) == rows:
            return table.combine_chunks().to_batches()[0]
    return None


def _text(lines: pa.Array) -> pa.Buffer:
    return pa.py_buffer(text_bytes(lines)[0])


def _alone(rows: Sequence[dict[str, Any]], name: str) -> pa.Buffer:
    return pa.py_buffer(b"".join(b'{"v":%b}\n' % row.get(name, b"null") for row in rows))


def _as_text(rows: Sequence[dict[str, Any]], name: str) -> pa.Array:
    cells = []
    for row, values in enumerate(rows):
        typed = bytes(values.get(name, b"null"))
        try:
            cells.append(msgspec.json.decode(typed) if typed[0] in b'"n' else typed)
        except msgspec.MsgspecError:
            raise BadLine(row) from None
    return pa.array(cells, pa.string())


def _without_dates(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _without_dates(field.type) for field in kind})
    if pa.types.is_list(kind):
        return pa.list_(_without_dates(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind
