"""The best single rule for each cell: the policy without a lottery."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fairpost.methods.constrain.solver.columns.bands import BandShape
from fairpost.methods.constrain.solver.columns.pool import Members, Pool, Rule
from fairpost.methods.constrain.solver.columns.slopes import follow_slopes
from fairpost.methods.constrain.solver.columns.tuning import Tuned, tune
from fairpost.methods.constrain.solver.problem import Limit, Problem
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.relaxation import Relaxation
from fairpost.methods.constrain.solver.search import Found, search
from fairpost.methods.constrain.solver.strata import Ladder, Mixture, Statistic
from fairpost.methods.constrain.solver.terms import Affine
from fairpost.tables.arrays import Floats, Ints

MAX_SHARES = 4_000_000  # rungs times slots, past which neighbouring scores are joined
ORDER_ROWS = 12  # one row keeps two cut-offs in order, and a few more tighten the search's bounds


def search_pools(
    problem: Problem, program: Program, pools: Sequence[Pool], nodes: int, start: Mixture
) -> Found:
    """The rules that are found become rungs of the pools."""
    if isinstance(pools[0].shape, BandShape):
        rules, exhaustive = _best_bands(problem, pools, nodes, start)
    else:
        rules, exhaustive = _best_points(program, pools, start), False
    if rules is None:
        return Found(None, exhaustive)
    return Found(np.array([p.add(rule) for p, rule in zip(pools, rules, strict=True)]), exhaustive)


def _rates(pool: Pool, mixture: Mixture, cell: int) -> Floats:
    """[decisions] how often the mixture gives each in the cell."""
    rungs, weights = mixture.of(cell)
    later = (weights @ pool.shares[rungs]).reshape(len(pool.rows.strata), -1)
    rates = pool.rows.whole @ later / (pool.rows.whole.sum() or 1)
    return np.append(1 - rates.sum(), rates)


def _best_points(program: Program, pools: Sequence[Pool], start: Mixture) -> list[Rule] | None:
    """Tune each cell's mean rule; failing that its heaviest; failing that, decide all alike."""
    relaxed = Relaxation(program, list(pools), start).solve()
    if not relaxed.feasible:
        return None
    mixed = [Members.of(relaxed.mixture, cell, pool) for cell, pool in enumerate(pools)]
    for blend in (True, False):
        rules = []
        for cell, (pool, members) in enumerate(zip(pools, mixed, strict=True)):
            rule = members.rules[0]
            if members.rules[1:]:
                like = np.tensordot(members.weights, members.rules, 1) if blend else rule
                rates = _rates(pool, relaxed.mixture, cell)
                rule = pool.shape.matching(rates, pool.rows.mass, like)
            rules.append(rule)
        rules, met = follow_slopes(program, pools, rules, relaxed.prices)
        if met:
            return rules
        cells = list(map(Tuned, pools, map(Members.only, rules)))
        if found := tune(program, cells):
            return [members.rules[0] for members in found]
    ranked = []
    for decision in range(pools[0].rows.decisions):
        rungs = np.array([0 if pool.pinned else decision for pool in pools])
        rows, helpers = program.evaluate(
            Mixture.pure(rungs).share(list(pools), program.gains.shape[1])
        )
        if not program.broken(rows).size:
            ranked.append((helpers[-1], rungs.tolist()))
    return [p.rules[r] for p, r in zip(pools, min(ranked)[1], strict=True)] if ranked else None


def _best_bands(
    problem: Problem, pools: Sequence[Pool], nodes: int, start: Mixture
) -> tuple[list[Rule] | None, bool]:
    """Each cut-off is a ladder, which moves the scores above it on by one action.

    Their effects add up while they stay in order, that is, while no action's share is negative.
    """
    shapes = [pool.shape for pool in pools if isinstance(pool.shape, BandShape)]
    size = sum(len(s.levels) * 2 * len(p.strata) for s, p in zip(shapes, pools, strict=True))
    width = size // MAX_SHARES + 1
    ladders, orders, near = list[Ladder](), list[Limit](), list[int]()
    for cell, (pool, shape) in enumerate(zip(pools, shapes, strict=True)):
        if pool.pinned:
            ladders.append(Ladder(pool.strata, pool.shares[:1], pool.costs[:1]))
            near.append(0)
            continue
        above = _above(pool, -(-len(shape.levels) // width), shape.rank // width)
        slots = pool.strata.reshape(len(pool.rows.strata), -1).T
        ladders.append(Ladder(slots[0], above, np.zeros(len(above))))
        for earlier, later in pairwise(slots):
            shares = np.hstack([-above, above])
            ladders.append(Ladder(np.append(earlier, later), shares, np.zeros(len(above))))
        orders += _in_order(pool)
        reached = 1 - above @ pool.rows.whole / (pool.rows.whole.sum() or 1)
        near += [int(np.abs(reached - x).argmin()) for x in _rates(pool, start, cell).cumsum()[:-1]]
    ordered = replace(problem, requirements=(*problem.requirements, *orders))
    share = start.share(problem.ladders, problem.strata.size)
    program = ordered.program(None if np.isnan(problem.value(share)) else share)
    last = np.array([len(ladder) - 1 for ladder in ladders])
    found = search(
        program, ladders, max(nodes // len(ladders), 1), [np.array(near), last * 0, last]
    )
    if found.rungs is None:
        return None, found.exhaustive and width == 1
    ranks = iter(found.rungs * width)
    rules = []
    for pool, shape in zip(pools, shapes, strict=True):
        own = [next(ranks) for _ in range(1 if pool.pinned else pool.rows.decisions - 1)]
        rules.append(pool.rules[0] if pool.pinned else shape.cutting(own))
    return rules, found.exhaustive and width == 1


def _above(pool: Pool, steps: int, step: Ints) -> Floats:
    """[steps + 1, k] the share of each stratum whose rows are at or above each step."""
    rows, count = pool.rows, len(pool.rows.strata)
    parts = np.bincount(step * count + rows.column, rows.part, (steps + 1) * count)
    above = parts.reshape(-1, count)[::-1].cumsum(axis=0)[::-1].astype(np.float64)
    above[:, rows.whole == 0] = (above @ rows.whole / (rows.whole.sum() or 1))[:, None]
    return above


def _in_order(pool: Pool) -> Iterator[Limit]:
    rows = pool.rows
    for action in np.eye(rows.decisions)[1:-1]:
        for strata in np.array_split(rows.strata, min(len(rows.strata), ORDER_ROWS)):
            ones = np.ones(len(strata))
            share = Statistic(strata, np.outer(action, ones), ones)
            yield Limit(Affine(0.0, {share: -1.0}), on_new_rows=False)
