"""The sampling error of each row of a program, and margins that cover it.

A row is a weighted sum of statistics, so its variance follows from each data row's influence on it
(the delta method). Statistics that share data rows, such as one group's rate and everyone's, are
thereby correlated as they should be.
"""

from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from fairpost.methods.constrain.solver.problem import Problem, Solution
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.strata import Mixture, Strata
from fairpost.methods.constrain.solver.terms import Affine
from fairpost.tables.arrays import Floats, Ints

ROUNDS = 6


def with_margins(
    problem: Problem, solve: Callable[[Problem, Mixture | None], Solution], start: Mixture | None
) -> Solution:
    """Solve until the margins, which depend on the policy, cover the policy that they lead to."""
    bare = replace(problem, confidence=None)
    solution = solve(bare, start)
    if problem.confidence is None:
        return solution
    program, given = problem.program(), np.zeros(0)
    owners = [index for index, limit in enumerate(problem.requirements) if limit.on_new_rows]
    stated = np.flatnonzero(np.isin(program.owner, owners))
    for attempt in range(ROUNDS):
        needed = _margins(program, stated, problem.strata, solution.share, problem.confidence)
        if not solution.feasible or (attempt > 1 and np.all(needed <= given)):
            break
        given = np.maximum(1.01 * needed, given if attempt > 1 else 0)
        solution = replace(solve(bare.padded(given), solution.mixture), exact=False)
    return solution


def standard_error(piece: Affine, strata: Strata, share: Floats, z: float) -> float:
    """As in Wilson's interval, z rows' worth is added, so that a rate of 0 or 1 is not certain."""
    influence = np.zeros((strata.decisions, len(strata)))  # of a unit of mass, by its decision
    for statistic, weight in piece.statistics():
        centre = statistic.value(strata, share)
        if statistic.denominator is None:
            influence[:, statistic.strata] += weight * statistic.numerator
            influence -= weight * centre / strata.mass.sum()
        else:
            deviation = statistic.numerator - centre * statistic.denominator
            influence[:, statistic.strata] += weight * deviation / statistic.divisor(strata)
    influence *= strata.mass / strata.rows
    variance = strata.rows @ (strata.chances(share) * influence**2).sum(axis=0)
    step = np.ptp(influence, axis=0).max()
    return float(np.sqrt(variance + (z * step) ** 2))


def _margins(
    program: Program, stated: Ints, strata: Strata, share: Floats, confidence: float
) -> Floats:
    """Margins within which all the `stated` rows stay together, by Bonferroni's inequality."""
    uncertain = [row for row in stated if any(program.pieces[row].statistics())]
    z = NormalDist().inv_cdf(1 - (1 - confidence) / max(len(uncertain), 1))
    result = np.zeros(stated.max(initial=-1) + 1)
    for row in uncertain:
        result[row] = max(z, 0) * standard_error(program.pieces[row], strata, share, z)
    return result
