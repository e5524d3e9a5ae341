"""A constrained choice among rungs, and its solution.

An objective that is a quotient is minimized by Dinkelbach's iteration: find the policy that is
furthest inside `objective <= level`, lower the level to that policy's value, and repeat.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.margins import margins
from fairpost.methods.constrain.solver.program import Builder, Program
from fairpost.methods.constrain.solver.relaxation import TOLERANCE, Relaxation
from fairpost.methods.constrain.solver.search import search
from fairpost.methods.constrain.solver.strata import Ladder, Mixture, Strata
from fairpost.methods.constrain.solver.sublevel import Sublevel
from fairpost.methods.constrain.solver.terms import Affine, Term
from fairpost.tables.arrays import Floats

LEVELS = 30
MARGIN_ROUNDS = 6
ANCHOR_SHIFTS = 0.004 * np.sinh(np.array(sorted(range(-10, 11), key=abs)) / 2)
NODES = 2_000  # divided by the number of ladders, since each adds to the cost of a node


@dataclass(frozen=True)
class Limit:
    excess: Term  # must be at most 0
    on_new_rows: bool = True  # whether it takes a margin for sampling error


@dataclass(frozen=True)
class Problem:
    strata: Strata
    ladders: list[Ladder]
    objective: Term  # to minimize
    requirements: tuple[Limit, ...]
    tiebreak: Term | None = None  # to minimize among the policies with the best objective
    confidence: float | None = None
    anchor: float | None = None  # see sublevel.py; None to search for it
    padding: Floats = field(default_factory=lambda: np.zeros(0))  # further margins, row by row

    def conditions(self, term: Term, level: float = 0.0, near: Floats | None = None) -> Sublevel:
        reference = np.full(len(self.strata), 0.5) if near is None else near
        conditions = Sublevel(self.strata, self.anchor or 0.0, reference)
        conditions.require(term, level)
        return conditions

    def program(self, near: Floats | None = None) -> Program:
        """The rows, with a quotient objective made linear around the policy `near`."""
        builder = Builder(self.strata)
        for owner, requirement in enumerate(self.requirements):
            builder.require(self.conditions(requirement.excess), owner)
        near = np.full(len(self.strata), 0.5) if near is None else near
        program = builder.minimize(self.conditions(self.objective, self.value(near), near))
        return program.tightened(self.padding)

    def needs_anchor(self, requirement: Limit) -> bool:
        return bool(self.conditions(requirement.excess).anchored)

    def value(self, share: Floats) -> float:
        return terms.value(self.objective, self.strata, share)

    def any_policy(self) -> Problem:
        """The same requirements with nothing to optimize."""
        return replace(self, objective=Affine(), tiebreak=None)


@dataclass(frozen=True)
class Solution:
    feasible: bool  # if not, the mixture is the one that comes nearest
    exact: bool  # nothing better exists; if not feasible, nothing exists
    mixture: Mixture
    share: Floats  # [strata]
    problem: Problem  # as solved: the anchor fixed, and the confidence turned into padding


Step = Callable[[Problem, Program, Mixture | None], Solution]


def best_mixture(problem: Problem, start: Mixture | None = None) -> Solution:
    """The best policy with a lottery. `start` only saves time."""
    if problem.anchor is None and any(map(problem.needs_anchor, problem.requirements)):
        return _search_anchor(problem)
    solution = _optimize(replace(problem, confidence=None), _mix, start)
    if problem.confidence is None:
        return solution
    # The margins depend on the policy, and the policy on the margins.
    program, given = problem.program(), np.zeros(0)
    owners = [index for index, limit in enumerate(problem.requirements) if limit.on_new_rows]
    stated = np.flatnonzero(np.isin(program.owner, owners))
    for attempt in range(MARGIN_ROUNDS):
        needed = margins(program, stated, problem.strata, solution.share, problem.confidence)
        if not solution.feasible or (attempt > 1 and np.all(needed <= given)):
            break
        given = np.maximum(1.01 * needed, given if attempt > 1 else 0)
        padded = replace(problem, confidence=None, padding=longest_sum(given, problem.padding))
        solution = replace(_optimize(padded, _mix, solution.mixture), exact=False)
    return solution


def best_pure(mixed: Solution, nodes: int = NODES) -> Solution:
    """The best policy without a lottery, for the problem that `mixed` solved with one."""
    if not mixed.feasible:
        return mixed
    problem = mixed.problem
    if problem.anchor is None:
        solution = _optimize(problem, partial(_choose, nodes), mixed.mixture)
        return replace(solution, exact=solution.exact and mixed.exact)
    # Single rungs may fit better around another anchor than the mixture did.
    step = partial(_choose, nodes // 10)
    anchored = (replace(problem, anchor=problem.anchor + shift) for shift in ANCHOR_SHIFTS)
    return _best_of(_optimize(each, step, mixed.mixture) for each in anchored)


def longest_sum(left: Floats, right: Floats) -> Floats:
    size = max(len(left), len(right))
    return np.pad(left, (0, size - len(left))) + np.pad(right, (0, size - len(right)))


def _optimize(problem: Problem, step: Step, start: Mixture | None) -> Solution:
    near = None if start is None else start.share(problem.ladders, len(problem.strata))
    if near is not None and np.isnan(problem.value(near)):
        near = None
    best = step(problem, problem.program(near), start)
    if not best.feasible or np.isnan(problem.value(best.share)):
        return best
    for _ in range(0 if terms.convex(problem.objective) else LEVELS):
        following = step(problem, problem.program(best.share), best.mixture)
        if not problem.value(following.share) < problem.value(best.share) - TOLERANCE:
            break
        best = following if following.feasible else best
    if problem.tiebreak is None:
        return best
    level = problem.value(best.share)
    keep = terms.add(problem.objective, Affine(-level - TOLERANCE * max(1, abs(level))))
    second = replace(
        problem, objective=problem.tiebreak, requirements=(*problem.requirements, Limit(keep))
    )
    tied = step(second, second.program(), best.mixture)
    return replace(best, mixture=tied.mixture, share=tied.share) if tied.feasible else best


def _mix(problem: Problem, program: Program, start: Mixture | None) -> Solution:
    relaxed = Relaxation(program, problem.ladders, start).solve()
    share = relaxed.mixture.share(problem.ladders, len(problem.strata))
    return Solution(relaxed.feasible, True, relaxed.mixture, share, problem)


def _choose(nodes: int, problem: Problem, program: Program, start: Mixture | None) -> Solution:
    assert start is not None
    last = np.array([len(ladder) - 1 for ladder in problem.ladders])
    found = search(
        program, problem.ladders, max(nodes // len(last), 1), [start.centres(), last * 0, last]
    )
    mixture = start if found.rungs is None else Mixture.pure(found.rungs)
    share = mixture.share(problem.ladders, len(problem.strata))
    return Solution(found.rungs is not None, found.exhaustive, mixture, share, problem)


def _search_anchor(problem: Problem) -> Solution:
    """Try anchors across [0, 1], then ever more finely around the best."""
    centre, start = 0.5, None
    for reach, points in [(0.5, 21), (0.05, 11), (0.01, 11), (0.002, 5)]:
        anchors = np.unique((centre + np.linspace(-reach, reach, points)).clip(0, 1))
        best = _best_of(best_mixture(replace(problem, anchor=a), start) for a in anchors)
        centre, start = best.problem.anchor or 0.0, best.mixture
        if _is_enough(best):
            break
    return best


def _best_of(solutions: Iterable[Solution]) -> Solution:
    """Among anchors: the best that is feasible, or else the one that comes nearest."""
    ranked = []
    for solution in solutions:
        problem = solution.problem
        if solution.feasible:
            ranked.append((False, problem.value(solution.share), solution))
        else:
            ranked.append((True, problem.program().evaluate(solution.share)[0].max(), solution))
        if _is_enough(solution):
            break
    return replace(min(ranked, key=lambda entry: entry[:2])[2], exact=False)


def _is_enough(solution: Solution) -> bool:
    return solution.feasible and solution.problem.objective == Affine()
