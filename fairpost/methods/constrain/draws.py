"""The pass that counts the lottery's draws for the rows near a policy's cut-offs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairpost.methods.constrain.solver.cells import Cell
from fairpost.methods.constrain.solver.settle import Draws, Settings
from fairpost.methods.constrain.survey import Survey, stratum_axes
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.policies import lottery
from fairpost.policies.rules import cell_index
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.grid import Grid
from fairpost.tables.keys import fingerprints
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

RUNG, CHANCE = " rung", " chance"


def count_draws(
    source: Source,
    survey: Survey,
    using: Sequence[str],
    values: Sequence[Sequence[str]],
    cells: list[Cell],
    allowed: list[Settings],
    seed: int,
) -> list[Draws]:
    size = len(survey.bins)
    # The lowest bin that each allowed rung decides positive.
    firsts = [
        np.append(size, cell.bins)[own.rungs] for cell, own in zip(cells, allowed, strict=True)
    ]
    edges = np.array([-np.inf, *survey.bins.grid.cuts, np.inf])
    work = _Work(
        survey.plan,
        survey.bins.grid,
        using,
        values,
        seed,
        np.array([edges[first[[-1, 0]]] for first in firsts]).T,
        _Lookup.of([1 - (first - 0.5) / (size + 1) for first in firsts]),
        _Lookup.of([own.chances for own in allowed]),
    )
    tally = scan(source, work)
    stratum = survey.tallied.tally.twins(tally.axes)
    order = np.argsort(stratum, kind="stable")
    ends = np.searchsorted(stratum[order], np.arange(len(survey.strata) + 1))
    mass, share = survey.tally.mass, tally.mass / survey.strata.mass[stratum]
    found = []
    for cell, own in zip(cells, allowed, strict=True):
        entries = np.concatenate([order[ends[index] : ends[index + 1]] for index in cell.strata])
        found.append(
            Draws(
                cell.strata,
                cell.ladder(mass).shares[own.rungs[0]],
                np.searchsorted(cell.strata, stratum[entries]),
                own.rungs[tally.codes(RUNG)[entries]],
                own.chances[tally.codes(CHANCE)[entries]],
                share[entries],
            )
        )
    return found


@dataclass(frozen=True)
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
        return Categories.numbered(places - self.starts[cell], int(np.diff(self.starts).max()))


@dataclass(frozen=True)
class _Work:
    plan: TallyPlan
    grid: Grid
    using: Sequence[str]
    values: Sequence[Sequence[str]]
    seed: int
    reach: Floats  # [2, cells] the scores above the first, up to the second, can be moved
    rungs: _Lookup
    chances: _Lookup

    def __call__(self, batch: Batch) -> Tally:
        roles = self.plan.roles
        assert roles.scores
        score, cell = roles.scores.ranking(batch), cell_index(batch, self.using, self.values)
        cell[cell < 0] = len(self.values)  # the rare cells come last, as one
        axes, weights = stratum_axes(self.plan, batch), roles.weights(batch)
        lots = fingerprints(batch, roles.key)
        near = np.flatnonzero(
            (self.reach[0].take(cell) < score) & (score <= self.reach[1].take(cell))
        )
        cell, depth = cell[near], 1 - self.grid.bins(score[near]) / (len(self.grid) + 1)
        axes = {name: axis[near] for name, axis in axes.items()}
        axes[RUNG] = self.rungs.floor(cell, depth)
        axes[CHANCE] = self.chances.floor(cell, lottery.draws(lots[near], self.seed))
        return Tally.of(axes, len(near), weights=None if weights is None else weights[near])
