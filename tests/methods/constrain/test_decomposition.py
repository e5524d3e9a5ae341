"""The decomposition against HiGHS on the whole program."""

from dataclasses import replace

import numpy as np
import pytest

from fairpost.methods.constrain.solver import decomposition, terms
from fairpost.methods.constrain.solver.blocks import split_program
from fairpost.methods.constrain.solver.problem import Limit, Problem
from fairpost.methods.constrain.solver.relaxation import Relaxation
from fairpost.methods.constrain.solver.search import search
from fairpost.methods.constrain.solver.strata import Ladder, Mixture, Statistic, Strata
from fairpost.methods.constrain.solver.terms import Affine, Largest, Smallest

CELLS = 110


def rate(strata, numerator):
    return Affine(0.0, {Statistic(np.array(strata), np.array(numerator), np.ones(len(strata))): 1})


def gap(label):
    rates = tuple(rate([2 * cell + label], [[0.0], [1.0]]) for cell in range(CELLS))
    return terms.subtract(Largest(rates), Smallest(rates))


def at_most(term, limit):
    return Limit(terms.add(term, Affine(-limit)))


def equal_odds(seed, limit):
    random, ladders, mass = np.random.default_rng(seed), [], []
    for cell in range(CELLS):
        score = np.sort(random.random(random.integers(20, 90)))[::-1]
        label = np.r_[1, random.random(len(score)) < score, 0]
        counts = np.vstack([[0, 0], np.eye(2)[label].cumsum(axis=0)])
        ladders.append(Ladder(2 * cell + np.arange(2), counts / counts[-1], np.zeros(len(counts))))
        mass += list(counts[-1])
    error = rate(range(2 * CELLS), np.tile(np.eye(2)[::-1], CELLS))
    limits = at_most(gap(0), limit), at_most(gap(1), limit)
    return Problem(Strata(np.array(mass), np.array(mass)), ladders, error, limits)


def with_costs(problem):
    random = np.random.default_rng(0)
    ladders = [replace(each, costs=1e-4 * random.random(len(each))) for each in problem.ladders]
    return replace(problem, ladders=ladders)


def with_floors(problem):
    floors = (at_most(rate([2 * cell + 1], [[1.0], [0.0]]), 0.1) for cell in range(CELLS))
    return replace(problem, requirements=(*problem.requirements, *floors))


CHANGES = {
    "plain": lambda problem: problem,
    "costs": with_costs,
    "floors": with_floors,
    "no objective": Problem.any_policy,
    "a gap as objective": lambda problem: replace(with_costs(problem), objective=gap(1)),
    "no solution": lambda problem: problem.padded(np.full(2 * CELLS, 0.2)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("seed", "limit"), [(0, 0.0), (1, 0.02), (2, 0.3)])
@pytest.mark.parametrize("narrowed", [False, True])
def test_the_optimum_is_that_of_the_whole_program(monkeypatch, change, seed, limit, narrowed):
    problem = CHANGES[change](equal_odds(seed, limit))
    program, ladders = problem.program(), problem.ladders
    ranges = np.array([(2, len(each)) for each in ladders]) if narrowed else None
    whole = Relaxation(program, ladders, None).solve(ranges)
    monkeypatch.delattr(decomposition, "Relaxation")
    blocks = split_program(program, ladders)
    found = decomposition.relaxations(program, ladders, blocks, None)(ranges)
    assert found.feasible == whole.feasible == (change != "no solution")
    assert found.objective == pytest.approx(whole.objective, abs=1e-8)
    if not found.feasible:
        return
    mixture = found.mixture
    rows, helpers = program.evaluate(mixture.share(ladders, problem.strata.size))
    costs = [ladders[at].costs[rung] for at, rung in zip(mixture.ladder, mixture.rung, strict=True)]
    assert rows.max() < 1e-8
    assert helpers[-1] + mixture.weight @ costs == pytest.approx(whole.objective, abs=1e-8)
    # The prices prove it: their Lagrangian has the same least value.
    pull, first = program.gains.T @ found.prices, 2 * narrowed
    least = sum((each.costs + each.shares @ pull[each.strata])[first:].min() for each in ladders)
    assert least + found.prices @ program.offsets == pytest.approx(whole.objective, abs=1e-7)


def test_a_row_that_reads_two_cells_leaves_no_blocks():
    problem = equal_odds(0, 0.1)
    budget = at_most(rate([0, 2], [[0.0, 0.0], [1.0, 1.0]]), 0.5)
    problem = replace(problem, requirements=(*problem.requirements, budget))
    assert split_program(problem.program(), problem.ladders) is None


def test_single_rungs_come_near_the_best_mixture():
    problem = equal_odds(3, 0.4)
    program, ladders = problem.program(), problem.ladders
    mixed = Relaxation(program, ladders, None).solve()
    rungs = search(program, ladders, 1, [mixed.mixture.centres()]).rungs
    rows, helpers = program.evaluate(Mixture.pure(rungs).share(ladders, problem.strata.size))
    assert not program.broken(rows).size
    assert helpers[-1] < mixed.objective + 0.01


def test_a_variant_of_a_problem_gets_its_own_program():
    problem = equal_odds(0, 0.1)
    heavier = replace(problem.strata, mass=problem.strata.mass + 1)
    variants = [
        problem.padded(np.full(5, 0.01)),
        problem.loosened(1, 0.01),
        problem.any_policy(),
        replace(problem, strata=heavier),
    ]
    for variant in variants:
        problem.program()
        fresh = Problem(variant.strata, [], variant.objective, variant.requirements)
        found, expected = variant.program(), fresh.program().tightened(variant.padding)
        assert np.array_equal(found.offsets, expected.offsets)
        assert np.array_equal(found.gains.value, expected.gains.value)
