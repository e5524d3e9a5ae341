"""The column that pandas stores as three numbers: a named index of evenly spaced ids.

pandas writes any other index as the last column, so this one is given the same place. An index
with no name is only row numbers.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.names import canonical


@frozen
class RangeIndex:
    schema: pa.Schema  # with the index last, and pandas' note saying so
    ids: range

    @classmethod
    def find(cls, stored: pa.Schema, count_rows: Callable[[], int]) -> RangeIndex | None:
        try:
            note = stored.pandas_metadata
            (index,) = note["index_columns"]
            name, ids = index["name"], range(index["start"], index["stop"], index["step"])
            columns = list(note["columns"])
        except (KeyError, TypeError, ValueError):
            return None
        if name is None or canonical(str(name)) in map(canonical, stored.names):
            return None
        # Other programs copy the note to files with other rows. pandas then ignores it too.
        if len(ids) != count_rows():
            return None
        types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        columns.append({"name": name, "field_name": str(name), **types})
        note |= {"index_columns": [str(name)], "columns": columns}
        metadata = stored.metadata | {b"pandas": json.dumps(note)}
        return cls(pa.schema([*stored, pa.field(str(name), pa.int64())], metadata), ids)

    def values(self, start: int, rows: int) -> pa.Array:
        ids = self.ids[start : start + rows]
        return pa.array(ids.start + ids.step * np.arange(rows))

    def added_to(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in batches:
            columns = [*batch.columns, self.values(start, len(batch))]
            yield pa.record_batch(columns, schema=batch.schema.append(self.schema.field(-1)))
            start += len(batch)
