"""The best mixture among many independent cells, by Benders' decomposition.

With the helpers h fixed, each block is a linear program of a few rows:

    minimize  costs @ w    subject to  offsets + links @ h + gains @ w <= 0,  sum of w = 1,  w >= 0

The dual simplex method solves all of them at once. Their dual values give a plane under the sum of
their costs, as a function of h, and a block with no solution gives a plane that h must not cross.
HiGHS chooses the next h from those planes and the rows that read no cell, until they are met. The
optimum is that of relaxation.py, in a time that grows only as fast as the number of cells.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.blocks import Blocks
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.methods.constrain.solver.relaxation import TOLERANCE, Relaxation, Relaxed, new_highs
from fairpost.methods.constrain.solver.strata import Ladder, Mixture
from fairpost.tables.arrays import Floats, Ints, Mask

MAX_ROUNDS, MAX_PIVOTS = 300, 300
WALLS = 8  # from one stack of blocks in one round
FIRST_REACH = 0.01  # of the helpers' first step, in their units
_FAR = 1e3  # times the largest offset is beyond any value that a helper needs
_EMPHASIS = 100.0  # so that HiGHS does not take a wall as met, where its block is not


class _StalledError(Exception):
    """The decomposition has reached no answer, and the whole program must be solved."""


def relaxations(
    program: Program, ladders: list[Ladder], blocks: list[Blocks] | None, start: Mixture | None
) -> Callable[[Ints | None], Relaxed]:
    """`Relaxation.solve`, by decomposition where the program has blocks."""
    whole = cache(lambda: Relaxation(program, ladders, start))

    def solve(ranges: Ints | None) -> Relaxed:
        if blocks:
            size = program.gains.shape[1]
            share = np.full(size, 0.5) if start is None else start.share(ladders, size)
            with suppress(_StalledError, np.linalg.LinAlgError):
                return _Master(program, blocks, ranges).solve(program.roomy_helpers(share))
        return whole().solve(ranges)

    return solve


@frozen
class _Plane:
    """constant + weights @ (offsets + links @ h)[rows] is at most the blocks' cost, or else 0."""

    rows: Ints
    weights: Floats
    constant: float


class _Simplex:
    """A basis for each block, which stays dual feasible as the helpers move."""

    def __init__(self, blocks: Blocks, program: Program, ranges: Ints | None) -> None:
        (count, own, rungs), self.blocks = blocks.gains.shape, blocks
        # Columns: a slack for each row, then the rungs. The last row sums the weights.
        self._columns = np.zeros((count, own + 1, own + rungs))
        self._columns[:, :own, :own] = np.eye(own)
        self._columns[:, :own, own:] = blocks.gains / program.sizes[blocks.rows][:, :, None]
        self._columns[:, own, own:] = 1.0
        self._costs = np.pad(blocks.costs / program.units[-1], [(0, 0), (own, 0)])
        if ranges is not None:
            low, high = ranges[blocks.ladders].T[:, :, None]
            self._costs[:, own:][(np.arange(rungs) < low) | (np.arange(rungs) >= high)] = np.inf
        cheapest = own + self._costs[:, own:].argmin(axis=1)
        self._basis = np.column_stack([np.tile(np.arange(own), (count, 1)), cheapest])
        self._inverse = np.empty((count, own + 1, own + 1))
        self._values, self.duals = np.empty((2, count, own + 1))
        self._factor(np.arange(count))

    def solve(self, rows: Floats) -> list[_Plane]:
        """Solve for the rows' values without the rungs. The walls are of the furthest misses."""
        right = np.column_stack([-rows[self.blocks.rows], np.ones(len(self._basis))])
        active, stuck = np.arange(len(right)), list[int]()
        for _ in range(MAX_PIVOTS):
            self._values[active] = np.einsum("bij,bj->bi", self._inverse[active], right[active])
            active = active[self._values[active].min(axis=1) < -TOLERANCE]
            if not active.size:
                return list(self._walls(np.array(stuck, np.intp))) if stuck else []
            moved = self._pivot(active)
            stuck += active[~moved].tolist()
            active = active[moved]
        raise _StalledError

    def members(self) -> tuple[Ints, Ints, Floats]:
        """The ladders, rungs and weights of the solution."""
        rung = self._basis - self.blocks.rows.shape[1]
        used = (rung >= 0) & (self._values > 10 * TOLERANCE)
        weights = self._values * used
        weights /= weights.sum(axis=1, keepdims=True)
        return self.blocks.ladders[used.nonzero()[0]], rung[used], weights[used]

    def _pivot(self, active: Ints) -> Mask:
        """Replace each block's most negative variable. [active] whether any column could."""
        leaving = self._values[active].argmin(axis=1)
        sides = np.stack([self._inverse[active, leaving], self.duals[active]], axis=1)
        slope, priced = (sides @ self._columns[active]).transpose(1, 0, 2)
        # The tolerance settles ties for the steepest column.
        reduced = np.maximum(self._costs[active] - priced, TOLERANCE * 1e-3)
        speed = slope / reduced
        speed *= slope < -TOLERANCE
        entering = speed.argmin(axis=1)
        moved: Mask = speed[np.arange(len(active)), entering] < 0
        self._basis[active[moved], leaving[moved]] = entering[moved]
        self._factor(active[moved])
        return moved

    def _factor(self, which: Ints) -> None:
        basis = which[:, None], self._basis[which]
        inverse = np.linalg.inv(self._columns[basis[0], :, basis[1]].transpose(0, 2, 1))
        self._inverse[which] = inverse
        self.duals[which] = np.einsum("bi,bij->bj", self._costs[basis], inverse)

    def _walls(self, stuck: Ints) -> Iterator[_Plane]:
        normals = self._inverse[stuck, self._values[stuck].argmin(axis=1)]
        depth = self._values[stuck].min(axis=1) / np.abs(normals).max(axis=1)
        for at in np.argsort(depth, kind="stable")[:WALLS]:
            normal = _EMPHASIS * normals[at]
            yield _Plane(self.blocks.rows[stuck[at]], normal[:-1], -normal[-1])


class _Master:
    """Columns: the helpers, the blocks' cost, slacks. Rows: those of no block, then planes."""

    def __init__(self, program: Program, blocks: list[Blocks], ranges: Ints | None) -> None:
        self._program, self._highs = program, new_highs()
        self._stacks = [_Simplex(each, program, ranges) for each in blocks]
        self._offsets = program.offsets / program.sizes
        self._links = program.links * program.units / program.sizes[:, None]
        self._local = np.concatenate([each.rows.ravel() for each in blocks])
        self._planes: list[_Plane] = []
        self._helpers = helpers = len(program.units)
        self._far = _FAR * (1 + np.abs(self._offsets).max())
        own = np.setdiff1d(np.arange(len(self._offsets)), self._local)
        soft = own[program.defines[own] == NONE]
        self._slacks = helpers + 1 + np.arange(len(soft))
        self._width = helpers + 1 + len(soft)
        upper = np.append(np.full(helpers + 1, np.inf), np.zeros(len(soft)))
        self._highs.addVars(self._width, -upper, upper)
        self._set_repairing(False)
        for row in own:
            slack = self._slacks[soft == row]
            self._add(_Plane(np.array([row]), np.ones(1), 0.0), slack)

    def solve(self, near: Floats) -> Relaxed:
        """`near` [helpers] is where to look first."""
        centre = near / self._program.units
        self._try(centre)
        if self._descend(centre):
            return self._read(feasible=True)
        self._set_repairing(True)
        if not self._descend(centre) or self._highs.getObjectiveValue() <= TOLERANCE:
            raise _StalledError
        return self._read(feasible=False)

    def _descend(self, centre: Floats) -> bool:
        """Add planes until they are exact at the best helpers. False if no helpers meet them.

        Steps stay within a box around the best helpers so far, as a long one takes many pivots.
        """
        reach, best = FIRST_REACH, np.inf
        for _ in range(MAX_ROUNDS):
            if not self._run(centre, reach):
                if reach > self._far:
                    return False
                reach *= 4
                continue
            point = np.array(self._highs.getSolution().col_value)
            helpers, hoped = point[: self._helpers], self._highs.getObjectiveValue()
            at_edge = np.abs(helpers - centre)[:-1].max(initial=0) > reach * (1 - 1e-6)
            before = len(self._planes)
            cost = self._try(helpers, point[self._helpers])
            if len(self._planes) == before and not (at_edge and hoped < best - TOLERANCE):
                return True
            value = hoped + (0.0 if self._repairing else cost - point[self._helpers])
            if np.isfinite(cost) and value < best:
                centre, best, reach = helpers, value, reach * (2 if at_edge else 1)
        raise _StalledError

    def _run(self, centre: Floats, reach: float) -> bool:
        import highspy

        boxed = np.arange(self._helpers - 1)
        self._highs.changeColsBounds(len(boxed), boxed, centre[:-1] - reach, centre[:-1] + reach)
        self._highs.run()
        status, statuses = self._highs.getModelStatus(), highspy.HighsModelStatus
        if status not in (statuses.kOptimal, statuses.kInfeasible):
            raise _StalledError
        return bool(status == statuses.kOptimal)

    def _try(self, helpers: Floats, hoped: float = -np.inf) -> float:
        """The blocks' cost at these helpers, with a plane added for whatever was hoped in vain."""
        rows = self._offsets + self._links @ helpers
        walls = [wall for stack in self._stacks for wall in stack.solve(rows)]
        for wall in walls:
            self._add(wall, self._slacks[:0])
        weights = -np.concatenate([stack.duals[:, :-1].ravel() for stack in self._stacks])
        constant = sum(stack.duals[:, -1].sum() for stack in self._stacks)
        cost = float(constant + weights @ rows[self._local])
        if not self._repairing and cost - hoped > 10 * TOLERANCE + 1e-12 * abs(cost):
            self._add(_Plane(self._local, weights, constant), np.array([self._helpers]))
        return np.inf if walls else cost

    def _add(self, plane: _Plane, bounded_by: Ints) -> None:
        self._planes.append(plane)
        columns = np.append(np.arange(self._helpers), bounded_by)
        values = np.append(plane.weights @ self._links[plane.rows], -np.ones(len(bounded_by)))
        limit = -plane.constant - plane.weights @ self._offsets[plane.rows]
        self._highs.addRow(-np.inf, limit, len(columns), columns, values)

    def _set_repairing(self, repairing: bool) -> None:
        """Switch between the objective and the sum of the excesses in the rows of no block."""
        self._repairing, count, costs = repairing, len(self._slacks), np.zeros(self._width)
        costs[self._slacks if repairing else [self._helpers - 1, self._helpers]] = 1.0
        self._highs.changeColsCost(self._width, np.arange(self._width), costs)
        upper = np.full(count, np.inf if repairing else 0.0)
        self._highs.changeColsBounds(count, self._slacks, np.zeros(count), upper)

    def _read(self, *, feasible: bool) -> Relaxed:
        program, solution = self._program, self._highs.getSolution()
        members = zip(*(stack.members() for stack in self._stacks), strict=True)
        ladder, rung, weight = map(np.concatenate, members)
        order, prices = np.lexsort((rung, ladder)), np.zeros(len(self._offsets))
        for plane, dual in zip(self._planes, solution.row_dual, strict=True):
            if dual:
                prices[plane.rows] -= dual * plane.weights
        unit = float(program.units[-1])
        return Relaxed(
            feasible,
            Mixture(ladder[order], rung[order], weight[order]),
            self._highs.getObjectiveValue() * (unit if feasible else 1.0),
            np.array(solution.col_value[: self._helpers]) * program.units,
            prices * unit / program.sizes,
        )
