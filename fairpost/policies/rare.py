"""Cells with too few fitted rows to be named: a policy can recognize them, and does not list them.

They take the pooled rule. Their digests only tell them from values that the fit never saw.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
import numpy as np

from fairpost.names import canonical
from fairpost.tables.arrays import Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import group_by, values_at
from fairpost.tables.features import MIN_ROWS

Cell = tuple[str, ...]  # a value for each of some columns
SEPARATOR = "\x1f"


class Rare(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    salt: str
    sha256: tuple[Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")], ...]  # sorted

    def holds(self, cell: Cell) -> bool:
        return _digest(self.salt, cell) in self.sha256


def split_rare(cells: Sequence[Cell], rows: Iterable[float]) -> tuple[Mask, Rare | None]:
    """Which cells may be named [cells], and the others' digests. `rows` counts each cell."""
    counted = [(_text(cell), int(count)) for cell, count in zip(cells, rows, strict=True)]
    # The cell of no columns is everyone.
    named = np.array([n >= MIN_ROWS for _, n in counted], bool) | (list(cells) == [()])
    if named.all():
        return named, None
    # The same rows give the same salt in any order. A rare cell's count leaves no trace in it.
    fitted = sorted((text, count if count >= MIN_ROWS else 0) for text, count in counted)
    salt = hashlib.sha256(json.dumps(fitted).encode()).hexdigest()[:32]
    digests = (_digest(salt, cell) for cell, own in zip(cells, named, strict=True) if not own)
    return named, Rare(salt, tuple(sorted(digests)))


def never_seen(batch: Batch, columns: Sequence[str], place: Ints, rare: Rare | None) -> Mask:
    """[rows]: those with no `place` among the named cells (-1) that are in no rare cell either."""
    unseen = place < 0
    if rare is None or not unseen.any():
        return unseen
    rows, digests = np.flatnonzero(unseen), set(rare.sha256)
    axes = [batch.categories(column)[rows] for column in columns]
    group, examples = group_by(axes, len(rows))
    cells = values_at(axes, examples)
    unseen[rows] = np.array([_digest(rare.salt, cell) not in digests for cell in cells])[group]
    return unseen


def _text(cell: Cell) -> str:
    return SEPARATOR.join(map(canonical, cell))


def _digest(salt: str, cell: Cell) -> str:
    return hashlib.sha256((salt + _text(cell)).encode(errors="surrogatepass")).hexdigest()
