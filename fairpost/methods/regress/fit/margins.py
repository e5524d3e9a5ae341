"""Move the linear method's limits inward until all hold on new rows, or as far as is sensible.

Margins depend on the policy, so they are found by turns: solve, measure the risk, move the limits.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.regress.fit.result import SHORT_WORTH, WHOLE_WORTH, costs_under
from fairpost.methods.regress.gather.moments import CellMoments
from fairpost.methods.regress.solver.clipping import despite_clipping
from fairpost.methods.regress.solver.linear import STRETCH, LinearSolution, solve
from fairpost.methods.regress.solver.optimism import left_out
from fairpost.methods.regress.solver.problem import ErrorLimit, ordered
from fairpost.methods.regress.solver.risk import ErrorRisk
from fairpost.metrics.binding import bind
from fairpost.metrics.labelled_tally import BEFORE
from fairpost.tables.arrays import Floats

ROUNDS, HALVINGS = 5, 4
NEARLY = 0.98  # of the way to a figure's best value leaves the solver some room
AHEAD = 1.02  # a margin that had to grow will do so again


def risk_of(gathered: CellMoments, solution: LinearSolution) -> ErrorRisk:
    """How likely the solution is to break each requirement on new rows. It takes a pass."""
    tallied, entries = gathered.in_buckets(solution.coefficients)
    return ErrorRisk.of(gathered.task.requirements, tallied, left_out(solution, tallied, entries))


def with_margins(
    gathered: CellMoments, exact: LinearSolution, aim: float
) -> tuple[LinearSolution, ErrorRisk]:
    """The best solution that holds with the chance `aim`, or else the one to settle for."""
    search = _Search(gathered, exact, gathered.task.run.options.may_settle)
    solution, risk = exact, risk_of(gathered, exact)
    room, asked = search.room(), np.zeros(len(risk.slack))
    for attempt in range(ROUNDS):
        margins = np.minimum(risk.margins(aim) * (AHEAD if attempt else 1), room)
        if risk.failing <= 1 - aim or np.all(margins <= 1.001 * asked):
            break
        asked = np.maximum(margins, asked)
        if (found := search.whole(asked, solution)) is None:
            return search.settle(asked) if search.may_settle else (solution, risk)
        solution, risk = found, risk_of(gathered, found)
    return solution, risk


@frozen
class _Search:
    gathered: CellMoments
    start: LinearSolution  # from which costs count
    may_settle: bool

    def room(self) -> Floats:
        """[requirements]: the margin that takes a figure to its best: a gap of 0, a ratio of 1."""
        tallied, room = self.gathered.problem.tallied, []
        for requirement in self.gathered.task.requirements:
            small, large = (bind(side, tallied, decision=BEFORE) for side in ordered(requirement))
            room.append(large.span[1] - small.span[0])
        return NEARLY * np.array(room).clip(0)

    def whole(self, margins: Floats, near: LinearSolution) -> LinearSolution | None:
        """The groups are spared, as with any limit, unless that leaves no solution."""
        limits = near.judge.problem.limits
        found = self._solve(limits, margins, near)
        if not found.feasible and len(limits) > len(margins):
            found = self._solve(limits[: len(margins)], margins, near)
        return self._finished(found) if self._is_sound(found, WHOLE_WORTH) else None

    def settle(self, margins: Floats) -> tuple[LinearSolution, ErrorRisk]:
        """The whole margins that can be had, and as much of the others as is cheap."""
        start, kept = self._without_stuck(margins)
        rest = replace(self, start=start)
        found, reach = rest._part_way(kept, margins, WHOLE_WORTH)
        if not rest._is_sound(found, SHORT_WORTH):
            found, _ = rest._part_way(kept, reach, SHORT_WORTH)
        if found is not start:
            found = self._finished(found) or start
        return found, replace(risk_of(self.gathered, found), reach=reach)

    def _without_stuck(self, margins: Floats) -> tuple[LinearSolution, Floats]:
        """A limit that cannot move is not to hold back the others."""
        if len(margins) > 1:
            tried = self._solve(
                self.start.judge.problem.limits[: len(margins)], margins, self.start
            )
            stuck = [any(own is x for x in tried.broken) for own in tried.judge.problem.limits]
            kept = np.where(stuck, 0, margins)
            if any(stuck) and kept.any() and (found := self.whole(kept, self.start)):
                return found, kept
        return self.start, np.zeros_like(margins)

    def _part_way(self, low: Floats, high: Floats, worth: float) -> tuple[LinearSolution, Floats]:
        """The widest margins from `low`, which the start has, toward `high`."""
        best = self.start
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            found = self._solve(self.start.judge.problem.limits, middle, best)
            sound = self._is_sound(found, worth)
            low, high, best = (middle, high, found) if sound else (low, middle, best)
        return best, low

    def _solve(
        self, limits: Sequence[ErrorLimit], margins: Floats, near: LinearSolution
    ) -> LinearSolution:
        moved = [replace(limit, margin=m) for limit, m in zip(limits, margins, strict=False)]
        problem = replace(near.judge.problem, limits=[*moved, *limits[len(moved) :]])
        return solve(problem, restarts=False, near=near.coefficients)

    def _finished(self, found: LinearSolution) -> LinearSolution | None:
        """Clipping takes passes, so it is allowed for only in a solution that is to be kept."""
        if not self.gathered.task.clip:
            return found.turned(STRETCH)
        found = despite_clipping(found, self.gathered.around, restarts=False)
        return found if found.feasible else None

    def _is_sound(self, found: LinearSolution, worth: float) -> bool:
        if not (found.feasible and self.may_settle):
            return found.feasible
        return costs_under(found.mse, self.start.mse, self.gathered.problem.tallied, worth)
