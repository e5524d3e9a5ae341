"""The score thresholds of each cell, as ladders.

A cell's occupied score bins are ranked from the highest down, and rung r decides the first r of
them positive: rung 0 is nobody, the last rung everybody.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.strata import Ladder, Mixture
from fairpost.policies.rare import Rare
from fairpost.tables.arrays import Floats, Ints


def drawable(chances: Floats) -> Floats:
    """Chances as the lottery reads them: at single precision."""
    return chances.round(8).clip(0, 1).astype(np.float32).astype(np.float64)


@frozen
class Cutoffs:
    """A cell's rule: chance 1 before the first rung, and chances[i] from rungs[i] to the next."""

    rungs: Ints  # [k] ascending
    chances: Floats  # [k] descending, the last of them 0

    @classmethod
    def of(cls, mixture: Mixture, cell: int) -> Cutoffs:
        rungs, weights = mixture.of(cell)
        return cls(rungs, drawable(np.append(1 - np.cumsum(weights[:-1]), 0.0)))

    def chance(self, rank: Ints) -> Floats:
        return np.append(1.0, self.chances)[np.searchsorted(self.rungs, rank, side="right")]


@frozen
class Pooling:
    """Which cells get rules of their own, and which are pooled for having too few rows."""

    named: Sequence[tuple[str, ...]]
    cell: Ints  # [strata] a place among the named cells, or the one past them for the pooled
    rare: Rare | None
    rows: int  # in the rare cells together


@frozen
class RankedCell:
    strata: Ints  # [k]
    bins: Ints  # [ranks] its occupied score bins, highest first
    entries: Ints  # [n] its entries in the tally
    column: Ints  # [n] each entry's position in `strata`
    rank: Ints  # [n] each entry's position in `bins`

    def cumulative(self, amount: Floats) -> Floats:
        """[rungs, k] how much of `amount` [tally entries] each rung decides positive."""
        shape = (len(self.bins) + 1, len(self.strata))
        flat = (self.rank + 1) * shape[1] + self.column
        size = shape[0] * shape[1]
        return np.bincount(flat, amount[self.entries], size)[:size].reshape(shape).cumsum(0)

    def pinned(self, lowest: int) -> RankedCell:
        """The cell with a single rung, which decides positive the score bins from `lowest` up."""
        rank = np.where(self.bins[self.rank] >= lowest, -1, 0)
        return replace(self, bins=self.bins[:0], rank=rank)

    def ladder(self, mass: Floats) -> Ladder:
        positive = self.cumulative(mass)
        # A pinned cell has no rung that holds everybody.
        whole = positive[-1] if len(self.bins) else np.bincount(self.column, mass[self.entries])
        shares = positive / np.where(whole > 0, whole, 1)
        return Ladder(self.strata, shares, np.zeros(len(shares)))


def split(cell: Ints, stratum: Ints, score_bin: Ints) -> list[RankedCell]:
    """Sort a tally's entries into cells, which are numbered from 0 with none empty."""
    order = np.argsort(cell, kind="stable")
    bounds = np.searchsorted(cell[order], np.arange(cell.max() + 2))
    cells = []
    for start, stop in pairwise(bounds):
        entries = order[start:stop]
        strata, column = np.unique(stratum[entries], return_inverse=True)
        negated, rank = np.unique(-score_bin[entries], return_inverse=True)
        cells.append(RankedCell(strata, -negated, entries, column, rank))
    return cells
