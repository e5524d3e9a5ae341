"""The optimum in closed form, where each group has a line of its own and a gap in mse is limited.

No group can do better than its best fit, so the highest of those stays. The limit then puts a floor
under every group's mse, and those below it get just enough error added. Each mse is now as low as
the limit lets it be, which suits any objective that rises with them.
"""

import numpy as np

from fairpost.methods.regress.solver.moments import AFFINE, ERROR, ONE, Coordinates
from fairpost.methods.regress.solver.problem import ErrorLimit, LinearProblem
from fairpost.methods.regress.solver.shapes import power_of_mse, rises, spread_limited
from fairpost.methods.regress.solver.smoothing import Smoother, moves
from fairpost.metrics.terms import Rate, Term, walk
from fairpost.tables.arrays import Floats

_INSIDE = 1e-6  # of the highest value is left to spare


def levelled(problem: LinearProblem, coordinates: Coordinates, toward: Floats) -> Floats | None:
    """The point, if the problem has this form. It passes over limits of any other kind.

    Error is added along the way from the best fit `toward` another point, or else by stretching.
    """
    moments, best_fit = problem.moments, coordinates.least_squares()
    if len(coordinates.slopes) or not _only_rises(problem.objective, problem):
        return None
    squares = moments.by_cell(moments.errors(coordinates.coefficients(best_fit))[0][1])
    if (lifts := _lifts(problem, squares)) is None:
        return None
    # A unit step adds the model's mse to a cell's, in any way in which its line can move.
    movable = np.abs(coordinates.affine).sum(axis=1) > 0
    ways = (toward - best_fit).reshape(-1, 2) * movable
    plain = np.where(movable[:, 1:], [0, 1], [1, 0])
    ways = np.where(np.linalg.norm(ways, axis=1, keepdims=True) > _INSIDE, ways, plain)
    distance = np.sqrt(lifts) / coordinates.unit
    return np.asarray(best_fit + (ways.T * distance / np.linalg.norm(ways, axis=1)).T.ravel())


def is_out_of_reach(problem: LinearProblem, part: float) -> bool:
    """Whether a limit on a gap lifts some group past a fixed cap, whatever the features' slopes.

    No cell does better than with slopes of its own or, if clipping helps, than this `part` of that.
    """
    moments = problem.moments
    products = moments.by_cell(moments.products)
    free = slice(AFFINE.start, None)
    with_error = products[:, ERROR, free]
    inverse = np.linalg.pinv(products[:, free, free], hermitian=True)
    explained = np.einsum("ci,cij,cj->c", with_error, inverse, with_error)
    squares = part * (products[:, ERROR, ERROR] - explained).clip(0)
    if (lifts := _lifts(problem, squares)) is None:
        return False
    mse = squares / products[:, ONE, ONE].clip(1e-300) + lifts
    sums = np.tile(mse[moments.cells] * moments.weights, (2, 1))
    smoother = Smoother(problem.tallied.tally, problem.examples)
    for limit in problem.limits:
        if isinstance(limit.right, np.ndarray) and power_of_mse(limit.left):
            is_broken = (smoother.of(limit.left)(sums)[0] > limit.right * (1 + _INSIDE)).any()
            if is_broken and _is_of_cells(limit.left, problem):
                return True
    return False


def _lifts(problem: LinearProblem, squares: Floats) -> Floats | None:
    """[cells] the mse to add to these squared errors; None unless each group is a whole cell."""
    moments, lifts = problem.moments, np.zeros(len(squares))
    spreads = list(filter(None, map(spread_limited, problem.limits)))
    if len(spreads) != 1:
        return None if spreads else lifts
    ((spread, power, bound),) = spreads
    groups = spread.groups.take(problem.examples)
    cell_of = np.zeros(len(groups), np.intp)
    cell_of[groups.parts] = moments.cells[groups.entries]
    is_own = (cell_of[groups.parts] == moments.cells[groups.entries]).all()
    if not (is_own and _is_of_cells(spread, problem)) or bound <= 0:
        return None
    mse = squares[cell_of] / groups.total(moments.weights)
    highest = mse.max() ** power
    floor = highest - bound if spread.operator == "gap" else highest * bound
    floor = np.clip(floor + _INSIDE * highest, 0, highest) ** (1 / power)
    lifts[cell_of] = (floor - mse).clip(0)
    return lifts


def is_hopeless(limit: ErrorLimit, problem: LinearProblem) -> bool:
    """Whether every point breaks this limit if the levelled one does."""
    is_fixed = isinstance(limit.right, np.ndarray) or not moves(limit.right)
    return bool(spread_limited(limit)) or (is_fixed and _only_rises(limit.left, problem))


def _only_rises(term: Term, problem: LinearProblem) -> bool:
    """Whether no cell can lower it by leaving its best fit, as it could for a part of its rows."""
    return rises(term) and _is_of_cells(term, problem)


def _is_of_cells(term: Term, problem: LinearProblem) -> bool:
    """Whether each of its means takes a cell wholly or not at all."""
    moments = problem.moments
    whole = moments.by_cell(moments.weights)
    for leaf in walk(term):
        if isinstance(leaf, Rate):
            scope = leaf.scope.take(problem.examples)
            pairs = scope.parts * len(whole) + moments.cells[scope.entries]
            pairs, place = np.unique(pairs, return_inverse=True)
            taken = np.bincount(place, scope.weights * moments.weights[scope.entries])
            if not np.allclose(taken, whole[pairs % len(whole)], rtol=1e-12, atol=0):
                return False
    return True
