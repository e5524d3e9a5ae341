"""The NumPy array types that the project passes around, and Arrow's arrays as some of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def text_bytes(text: pa.Array) -> tuple[NDArray[np.uint8], Ints]:
    """A string array's bytes, end to end, and the cells' bounds in them [rows + 1]."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.zeros(0, np.uint8), np.zeros(len(text) + 1, np.int32)
    ends = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    return np.frombuffer(data, np.uint8)[ends[0] : ends[-1]], ends - ends[0]


def text_between(data: Any, bounds: Ints) -> pa.Array:
    """The text from each of the rising bounds to the next, without a copy."""
    offsets = bounds.astype(np.int32, copy=False) if len(bounds) else np.zeros(1, np.int32)
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def take_unchecked(texts: pa.Array, places: Ints) -> pa.Array:
    import pyarrow.compute as pc

    return pc.take(texts, places, boundscheck=False)


def leaves(array: pa.Array) -> Iterator[pa.Array]:
    """The flat arrays within any lists, maps and structs."""
    if not pa.types.is_nested(array.type):
        yield array
        return
    for child in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
        yield from leaves(child)
