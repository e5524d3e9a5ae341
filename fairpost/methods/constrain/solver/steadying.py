"""Choose rungs by the smooth rows, while the limits are met on the real ones.

At prices p for a program's rows, each ladder takes the rung where the Lagrangian p @ rows is least.
So solve on the smooth ladders for p, and then on the real ones with a cost on each rung of

    p @ gains @ (smooth share - real share)

The real rows' noise cancels from the Lagrangian, and they only set how far along it to go: much as
one level, set by an exact bound, would for thresholds that were fixed in advance.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairpost.methods.constrain.solver.problem import Problem, Solution
from fairpost.methods.constrain.solver.strata import Ladder, Mixture
from fairpost.methods.constrain.solver.terms import Affine
from fairpost.tables.arrays import Floats

TIE = 1e-3  # what the tiebreak counts for, beside the objective
LEVERAGE = 0.35  # rows by which a smoothly chosen threshold still flatters
SHRUNK_ROWS = 40  # in a cell that owes half of its curve to the others

Solve = Callable[[Problem, Mixture | None], Solution]


def can_steady(problem: Problem) -> bool:
    return any(ladder.smooth is not None for ladder in problem.ladders)


def steadied(problem: Problem, near: Solution, solve: Solve, *, guided: bool = True) -> Solution:
    """The best mixture, with the smooth ladders made to agree with the real ones at `near.guide`.

    Its mixture would not do for that, since a real solution still finds what luck is left. Unless
    it is `guided`, the prices of `near` are kept, which saves the smooth solution.
    """
    if not can_steady(problem):
        return solve(problem, near.mixture)
    tie = np.zeros(problem.strata.size)
    if isinstance(problem.tiebreak, Affine):
        scale = max(1, abs(np.nan_to_num(problem.value(near.share))))
        _, slots, gains = problem.tiebreak.line(problem.strata)
        tie[slots] = TIE * scale * gains
    problem, smooth = replace(problem, tiebreak=None), []
    for index, real in enumerate(problem.ladders):
        own = real.smooth or real
        shares = own.shares
        if near.guide:
            rungs, weights = near.guide.of(index)
            shares = shares - weights @ shares[rungs]
            shares[:, : len(real.strata)] += weights @ real.shares[rungs]
        smooth.append(Ladder(own.strata, shares, shares @ tie[own.strata]))
    guide, pull = near.mixture, near.pull
    if guided:
        best = solve(replace(problem, ladders=smooth), near.guide or near.mixture)
        guide, pull = best.mixture, best.pull if best.feasible else pull
    ladders = [
        replace(real, costs=own.costs + _worth(own, pull) - _worth(real, pull))
        for real, own in zip(problem.ladders, smooth, strict=True)
    ]
    return replace(solve(replace(problem, ladders=ladders), guide), guide=guide)


def flattery(solution: Solution) -> Floats:
    """[slots] what to add to a steadied share, for the pull that a row still has on its threshold.

    Each row near a threshold draws it its own way, by its leverage on the curve. Summed over them,
    that is a fixed number of rows times the standardized worth of each stratum at the threshold.
    """
    problem, mixture = solution.problem, solution.mixture
    strata, drift = problem.strata, np.zeros(problem.strata.size)
    for index, rung, weight in zip(mixture.ladder, mixture.rung, mixture.weight, strict=True):
        ladder = problem.ladders[index].smooth
        if ladder is None or not 0 < rung < len(ladder) - 1:
            continue
        mass, rows = strata.mass[ladder.strata], strata.rows[ladder.strata]
        part = (ladder.shares[rung + 1] - ladder.shares[rung - 1]) * mass
        part /= part.sum() or 1.0
        cost = solution.pull[ladder.strata] / mass
        cost -= part @ cost
        if deviation := np.sqrt(part @ cost**2):
            leverage = LEVERAGE * rows.sum() / (rows.sum() + SHRUNK_ROWS)
            drift[ladder.strata] += weight * leverage * part * cost / deviation / rows
    return drift


def _worth(ladder: Ladder, pull: Floats) -> Floats:
    return ladder.shares @ pull[ladder.strata]
