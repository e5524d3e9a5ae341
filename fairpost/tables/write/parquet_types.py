"""The Arrow types that pyarrow does not write to Parquet as they are."""

import pyarrow as pa
import pyarrow.parquet as pq

from fairpost.errors import FairpostError, quote
from fairpost.tables.spelling import VIEWS, plain


def storable_type(kind: pa.DataType) -> pa.DataType:
    """One that Parquet stores alike, without views or runs."""

    def member(field: pa.Field) -> pa.Field:
        return field.with_type(storable_type(field.type))

    if pa.types.is_run_end_encoded(kind):
        return plain(pa.nulls(0, kind)).type
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, storable_type(kind.value_type), kind.ordered)
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_struct(kind):
        return pa.struct(map(member, kind))
    if pa.types.is_list(kind):
        return pa.list_(member(kind.value_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(member(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(member(kind.value_field), kind.list_size)
    return VIEWS.get(kind, kind)


def storable(column: pa.Array) -> pa.Array:
    if pa.types.is_run_end_encoded(column.type):
        return plain(column)
    return column.cast(storable_type(column.type))


def storable_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field.with_type(storable_type(field.type)) for field in schema)


def refuse_unstorable(schema: pa.Schema) -> None:
    for kind, name in dict(zip(storable_schema(schema).types, schema.names, strict=True)).items():
        try:
            pq.ParquetWriter(pa.MockOutputStream(), pa.schema({name: kind})).close()
        except (pa.ArrowException, OSError):
            raise FairpostError(
                f"column {quote(name)} holds {kind}, which Parquet cannot. "
                "Write a .arrow or .jsonl file, or choose columns with --keep."
            ) from None
