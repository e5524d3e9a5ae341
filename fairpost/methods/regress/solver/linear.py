"""The best linear correction of a score, from its moments.

    minimize    objective + TIE * mse
    subject to  left <= right, for each limit

over the coefficients of `moments.py`. In the first line every squared error carries the
penalty ridge * |slopes|^2; the limits hold for the errors as they are. TIE is small: among
corrections that serve the objective alike, it picks the one that is most accurate overall.

The method of multipliers (`smoothing.py`) finds a local optimum. That is the global one where
the problem is convex, as with max(mse). A gap is not convex, so several starts are tried,
unless the multipliers prove the first the best. `levelling.py` solves the commonest case outright.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.methods.regress.solver.levelling import is_hopeless, levelled
from fairpost.methods.regress.solver.moments import AFFINE, FEATURES, Coefficients, Coordinates
from fairpost.methods.regress.solver.problem import ErrorLimit, LinearProblem
from fairpost.methods.regress.solver.shapes import (
    CONCAVE,
    CONVEX,
    bends,
)
from fairpost.methods.regress.solver.smoothing import Smooth, Smoother, combined, constant
from fairpost.tables.arrays import Floats

TIE = 1e-3
# What a broken limit costs, per unit of its sides, in units of the objective.
PRICE = 1e4
# Limits are aimed at from this far inside, relative to their sides.
MARGIN = 1e-7
# Ways to add error to a cell. The first two add no bias.
STRETCH, FLATTEN, RAISE, LOWER = (0, 1), (0, -1), (1, 0), (-1, 0)
EXACT = 1e12  # a stiffness that leaves no rounding
ROUNDING = 1e-11
FLAT_SLOPE = 1e-10
ENDLESS = 1e9
NEGLIGIBLE = 1e-2  # of the multiplier that breaks ties
HOPELESS = 1e-2  # an excess whose price is a hundred times the objective
STIFFNESSES = np.minimum(3.0 ** np.arange(2, 22), 1e5)
NUDGE = 0.1  # per unit of a broken limit
RADII = (1, 3, 2, 5, 1, 3, 8, 0.5)  # of the restarts from the best fit, two for each
RESTART_BUDGET = 200  # restarts times coordinates


@frozen
class LinearSolution:
    judge: "_Cost"  # with the multipliers that the descent ended on
    point: Floats

    @cached_property
    def coefficients(self) -> Coefficients:
        return self.judge.coordinates.coefficients(self.point)

    @cached_property
    def cost(self) -> float:
        with np.errstate(all="ignore"):
            return self.judge(self.point)[0]

    @cached_property
    def excess(self) -> float:
        """Over the limit that is broken most, relative to its sides; 0 if none is."""
        return max([0.0, *self._excesses])

    @cached_property
    def _excesses(self) -> list[float]:
        sums = self.judge.problem.moments.errors(self.coefficients)[0]
        return [float(excess(sums)[0].max()) for excess in self.judge.excesses]

    @property
    def broken(self) -> list[ErrorLimit]:
        limits = zip(self.judge.problem.limits, self._excesses, strict=True)
        return [limit for limit, excess in limits if not excess < 2 * MARGIN]

    @cached_property
    def is_global(self) -> bool:
        """Whether the Lagrangian is convex here, so that no other start can do better.

        The cost is then a lower bound on the objective of any point that meets the limits.
        """
        problem = self.judge.problem
        sides = [(problem.objective, CONVEX)]
        for limit in problem.limits:
            sides += [(limit.left, CONVEX)]
            if not isinstance(limit.right, np.ndarray):
                sides += [(limit.right, CONCAVE)]
        by_square = self.multipliers[1]
        noise = NEGLIGIBLE * self.judge.tie + MARGIN * by_square.max()
        return (
            all(bends(term, way, problem.tallied.tally.mass) for term, way in sides)
            and bool((by_square >= -noise).all())
            and (self.feasible or self.excess > HOPELESS)
        )

    @property
    def feasible(self) -> bool:
        return self.excess < 2 * MARGIN

    @property
    def mse(self) -> float:
        moments = self.judge.problem.moments
        return float(moments.errors(self.coefficients)[0][1].sum() / moments.weights.sum())

    @property
    def multipliers(self) -> Floats:
        """[2, entries]: what a unit more of each entry's error, or squared error, would cost."""
        sums = self.judge.problem.moments.errors(self.coefficients)[0]
        return self.judge.of_sums(sums, self.coefficients.slopes)[1]

    def turned(self, way: tuple[int, int]) -> "LinearSolution":
        """Where all ways to add error to a cell are equally good, add it in this one."""
        best_fit, kept = self.judge.coordinates.least_squares(), self
        for shift in range(0, 2 * len(self.coefficients.affine), 2):
            cell, point = slice(shift, shift + 2), kept.point.copy()
            distance = np.linalg.norm(point[cell] - best_fit[cell])
            point[cell] = best_fit[cell] + np.multiply(way, distance)
            if np.allclose(point[cell], kept.point[cell], rtol=0, atol=ROUNDING):
                continue
            other = LinearSolution(self.judge, point)
            if other.cost <= kept.cost + ROUNDING and other.excess <= kept.excess + ROUNDING:
                kept = other
        return kept


def solve(
    problem: LinearProblem, *, restarts: bool, near: Coefficients | None = None
) -> LinearSolution:
    """The optimum that the best fit, or else `near`, leads to; or a better one from `restarts`."""
    coordinates = Coordinates.of(problem.moments, problem.ridge, problem.pooled)
    best_fit = coordinates.least_squares()
    steps = np.random.default_rng(0).standard_normal((len(RADII), len(best_fit)))
    steps /= np.sqrt(2 + len(coordinates.slopes))
    new_cost = partial(_Cost, problem, coordinates, probe=best_fit + steps[0] / 2)
    start = coordinates.point(near) if near else best_fit
    if problem.limits and (point := levelled(problem, coordinates, start)) is not None:
        found = LinearSolution(new_cost().stiffened(EXACT), point)
        if all(is_hopeless(limit, problem) for limit in found.broken):
            return found
    if not (near or restarts):
        # As when each group has cells of its own.
        resting = LinearSolution(new_cost().stiffened(EXACT), best_fit)
        if resting.feasible and np.abs(resting.judge(best_fit)[1]).max() < FLAT_SLOPE:
            return resting
    best = _descend(new_cost(), start, STIFFNESSES)
    further = [sign * step for step in (RADII * steps.T).T for sign in (1, -1)]
    for step in further[: RESTART_BUDGET // len(best_fit) if restarts else 0]:
        if best.is_global:
            break
        # Stiff from the outset, or every start would slide back into the same basin.
        other = _descend(new_cost(), best_fit + step, STIFFNESSES[3:])
        if (not other.feasible, other.cost + 1e-5) < (not best.feasible, best.cost):
            best = other
    if not best.cost > -ENDLESS:
        raise FairpostError("the objective improves without end. Bound it with --require.")
    return best


class _Cost:
    """The objective plus the price of broken limits, each in its size at the probe."""

    def __init__(self, problem: LinearProblem, coordinates: Coordinates, probe: Floats) -> None:
        self.problem, self.coordinates = problem, coordinates
        self.smoother = Smoother(problem.tallied.tally, problem.examples)
        self._sums = problem.moments.errors(coordinates.coefficients(probe))[0]
        self.objective = self.smoother.of(problem.objective)
        self.unit = self._size(self.objective)
        self.excesses = [self._excess(limit) for limit in problem.limits]
        self.penalties = [self._penalty(excess) for excess in self.excesses]
        self.tie = TIE / (self._sums[1].sum() or 1.0)

    def stiffened(self, stiffness: float) -> "_Cost":
        for kink in self.smoother.kinks:
            kink.stiffness = stiffness
        return self

    def _size(self, *functions: Smooth) -> float:
        return max(float(np.abs(function(self._sums)[0]).mean()) for function in functions) or 1.0

    def _excess(self, limit: ErrorLimit) -> Smooth:
        left, bound = self.smoother.of(limit.left), limit.right
        right = constant(bound) if isinstance(bound, np.ndarray) else self.smoother.of(bound)
        unit = self._size(left, right)
        return combined(lambda a, b: (a + limit.margin - b) / unit + MARGIN, left, right)

    def _penalty(self, excess: Smooth) -> Smooth:
        count = len(excess(self._sums)[0])
        kink = self.smoother.largest([excess, constant(np.zeros(count))], np.arange(count))
        kink.unit, kink.anchor = PRICE, np.repeat([0.0, 1.0], count)
        return kink

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        moments = self.problem.moments
        coefficients = self.coordinates.coefficients(point)
        sums, derivatives = moments.errors(coefficients)
        cost, slope, by_ridge = self.of_sums(sums, coefficients.slopes)
        by_terms = np.einsum("se,set->et", slope, derivatives)
        return cost, self.coordinates.gradient(
            moments.by_cell(by_terms[:, AFFINE]), by_terms[:, FEATURES].sum(axis=0) + by_ridge
        )

    def of_sums(self, sums: Floats, slopes: Floats) -> tuple[float, Floats, Floats]:
        """The cost, its derivative by the sums, and that of the ridge by the features' slopes."""
        moments, ridge = self.problem.moments, self.problem.ridge
        penalized = sums.copy()
        penalized[1] += ridge * (slopes @ slopes) * moments.weights
        value, pullback = self.objective(penalized)
        cost = value[0] / self.unit + self.tie * penalized[1].sum()
        slope = pullback(np.array([1 / self.unit]))
        slope[1] += self.tie
        by_ridge = 2 * ridge * (slope[1] @ moments.weights) * slopes
        for penalty in self.penalties:
            values, pullback = penalty(sums)
            cost += PRICE * values.sum()
            slope += pullback(np.full(len(values), PRICE))
        return cost, slope, by_ridge


def _descend(cost: _Cost, point: Floats, stiffnesses: Floats) -> LinearSolution:
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    kinks = cost.stiffened(stiffnesses[0]).smoother.kinks
    options: Any = {"maxiter": 500, "maxcor": 20, "maxls": 50, "ftol": 1e-15, "gtol": FLAT_SLOPE}
    # On matrices this small, threads only wait for each other.
    with threadpool_limits(1), np.errstate(all="ignore"):
        for stiffness in stiffnesses[1:]:
            # At its best fit a cell's error has no slope, so a descent alone could not leave it.
            point = point + NUDGE * min(LinearSolution(cost, point).excess, 1)
            point = minimize(cost, point, jac=True, method="L-BFGS-B", options=options).x
            cost(point)  # the kinks remember their last choice, which must be this point's
            slacks = [k.tighten(stiffness) * (PRICE if k in cost.penalties else 1) for k in kinks]
            if max(slacks, default=0) < MARGIN / 10:
                break
    return LinearSolution(cost, point)


def without_harm(problem: LinearProblem, coefficients: Coefficients) -> Coefficients:
    """As much of a correction as leaves no group worse off, where the solver fell just short.

    The problem's limits must all be those of `LinearProblem.sparing`. A group's error is convex,
    so it is no worse anywhere between no correction and a safe one.
    """
    if not problem.limits:
        return coefficients
    smoother = Smoother(problem.tallied.tally, problem.examples)
    spared = [smoother.of(limit.left) for limit in problem.limits]

    def errors(correction: Coefficients) -> Floats:
        sums = problem.moments.errors(correction)[0]
        return np.concatenate([mse(sums)[0] for mse in spared])

    allowed = errors(coefficients.scaled(0)) * (1 + ROUNDING)
    smaller = (coefficients.scaled(share) for share in (1, 0.9999, 0.999, 0.99, 0.9, 0.5, 0.1, 0))
    return next(correction for correction in smaller if (errors(correction) <= allowed).all())
