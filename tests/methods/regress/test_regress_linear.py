"""`regress --method linear`, against searches and solvers that share no code with it."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import Ridge

from fairpost import FairpostError, Status, apply, regress


def scored(seed, groups=3, size=300, binary=False):
    random = np.random.default_rng(seed)
    g = np.arange(size) % groups
    shift, spread, slope, noise = random.uniform(0.3, 1.5, (4, groups))[:, g]
    score, x = random.normal(shift, spread), random.normal(g)
    label = slope * score + 0.3 * x - 1 + noise * random.normal(size=size)
    if binary:
        label, score = (label > 0) * 1, 1 / (1 + np.exp(1 - score))
    u = (g + (random.random(size) < 0.3)) % 2
    return pd.DataFrame({"g": g, "u": u, "x": x, "score": score, "label": label})


def predictions(rows, **options):
    result = regress(rows, quiet=True, confidence="none", **options)
    assert result.report.status == Status.OK
    return np.asarray(result.rows["decision"])


def by_group(rows, predicted, power=2):
    """[groups, ...] for predictions [rows, ...]."""
    errors = (np.asarray(predicted).T - rows.label.to_numpy()).T ** power
    return np.array([errors[rows.g == g].mean(axis=0) for g in sorted(set(rows.g))])


def test_each_cell_gets_its_least_squares_line():
    rows = scored(0)
    found = predictions(rows, using="g")
    for _, cell in rows.groupby("g"):
        line = np.polyfit(cell.score, cell.label, 1)
        assert found[cell.index] == pytest.approx(np.polyval(line, cell.score), abs=1e-9)


def test_features_are_ridge_regression_with_the_score_unpenalized():
    rows = scored(1)
    found = predictions(rows, feature="x", minimize="mse", ridge=0.5)
    inputs = np.column_stack([1e4 * rows.score, (rows.x - rows.x.mean()) / rows.x.std(ddof=0)])
    expected = Ridge(alpha=0.5 * len(rows)).fit(inputs, rows.label).predict(inputs)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_gap_limit_does_as_well_as_a_search_of_all_lines(seed):
    rows = scored(seed, groups=2 + seed % 2, size=120)
    intercepts, slopes = np.reshape(np.meshgrid(*[np.linspace(-3, 3, 201)] * 2), (2, -1))
    errors = by_group(rows, intercepts + np.outer(rows.score, slopes))
    gaps, overall = np.ptp(errors, axis=0), errors.mean(axis=0)
    limit = gaps.min() + 0.25 * (gaps[overall.argmin()] - gaps.min())
    found = by_group(rows, predictions(rows, minimize="mse", require=f"gap(mse, by=g) <= {limit}"))
    assert np.ptp(found) <= limit
    assert found.mean() <= overall[gaps <= limit].min() + 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_the_default_matches_a_general_solver(seed):
    rows = scored(seed)
    before, u = by_group(rows, rows.score), rows.u.to_numpy()

    def slack(point):
        errors = by_group(rows, point[u] + point[2 + u] * rows.score.to_numpy())
        return np.concatenate([point[4] - errors, before - errors])

    start, limits = [0, 0, 1, 1, before.max()], {"type": "ineq", "fun": slack}
    best = minimize(lambda point: point[4], start, constraints=limits, tol=1e-10)
    found = by_group(rows, predictions(rows, using="u", group="g"))
    assert found.max() == pytest.approx(best.fun, rel=1e-4)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(2, 5), st.booleans(), st.sampled_from([(), "u"]))
def test_by_default_no_group_gets_worse(seed, groups, binary, using):
    rows = scored(seed, groups, binary=binary)
    found = predictions(rows, using=using, feature="x", group="g")
    assert (by_group(rows, found) <= by_group(rows, rows.score) * (1 + 1e-9)).all()


@pytest.mark.parametrize(
    ("requirement", "holds"),
    [
        ("ratio(rmse, by=g) >= 0.95", lambda e, b: (e.min() / e.max()) ** 0.5 >= 0.95),
        ("bias[g == 1] >= 0.2", lambda e, b: b[1] >= 0.2),
        ("min(abs(bias), by=g) > 0.1", lambda e, b: abs(b).min() > 0.1),
        ("mean(bias, by=g) <= -0.1", lambda e, b: b.mean() <= -0.1),
        ("geomean(mse, by=g) >= 2", lambda e, b: e.prod() >= 8),
        ("mse[g == 0] >= 2 * mse[g == 2]", lambda e, b: e[0] >= 2 * e[2]),
    ],
)
def test_requirements_hold_on_the_written_rows(requirement, holds):
    rows = scored(4)
    found = predictions(rows, using="g", minimize="mse", require=requirement)
    assert holds(by_group(rows, found), by_group(rows, found, 1))


def test_added_error_neither_biases_nor_reorders_a_group():
    rows = scored(4)
    found = predictions(rows, using="g", minimize="mse", require="ratio(rmse, by=g) >= 0.95")
    assert by_group(rows, found, 1) == pytest.approx(0, abs=1e-6)
    assert all(np.corrcoef(found[rows.g == g], rows.score[rows.g == g])[0, 1] > 0 for g in range(3))
    reversal = regress(rows.assign(score=-rows.score), group="g", quiet=True).report.findings[1]
    assert "reverses the order" in reversal


def test_a_0_1_label_keeps_predictions_in_range_and_the_limit_binds_after_clipping():
    rows = scored(4, groups=2, binary=True)
    found = predictions(rows, using="g", minimize="mse", require="gap(mse, by=g) <= 0.01")
    assert 0 <= found.min() <= found.max() <= 1
    assert np.isin(found, (0, 1)).any()
    assert 0.0099 < np.ptp(by_group(rows, found)) <= 0.01


def test_weights_order_and_units_do_not_matter():
    rows, options = scored(5), {"using": "u", "group": "g"}
    rows["w"] = np.arange(len(rows)) % 4
    found = predictions(rows, weight="w", **options)
    repeated = rows.loc[rows.index.repeat(rows.w)][::-1]
    assert predictions(repeated, **options) == pytest.approx(found[repeated.index], abs=1e-5)
    money = rows.assign(score=1e9 + 1e5 * rows.score, label=1e9 + 1e5 * rows.label)
    assert (predictions(money, weight="w", **options) - 1e9) / 1e5 == pytest.approx(found, abs=1e-5)


def test_unlabelled_rows_small_cells_and_unseen_values():
    rows = scored(6).astype({"g": str})
    rows.loc[:4, "g"] = "rare"
    rows.loc[5:40, "label"] = np.nan
    result = regress(rows, using="g", quiet=True)
    found = np.asarray(result.rows["decision"])
    assert found[41:] == pytest.approx(predictions(rows.dropna(), using="g")[5:])
    new, labelled = rows.assign(g="new"), rows.dropna()
    with pytest.raises(FairpostError, match="never saw"):
        apply(result.policy, new, quiet=True)
    pooled = apply(result.policy, new, unseen="pooled", quiet=True).rows["decision"]
    line = np.polyfit(labelled.score, labelled.label, 1)
    assert np.asarray(pooled) == pytest.approx(np.polyval(line, rows.score))
    assert found[:5] == pytest.approx(np.polyval(line, rows.score[:5]))


def test_the_sweep_is_held_out_and_trades_fit_for_gap():
    rows = scored(7, size=240)
    noise = np.random.default_rng(0).normal(size=(len(rows), 60))
    rows = rows.join(pd.DataFrame(noise).add_prefix("x"))
    found = regress(rows, using="g", feature="x*", ridge=0, metric="r2", sweep=True, quiet=True)
    assert found.report.table("sweep").rows[0][1].value < found.report.metrics["r2"].value - 0.1
    sweep = regress(scored(7, size=3000), using="g", sweep=True, quiet=True).report.table("sweep")
    limits, fits, gaps, *_ = zip(*sweep.rows[1:], strict=True)
    assert (np.diff([fit.value for fit in fits]) < 0).all()
    assert [gap.value for gap in gaps] == pytest.approx(limits, abs=0.02)


def test_the_first_line_says_who_pays_and_apply_repeats_the_fit(fairpost, sample):
    crime, gap = sample / "crime_fit.parquet", "gap(mse, by=group) <= 0.01"
    fit = ("regress", crime, "--using", "group", "--policy", "p.json", "-o", "fit.csv")
    first = fairpost(*fit, "--format=json").json()["findings"][0]
    assert first.startswith("The mean prediction shifts by") and "No group is worse off." in first
    first = fairpost(*fit, "--require", gap, "--format=json").json()["findings"][0]
    assert first.startswith("The decisions meet") and "Who pays: group = fewer_black" in first
    fairpost("check", "fit.csv", "--require", gap)
    with open("fit.csv") as written:
        assert fairpost("apply", "p.json", crime).stdout == written.read()
    with open("p.json") as saved:
        assert all(line["slope"] > 0 for line in json.load(saved)["rules"]["lines"])


def test_an_impossible_limit_writes_nothing(fairpost, sample, tmp_path):
    limit = ("--require", "max(mse, by=group) <= 0.001")
    ran = fairpost("regress", sample / "crime_fit.parquet", *limit, "--policy", "p.json", status=1)
    assert ran.stdout.startswith("No policy was written.")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--group"),
        ({"minimize": "mae"}, "not mae"),
        ({"require": "bias == 0"}, "equality"),
        ({"group": "g", "strength": 1}, "--strength needs"),
        ({"group": "g", "ridge": float("nan")}, "Give a finite number"),
        ({"group": "g", "min_group_size": 999}, "undefined"),
        ({"maximize": "mse"}, "without end"),
    ],
)
def test_wrong_usage_is_refused(options, message):
    with pytest.raises(FairpostError, match=message):
        regress(scored(0), quiet=True, **options)


def test_a_spec_of_other_commands_and_the_task_change_nothing(fairpost, tmp_path):
    rows, spec = scored(4, binary=True), tmp_path / "shared.toml"
    spec.write_text('group = ["g"]\npositive = "1"\nfavorable = ["0"]\nthreshold = 0.3\n')
    rows.to_parquet("rows.parquet")
    fairpost("regress", "rows.parquet", "--spec", spec, "--task", "regression", "-o", "o.parquet")
    assert (pd.read_parquet("o.parquet").decision == predictions(rows, group="g")).all()
