"""An axis on which a row is in several groups at once, by flags or by probabilities.

One entry for each combination of flags or probabilities would make a tally as long as the file.
So a row is cut into pieces instead. Each group takes PIECE times the row's share in it, and the
rest stays at a level that is no group. The pieces of a row add up to the row, so every sum that
ignores the axis is unchanged, and a group's own sum is that of its pieces over PIECE.

PIECE is small so that the rest varies from sample to sample as the whole rows do, and a power of
two so that the pieces of flags are exact.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.categories import Categories

PIECE = 2.0**-12
_TRACE = 1e-30  # keeps a piece of probability 0 from being dropped
# The levels before the groups: the rest of a row, a row with no flag, and one with empty cells.
REST, NO_FLAG = "\0rest", "\0no flag"
WHOLE_LEVELS = (REST, NO_FLAG, "")


class GroupColumns(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The columns of a --group-probs or a --group-flags."""

    name: str
    kind: Literal["probabilities", "flags"]
    columns: tuple[str, ...]
    values: tuple[str, ...]  # the group of each column; none for one column that holds lists

    def __post_init__(self) -> None:
        if not (self.is_list or 0 < len(self.values) == len(self.columns)):
            raise ValueError("each column of a grouping needs a value")

    @property
    def is_list(self) -> bool:
        return self.kind == "flags" and len(self.columns) == 1 and not self.values

    @property
    def option(self) -> str:
        return "--group-flags" if self.kind == "flags" else "--group-probs"


@frozen
class Shared(Categories):
    """`levels` are WHOLE_LEVELS and then the groups, and `codes` point to the first of these."""

    shares: Floats | Mask  # [groups, rows]

    @classmethod
    def concatenate(cls, parts: Sequence[Categories]) -> Shared:
        shared = [part for part in parts if isinstance(part, Shared)]
        groups = list(dict.fromkeys(group for part in shared for group in part.groups))
        blocks: list[Any] = [
            np.zeros((len(groups), len(part.codes)), part.shares.dtype) for part in shared
        ]
        for block, part in zip(blocks, shared, strict=True):
            block[list(map(groups.index, part.groups))] = part.shares
        codes = np.concatenate([part.codes for part in shared])
        return cls(codes, [*WHOLE_LEVELS, *groups], np.hstack(blocks))

    def __getitem__(self, rows: Ints | Mask) -> Shared:
        if rows.dtype == bool and rows.all():
            return self
        return Shared(self.codes[rows], self.levels, self.shares[:, rows])

    @property
    def groups(self) -> list[str]:
        return list(self.levels[len(WHOLE_LEVELS) :])

    def members(self) -> Iterator[tuple[int, Any, Floats | None]]:
        """For each group: its code, the rows that give it a piece, and their shares unless all 1.

        Probabilities give a piece even where they are 0, since an estimate mixes the groups.
        """
        known = np.flatnonzero(self.codes == 0) if self.codes.any() else slice(None)
        for code, shares in enumerate(self.shares, len(WHOLE_LEVELS)):
            if shares.dtype == bool:
                yield code, shares.nonzero()[0], None
            else:
                yield code, known, shares[known]


@frozen
class Between(Categories):
    """An axis on which a row lies between levels, and is shared out among those alone."""

    corners: Ints  # [pieces, rows]: the levels, of which `codes` is the first
    shares: Floats  # [pieces, rows], which add up to 1

    def __getitem__(self, rows: Ints | Mask) -> Between:
        return Between(self.codes[rows], self.levels, self.corners[:, rows], self.shares[:, rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Any]) -> Between:
        corners, shares = (
            np.hstack(x) for x in zip(*((p.corners, p.shares) for p in parts), strict=True)
        )
        return cls(corners[0], parts[0].levels, corners, shares)


def grams_of(axes: Mapping[str, Categories], weights: Floats | None) -> dict[str, Floats]:
    """For each axis of probabilities p, the weighted sum of p pᵀ over the rows."""
    return {
        # einsum, since a threaded BLAS would compete with the threads of the pass.
        name: np.einsum("gr,hr->gh", p if weights is None else p * weights, p)
        for name, axis in axes.items()
        if isinstance(axis, Shared) and (p := axis.shares).dtype != bool
    }


def unfolded(
    axes: Mapping[str, Any], length: int, names: Iterable[str] | None = None
) -> tuple[Ints, dict[str, Any], Floats]:
    """Each piece as a row of its own: the row that it is from, its values, and its share of it.

    `axes` may also hold arrays [rows, ...]. With `names`, only those shared axes are cut.
    """
    rows, share, found = np.arange(length), np.ones(length), dict(axes)
    for name in names or [
        name for name, axis in axes.items() if isinstance(axis, Shared | Between)
    ]:
        axis = found.pop(name)
        taken, codes, sizes = map(np.concatenate, zip(*_pieces(axis), strict=True))
        found = {other: values[taken] for other, values in found.items()}
        found[name] = Categories(codes, axis.levels)
        rows, share = rows[taken], share[taken] * sizes
    return rows, {name: found[name] for name in axes}, share


def _pieces(axis: Shared | Between) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Runs of pieces: the row that each is from, its code, and its share of the row."""
    places = np.arange(len(axis.codes))
    if isinstance(axis, Between):
        for codes, size in zip(axis.corners, axis.shares, strict=True):
            own = np.flatnonzero(size)
            yield own, codes[own], size[own]
        return
    yield places, axis.codes, 1 - PIECE * axis.shares.sum(axis=0)
    for code, members, shares in axis.members():
        own = places[members]
        size = np.full(len(own), PIECE) if shares is None else PIECE * shares + _TRACE
        yield own, np.full(len(own), code), size
