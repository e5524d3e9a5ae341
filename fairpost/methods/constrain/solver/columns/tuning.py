"""Move one number of a rule at a time, until whole decisions meet the program.

Each move is the shortest to where the sum over rows of weight * max(0, row) is least, and the rows
that stay broken gain weight. The objective plays no part, as in repair.py. The numbers of a rule
act on one another, so each move is counted afresh on the cell's rows. In a mixture only the
heaviest rule and the weights move, and the decisions are those that the lottery's draws give.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.bins import between
from fairpost.methods.constrain.solver.columns.pool import Members, Pool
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
SHIFTED = 8  # of a mixture's other rules, at most, trade weight with the heaviest
_STRIDES, _WEIGHT_STRIDES = np.sort(strides(12)), np.sort(strides(3))
_APART = 1e-9  # positions that are closer, for their size, may be equal but for rounding


@frozen
class Move:
    """The settings that one number can take, in order."""

    change: Floats  # [settings, slots] what each adds to the share
    here: int
    make: Callable[[int], None]


class Tuned:
    """One cell's rules as they are being moved."""

    def __init__(self, pool: Pool, members: Members, draws: Floats | None = None) -> None:
        """`draws` [all rows] are needed for a mixture."""
        self.pool, self._rules, self._weights = pool, members.rules, members.weights.copy()
        self._dials = pool.shape.dials(members.rules[0])
        self._draws = None if draws is None or not members.rules[1:] else draws[pool.rows.units]
        self._others = list(map(pool.shape.decide, members.rules[1:]))

    def members(self) -> Members:
        return Members([self._dials.rule.copy(), *self._rules[1:]], self._weights.copy())

    def share(self) -> Floats:
        decided = self.pool.shape.decide(self._dials.rule)
        return self.pool.rows.share(self._drawn(decided, np.arange(len(decided))))

    def moves(self, *, every: bool) -> Iterator[Callable[[], Move]]:
        """Those of the offsets or cut-offs, then of the weights in a mixture, then any others."""
        first = min(len(self._dials), self.pool.rows.decisions)
        yield from (partial(self._turn, dial) for dial in range(first))
        yield from (partial(self._shift, other) for other in range(1, len(self._rules))[:SHIFTED])
        if every:
            yield from (partial(self._turn, dial) for dial in range(first, len(self._dials)))

    def _chances(self, decided: Ints, rows: Ints) -> Floats:
        """[decisions, rows], where the heaviest rule decides the rows so."""
        chances = np.zeros((self.pool.rows.decisions, len(rows)))
        votes = [decided, *(other[rows] for other in self._others)]
        for vote, weight in zip(votes, self._weights, strict=True):
            chances[vote, np.arange(len(rows))] += weight
        return chances

    def _drawn(self, decided: Ints, rows: Ints) -> Ints:
        if self._draws is None:
            return decided
        return lottery.pick(self._chances(decided, rows), self._draws[rows])

    def _turn(self, dial: int) -> Move:
        value, position, under, over = self._dials.read(dial)
        cell = self.pool.rows
        levels = np.sort(position[np.isfinite(position) & (cell.mass > 0)])
        if not len(levels):
            return Move(np.zeros((1, len(self.pool.strata))), 0, lambda _: None)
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

        def make(setting: int) -> None:
            self._dials.turn(dial, between(lows[setting], edges[places[setting] + 1]))

        return Move((change - change[here]).reshape(len(lows), -1), here, make)

    def _shift(self, other: int) -> Move:
        """Weight goes from the heaviest rule to another, which also parts rows of equal scores."""
        assert self._draws is not None
        cell, decided = self.pool.rows, self.pool.shape.decide(self._dials.rule)
        rows = np.flatnonzero(decided != self._others[other - 1])
        chances, choices = self._chances(decided[rows], rows), np.eye(cell.decisions)
        way = choices[:, self._others[other - 1][rows]] - choices[:, decided[rows]]
        steps = (_WEIGHT_STRIDES / (2 * len(rows) + 1)).round(9)
        steps = steps[(steps == 0) | ((-self._weights[other] < steps) & (steps < self._weights[0]))]
        start, size = cell.column[rows] * cell.decisions, len(cell.strata) * cell.decisions
        picks = (lottery.pick(chances + step * way, self._draws[rows]) for step in steps)
        shares = np.array([np.bincount(start + pick, cell.part[rows], size) for pick in picks])
        shares = shares.reshape(len(steps), -1, cell.decisions)[..., 1:].reshape(len(steps), -1)
        here = int(np.searchsorted(steps, 0))

        def make(setting: int) -> None:
            self._weights[[0, other]] += -steps[setting], steps[setting]
            self._weights = self._weights.round(9)

        return Move(shares - shares[here], here, make)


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
            for next_move in cell.moves(every=sweep > OFFSET_SWEEPS):
                if (rows[touched] <= limits[touched]).all():
                    break
                move = next_move()
                options = rows[touched] + move.change @ gains.T
                loss = np.maximum(options, 0) @ weights[touched]
                tied = np.flatnonzero(loss <= loss.min() + ROUNDING * np.abs(loss).max())
                chosen = int(tied[np.abs(tied - move.here).argmin()])
                if chosen != move.here:
                    move.make(chosen)
                    rows[touched] = options[chosen]
        if sweep % HELPER_TURNS == 1:
            for link in program.links.T[:-1]:
                move_helper(link * ~is_objective, rows, weights, is_objective)
        share = share_of_cells(cells, size)
        if not program.broken(program.evaluate(share)[0]).size:
            return [cell.members() for cell in cells]
        weights[rows > limits] *= GROWTH
    return None
