"""CSV to CSV: each record's own bytes, followed by the new cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.tables.arrays import Ints, take_unchecked, text_between, text_bytes
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.read.csv import TYPED_WITH_BACKSLASHES, CsvPart
from fairpost.tables.read.dialect import Dialect
from fairpost.tables.read.parts import Part
from fairpost.tables.read.records import CR
from fairpost.tables.read.text import TYPED
from fairpost.tables.source import schema_of
from fairpost.tables.write.csv import Csv
from fairpost.tables.write.layout import Layout, with_skipped_rows


def csv_format(
    layout: Layout,
    schema: pa.Schema,
    parts: Sequence[Part],
    separator: str,
    compression: str | None,
    *,
    in_place: bool = False,
) -> Csv:
    """Appends where every part's records are already the start of the output's."""
    first, kept = parts[0], schema.names[: -len(layout.added)]
    if isinstance(first, CsvPart) and all(
        isinstance(part, CsvPart)
        and (part.dialect.separator, part.dialect.header) == (separator, first.dialect.header)
        and (part.schema if layout.by_part else schema_of(part)).names == kept
        for part in parts
    ):
        return AppendedCsv(
            layout, schema, compression, separator, dialect=first.dialect, in_place=in_place
        )
    return Csv(layout, schema, compression, separator)


@frozen(kw_only=True)
class AppendedCsv(Csv):
    dialect: Dialect
    in_place: bool  # so a byte order mark stays

    @property
    def decoded(self) -> frozenset[str]:
        return frozenset([TYPED])

    def header(self) -> Any:
        dialect = self.dialect
        names = self._cells(pa.array(self.schema.names[len(dialect.header) :])).to_pylist()
        line = self.separator.join([dialect.typed_header, *names]) + dialect.line_break
        return self._compressed((dialect.above + line if self.in_place else line).encode())

    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any:
        table = batch.table
        typed = next((x for x in (TYPED, TYPED_WITH_BACKSLASHES) if x in table.schema.names), None)
        if typed is None:
            # A part with no rows, or a pass that decodes every column for another part's sake.
            return super().encode(batch, added)
        from_path = self.schema.names[len(self.dialect.header) : -len(added)]
        columns = [*map(table.column, from_path), *with_skipped_rows(batch, added)]
        tails = [self._tails(column, typed == TYPED_WITH_BACKSLASHES) for column in columns]
        return self._compressed(_appended(table.column(typed), tails))

    def _tails(self, column: pa.Array, backslashes: bool) -> tuple[pa.Array, Ints]:
        """Texts of a separator and a cell, and which of them each row has."""
        import pyarrow.compute as pc

        if pa.types.is_floating(column.type):
            cells = self._cells(column).fill_null("")
            return pc.binary_join_element_wise("", cells, self.separator), np.arange(len(column))
        values = Categories.of(column)
        cells = self._cells(pa.array(values.levels, pa.string())).to_pylist()
        spelled = map(_with_backslashes, cells) if backslashes else cells
        return pa.array([self.separator + cell for cell in spelled], pa.string()), values.codes


def _with_backslashes(cell: str) -> str:
    if not cell.startswith('"'):
        return cell
    return '"' + cell[1:-1].replace("\\", "\\\\").replace('""', '\\"') + '"'


def _appended(records: pa.Array, tails: Sequence[tuple[pa.Array, Ints]]) -> Any:
    """The records, cut just before each line break, with the tails put in there."""
    data, bounds = text_bytes(records)
    cuts = np.empty(len(bounds) + 1, np.int32)
    cuts[0], cuts[1:-1], cuts[-1] = 0, bounds[1:] - 1, len(data)
    # Only a CRLF has a CR just before a record's last byte.
    cuts[1:-1] -= data.take(cuts[1:-1] - 1) == CR
    pieces = [text_between(data, cuts)]
    step = len(tails) + 1
    order = np.empty(len(records) * step + 1, np.int32)
    order[::step] = np.arange(len(records) + 1, dtype=np.int32)
    for place, (texts, codes) in enumerate(tails, 1):
        order[place::step] = codes.astype(np.int32) + sum(map(len, pieces))
        pieces.append(texts)
    return text_bytes(take_unchecked(pa.concat_arrays(pieces), order))[0].data
