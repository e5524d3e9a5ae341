"""What requirements cost, and when they cannot all be met, which ones clash and by how much."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations, islice

from fairpost.methods.constrain.solver.family import Optimum
from fairpost.methods.constrain.solver.optimize import NODES, best_mixture
from fairpost.methods.constrain.solver.problem import Problem, Solution
from fairpost.methods.constrain.solver.program import NONE
from fairpost.methods.constrain.solver.relaxation import MANY_LADDERS

MAX_SUBSETS = 100
HALVINGS = 11
DOUBLINGS = 30


def _keeping(problem: Problem, indices: Iterable[int]) -> Problem:
    return replace(problem, requirements=tuple(problem.requirements[i] for i in indices))


def _without(problem: Problem, index: int) -> Problem:
    return _keeping(problem, (i for i in range(len(problem.requirements)) if i != index))


def _feasible(optimum: Optimum, problem: Problem) -> bool:
    # Margins depend on the policy, and so on the objective.
    asked = problem if problem.takes_margins else problem.any_policy()
    return optimum.solve(asked, NODES // 10).feasible


def binding(solution: Solution) -> list[int]:
    """The requirements on whose limits a solution sits."""
    program = solution.problem.program()
    tight = program.evaluate(solution.share)[0] > -1e-7 * program.sizes
    return sorted(set(program.owner[tight & (program.defines == NONE)].tolist()) - {NONE})


def prices(optimum: Optimum, index: int, slack: float) -> list[float]:
    """What the best mixture gains if a requirement is loosened by `slack`, and if it is dropped."""
    problem, mixed = optimum.problem, optimum.mixed
    # A large program keeps the margins that it has, which take several solutions to find.
    padded = mixed.problem if len(problem.ladders) > MANY_LADDERS else problem
    others = padded.loosened(index, slack), _without(problem, index)
    values = (problem.value(best_mixture(other, mixed.mixture).share) for other in others)
    return [max(problem.value(mixed.share) - value, 0.0) for value in values]


def smallest_conflict(optimum: Optimum) -> list[int]:
    """The fewest requirements that cannot be met together.

    With too many subsets to try, a set from which none can be dropped.
    """
    problem = optimum.problem
    conflict = list(range(len(problem.requirements)))
    for index in reversed(range(len(conflict))):
        others = [other for other in conflict if other != index]
        if others and not _feasible(optimum, _keeping(problem, others)):
            conflict = others
    smaller = (
        list(subset)
        for size in range(1, len(conflict))
        for subset in combinations(range(len(problem.requirements)), size)
    )
    for subset in islice(smaller, MAX_SUBSETS):
        if not _feasible(optimum, _keeping(problem, subset)):
            return subset
    return conflict


def nearest_limit(
    optimum: Optimum, conflict: list[int], index: int, step: float
) -> tuple[float | None, bool]:
    """How far one requirement must give, and whether another conflict would then remain."""
    problem = optimum.problem
    slack = _least_slack(optimum, problem, index, step)
    if slack is not None or len(conflict) == len(problem.requirements):
        return slack, False
    return _least_slack(optimum, _keeping(problem, conflict), conflict.index(index), step), True


def _least_slack(optimum: Optimum, problem: Problem, index: int, first: float) -> float | None:
    """How far one limit must give for all to be met; None if that alone is not enough."""
    if not _feasible(optimum, _without(problem, index)):
        return None
    low, high = 0.0, first
    for _ in range(DOUBLINGS):
        if _feasible(optimum, problem.loosened(index, high)):
            break
        low, high = high, 2 * high
    else:
        return None
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        if _feasible(optimum, problem.loosened(index, middle)):
            high = middle
        else:
            low = middle
    return high
