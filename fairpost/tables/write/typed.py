"""From CSV to a format with types: the label and the score as numbers, where nothing is lost.

Every other cell stays text, since 007 may be a code. One pass over those columns comes first, for
a file's types are fixed before its first row.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from re import fullmatch
from typing import Any

import numpy as np
import pyarrow as pa

from fairpost.tables.batch import Batch, InvalidCells
from fairpost.tables.names import fold
from fairpost.tables.numbers import ABSENT
from fairpost.tables.read.csv import CsvPart
from fairpost.tables.roles import Roles
from fairpost.tables.scan import scan
from fairpost.tables.source import Source
from fairpost.tables.write.format import Format, Write

# A column's cells in another type, or None where one of them would be lost.
Conversion = Callable[[Batch], pa.Array | None]


def with_types(
    make: Callable[[pa.Schema], Format], schema: pa.Schema, source: Source, roles: Roles | None
) -> Format:
    """The format that `make` gives for the output's schema, once that has its types."""
    if roles is None or not all(isinstance(part, CsvPart) for part in source.parts):
        return make(schema)
    texts = {fold(field.name) for field in schema if field.type == pa.string()}
    texts &= set(map(fold, source.schema.names))
    wanted = {name: how for name, how in _conversions(roles).items() if name in texts}
    losses = scan(source, partial(_losses, list(wanted.values()))) if wanted else ()
    exact = {name: how for (name, how), lost in zip(wanted.items(), losses, strict=True) if not lost}
    types = {name: _converted(how, source.empty()).type for name, how in exact.items()}
    fields = [field.with_type(types.get(fold(field.name), field.type)) for field in schema]
    return _Typed(make(pa.schema(fields, schema.metadata)), exact)


def _conversions(roles: Roles) -> dict[str, Conversion]:
    scores = roles.scores.columns if roles.scores else ()
    found: dict[str, Conversion] = {fold(name): partial(_scores, name) for name in scores}
    if roles.label and not roles.classes:
        found[fold(roles.label)] = partial(_amounts, roles.label)
    elif roles.label and roles.classes:
        # The decision's own type, so that the two compare.
        kind = roles.classes.array(np.zeros(0, np.int64)).type
        if kind in (pa.int64(), pa.bool_()):
            found[fold(roles.label)] = partial(_classes, roles.label, kind)
    return found


def _converted(how: Conversion, batch: Batch) -> Any:
    """Of all rows, the skipped ones too."""
    reading = replace(batch.reading, skip_invalid=True)
    return how(replace(batch, reading=reading, kept=None, _known={}))


def _losses(conversions: Sequence[Conversion], batch: Batch) -> tuple[int, ...]:
    return tuple(int(_converted(how, batch) is None) for how in conversions)


def _amounts(name: str, batch: Batch) -> pa.Array | None:
    try:
        return pa.array(batch.numbers(name, optional=True), from_pandas=True)
    except InvalidCells:
        return None


def _scores(name: str, batch: Batch) -> pa.Array | None:
    """Unlike a label, a score has no words for empty: `n/a` is a fault, and stays to be seen."""
    values = _amounts(name, batch)
    if values is None or not values.null_count:
        return values
    missing = batch.column(name).filter(values.is_null()).unique().to_pylist()
    return None if any(cell and cell.strip() for cell in missing) else values


def _classes(name: str, kind: pa.DataType, batch: Batch) -> pa.Array | None:
    cells = batch.values(name)
    pattern = "true|false" if kind == pa.bool_() else "0|-?[1-9][0-9]{0,17}"
    if not all(fold(x) in ABSENT or fullmatch(pattern, fold(x)) for x in cells.present()):
        return None
    levels = [fold(x) if fullmatch(pattern, fold(x)) else None for x in cells.levels]
    return pa.array(levels, pa.string()).cast(kind).take(cells.codes)


@dataclass(frozen=True)
class _Typed(Format):
    inner: Format
    conversions: Mapping[str, Conversion]  # by folded name

    @property
    def decoded(self) -> frozenset[str] | None:
        return self.inner.decoded

    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any:
        table = batch.table
        for place, name in enumerate(table.schema.names):
            if how := self.conversions.get(fold(name)):
                table = table.set_column(place, name, _converted(how, batch))
        return self.inner.encode(replace(batch, table=table), added)

    def writer(self, file: Any) -> AbstractContextManager[Write]:
        return self.inner.writer(file)
