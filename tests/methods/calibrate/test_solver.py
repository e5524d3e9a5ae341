"""The solver's parts against scikit-learn, LightGBM's own predictions and brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from fairpost.methods.calibrate.solver import trees
from fairpost.methods.calibrate.solver.curve import CurveFitter
from fairpost.methods.calibrate.solver.effects import fit_effects
from fairpost.methods.calibrate.solver.groups import strongest
from fairpost.methods.calibrate.solver.rows import Binned, cut_points


def test_the_line_is_platts():
    random = np.random.default_rng(0)
    x, weight = random.normal(0, 2, 20_000), random.uniform(0.5, 1.5, 20_000)
    hit = random.random(len(x)) < expit(0.5 * x - 1)
    (line,) = CurveFitter(x, hit, weight, True).fit(np.arange(len(x)), ())
    platt = LogisticRegression(C=1e9).fit(x[:, None], hit, weight)
    np.testing.assert_allclose(line(x), platt.decision_function(x[:, None]), atol=0.01)


@settings(max_examples=25)
@given(st.integers(0, 99), st.sampled_from([1e-4, 1, 1e6]), st.sampled_from([0, 1, 6]))
def test_a_curve_rises_whatever_the_labels_do(seed, unit, decimals):
    random = np.random.default_rng(seed)
    x = random.standard_cauchy(200).round(decimals)
    hit = random.random(200) < expit(3 * np.sin(2 * x))
    for curve in CurveFitter(x * unit, hit, np.ones(200), False).fit(np.arange(200), (0.3,)):
        assert (np.diff(curve.knots) > 0).all() and (np.diff(curve.heights) > 0).all()


@given(st.lists(st.floats(-1e6, 1e6, width=32) | st.sampled_from([0.0, 40.0]), max_size=200))
def test_every_part_between_cuts_has_its_rows(values):
    values = np.array(values, np.float32)
    cuts = cut_points(values, 8, 10).astype(np.float32)
    rows = np.bincount(np.searchsorted(cuts, values, side="right"), minlength=len(cuts) + 1)
    assert not len(cuts) or rows.min() >= 10


def test_a_common_value_is_set_apart():
    cuts = cut_points(np.concatenate([np.full(500, 40.0), np.arange(500) / 5]), 8, 10)
    assert np.count_nonzero((cuts > 39.8) & (cuts <= 40.2)) == 2


def test_effects_are_found_and_an_idle_column_fades():
    random, rows = np.random.default_rng(0), 30_000
    codes, truth = random.integers(10, size=(3, rows)), np.linspace(-1, 1, 10)
    hit = random.random(rows) < expit(truth[codes[0]] - truth[codes[1]])
    columns = [Binned(codes[0], 11, True), Binned(codes[1], 11, False), Binned(codes[2], 11, False)]
    found = fit_effects(columns, hit, np.ones(rows), np.zeros(rows), np.arange(rows))
    flags = np.hstack([np.eye(10)[column] for column in codes[:2]])
    plain = LogisticRegression(C=1e6).fit(flags, hit).decision_function(flags)
    assert np.abs(found[0][codes[0]] + found[1][codes[1]] - plain).mean() < 0.03
    assert np.abs(found[2]).max() < 0.08


def test_the_tables_add_up_to_lightgbms_own_predictions():
    random, rows = np.random.default_rng(0), 4_000
    codes = random.integers([[9], [12], [3]], size=(3, rows))
    columns = [Binned(codes[0], 9, True), Binned(codes[1], 12, False), Binned(codes[2], 3, False)]
    hit = random.random(rows) < expit((codes[0] == 8) * 2 + (codes[1] % 3) * (codes[2] - 1))
    split = np.arange(3_000), np.arange(3_000, rows)
    grower = trees._Grower(columns, hit, np.ones(rows), np.zeros(rows), split, 0.3)
    held = grower.grow(40)
    tables = trees._tables(columns, [grower], 40)
    summed = sum(table[tuple(codes[list(axes)])] for axes, table in tables.items())
    assert max(map(len, tables)) == 2
    np.testing.assert_allclose(summed[split[1]], logit(held), atol=1e-9)


def test_a_leaf_of_under_ten_rows_adds_nothing():
    split = {"split_feature": 0, "threshold": 0.5, "default_left": False}
    few, many = ({"leaf_value": 1.0, "leaf_count": rows} for rows in (9, 10))
    tree = split | {"left_child": few, "right_child": many}
    ((sides, _),) = trees._leaves(tree, [Binned(np.zeros(0), 3, True)], {})
    assert sides[0].tolist() == [False, True, True]


def test_the_strongest_group_is_that_of_brute_force_and_is_listed_once():
    random = np.random.default_rng(0)
    a, b = random.integers(4, size=(2, 3_000))
    figure = random.normal(size=3_000) + ((a == 1) & (b == 2))
    columns = [Binned(codes, 5, False) for codes in (a, b, b)]
    groups = strongest(columns, [(0, 1), (0, 2)], figure, np.ones(3_000), 3)
    cells = [(a == i) & (b == j) for i, j in product(range(4), repeat=2)]
    best = max(figure[rows].sum() * ((1 - rows.mean()) / rows.sum()) ** 0.5 for rows in cells)
    assert groups[0].strength == pytest.approx(best) and groups[0].spans == [(0, 1, 1), (1, 2, 2)]
    assert not any(np.array_equal(group.rows, groups[0].rows) for group in groups[1:])
