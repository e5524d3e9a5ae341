"""The margins of `regress`, against textbook bounds and refits, and its closed form."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairpost import FairpostError, Status, regress
from fairpost.methods.regress.fit.margins import risk_of
from fairpost.methods.regress.gather.moments import gather_moments
from fairpost.methods.regress.gather.task import read_task
from fairpost.methods.regress.options import RegressOptions
from fairpost.methods.regress.solver import linear
from fairpost.methods.regress.solver.levelling import is_out_of_reach
from fairpost.methods.regress.solver.linear import solve
from fairpost.methods.regress.solver.optimism import left_out
from fairpost.methods.regress.solver.problem import MSE
from fairpost.pipeline.delivery import start

GAP = "gap(mse, by=g)"


def scored(size=2000, groups=2, seed=0):
    random = np.random.default_rng(seed)
    g, score = np.arange(size) % groups, 2 * random.normal(size=size)
    label = score + g / groups + np.linspace(0.9, 1.2, groups)[g] * random.normal(size=size)
    return pd.DataFrame({"id": np.arange(size), "g": g, "score": score, "label": label})


def fitted(rows, require, **options):
    result = regress(rows, require=require, quiet=True, **{"using": "g", **options})
    return result, " ".join(result.report.findings)


def errors(rows, result):
    return np.asarray(result.rows["decision"]) - rows.label


def mses(rows, result):
    return (errors(rows, result) ** 2).groupby(rows.g).mean().to_numpy()


@pytest.mark.parametrize("confidence", [None, 0.8, 0.999])
def test_the_margin_on_a_bias_is_a_little_over_the_normal_one(confidence):
    rows = scored()
    result, said = fitted(rows, "bias >= 0.1", minimize="mse", confidence=confidence)
    error = errors(rows, result)
    normal = stats.norm.ppf(confidence or 0.95) * stats.sem(error)
    assert normal < error.mean() - 0.1 < 1.4 * normal
    assert f"holds on new rows, with confidence {100 * (confidence or 0.95):g}%" in said


def test_none_is_the_exact_optimum_and_the_margin_is_priced():
    rows, limit = scored(), f"{GAP} <= 0.4"
    exact, warned = fitted(rows, limit, confidence="none")
    safe, said = fitted(rows, limit)
    assert np.ptp(mses(rows, exact)) == pytest.approx(0.4, abs=1e-5)
    assert "its chance is about" in warned and "thinnest for mse where g = 1" in warned
    assert 0.2 < np.ptp(mses(rows, safe)) < 0.3
    assert f"costs {mses(rows, safe).mean() - mses(rows, exact).mean():.4f} of mse" in said


def test_too_few_rows_settle_by_default_and_fail_a_stated_confidence():
    rows, limit = scored(400), f"{GAP} <= 0.1"
    settled, said = fitted(rows, limit)
    assert np.ptp(mses(rows, settled)) < 0.005
    assert "its chance is about" in said and "would need about" in said
    refused, said = fitted(rows, limit, confidence=0.95)
    assert refused.report.status == Status.FAILED
    assert "with confidence 0.95" in said


def test_a_ceiling_with_no_room_keeps_the_best_fit():
    rows = scored()
    best = mses(rows, regress(rows, using="g", quiet=True))
    result, said = fitted(rows, f"max(mse, by=g) <= {best.max() + 0.01}")
    assert mses(rows, result) == pytest.approx(best)
    assert "its chance is about" in said and "costs 0" in said


def test_a_ceiling_with_no_room_leaves_another_limit_its_margin():
    rows = scored()
    ceiling = f"max(mse, by=g) <= {mses(rows, regress(rows, using='g', quiet=True)).max() + 0.01}"
    result, said = fitted(rows, [ceiling, f"{GAP} <= 0.4"])
    assert np.ptp(mses(rows, result)) < 0.3
    assert said.count("its chance is about") == 1


def test_the_default_does_not_buy_confidence_with_useless_predictions():
    rows = scored(300).assign(label=lambda r: r.label - 0.9 * r.score)
    exact, settled = (fitted(rows, f"{GAP} <= 0.6", confidence=c)[0] for c in ("none", None))
    assert mses(rows, settled).mean() - mses(rows, exact).mean() <= 0.1 * rows.label.var()


def test_repeating_people_or_weighing_a_few_adds_no_evidence():
    def margin(rows, **options):
        result, _ = fitted(rows, "bias >= 0.1", minimize="mse", **options)
        return np.average(errors(rows, result), weights=rows.get("w")) - 0.1

    rows = scored(500)
    alone, repeated = margin(rows, key="id"), pd.concat([rows] * 9, ignore_index=True)
    assert margin(repeated, key="id") == pytest.approx(alone, rel=0.02)
    assert margin(repeated) == pytest.approx(alone / 3, rel=0.25)
    padded = pd.concat([rows.assign(w=1.0), scored(seed=1).assign(w=1e-6)], ignore_index=True)
    assert margin(padded, weight="w") == pytest.approx(alone, rel=0.2)


def test_a_group_of_two_rows_gives_no_confidence():
    rows = scored()
    rows.loc[:1, ["g", "score", "label"]] = [[2, 0.0, 0.3], [2, 0.0, 0.3]]
    assert "mse where g = 2, judged on 2 rows" in fitted(rows, "max(mse, by=g) <= 2")[1]


def test_optimism_matches_leaving_each_row_out():
    rows = scored(300)
    x = np.random.default_rng(1).normal(size=(300, 20))
    rows = rows.join(pd.DataFrame(x).add_prefix("x"))
    inputs = np.column_stack([np.ones(300), rows.score, x])
    hat = inputs @ np.linalg.pinv(inputs)
    residuals = rows.label - hat @ rows.label
    with start(rows, RegressOptions(feature="x*", ridge=0, require="mse <= 9")) as run:
        gathered = gather_moments(read_task(run))
        solution = solve(gathered.problem, restarts=False)
        expected = left_out(solution, *gathered.in_buckets(solution.coefficients))
        assert risk_of(gathered, solution).slack == pytest.approx(9 - np.mean(residuals**2))
    rise = sum(x.sum() for name, x in expected.tally.sums.items() if name.startswith("squared"))
    left = np.sum((residuals / (1 - hat.diagonal())) ** 2)
    assert rise - np.sum(residuals**2) == pytest.approx(left - np.sum(residuals**2), rel=0.15)


@pytest.mark.parametrize(
    "limit", [f"{GAP} <= 0.2", "gap(rmse, by=g) <= 0.1", "ratio(mse, by=g) >= 0.9"]
)
def test_the_closed_form_matches_the_search(limit, monkeypatch):
    rows, options = scored(600, groups=3), {"minimize": "mse", "confidence": "none"}
    direct = mses(rows, fitted(rows, limit, **options)[0])
    monkeypatch.setattr("fairpost.methods.regress.solver.linear.levelled", lambda *_: None)
    monkeypatch.setattr("fairpost.methods.regress.solver.linear.RESTART_BUDGET", 0)
    assert direct == pytest.approx(mses(rows, fitted(rows, limit, **options)[0]), rel=1e-4)


def test_a_hundred_groups_need_no_search(monkeypatch):
    monkeypatch.delattr("fairpost.methods.regress.solver.linear._descend")
    rows = scored(5000, groups=100)
    assert np.ptp(mses(rows, fitted(rows, f"{GAP} <= 0.5")[0])) <= 0.5


@pytest.mark.parametrize(("limit", "hopeless"), [(0.1, True), (0.55, False), (0.9, False)])
def test_a_gap_is_out_of_reach_of_sparing_only_where_the_search_fails(limit, hopeless):
    rows = scored(600, groups=3).assign(x=np.random.default_rng(1).normal(size=600))
    rows["label"] += 0.3 * rows.x
    options = RegressOptions(using=("g",), feature=("x",), require=(f"{GAP} <= {limit}",))
    with start(rows, options) as run:
        task = read_task(run)
        problem = gather_moments(task).problem.posed(MSE, task.requirements).sparing(["g"])
    assert is_out_of_reach(problem, 1.0) == hopeless
    assert solve(problem, restarts=False).feasible != hopeless


def test_limits_that_are_proved_to_conflict_need_no_second_start(monkeypatch):
    descend = Mock(wraps=linear._descend)
    monkeypatch.setattr(linear, "_descend", descend)
    limits = [f"{GAP} <= 0.1", "mse[g == 0] <= 0.9", "bias >= 0"]
    assert fitted(scored(), limits, minimize="mse")[0].report.status == Status.FAILED
    assert descend.call_count <= 2


def test_a_gap_in_the_mean_prediction_is_closed_by_the_least_shifts():
    rows = scored()
    result, _ = fitted(rows, "demographic_parity(g) <= 0.1", minimize="mse", confidence="none")
    means = rows.label.groupby(rows.g).mean()
    shift = (means[1] - means[0] - 0.1) / 2
    assert errors(rows, result).groupby(rows.g).mean().tolist() == pytest.approx(
        [shift, -shift], abs=1e-5
    )
    with pytest.raises(FairpostError, match="every row has a label"):
        fitted(rows.assign(label=rows.label.where(rows.id > 0)), "average(decision) <= 0")


def test_a_network_takes_a_stronger_adversary_for_its_margin(sample, monkeypatch):
    monkeypatch.setattr("fairpost.methods.regress.fit.network.STRENGTHS", (0.0, 3.0))
    crime, limit = sample / "crime_fit.parquet", "gap(mse, by=group) <= 0.019"
    options = {"method": "wasserstein", "feature": "x_*", "using": ()}
    said = fitted(crime, limit, **options)[1]
    assert "with confidence 95%" in said and "at strength 0 " not in said
    given, said = fitted(crime, limit, strength=0, confidence=0.95, **options)
    assert given.report.status == Status.FAILED
    assert "with confidence 0.95" in said


def test_a_ceiling_on_a_part_of_a_cell_is_met_by_leaving_its_best_fit():
    rows = scored().assign(label=lambda r: r.label + 2 * r.g)
    options = {"using": (), "minimize": "mse", "confidence": "none"}
    result, _ = fitted(rows, "mse[g == 1] <= 2", **options)
    assert mses(rows, result)[1] == pytest.approx(2, abs=1e-5)
