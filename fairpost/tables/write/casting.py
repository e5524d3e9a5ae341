"""Columns in the types that the output has, where no value changes by it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count

import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.names import canonical


def conform(columns: Sequence[pa.Array], schema: pa.Schema) -> pa.RecordBatch:
    pairs = zip(columns, schema, strict=True)
    return pa.record_batch(
        [c if c.type == f.type else _cast(c, f) for c, f in pairs], schema=schema
    )


def with_dictionaries(schema: pa.Schema, names: Collection[str]) -> pa.Schema:
    """Text in these columns as a dictionary, which Parquet stores alike and far more quickly."""
    return pa.schema(
        field.with_type(pa.dictionary(pa.int32(), pa.string()))
        if field.name in names and field.type in (pa.string(), pa.large_string())
        else field
        for field in schema
    )


def without_repeats(schema: pa.Schema) -> pa.Schema:
    """A name that comes again gets a number, as in `age_1`: pandas and Spark refuse repeats."""
    if len(set(schema.names)) == len(schema):
        return schema
    taken = set(map(canonical, schema.names))
    fields: dict[str, pa.Field] = {}
    for field in schema:
        name = field.name
        if name in fields:
            name = next(f"{name}_{n}" for n in count(1) if canonical(f"{name}_{n}") not in taken)
            taken.add(canonical(name))
        fields[name] = field.with_name(name)
    return pa.schema(fields.values(), schema.metadata)


def _cast(column: pa.Array, field: pa.Field) -> pa.Array:
    if not len(column):
        return pa.nulls(0, field.type)
    plain, wanted = (
        k.value_type if pa.types.is_dictionary(k) else k for k in (column.type, field.type)
    )
    with suppress(pa.ArrowException):
        if {plain, wanted} <= {pa.string(), pa.large_string()} and pa.types.is_dictionary(
            column.type
        ):
            return column.cast(field.type)
        values = column.cast(plain).cast(wanted)
        if plain in (wanted, pa.null()) or values.cast(plain).equals(column.cast(plain)):
            return (values if wanted == field.type else values.dictionary_encode()).cast(field.type)
    raise FairpostError(
        f"column {quote(field.name)} is {wanted} in one part and {plain} in another. "
        "Write one part per input part with -o FOLDER/."
    )
