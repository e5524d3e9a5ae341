"""The best mixture of rungs: a linear program solved by HiGHS, with column generation.

    minimize    the objective + sum of weight * cost
    subject to  the program's rows;  share = sum of weight * rung;  each ladder's weights sum to 1

Few of the rungs ever matter, so the solver starts with a handful. The dual values then name each
ladder's most promising rung, until none would help: the optimum is that over all the rungs. The
simplex method ends on a vertex, which mixes at most one more rung for each binding row.
"""

from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.methods.constrain.solver.strata import Ladder, Mixture
from fairpost.tables.arrays import Floats, Ints

TOLERANCE = 1e-9
FIRST_RUNGS = 5
WIDE_SLOTS = 100
MANY_LADDERS = 100
_DEVEX = 1


@frozen
class Relaxed:
    feasible: bool  # if not, the mixture is the one that breaks the rows least
    mixture: Mixture
    objective: float
    helpers: Floats  # [helpers]
    prices: Floats  # [rows] what the objective would gain from a unit of slack in each row


def new_highs() -> Any:
    import highspy

    highs = highspy.Highs()
    for name, setting in [
        ("output_flag", False),
        ("presolve", "off"),
        ("solver", "simplex"),
        ("primal_feasibility_tolerance", TOLERANCE),
        ("dual_feasibility_tolerance", TOLERANCE),
    ]:
        highs.setOptionValue(name, setting)
    return highs


class Relaxation:
    """One program, to be solved again and again on narrower ranges of the same ladders."""

    def __init__(self, program: Program, ladders: list[Ladder], start: Mixture | None) -> None:
        import highspy

        self._statuses = highspy.HighsModelStatus
        self._highs = new_highs()
        if len(ladders) > MANY_LADDERS:
            # Most rows then touch one ladder: presolve removes many, and a pivot is cheap.
            self._highs.setOptionValue("presolve", "on")
            self._highs.setOptionValue("simplex_dual_edge_weight_strategy", _DEVEX)
        self._program, self._ladders = program, ladders
        self._columns: dict[tuple[int, int], float] = {}  # (ladder, rung): cost, in column order
        self._repairing = False
        # Rungs with more slots than the program has rows enter those rows directly, with no shares.
        rows, slots = program.gains.shape
        self._direct = slots > max(rows, WIDE_SLOTS) * len(ladders)
        self._shape = rows, 0 if self._direct else slots
        self._add_program()
        first = [
            (index, (len(ladder) - 1) * step // (FIRST_RUNGS - 1))
            for index, ladder in enumerate(ladders)
            for step in range(FIRST_RUNGS)
        ]
        if start is not None:
            first += zip(start.ladder.tolist(), start.rung.tolist(), strict=True)
        self._add_rungs(first)

    def solve(self, ranges: Ints | None = None) -> Relaxed:
        """Solve with each ladder kept to its range: [ladders, 2], first and past the last."""
        if ranges is not None:
            self._restrict(ranges)
        feasible = self._generate(ranges)
        if not feasible:
            self._set_repairing(True)
            if not self._generate(ranges):
                raise ArithmeticError("HiGHS could not solve a program that has a solution")
            nearest = self._read(feasible=False)
            self._set_repairing(False)
            if nearest.objective > TOLERANCE or not self._generate(ranges):
                return nearest
        return self._read(feasible=True)

    def _add_program(self) -> None:
        """Columns: shares, helpers, slacks. Rows: the program's, one a stratum, one a ladder."""
        program = self._program
        (rows, strata), helpers = self._shape, program.links.shape[1]
        soft = np.flatnonzero(program.defines == NONE)
        self._free = strata + helpers
        self._slacks = np.arange(self._free, self._free + len(soft))
        self._unit = float(program.units[-1])
        infinite, ones = np.full(self._free, np.inf), np.ones(len(self._ladders))
        self._highs.addVars(self._free, -infinite, infinite)
        self._highs.changeColCost(self._free - 1, 1.0)
        gains, (linked, helper) = program.gains, np.nonzero(program.links)
        kept = slice(0 if self._direct else None)
        row = np.concatenate([gains.row[kept], linked, rows + np.arange(strata)])
        column = np.concatenate([gains.column[kept], strata + helper, np.arange(strata)])
        links = (program.links * program.units)[linked, helper]
        value = np.concatenate([gains.value[kept], links, -np.ones(strata)])
        value /= np.append(program.sizes, np.ones(strata))[row]
        order = np.argsort(row, kind="stable")
        self._highs.addRows(
            rows + strata + len(ones),
            np.concatenate([np.full(rows, -np.inf), np.zeros(strata), ones]),
            np.concatenate([-program.offsets / program.sizes, np.zeros(strata), ones]),
            len(row),
            np.searchsorted(row[order], np.arange(rows + strata + len(ones))),
            column[order],
            value[order],
        )
        count, zeros = len(soft), np.zeros(len(soft))
        self._highs.addCols(count, zeros, zeros, zeros, count, np.arange(count), soft, zeros - 1)

    def _add_rungs(self, rungs: list[tuple[int, int]]) -> bool:
        new = [pair for pair in dict.fromkeys(rungs) if pair not in self._columns]
        if not new:
            return False
        rows, strata = self._shape
        indices, values = list[Ints](), list[Floats]()
        for index, rung in new:
            ladder = self._ladders[index]
            self._columns[index, rung] = ladder.costs[rung] / self._unit
            if self._direct:
                share = np.zeros(self._program.gains.shape[1])
                share[ladder.strata] = ladder.shares[rung]
                indices.append(np.arange(rows))
                values.append(self._program.gains @ share / self._program.sizes)
            else:
                indices.append(rows + ladder.strata)
                values.append(ladder.shares[rung])
        # Each column ends with a 1 in its ladder's row.
        ends = np.cumsum(list(map(len, indices)))
        starts = np.append(0, ends + np.arange(1, len(new) + 1))
        self._highs.addCols(
            len(new),
            np.array([0.0 if self._repairing else self._columns[pair] for pair in new]),
            np.zeros(len(new)),
            np.full(len(new), np.inf),
            starts[-1],
            starts[:-1],
            np.insert(np.concatenate(indices), ends, [rows + strata + index for index, _ in new]),
            np.insert(np.concatenate(values), ends, 1.0),
        )
        return True

    def _rung_columns(self) -> Ints:
        return self._free + len(self._slacks) + np.arange(len(self._columns))

    def _restrict(self, ranges: Ints) -> None:
        self._add_rungs(list(enumerate(ranges[:, 0].tolist())))
        ladder, rung = np.array(list(self._columns)).T
        allowed = (ranges[ladder, 0] <= rung) & (rung < ranges[ladder, 1])
        self._highs.changeColsBounds(
            len(rung), self._rung_columns(), np.zeros(len(rung)), np.where(allowed, np.inf, 0.0)
        )

    def _set_repairing(self, repairing: bool) -> None:
        """Switch between the objective and the sum of the rows' excesses."""
        self._repairing = repairing
        count = len(self._slacks)
        upper = np.full(count, np.inf if repairing else 0.0)
        self._highs.changeColsBounds(count, self._slacks, np.zeros(count), upper)
        columns = np.concatenate([[self._free - 1], self._slacks, self._rung_columns()])
        costs = np.concatenate([[1.0], np.zeros(count), list(self._columns.values())])
        if repairing:
            costs = np.isin(columns, self._slacks).astype(float)
        self._highs.changeColsCost(len(columns), columns, costs)

    def _run(self) -> bool:
        self._highs.run()
        if self._highs.getModelStatus() not in (
            self._statuses.kOptimal,
            self._statuses.kInfeasible,
        ):
            # A basis carried over many changes can go bad, so start afresh.
            self._highs.clearSolver()
            self._highs.run()
        return bool(self._highs.getModelStatus() == self._statuses.kOptimal)

    def _generate(self, ranges: Ints | None) -> bool:
        """Add rungs until none helps. False if those at hand cannot meet the rows."""
        rows, strata = self._shape
        while True:
            if not self._run():
                return False
            prices, duals, bars = np.split(
                self._highs.getSolution().row_dual, [rows, rows + strata]
            )
            if self._direct:
                duals = self._program.gains.T @ (prices / self._program.sizes)
            promising = []
            for index, ladder in enumerate(self._ladders):
                if ranges is None:
                    ladder.grow(duals[ladder.strata], needed=self._repairing)
                low, high = (0, len(ladder)) if ranges is None else ranges[index].tolist()
                gain = ladder.shares[low:high] @ duals[ladder.strata]
                if not self._repairing:
                    gain -= ladder.costs[low:high] / self._unit
                best = int(gain.argmax())
                if gain[best] + bars[index] > TOLERANCE:
                    promising.append((index, low + best))
            if not self._add_rungs(promising):
                return True

    def _read(self, *, feasible: bool) -> Relaxed:
        rows, strata = self._shape
        solution = self._highs.getSolution()
        values = np.array(solution.col_value)
        weight = values[self._rung_columns()]
        ladder, rung = np.array(list(self._columns)).T
        used = np.flatnonzero(weight > 10 * TOLERANCE)
        used = used[np.lexsort((rung[used], ladder[used]))]
        totals = np.bincount(ladder[used], weight[used])
        return Relaxed(
            feasible,
            Mixture(ladder[used], rung[used], weight[used] / totals[ladder[used]]),
            self._highs.getObjectiveValue() * (self._unit if feasible else 1.0),
            values[strata : self._free] * self._program.units,
            -np.array(solution.row_dual)[:rows] * self._unit / self._program.sizes,
        )
