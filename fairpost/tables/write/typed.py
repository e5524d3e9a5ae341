"""From CSV to a format with types: the label and the score as numbers, where nothing is lost.

Every other cell stays text, since 007 may be a code. One pass over those columns comes first, for
a file's types are fixed before its first row.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fairpost.names import canonical
from fairpost.tables.batch import Batch, InvalidCells
from fairpost.tables.numbers import ABSENT
from fairpost.tables.read.csv import CsvPart
from fairpost.tables.roles import Roles
from fairpost.tables.scan import scan
from fairpost.tables.source import Source
from fairpost.tables.write.layout import Conversion, Layout

# A column's cells in another type, or None where one of them would be lost.
_Attempt = Callable[[Batch], pa.Array | None]


def with_types(layout: Layout, source: Source, roles: Roles | None) -> Layout:
    if roles is None or not all(isinstance(part, CsvPart) for part in source.parts):
        return layout
    written = {canonical(f.name) for f in source.schema if f.type == pa.string()}
    if layout.keep is not None:
        written &= layout.keep
    tried = {name: how for name, how in _attempts(roles).items() if name in written}
    losses = scan(source, partial(_losses, list(tried.values()))) if tried else ()
    converted = {
        name: Conversion(_converted(how, source.empty()).type, partial(_converted, how))
        for (name, how), lost in zip(tried.items(), losses, strict=True)
        if not lost
    }
    return replace(layout, converted=converted)


def _attempts(roles: Roles) -> dict[str, _Attempt]:
    scores = roles.scores.columns if roles.scores else ()
    found: dict[str, _Attempt] = {canonical(name): partial(_scores, name) for name in scores}
    if roles.label and not roles.classes:
        found[canonical(roles.label)] = partial(_amounts, roles.label)
    elif roles.label and roles.classes:
        # The decision's own type, so that the two compare.
        kind = roles.classes.array(np.zeros(0, np.int64)).type
        if kind in (pa.int64(), pa.bool_()):
            found[canonical(roles.label)] = partial(_classes, roles.label, kind)
    return found


def _converted(how: _Attempt, batch: Batch) -> Any:
    """Converts all of the batch's rows, the skipped ones too."""
    reading = replace(batch.reading, skip_invalid=True)
    return how(replace(batch, reading=reading, kept=None, _known={}))


def _losses(attempts: Sequence[_Attempt], batch: Batch) -> tuple[int, ...]:
    return tuple(int(_converted(how, batch) is None) for how in attempts)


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
    if not all(
        canonical(x) in ABSENT or re.fullmatch(pattern, canonical(x)) for x in cells.present()
    ):
        return None
    levels = [canonical(x) if re.fullmatch(pattern, canonical(x)) else None for x in cells.levels]
    return pa.array(levels, pa.string()).cast(kind).take(cells.codes)
