"""From chances that meet the requirements to rules whose real decisions do."""

from dataclasses import replace

import numpy as np

from fairpost.methods.constrain.solver.columns.points import PointShape
from fairpost.methods.constrain.solver.columns.pool import Pool
from fairpost.methods.constrain.solver.family import Optimum, Realized
from fairpost.methods.constrain.solver.optimize import best_pure
from fairpost.methods.constrain.solver.program import NONE, ROUNDING
from fairpost.methods.constrain.solver.relaxation import MANY_LADDERS, TOLERANCE
from fairpost.tables.arrays import Floats

# On a large problem, the search for a policy without a lottery takes longer than all the rest. It
# is then made only if the draws cost this much of the objective.
_UNLUCKY_ROWS, _UNLUCKY_LADDERS = 0.0001, 0.005
_MANY_ROWS = 250_000


def realize(optimum: Optimum) -> tuple[Realized, list[int]]:
    """The rules, and the requirements that their decisions still break.

    The draws can cost more than a lottery gains, so it must beat the best policy without one.
    """
    # Among points, single rules can beat the mixture that was found. They are sought before a miss
    # adds to the pools, and so just as they would be without a key.
    pool = optimum.problem.ladders[0]
    has_points = optimum.lottery and isinstance(pool, Pool) and isinstance(pool.shape, PointShape)
    pure = best_pure(optimum.mixed) if has_points and not optimum.mixed.settled else None
    realized, broken = _aim_inside(optimum)
    if not optimum.lottery or (optimum.mixed.settled and not broken):
        return realized, broken
    problem = optimum.problem
    best, value = problem.value(optimum.mixed.share), problem.value(realized.share)
    bearable = _UNLUCKY_ROWS if problem.strata.rows.sum() > _MANY_ROWS else TOLERANCE
    if len(problem.ladders) > MANY_LADDERS:
        bearable = _UNLUCKY_LADDERS
    # Around another anchor, single rungs can beat the best mixture that was found.
    sure = not (broken or pure) and optimum.mixed.problem.anchor is None
    if sure and value - best <= bearable * max(1, abs(best)):
        return realized, broken
    pure = pure or best_pure(optimum.mixed)
    as_good = not (pure.settled or value < problem.value(pure.share) - TOLERANCE)
    if pure.feasible and (broken or as_good):
        plain, missed = _aim_inside(replace(optimum, chosen=pure, lottery=False))
        if not missed:
            return plain, missed
    return realized, broken


def _aim_inside(optimum: Optimum) -> tuple[Realized, list[int]]:
    """After each miss, tighten by up to a row's worth and, with no cut-off to move, by the miss."""
    family, solution = optimum.family, optimum.chosen
    program = solution.problem.any_policy().unpadded().program()
    aim = program.tightened(solution.problem.padding) if optimum.on_a_sample else program
    strata = solution.problem.strata
    steps = program.gains.largest(1 / strata.by_slot(strata.rows))
    for attempt in range(1, family.attempts + 1):
        realized = replace(optimum.choices.realize(solution.mixture, aim), solution=solution)
        rows = program.evaluate(realized.share)[0]
        broken = program.broken(rows)
        if not broken.size or attempt == family.attempts:
            break
        if family.repairs and len(solution.problem.ladders) > MANY_LADDERS:
            # The few cells that could not mend themselves get room, and the others follow.
            ends = program.links @ program.roomy_helpers(solution.share)
            missed = program.offsets + program.gains @ realized.share + ends
            more: Floats = steps * (missed > ROUNDING * program.sizes)
        else:
            more = np.isin(program.owner, program.owner[broken]) * steps / 2
        if not family.repairs:
            planned = solution.problem.program().evaluate(solution.share)[0]
            more[broken] += rows[broken] - np.minimum(planned[broken], 0)
        more = np.trim_zeros(more * (program.owner != NONE), "b")
        solution = optimum.solve(solution.problem.padded(more))
        if not solution.feasible:
            break
    return realized, np.unique(program.owner[broken]).tolist()
