"""The groups that some columns make of a tally, and which of them are compared."""

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.membership import Scope
from fairpost.names import canonical, describe
from fairpost.tables.arrays import Ints, Mask
from fairpost.tables.categories import Categories

MAX_GROUPS = 100_000


@frozen(eq=False)
class Grouping:
    """The groups that some columns make, including those with an empty cell."""

    columns: tuple[str, ...]
    scope: Scope
    values: Sequence[tuple[str, ...]]  # [groups]
    owner: Ints  # [groups]: the part of the enclosing scope
    rows: Ints  # [groups]
    unknown: Mask  # [groups]: one of the values is missing
    small: Mask  # [groups]: too few rows, all of weight 0, or suppressed
    pieces: Scope  # `scope` before pieces of rows were made whole; it is the one to narrow

    @property
    def compared(self) -> Mask:
        return ~self.unknown & ~self.small

    def choose(self, kept: Mask) -> "Grouping":
        return Grouping(
            self.columns,
            self.scope.choose(kept),
            list(compress(self.values, kept)),
            self.owner[kept],
            self.rows[kept],
            self.unknown[kept],
            self.small[kept],
            self.pieces.choose(kept),
        )


def everyone(tallied: LabelledTally) -> Scope:
    return Scope.of_codes(np.zeros(len(tallied.tally), np.intp), [""])


def grouping(
    tallied: LabelledTally,
    columns: Sequence[str],
    within: Scope | None = None,
    cut: Collection[str] = (),
) -> Grouping:
    """`cut` are the axes on which `within` has picked pieces of rows."""
    within, tally = everyone(tallied) if within is None else within, tallied.tally
    spelled = tuple(tallied.columns[canonical(column)] for column in columns)
    occupied = np.bincount(within.parts, minlength=len(within)) > 0
    scope, owner = within.choose(occupied), np.flatnonzero(occupied)
    levels: list[Categories] = []  # for each column, the value of each group
    for column in columns:
        membership = tallied.membership(column)
        scope, outer, inner = scope.cross(membership)
        owner = owner[outer]
        levels = [*(earlier[outer] for earlier in levels), Categories(inner, membership.names)]
    if len(scope) > MAX_GROUPS:
        raise FairpostError(
            f"{' and '.join(map(quote, spelled))} make {len(scope):,} groups together and the "
            f"limit is {MAX_GROUPS:,}. Use fewer columns, or coarser ones."
        )
    values = [tuple(x.levels[x.codes[group]] for x in levels) for group in range(len(scope))]
    names = [
        joined_names(within.names[part], describe(spelled, value) if value else "")
        for part, value in zip(owner.tolist(), values, strict=True)
    ]
    pieces, cut = scope.named(names), {*cut, *map(canonical, columns)}
    # A group's size is the sum of its probabilities, which unlike least squares is never negative.
    sized = tallied.weighted.whole(pieces, cut) if tallied.pieces else pieces
    rows = sized.total(tally.rows).round().astype(np.int64)
    unknown = np.array(["" in value for value in values], bool)
    small = (rows < tallied.fewest_rows) | (sized.total(tally.mass) <= 0)
    small |= tallied.hidden(pieces)
    return Grouping(
        spelled, tallied.whole(pieces, cut), values, owner, rows, unknown, small, pieces
    )


def joined_names(outer: str, inner: str) -> str:
    return f"{outer}, {inner}" if outer and inner else outer or inner
