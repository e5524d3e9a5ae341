"""Which columns are written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.tables.batch import Batch
from fairpost.tables.names import find_column, fold


@dataclass(frozen=True)
class Layout:
    """The written columns: those of the input (folded names, or None for all), then the added."""

    keep: frozenset[str] | None
    added: Sequence[pa.Field]
    by_part: bool = False  # one file for each part, whose Hive columns stay in its path

    def schema(self, stored: pa.Schema) -> pa.Schema:
        kept = [f for f in stored if self.keep is None or fold(f.name) in self.keep]
        for clash in {fold(f.name) for f in kept} & {fold(f.name) for f in self.added}:
            raise FairpostError(
                f"the input already has a column {quote(clash)}. Give the new one another name "
                "with --as NAME."
            )
        # pandas' own note on the columns holds only while they are all there.
        return pa.schema([*kept, *self.added], stored.metadata if self.keep is None else None)

    def columns(self, batch: Batch, added: Sequence[pa.Array], schema: pa.Schema) -> list[pa.Array]:
        table, names = batch.table, schema.names[: -len(added)]
        if table.schema.names != names:
            prefix = table.schema.names[: len(names)] == names
            places = (find_column(name, table.schema.names, batch.part.name) for name in names)
            table = table.select(list(range(len(names)) if prefix else places))
        return [*table.columns, *spread(batch, added)]


def spread(batch: Batch, added: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """The added columns with an empty cell for each row that --skip-invalid left out."""
    if batch.kept is None:
        return added
    source = np.full(len(batch.table), -1)
    source[batch.kept] = np.arange(len(batch))
    return [column.take(pa.array(source, mask=source < 0)) for column in added]
