"""The unit in which to read Parquet's INT96 timestamps, which Spark, Hive and Impala write.

They hold a day and its nanoseconds. Nanoseconds in 64 bits reach only from 1677 to 2262, and Arrow
wraps around beyond them, so that the customary 9999-12-31 would become a day in 1816.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairpost.tables.arrays import Ints, leaves
from fairpost.tables.read.parts import BATCH_ROWS


def int96_leaves(metadata: Any) -> dict[int, str]:
    """The path of each INT96 column, by its place in a row group."""
    columns = map(metadata.schema.column, range(metadata.num_columns))
    return {place: leaf.path for place, leaf in enumerate(columns) if leaf.physical_type == "INT96"}


def int96_unit(file: Any, metadata: Any) -> str:
    """Microseconds, unless the file has finer digits and all its dates fit nanoseconds."""
    places = list(int96_leaves(metadata))
    if not places or b"org.apache.spark.version" in (metadata.metadata or {}):
        return "us"  # Spark has nothing finer
    unit = "us"
    coarse, fine = (_ticks(file, metadata, places, each) for each in ("us", "ns"))
    for micros, nanos in zip(coarse, fine, strict=True):
        if not np.array_equal(micros, nanos // 1000):
            return "us"
        if (nanos % 1000).any():
            unit = "ns"
    return unit


def _ticks(file: Any, metadata: Any, places: Sequence[int], unit: str) -> Iterator[Ints]:
    parquet = pq.ParquetFile(file, metadata=metadata, coerce_int96_timestamp_unit=unit)
    for group in range(metadata.num_row_groups):
        for batch in parquet.reader.iter_batches(BATCH_ROWS, [group], places):
            for leaf in leaves(batch.to_struct_array()):
                yield leaf.drop_null().cast(pa.int64()).to_numpy()
