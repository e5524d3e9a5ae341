"""The linear correction for a 0/1 label, whose predictions are clipped to the range from 0 to 1.

A clipped row does not move with the coefficients, so the moments depend on the solution. The two
are found in turn until they agree.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairpost.methods.regress.solver.linear import (
    FLATTEN,
    LOWER,
    RAISE,
    STRETCH,
    LinearSolution,
    solve,
)
from fairpost.methods.regress.solver.moments import Coefficients, Moments

# The moments in which the rows that a correction clips are held still.
Around = Callable[[Coefficients], Moments]

ROUNDS, RESTARTED_ROUNDS, SETTLED = 20, 4, 1e-5


def despite_clipping(solution: LinearSolution, around: Around, *, restarts: bool) -> LinearSolution:
    """The first way to add error that survives clipping and keeps the order of the scores."""
    starts: list[LinearSolution] = []
    found: list[LinearSolution] = []
    for way in (FLATTEN, STRETCH, RAISE, LOWER):
        start = solution.turned(way)
        if any(np.allclose(start.point, other.point, atol=1e-3) for other in starts):
            continue
        starts.append(start)
        found.append(_settled(start, around, restarts=restarts))
        if found[-1].feasible and (found[-1].coefficients.affine[:, 1] >= -1).all():
            return found[-1]
    return min(found, key=lambda one: (not one.feasible, one.cost))


def _settled(solution: LinearSolution, around: Around, *, restarts: bool) -> LinearSolution:
    """Solve again and again, until the rows that are clipped hardly change the errors."""
    for round_number in range(ROUNDS):
        problem, coefficients = solution.judge.problem, solution.coefficients
        moments = around(coefficients)
        expected, found = (m.errors(coefficients)[0][1] for m in (problem.moments, moments))
        if np.allclose(expected, found, rtol=SETTLED, atol=0):
            break
        stuck = restarts and not solution.feasible and round_number < RESTARTED_ROUNDS
        solution = solve(replace(problem, moments=moments), restarts=stuck, near=coefficients)
    return solution
