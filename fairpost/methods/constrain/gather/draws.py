"""The pass that counts the lottery's draws for the rows near a policy's cut-offs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.gather.counting import stratum_axes
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.methods.constrain.solver.cells import RankedCell
from fairpost.methods.constrain.solver.repair import AllowedCutoffs, CutoffDraws
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.policies import lottery
from fairpost.policies.rules import cell_index
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.grid import Grid
from fairpost.tables.keys import fingerprints
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

RUNG, CHANCE = " rung", " chance"


def count_draws(
    source: Source,
    counted: ScoreTally,
    seed: int,
    cells: list[RankedCell],
    allowed: list[AllowedCutoffs],
) -> list[CutoffDraws]:
    grid = counted.binned.bins.grid
    size = len(grid)
    # The lowest bin that each allowed rung decides positive.
    firsts = [
        np.append(size, cell.bins)[own.rungs] for cell, own in zip(cells, allowed, strict=True)
    ]
    edges = np.array([-np.inf, *grid.cuts, np.inf])
    reach = np.array([edges[first[[-1, 0]]] for first in firsts]).T
    rungs = _Lookup.of([1 - (first - 0.5) / (size + 1) for first in firsts])
    chances = _Lookup.of([own.chances for own in allowed])
    work = _NearCutoffs(
        counted.plan,
        counted.roles,
        grid,
        counted.using,
        counted.pooling.named,
        seed,
        reach,
        rungs,
        chances,
    )
    tally = scan(source, work)
    stratum = counted.tallied.tally.match_entries(tally.axes)
    order = np.argsort(stratum, kind="stable")
    ends = np.searchsorted(stratum[order], np.arange(len(counted.strata) + 1))
    mass, share = counted.binned.mass, tally.mass / counted.strata.mass[stratum]
    found = []
    for cell, own in zip(cells, allowed, strict=True):
        entries = np.concatenate([order[ends[index] : ends[index + 1]] for index in cell.strata])
        found.append(
            CutoffDraws(
                cell.strata,
                cell.ladder(mass).shares[own.rungs[0]],
                np.searchsorted(cell.strata, stratum[entries]),
                own.rungs[tally.codes(RUNG)[entries]],
                own.chances[tally.codes(CHANCE)[entries]],
                share[entries],
            )
        )
    return found


@frozen
class _Lookup:
    """A rising list of numbers from 0 to 2 for each cell, searched for all the cells at once."""

    keys: Floats
    starts: Ints  # [cells + 1]

    @classmethod
    def of(cls, lists: Sequence[Floats]) -> _Lookup:
        keys = np.concatenate([2.0 * cell + values for cell, values in enumerate(lists)])
        return cls(keys, np.cumsum([0, *map(len, lists)]))

    def floor(self, cell: Ints, values: Floats) -> Categories:
        """The place in each row's list of the last number that is not above its value."""
        places = np.searchsorted(self.keys, 2.0 * cell + values, side="right") - 1
        codes = (places - self.starts[cell]).astype(np.int16)
        return Categories.numbered(codes, int(np.diff(self.starts).max()))


@frozen
class _NearCutoffs:
    plan: TallyPlan
    roles: ClassifierRoles
    grid: Grid
    using: Sequence[str]
    named: Sequence[Sequence[str]]
    seed: int
    reach: Floats  # [2, cells] the scores above the first, up to the second, can be moved
    rungs: _Lookup
    chances: _Lookup

    def __call__(self, batch: Batch) -> Tally:
        roles, (low, high) = self.roles, self.reach
        score, cell = roles.scores.ranking(batch), cell_index(batch, self.using, self.named)
        cell[cell < 0] = len(self.named)  # the rare cells come last, as one
        axes, weights = stratum_axes(self.plan, roles, batch), roles.weights(batch)
        lots = fingerprints(batch, roles.key)
        near = np.flatnonzero((low.take(cell) < score) & (score <= high.take(cell)))
        near = near[np.argsort(cell[near].astype(np.uint16), kind="stable")]  # for faster look-ups
        cell, depth = cell[near], 1 - self.grid.bins(score[near]) / (len(self.grid) + 1)
        axes = {name: axis[near] for name, axis in axes.items()}
        axes[RUNG] = self.rungs.floor(cell, depth)
        axes[CHANCE] = self.chances.floor(cell, lottery.draws(lots[near], self.seed))
        return Tally.of(axes, len(near), weights=None if weights is None else weights[near])
