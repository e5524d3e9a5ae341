"""pyarrow's Parquet writer, and the Arrow types that it does not write as they are."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairpost.errors import FairpostError, quote
from fairpost.tables.spelling import VIEWS, plain


def storable_type(kind: pa.DataType) -> pa.DataType:
    """A type that Parquet stores alike, without views or runs."""
    if pa.types.is_run_end_encoded(kind):
        return plain(pa.nulls(0, kind)).type
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, storable_type(kind.value_type), kind.ordered)
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_struct(kind):
        return pa.struct(map(_storable_field, kind))
    if pa.types.is_list(kind):
        return pa.list_(_storable_field(kind.value_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(_storable_field(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_storable_field(kind.value_field), kind.list_size)
    return VIEWS.get(kind, kind)


def storable(column: pa.Array) -> pa.Array:
    if pa.types.is_run_end_encoded(column.type):
        return plain(column)
    return column.cast(storable_type(column.type))


def storable_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(map(_storable_field, schema))


def _storable_field(field: pa.Field) -> pa.Field:
    return field.with_type(storable_type(field.type))


def parquet_writer(file: Any, schema: pa.Schema, **options: Any) -> pq.ParquetWriter:
    """Writes pages of version 1, which every reader reads, and leaves Arrow's schema out."""
    options |= {"write_batch_size": 1 << 14, "data_page_version": "1.0", "store_schema": False}
    return pq.ParquetWriter(file, schema, **options)


def refuse_unstorable(schema: pa.Schema) -> None:
    for kind, name in dict(zip(storable_schema(schema).types, schema.names, strict=True)).items():
        try:
            pq.ParquetWriter(pa.MockOutputStream(), pa.schema({name: kind})).close()
        except (pa.ArrowException, OSError):
            raise FairpostError(
                f"column {quote(name)} holds {kind}, which Parquet cannot. "
                "Write a .arrow or .jsonl file, or choose columns with --keep."
            ) from None
