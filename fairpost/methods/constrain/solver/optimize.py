"""The best solution to a problem, with a lottery and without.

An objective that is a quotient is minimized by Dinkelbach's iteration: find the policy that is
furthest inside `objective <= level`, lower the level to that policy's value, and repeat.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.blocks import split_program
from fairpost.methods.constrain.solver.columns.pool import Pool
from fairpost.methods.constrain.solver.columns.pure import search_pools
from fairpost.methods.constrain.solver.decomposition import relaxations
from fairpost.methods.constrain.solver.margins import pure_with_margins, with_margins
from fairpost.methods.constrain.solver.problem import Limit, Problem, Solution
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.relaxation import TOLERANCE
from fairpost.methods.constrain.solver.search import search
from fairpost.methods.constrain.solver.strata import Mixture
from fairpost.methods.constrain.solver.terms import Affine

LEVELS = 30
ANCHOR_SHIFTS = 0.004 * np.sinh(np.array(sorted(range(-10, 11), key=abs)) / 2)
NODES = 2_000  # divided by the number of ladders, since each adds to the cost of a node
ROUGHLY = 40  # times fewer do under a margin, which blurs the last digits anyway

Start = TypeVar("Start", bound=Mixture | None)
Step = Callable[[Problem, Program, Start | Mixture], Solution]


def best_mixture(problem: Problem, start: Mixture | None = None) -> Solution:
    """The best policy with a lottery. `start` only saves time."""
    return with_margins(problem, _best_mixture, start)


def _best_mixture(problem: Problem, start: Mixture | None) -> Solution:
    if problem.anchor is None and any(problem.anchors(r.excess) for r in problem.requirements):
        return _search_anchor(problem)
    return _optimize(problem, _mix, start)


def best_pure(mixed: Solution, nodes: int = NODES) -> Solution:
    """The best policy without a lottery, for the problem that `mixed` solved with one."""
    if not mixed.feasible:
        return mixed
    if mixed.unpadded:
        return pure_with_margins(
            mixed,
            partial(_single_rungs, nodes // ROUGHLY),
            partial(best_pure, mixed.unpadded, nodes),
        )
    problem = mixed.problem
    if problem.anchor is None:
        solution = _single_rungs(nodes, problem, mixed.mixture)
        return replace(solution, exact=solution.exact and mixed.exact, pull=mixed.pull)
    # Single rungs may fit better around another anchor than the mixture did.
    anchored = (replace(problem, anchor=problem.anchor + shift) for shift in ANCHOR_SHIFTS)
    best = _best_of(_single_rungs(nodes // 10, each, mixed.mixture) for each in anchored)
    return replace(best, pull=mixed.pull)


def _single_rungs(nodes: int, problem: Problem, start: Mixture) -> Solution:
    return _optimize(problem, partial(_choose, nodes), start)


def _optimize(problem: Problem, step: Step[Start], start: Start) -> Solution:
    near = None if start is None else start.share(problem.ladders, problem.strata.size)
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
    blocks = split_program(program, problem.ladders)
    relaxed = relaxations(program, problem.ladders, blocks, start)(None)
    share = relaxed.mixture.share(problem.ladders, problem.strata.size)
    pull = program.gains.T @ relaxed.prices
    return Solution(relaxed.feasible, True, relaxed.mixture, share, problem, pull)


def _choose(nodes: int, problem: Problem, program: Program, start: Mixture) -> Solution:
    if pools := [ladder for ladder in problem.ladders if isinstance(ladder, Pool)]:
        found = search_pools(problem, program, pools, nodes, start)
    else:
        last = np.array([len(ladder) - 1 for ladder in problem.ladders])
        starts = [start.centres(), last * 0, last]
        found = search(program, problem.ladders, max(nodes // len(last), 1), starts)
    mixture = start if found.rungs is None else Mixture.pure(found.rungs)
    share = mixture.share(problem.ladders, problem.strata.size)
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
    """The best anchor's solution that is feasible, or else the one that comes nearest."""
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
