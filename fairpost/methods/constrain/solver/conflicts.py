"""What requirements cost, and when they cannot all be met, which ones clash and by how much."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.problem import Problem
from fairpost.methods.constrain.solver.terms import Affine

MAX_SUBSETS = 100
HALVINGS = 11
DOUBLINGS = 30

Feasible = Callable[[Problem], bool]


def keeping(problem: Problem, indices: Sequence[int]) -> Problem:
    return replace(problem, requirements=tuple(problem.requirements[i] for i in indices))


def loosened(problem: Problem, index: int, slack: float) -> Problem:
    requirements = list(problem.requirements)
    excess = terms.add(requirements[index].excess, Affine(-slack))
    requirements[index] = replace(requirements[index], excess=excess)
    return replace(problem, requirements=tuple(requirements))


def smallest_conflict(problem: Problem, feasible: Feasible) -> list[int]:
    """The fewest requirements that cannot be met together.

    With too many subsets to try, a set from which none can be dropped.
    """
    conflict = list(range(len(problem.requirements)))
    for index in reversed(range(len(conflict))):
        others = [other for other in conflict if other != index]
        if others and not feasible(keeping(problem, others)):
            conflict = others
    smaller = (
        list(subset)
        for size in range(1, len(conflict))
        for subset in combinations(range(len(problem.requirements)), size)
    )
    for _, subset in zip(range(MAX_SUBSETS), smaller, strict=False):
        if not feasible(keeping(problem, subset)):
            return subset
    return conflict


def least_slack(problem: Problem, index: int, feasible: Feasible, first: float) -> float | None:
    """How far one limit must give for all to be met; None if that alone is not enough."""
    others = [other for other in range(len(problem.requirements)) if other != index]
    if not feasible(keeping(problem, others)):
        return None
    low, high = 0.0, first
    for _ in range(DOUBLINGS):
        if feasible(loosened(problem, index, high)):
            break
        low, high = high, 2 * high
    else:
        return None
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        if feasible(loosened(problem, index, middle)):
            high = middle
        else:
            low = middle
    return high
