"""Any Arrow column in a type that Arrow computes on, and its one spelling as text.

Groups, classes, keys and written cells all take their text from here, so a value means the same
in every format (docs/files.md).
"""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from fairpost.errors import FairpostError, printable, quote

TEXT = (pa.string(), pa.large_string(), pa.string_view())
VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_EXTENSIONS = {"arrow.bool8": pa.bool_(), "arrow.uuid": pa.string()}


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of the values themselves, under any dictionary, runs or extension."""
    if isinstance(kind, pa.BaseExtensionType):
        return _EXTENSIONS.get(kind.extension_name) or value_type(kind.storage_type)
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return value_type(kind.value_type)
    return kind


def plain(array: pa.Array) -> pa.Array:
    """The same values without views, runs or extensions. Only text stays a dictionary."""
    kind = array.type
    if kind == pa.uuid():
        return _each(array.storage, _uuid)
    if isinstance(kind, pa.BaseExtensionType):
        stored = plain(array.storage)
        return stored.cast(pa.bool_()) if kind.extension_name == "arrow.bool8" else stored
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc

        runs = pa.RunEndEncodedArray.from_arrays(array.run_ends, plain(array.values))
        return pc.run_end_decode(runs.slice(array.offset, len(array)))
    if pa.types.is_dictionary(kind):
        values = plain(array.dictionary)
        if values.type not in TEXT or values.null_count:
            return values.take(array.indices)
        if kind == pa.dictionary(pa.int32(), pa.string()):
            return array  # with no cast, which would import pyarrow.compute
        codes = array.indices.cast(pa.int32())
        return pa.DictionaryArray.from_arrays(codes, values.cast(pa.string()), safe=False)
    if kind == pa.string_view():
        return array.cast(pa.string())
    if kind in _BYTES or pa.types.is_fixed_size_binary(kind):
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.binary()).cast(pa.string())
        return _each(array, _text_or_hexadecimal)
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return array.cast(pa.decimal128(kind.precision, kind.scale))
    if pa.types.is_interval(kind):
        return _each(array, lambda v: f"P{v.months}M{v.days}DT{Decimal(v.nanoseconds) / 10**9:f}S")
    return array


def hashable(array: pa.Array) -> pa.Array:
    """pyarrow 21 cannot find the distinct values of half floats, so they go by their spelling."""
    if not pa.types.is_float16(array.type):
        return array
    return pa.array(array.to_numpy(zero_copy_only=False).astype(str).astype(float))


def as_text(array: pa.Array) -> pa.Array:
    """A column of single values as strings. An empty cell stays null."""
    array = plain(array)
    if pa.types.is_temporal(array.type):
        return _times(array)
    return _decimals(array) if pa.types.is_decimal(array.type) else array.cast(pa.string())


def valid_text(text: pa.Array) -> pa.Array:
    """Nothing checks that a Parquet file's strings are UTF-8. Others are spelled as bytes are."""
    if text.type == pa.string():
        with suppress(pa.ArrowInvalid):
            text.validate(full=True)
            return text
    return plain(text.cast(pa.binary()))


def _times(array: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    try:
        text = array.cast(pa.string())
    except pa.ArrowInvalid as error:
        problem = printable(str(error).rstrip("."))
    else:
        if not (beyond := pc.starts_with(text, "<")).true_count:
            return text
        problem = text.filter(beyond)[0].as_py().strip("<>")
    raise FairpostError(
        f"a column of {array.type} cannot be spelled as text ({problem}). "
        "Write a .parquet or .arrow file, or choose other columns."
    )


def _decimals(array: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    text = array.cast(pa.string())
    # Arrow gives small decimals an exponent, and so zero is 0E-10.
    short = pc.match_substring(text, "E").fill_null(False)
    if not short.true_count:
        return text
    few = text.filter(short).dictionary_encode()
    in_full = _each(few.dictionary, lambda value: f"{Decimal(value):f}")
    return pc.replace_with_mask(text, short, in_full.take(few.indices))


def refuse_periods(column: pa.Field) -> None:
    # pandas registers the extension only once it has been asked for a conversion.
    unregistered = (column.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(column.type, "extension_name", unregistered) == "pandas.period":
        raise FairpostError(
            f"column {quote(column.name)} holds pandas periods, which only pandas can spell. "
            "Save it as text, with astype(str)."
        )


def _each(array: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if v is None else spell(v) for v in array.to_pylist()], pa.string())


def _uuid(value: bytes) -> str:
    digits = value.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _text_or_hexadecimal(value: bytes) -> str:
    """Value by value, so that a key's lot does not depend on the other rows."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return f"0x{value.hex()}"
