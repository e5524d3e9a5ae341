"""Move one number of a rule at a time, until whole decisions meet the program.

Each move is the shortest to where the sum over rows of weight * max(0, row) is least, and the rows
that stay broken gain weight. The objective plays no part, as in repair.py. The numbers of a rule
act on one another, so each move is counted afresh on the cell's rows. In a mixture only the
heaviest rule moves, and the decisions are those that the lottery's draws give.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairpost.methods.constrain.solver.columns.pool import Members, Pool, between
from fairpost.methods.constrain.solver.descent import (
    GROWTH,
    HELPER_TURNS,
    move_helper,
    strides,
    touched_by,
)
from fairpost.methods.constrain.solver.program import ROUNDING, Program
from fairpost.policies import lottery
from fairpost.tables.arrays import Floats, Ints

SWEEPS = 24
OFFSET_SWEEPS = 8  # before the other dials are used
_STRIDES = np.sort(strides(12))
_APART = 1e-9  # positions that are closer, for their size, may be equal but for rounding


class Tuned:
    """One cell's rules as they are being moved."""

    def __init__(self, pool: Pool, members: Members, draws: Floats | None = None) -> None:
        """`draws` [all rows] are needed for a mixture."""
        self.pool, self._members = pool, members
        self.dials = pool.shape.dials(members.rules[0])
        self._draws = None if draws is None or not members.rules[1:] else draws[pool.rows.units]
        self._others = members.chances(pool, start=1) if members.rules[1:] else np.zeros(0)

    def members(self) -> Members:
        return replace(self._members, rules=[self.dials.rule.copy(), *self._members.rules[1:]])

    def share(self) -> Floats:
        decided = self.pool.shape.decide(self.dials.rule)
        return self.pool.rows.share(self._drawn(decided, np.arange(len(decided))))

    def _drawn(self, decided: Ints, rows: Ints) -> Ints:
        """What the rows get, where the heaviest rule decides them so."""
        if self._draws is None:
            return decided
        chances = self._others[:, rows]
        chances[decided, np.arange(len(rows))] += self._members.weights[0]
        return lottery.pick(chances, self._draws[rows])

    def options(self, dial: int) -> tuple[Floats, Floats, int]:
        """The dial's settings [2, options] as ranges, what each adds to the share, and its own."""
        value, position, under, over = self.dials.read(dial)
        cell = self.pool.rows
        levels = np.sort(position[np.isfinite(position) & (cell.mass > 0)])
        if not len(levels):
            return np.zeros((2, 1)), np.zeros((1, len(self.pool.strata))), 0
        edges = np.concatenate([[levels[0] - 1], levels, [levels[-1] + 1]])
        gaps = np.flatnonzero(np.diff(edges) > _APART * np.abs(edges[1:]).clip(1e-3))
        own = int(np.searchsorted(levels, value, side="right"))
        near = np.searchsorted(gaps, own) + _STRIDES
        places = np.union1d(gaps[near.clip(0, len(gaps) - 1)], own)
        lows = edges[places]
        rows = np.flatnonzero((position > lows[0]) & (position <= lows[-1]))
        width = len(cell.strata) * cell.decisions
        start = np.searchsorted(lows, position[rows]) * width + cell.column[rows] * cell.decisions
        gained, lost = (
            np.bincount(start + self._drawn(side[rows], rows), cell.part[rows], len(lows) * width)
            for side in (over, under)
        )
        change = (gained - lost).reshape(len(lows), -1, cell.decisions)[..., 1:].cumsum(axis=0)
        here = int(np.searchsorted(places, own))
        change = (change - change[here]).reshape(len(lows), -1)
        return np.array([lows, edges[places + 1]]), change, here


def share_of_cells(cells: Sequence[Tuned], size: int) -> Floats:
    share = np.zeros(size)
    for cell in cells:
        share[cell.pool.strata] = cell.share()
    return share


def tune(program: Program, cells: Sequence[Tuned]) -> list[Members] | None:
    """The first rules that meet every row."""
    size = program.gains.shape[1]
    is_objective = program.defines == program.links.shape[1] - 1
    limits = np.where(is_objective, np.inf, ROUNDING * program.sizes)
    weights = ~is_objective / program.sizes
    free = [cell for cell in cells if not cell.pool.pinned]
    blocks = [touched_by(program, cell.pool.strata) for cell in free]
    rows = program.evaluate(share_of_cells(cells, size))[0]
    for sweep in range(1, SWEEPS + 1):
        for cell, (touched, gains) in zip(free, blocks, strict=True):
            offsets = min(len(cell.dials), cell.pool.rows.decisions)
            for dial in range(len(cell.dials) if sweep > OFFSET_SWEEPS else offsets):
                if (rows[touched] <= limits[touched]).all():
                    break
                ranges, change, here = cell.options(dial)
                options = rows[touched] + change @ gains.T
                loss = np.maximum(options, 0) @ weights[touched]
                tied = np.flatnonzero(loss <= loss.min() + ROUNDING * np.abs(loss).max())
                chosen = tied[np.abs(tied - here).argmin()]
                if chosen != here:
                    cell.dials.turn(dial, between(*ranges[:, chosen]))
                    rows[touched] = options[chosen]
        if sweep % HELPER_TURNS == 1:
            for link in program.links.T[:-1]:
                move_helper(link * ~is_objective, rows, weights, is_objective)
        share = share_of_cells(cells, size)
        if not program.broken(program.evaluate(share)[0]).size:
            return [cell.members() for cell in cells]
        weights[rows > limits] *= GROWTH
    return None
