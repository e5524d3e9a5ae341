"""A local search for one rung on each ladder.

It moves one ladder, two ladders or one helper variable at a time to where

    objective + sum over rows of weight * max(0, row)

is least, and raises the weights of the rows that stay broken: the idea of the Feasibility Jump
heuristic.
"""

from itertools import combinations, groupby
from typing import NamedTuple

import numpy as np

from fairpost.methods.constrain.solver.blocks import Blocks
from fairpost.methods.constrain.solver.program import ROUNDING, Program
from fairpost.methods.constrain.solver.strata import Ladder
from fairpost.tables.arrays import Floats, Ints, Mask

ROUNDS = (40, 300)  # one more for every two ladders, between these
MOVES = 200_000  # rounds times ladders
HELPER_TURNS = 4  # moving a helper unsettles every ladder that sits on its limit
MENDING_TURNS = 3
GROWTH = 1.6
PAIR_SPAN = 4
_KEPT_NUMBERS = 2_000_000


def strides(density: int) -> Ints:
    """Distances that a move looks at, 0 first: every one nearby, then ever fewer."""
    far = np.unique(np.round(density * np.sinh(np.arange(1, 7 * density) / density)))
    return np.append(0, np.column_stack([far, -far])).astype(np.intp)


STRIDES = {1: strides(60), 2: strides(8)}  # by the number of ladders that move together


class _Nearby(NamedTuple):
    rungs: Ints  # [k] beginning with the one that a ladder is on
    change: Floats  # [the rows that it touches, k]
    costs: Floats  # [k]


class Descent:
    """Keeps the best choice seen that meets every row."""

    def __init__(
        self, program: Program, ladders: list[Ladder], blocks: list[Blocks] | None = None
    ) -> None:
        self.best: Ints | None = None
        self.objective = np.inf
        self._program, self._ladders, self._blocks = program, ladders, blocks
        self._is_objective = program.defines == program.links.shape[1] - 1
        self._limits = np.where(self._is_objective, np.inf, ROUNDING * program.sizes)
        self._touched, self._gains = list[Ints](), list[Floats]()
        # The last choice whose share was asked for, as the next differs in few of many ladders.
        self._slots = np.concatenate([ladder.strata for ladder in ladders])
        self._starts = np.cumsum([0, *(len(ladder.strata) for ladder in ladders)]).tolist()
        self._last, self._parts = np.full(len(ladders), -1), np.zeros(len(self._slots))
        self._kept: dict[tuple[int, int], _Nearby] = {}
        self._reach, pairs = list[set[int]](), []
        if blocks:
            return
        # Ladders on the same strata can reach together what neither reaches alone.
        for _, same in groupby(range(len(ladders)), lambda index: ladders[index].strata.tobytes()):
            run = list(same)
            touched, gains = touched_by(program, ladders[run[0]].strata)
            self._touched += [touched] * len(run)
            self._gains += [gains] * len(run)
            self._reach += [set(touched.tolist())] * len(run)
            pairs += [(a, b) for a, b in combinations(run, 2) if b - a <= PAIR_SPAN]
        self._moves: list[tuple[int, ...]] = [*((index,) for index in range(len(ladders))), *pairs]

    def consider(self, rungs: Ints) -> bool:
        """Whether the choice meets every row. It is kept if it is the best so far."""
        rows, helpers = self._program.evaluate(self._share(rungs))
        if self._program.broken(rows).size:
            return False
        costs = sum(ladder.costs[rung] for ladder, rung in zip(self._ladders, rungs, strict=True))
        if helpers[-1] + costs < self.objective:
            self.best, self.objective = rungs.copy(), helpers[-1] + costs
        return True

    def improve(self, start: Ints, helpers: Floats, prices: Floats) -> None:
        """Descend from `start`, with the helpers and prices of a nearby mixture."""
        program, rungs = self._program, start.copy()
        self.consider(rungs)
        rows = program.offsets + program.gains @ self._share(rungs)
        rows += program.links[:, :-1] @ helpers[:-1]
        weights = first_weights(program, prices) * ~self._is_objective
        turns = min(ROUNDS[0] + len(rungs) // 2, ROUNDS[1], MOVES // len(rungs))
        for turn in range(1, max(turns, 2 * HELPER_TURNS) + 1):
            before = rungs.copy()
            self._sweep(rungs, rows, weights)
            if turn % HELPER_TURNS == 0:
                for link in program.links.T[:-1]:
                    move_helper(link, rows, weights, self._is_objective)
            if self.consider(rungs) and np.array_equal(rungs, before):
                return
            weights[rows > self._limits] *= GROWTH

    def mend(self, start: Ints, rows: Floats, weights: Floats) -> Ints:
        """Rungs that leave few of `rows`, the values at `start`, broken. No helper moves."""
        rungs, rows, weights = start.copy(), rows.copy(), weights * ~self._is_objective
        for _ in range(MENDING_TURNS):
            if not (broken := rows > self._limits).any():
                break
            weights[broken] *= GROWTH
            self._sweep(rungs, rows, weights)
        return rungs

    def _sweep(self, rungs: Ints, rows: Floats, weights: Floats) -> None:
        """Try each move that touches a broken row or, if there is none, each single one."""
        if self._blocks:
            is_broken = rows > self._limits
            for each in self._blocks:
                unsettled = is_broken[each.rows].any(axis=1) | ~is_broken.any()
                _move_blocks(each, np.flatnonzero(unsettled), rungs, rows, weights)
            return
        broken = set(np.flatnonzero(rows > self._limits).tolist())
        polishing = not broken
        for moving in self._moves:
            touched, reach = self._touched[moving[0]], self._reach[moving[0]]
            if (polishing and len(moving) == 1) or not broken.isdisjoint(reach):
                self._move(moving, rungs, rows, weights)
                broken -= reach
                broken.update(touched[rows[touched] > self._limits[touched]].tolist())

    def _share(self, rungs: Ints) -> Floats:
        starts = self._starts
        for at in np.flatnonzero(rungs != self._last).tolist():
            self._parts[starts[at] : starts[at + 1]] = self._ladders[at].shares[rungs[at]]
        self._last = rungs.copy()
        share = np.bincount(self._slots, self._parts, self._program.gains.shape[1])
        return share.astype(np.float64, copy=False)

    def _move(self, moving: tuple[int, ...], rungs: Ints, rows: Floats, weights: Floats) -> None:
        """Move ladders that touch the same rows to their best rungs. Updates `rungs` and `rows`."""
        touched = self._touched[moving[0]]
        first, *others = (self._nearby(at, int(rungs[at]), len(moving)) for at in moving)
        options, loss = rows[touched, None] + first.change, first.costs
        for other in others:
            options = (options[:, :, None] + other.change[:, None, :]).reshape(len(touched), -1)
            loss = (loss[:, None] + other.costs).ravel()
        loss = loss + options[self._is_objective[touched]].max(axis=0)
        best = int((loss + weights[touched] @ np.maximum(options, 0)).argmin())
        rows[touched] = options[:, best]
        for at, nearby in zip(moving[::-1], [first, *others][::-1], strict=True):
            best, place = divmod(best, len(nearby.rungs))
            rungs[at] = nearby.rungs[place]

    def _nearby(self, index: int, rung: int, together: int) -> _Nearby:
        """Most moves leave a ladder where it is, so the last answer is kept if there is room."""
        found = self._kept.get((index, together))
        if found is None or found.rungs[0] != rung:
            ladder, near = self._ladders[index], rung + STRIDES[together]
            near = near[(near >= 0) & (near < len(ladder))]
            change = self._gains[index] @ (ladder.shares.take(near, 0) - ladder.shares[rung]).T
            found = _Nearby(near, change, ladder.costs[near])
            if change.size * len(self._ladders) <= _KEPT_NUMBERS:
                self._kept[index, together] = found
        return found


def _move_blocks(blocks: Blocks, moving: Ints, rungs: Ints, rows: Floats, weights: Floats) -> None:
    """Move independent ladders to their best rungs, all at once. Updates `rungs` and `rows`."""
    ladders, own, each = blocks.ladders[moving], blocks.rows[moving], np.arange(len(moving))
    options = blocks.gains[moving]
    options += (rows[own] - options[each, :, rungs[ladders]])[:, :, None]
    loss = blocks.costs[moving] + (weights[own][:, None] @ np.maximum(options, 0))[:, 0]
    best = loss.argmin(axis=1)
    rungs[ladders] = np.where(loss[each, best] < loss[each, rungs[ladders]], best, rungs[ladders])
    rows[own] = options[each, :, rungs[ladders]]


def touched_by(program: Program, slots: Ints) -> tuple[Ints, Floats]:
    """The objective's rows and those that the slots move, and the gains [those rows, slots]."""
    moved, values = program.gains.T.block(slots)
    touched = np.union1d(moved, program.pieces_of[-1])
    gains = np.zeros((len(touched), len(slots)))
    gains[np.searchsorted(touched, moved)] = values.T
    return touched, gains


def first_weights(program: Program, prices: Floats) -> Floats:
    """[rows] a little more than each row's price."""
    worth = np.maximum(prices * program.sizes, 0)
    return (worth + 0.02 * (worth.max() or 1.0)) / program.sizes


def move_helper(link: Floats, rows: Floats, weights: Floats, is_objective: Mask) -> None:
    """The loss is convex in a helper, so take the middle of the stretch where it is least."""
    touched = np.flatnonzero(link)
    corners = -rows[touched] / link[touched]
    order = np.argsort(corners)
    pull = (weights * link)[touched][order]
    slope = pull[pull < 0].sum() + np.cumsum(np.abs(pull))
    slope += link[is_objective].max()
    flat = ROUNDING * np.abs(pull).sum()
    ends = np.searchsorted(slope, [-flat, flat]).clip(max=len(order) - 1)
    rows += link * corners[order][ends].mean()
