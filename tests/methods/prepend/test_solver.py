"""The mathematics of `prepend`, against row-by-row versions and on planted problems."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.peers import prepend_bruteforce as by_rows
from benchmarks.quality import prepend_excess
from fairpost.methods.prepend.solver import experts
from fairpost.methods.prepend.solver.decision_list import adaptive_lists, prepend
from fairpost.methods.prepend.solver.groups import find_groups
from fairpost.methods.prepend.solver.losses import GroupLosses, LossSums, SampledRows
from fairpost.methods.prepend.solver.tolerance import theoretical
from fairpost.methods.prepend.solver.validation import CONSTANTS, choose, hold_out
from fairpost.tables.categories import Categories


def random_problem(seed, rows=400):
    """Columns, loss[rows, candidates] and weights; odd seeds are unweighted zero-one."""
    random = np.random.default_rng(seed)
    columns = {axis: random.integers(size, size=rows) for axis, size in enumerate((2, 3, 5))}
    skill = sum(random.normal(size=(5, 4))[column] for column in columns.values())
    loss = (skill / 2 + random.normal(size=skill.shape)) ** 2
    if seed % 2:
        return columns, (loss > 1.5) * 1.0, np.ones(rows)
    return columns, loss, random.uniform(0.2, 3, rows)


def losses_of(columns, loss, weight, depth=2):
    codes, cell = np.unique(np.array(list(columns.values())), axis=1, return_inverse=True)
    sample = SampledRows(cell.ravel(), weight, np.ascontiguousarray(loss.T))
    by_cell = LossSums(np.array([np.bincount(sample.cell, term) for term in sample.terms()]))
    axes = [Categories.numbered(axis, axis.max() + 1) for axis in codes]
    return GroupLosses.of(find_groups(axes, [], by_cell.rows, depth), by_cell, sample), codes


def bernstein(constant, pairs):
    def epsilon(d, weight):
        price = np.log(pairs) * (weight**2).sum() / weight.sum() ** 2
        squares, size = np.average(d**2, weights=weight), np.average(abs(d), weights=weight)
        return constant * (np.sqrt(2 * squares * price) + squares / (size or 1) * price / 3)

    return epsilon


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([0, 0.02, 0.1, "auto"]))
def test_the_list_is_that_of_prepend_by_rows_and_leaves_no_group_behind(seed, depth, epsilon):
    columns, loss, weight = random_problem(seed)
    losses, codes = losses_of(columns, loss, weight, depth)
    groups = by_rows.groups_of(columns, depth)
    if epsilon == "auto":
        found, of_rows = adaptive_lists(losses, [0.4])[0], bernstein(0.4, (len(groups) + 1) * 4)
    else:
        found, of_rows = prepend(losses, epsilon), lambda *_: epsilon
    rules, chosen = by_rows.prepend(loss, weight, groups, of_rows)

    examples, axes = losses.groups.example, losses.groups.axes
    named = [tuple((a, codes[a, examples[g]]) for a in axes(g)) for g in found.groups]
    assert list(zip(named, found.candidates, strict=True))[:-1] == rules
    assert (found.candidates[found.fired[losses.sample.cell]] == chosen).all()
    ours = found.loss(losses.sample)
    for rows in groups.values():
        d = ours[rows] - loss[rows, np.argmin((weight[rows] @ loss[rows]).round(9))]
        assert np.average(d, weights=weight[rows]) <= of_rows(d, weight[rows]) + 1e-9


def test_held_out_rows_are_judged_by_fits_made_without_them():
    columns, loss, weight = random_problem(2, rows=2000)
    losses, _ = losses_of(columns, loss, weight)
    fold = np.arange(2000) % 5
    held = hold_out(losses, fold, lambda rest: adaptive_lists(rest, [0.5]))
    everywhere = by_rows.groups_of(columns, 2)
    for number in range(5):
        out = fold == number
        groups = by_rows.groups_of({axis: column[~out] for axis, column in columns.items()}, 2)
        epsilon = bernstein(0.5, (len(groups) + 1) * 4)
        rules, _ = by_rows.prepend(loss[~out], weight[~out], groups, epsilon)
        chosen = np.full(2000, np.argmin(weight[~out] @ loss[~out]))
        for group, candidate in reversed(rules):
            chosen[everywhere[group]] = candidate
        assert rules
        assert (held.loss[0, out] == loss[np.arange(2000), chosen][out]).all()


def default_list(losses, seed):
    fold = np.random.default_rng([seed, 1]).integers(5, size=len(losses.sample.cell))
    held = hold_out(losses, fold, lambda rest: adaptive_lists(rest, CONSTANTS))
    return adaptive_lists(losses, [CONSTANTS[choose(held.loss, losses.sample.weight)]])[0]


def test_candidates_that_differ_only_by_noise_seldom_get_two_rules():
    short = 0
    for seed in range(50):
        random = np.random.default_rng(seed)
        columns = {axis: random.integers(size, size=3000) for axis, size in enumerate((2, 5, 4))}
        truth = random.normal(size=(3000, 1))
        label, scores = (
            truth + random.normal(size=(3000, 1)),
            truth + random.normal(size=(3000, 5)) / 2,
        )
        loss = (scores > 0) != (label > 0) if seed % 2 else (scores - label) ** 2
        losses, _ = losses_of(columns, loss * 1.0, np.ones(3000))
        short += len(default_list(losses, seed).groups[:-1]) <= 1
    assert short >= 45


def test_a_laxer_constant_must_clearly_win():
    strict = np.arange(1000) % 2 * 1.0
    slightly, clearly = strict * (np.arange(1000) > 10), strict * (np.arange(1000) > 100)
    assert choose(np.array([strict, slightly]), np.ones(1000)) == 0
    assert choose(np.array([strict, slightly, clearly]), np.ones(1000)) == 2


def test_the_theoretical_tolerance_is_the_documented_formula():
    columns, loss, weight = random_problem(1)
    sizes = np.array([400, *map(len, by_rows.groups_of(columns, 2).values())])
    expected = np.cbrt(2 * np.log(2 * len(sizes) * 4 / 0.05) / (sizes.min() / 400 * sizes))
    assert theoretical(losses_of(columns, loss, weight)[0], 1) == pytest.approx(expected)


@pytest.mark.parametrize("method", prepend_excess.METHODS)
def test_both_methods_cut_the_worst_planted_excess_to_under_a_quarter(method):
    rows, new = prepend_excess.planted(20_000, 0), prepend_excess.planted(60_000, 1)
    single = min(prepend_excess.worst_excess(new, f"m_{h}") for h in range(4))
    assert prepend_excess.fitted_excess(rows, new, method) < single / 4


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_experts_close_most_of_every_large_gap_in_any_unit_of_loss(seed, unit):
    columns, loss, weight = random_problem(seed, rows=20_000)
    losses, _ = losses_of(columns, loss * unit, weight)
    mixed = experts.hedge(losses).loss(losses.sample) / unit

    def worst(ours):
        groups = by_rows.groups_of(columns, 2).values()
        return max(np.average(ours[r, None] - loss[r], 0, weight[r]).max() for r in groups)

    assert worst(mixed) < worst(loss[:, losses.start]) / 10
