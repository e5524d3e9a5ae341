"""From chances that meet the requirements to rules whose real decisions do."""

from dataclasses import replace

import numpy as np

from fairpost.methods.constrain.solver.family import Optimum, Realized
from fairpost.methods.constrain.solver.optimize import best_pure
from fairpost.methods.constrain.solver.program import NONE

_UNLUCKY = 0.005  # of the objective may be lost to the draws before a plain policy is looked for
_NEAR = 0.02  # of the objective may be given up to do without a lottery that cannot be repaired


def realize(optimum: Optimum) -> tuple[Realized, list[int]]:
    """The rules, and the requirements that their decisions still break."""
    realized, broken = _aim_inside(optimum)
    problem = optimum.problem
    best, value = problem.value(optimum.mixed.share), problem.value(realized.share)
    scale = max(1, abs(best))
    # In a small file the draws can cost more than the lottery gains.
    unlucky = optimum.family.repairs and value - best > _UNLUCKY * scale
    if optimum.lottery and (broken or unlucky):
        pure = best_pure(optimum.mixed)
        plain = problem.value(pure.share)
        if pure.feasible and (plain - best <= _NEAR * scale if broken else plain < value):
            return _aim_inside(replace(optimum, chosen=pure, lottery=False))
    return realized, broken


def _aim_inside(optimum: Optimum) -> tuple[Realized, list[int]]:
    """After each miss, tighten by half a row's worth and, with no cut-offs to move, by the miss."""
    family, solution = optimum.family, optimum.chosen
    program = replace(solution.problem.any_policy(), padding=np.zeros(0)).program()
    strata = solution.problem.strata
    steps = program.gains.largest(1 / strata.by_slot(strata.rows))
    for attempt in range(1, family.attempts + 1):
        realized = optimum.choices.realize(solution.mixture, program)
        rows = program.evaluate(realized.share)[0]
        broken = program.broken(rows)
        if not broken.size or attempt == family.attempts:
            break
        more = np.isin(program.owner, program.owner[broken]) * steps / 2
        if not family.repairs:
            planned = solution.problem.program().evaluate(solution.share)[0]
            more[broken] += rows[broken] - np.minimum(planned[broken], 0)
        more = np.trim_zeros(more * (program.owner != NONE), "b")
        solution = optimum.solve(solution.problem.padded(more))
        if not solution.feasible:
            break
    return realized, np.unique(program.owner[broken]).tolist()
