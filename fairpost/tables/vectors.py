"""A column that holds a number for each class: lists, or Spark's dense and sparse vectors.

Spark stores a vector as a struct of `type` (0 for sparse), `size`, `indices` and `values`.
"""

import numpy as np
import pyarrow as pa

from fairpost.tables import numbers
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.spelling import plain, value_type

_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def is_vector(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) and kind.get_field_index("values") >= 0:
        kind = kind.field("values").type
    return isinstance(kind, _LISTS) and not pa.types.is_nested(value_type(kind.value_type))


def sizes(vectors: pa.Array) -> Ints:
    """[rows], 0 for an empty cell."""
    values, indices, size = _members(vectors)
    return _lengths(values) if indices is None else np.where(size < 0, _lengths(values), size)


def matrix(vectors: pa.Array, width: int) -> Floats:
    """[rows, width], with NaN in each row that is not `width` numbers."""
    values, indices, size = _members(vectors)
    flat, lengths = numbers.parse(plain(values.flatten()), ".")[0], _lengths(values)
    sparse, wrong = size >= 0, sizes(vectors) != width
    if not (sparse.any() or wrong.any()):
        return flat.reshape(len(vectors), width)
    row = np.repeat(np.arange(len(vectors)), lengths)
    place = np.arange(len(flat)) - (np.cumsum(lengths) - lengths)[row]
    if sparse.any():
        paired = sparse & (_lengths(indices) == lengths)
        wrong |= sparse & ~paired
        place[paired[row]] = np.nan_to_num(_flat(indices.filter(paired)), nan=-1)
        wrong[row[(place < 0) | (place >= width)]] = True
    found, right = np.zeros((len(vectors), width)), ~wrong[row]
    found[row[right], place[right]] = flat[right]
    found[wrong] = np.nan
    return found


def _members(vectors: pa.Array) -> tuple[pa.Array, pa.Array, Ints]:
    """The values, the indices if there are any, and the sizes [rows], -1 for a dense row."""
    dense = np.full(len(vectors), -1)
    if not pa.types.is_struct(vectors.type):
        return vectors, None, dense
    members = dict(zip(vectors.type.names, vectors.flatten(), strict=True))
    if not ("size" in members and "indices" in members and is_vector(members["indices"].type)):
        return members["values"], None, dense
    size = numbers.parse(members["size"], ".")[0]
    is_dense = np.isnan(size) | members["indices"].is_null().to_numpy(zero_copy_only=False)
    if "type" in members:
        is_dense |= numbers.parse(members["type"], ".")[0] == 1
    return members["values"], members["indices"], np.where(is_dense, -1, size).astype(np.int64)


def _lengths(lists: pa.Array) -> Ints:
    return lists.value_lengths().fill_null(0).to_numpy()


def _flat(lists: pa.Array) -> Floats:
    return numbers.parse(lists.flatten(), ".")[0]
