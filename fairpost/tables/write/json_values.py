"""Arrow columns as JSON text, a whole column at a time."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairpost.tables.arrays import text_bytes
from fairpost.tables.spelling import TEXT, as_text, plain, valid_text


def member_pieces(names: Sequence[str], columns: Sequence[pa.Array]) -> list[str | pa.Array]:
    """The pieces of `,"name":value` for each column, for `joined`."""
    return [
        piece
        for name, column in zip(names, columns, strict=True)
        for piece in (f",{msgspec.json.encode(name).decode()}:", values(column))
    ]


def objects(names: Sequence[str], columns: Sequence[pa.Array], end: str = "}") -> pa.Array:
    first, *rest = member_pieces(names, columns)
    return joined("{" + first[1:], *rest, end)


def joined(*pieces: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def values(column: pa.Array) -> pa.Array:
    return _values(plain(column)).fill_null("null")


def _values(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _values(column.dictionary).take(column.indices)
    if pa.types.is_nested(kind):
        return pc.if_else(column.is_valid(), _nested(column), None)
    if pa.types.is_floating(kind):
        return _floats(column)
    text = as_text(column)
    if pa.types.is_timestamp(kind):
        text = pc.replace_substring(text, " ", "T", max_replacements=1)
    is_string = kind in TEXT or (pa.types.is_temporal(kind) and not pa.types.is_duration(kind))
    return _quoted(text) if is_string else text


def _floats(column: pa.Array) -> pa.Array:
    """A whole one keeps its `.0`. JSON has no NaN, which is empty, and no infinity: it is text."""
    numbers, text = column.to_numpy(zero_copy_only=False), column.cast(pa.string())
    if (numbers == np.rint(numbers)).any():
        text = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), joined(text, ".0"), text)
    if np.isfinite(numbers).all():
        return text
    text = pc.if_else(numbers == np.inf, '"Infinity"', text)
    return pc.if_else(np.isnan(numbers), None, pc.if_else(numbers == -np.inf, '"-Infinity"', text))


def _quoted(text: pa.Array) -> pa.Array:
    text = valid_text(text)
    data = text_bytes(text)[0]
    if ((data < ord(" ")) | (data == ord('"')) | (data == ord("\\"))).any():
        return pa.array(map(msgspec.json.encode, text.to_pylist()), pa.string())
    return joined('"', text, '"')


def _nested(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_struct(kind):
        return objects(kind.names, column.flatten()) if kind.names else pa.repeat("{}", len(column))
    if pa.types.is_union(kind):
        cells = [values(pa.repeat(cell.value, 1))[0] if cell.is_valid else None for cell in column]
        return pa.array(cells, pa.string())
    if pa.types.is_map(kind):
        column = column.view(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        keys, items = column.flatten().flatten()
        names = values(keys)
        names = pc.if_else(pc.starts_with(names, '"'), names, _quoted(names))
        return joined("{", _listed(column, joined(names, ":", values(items))), "}")
    return joined("[", _listed(column, values(column.flatten())), "]")


def _listed(lists: pa.Array, items: pa.Array) -> pa.Array:
    bounds = np.append(0, np.cumsum(lists.value_lengths().fill_null(0).to_numpy()))
    return pc.binary_join(pa.ListArray.from_arrays(bounds.astype(np.int32), items), ",")
