"""The schemas that Arrow, Spark, pandas and Avro keep in a Parquet file's metadata.

Each of those readers trusts its own entry over the file, and would not see a column that it lacks.
"""

import base64
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

_ARROW = b"ARROW:schema"
# Schemas that belong to a table or to compiled classes, to which no column can be added here.
_FIXED = (b"iceberg.schema", b"parquet.proto.", b"thrift.", b"pig.schema")
# These say how values are stored, such as in which calendar, and name no column.
_GENERAL = (b"org.apache.spark.", b"writer.")

_TYPES = {  # Spark's name, Avro's, and the pandas_type
    pa.bool_(): ("boolean", "boolean", "bool"),
    pa.int64(): ("long", "long", "int64"),
    pa.float32(): ("float", "float", "float32"),
    pa.float64(): ("double", "double", "float64"),
    pa.string(): ("string", "string", "unicode"),
}


def rewritten_metadata(
    schema: pa.Schema, metadata: Mapping[bytes, bytes], stored: Collection[str]
) -> dict[bytes, bytes]:
    """The input's metadata, made true of an output with this schema.

    `stored` names the input file's own columns. An entry that cannot be made true is left out,
    and its reader then goes by the file.
    """
    new = [field for field in schema if field.name not in stored]
    whole = set(stored) <= set(schema.names)
    entries = {}
    for key, value in metadata.items():
        if key in _REWRITERS:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                entry = json.loads(value)
                entries[key] = json.dumps(entry | _REWRITERS[key](entry, schema, new)).encode()
        elif key.startswith(_GENERAL) or (whole and not key.startswith((_ARROW, *_FIXED))):
            entries[key] = value
    return entries


def arrow_entry(schema: pa.Schema, metadata: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """The entry from which readers restore what Parquet's types leave out, such as a time zone."""
    return {_ARROW: base64.b64encode(schema.with_metadata(metadata).serialize())}


def arrow_fields(metadata: Mapping[bytes, bytes]) -> dict[str, pa.Field]:
    """The fields of that entry by name, if the file has it."""
    if _ARROW not in metadata:
        return {}
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[_ARROW])))
    return {field.name: field for field in schema}


def _spark(entry: Any, schema: pa.Schema, new: Sequence[pa.Field]) -> dict[str, Any]:
    fields = {field["name"]: field for field in entry["fields"]} | {
        f.name: {"name": f.name, "type": _type_names(f)[0], "nullable": True, "metadata": {}}
        for f in new
    }
    return {"fields": [fields[name] for name in schema.names]}


def _avro(entry: Any, schema: pa.Schema, new: Sequence[pa.Field]) -> dict[str, Any]:
    if not all(re.fullmatch(r"[A-Za-z_]\w*", field.name, re.ASCII) for field in new):
        raise ValueError("Avro does not allow the name")
    # A record or enum is defined where it first stands, and later fields may use its name.
    left_out = json.dumps([f["type"] for f in entry["fields"] if f["name"] not in schema.names])
    if '"name":' in left_out:
        raise ValueError("a column that is left out defines a type")
    fields = {field["name"]: field for field in entry["fields"]} | {
        f.name: {"name": f.name, "type": ["null", _type_names(f)[1]], "default": None} for f in new
    }
    return {"fields": [fields[name] for name in schema.names]}


def _pandas(entry: Any, schema: pa.Schema, new: Sequence[pa.Field]) -> dict[str, Any]:
    columns = {column.get("field_name", column["name"]): column for column in entry["columns"]}
    for field in new:
        kind = _type_names(field)[2]
        columns[field.name] = {
            "name": field.name,
            "field_name": field.name,
            "pandas_type": kind,
            # Told of a NumPy integer, fastparquet would fail on a skipped row's empty cell.
            "numpy_type": kind if pa.types.is_floating(field.type) else "object",
            "metadata": None,
        }
    # An index of consecutive numbers stands here as a range. One with a name is now a column.
    ranges = [index for index in entry["index_columns"] if isinstance(index, dict)]
    made = {index["name"] for index in ranges} & {field.name for field in new}
    indexes = [*made] or [i for i in entry["index_columns"] if i in ranges or i in schema.names]
    # pandas would parse the new names too as numbers or tuples, if the others are.
    levels = entry.get("column_indexes", [])
    textual = len(levels) == 1 and levels[0]["pandas_type"] == "unicode"
    return {
        "columns": [columns[name] for name in schema.names if name in columns],
        "index_columns": indexes,
        "column_indexes": levels if textual else [],
        "partition_columns": [],
    }


def _type_names(field: pa.Field) -> tuple[str, str, str]:
    return _TYPES[field.type.value_type if pa.types.is_dictionary(field.type) else field.type]


_REWRITERS: dict[bytes, Callable[[Any, pa.Schema, Sequence[pa.Field]], dict[str, Any]]] = {
    b"org.apache.spark.sql.parquet.row.metadata": _spark,
    b"parquet.avro.schema": _avro,
    b"avro.schema": _avro,
    b"pandas": _pandas,
}
