"""`prepend` with candidates made from one score."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from fairpost import prepend, report
from fairpost.errors import FairpostError
from fairpost.methods.prepend.solver.lines import LineRows, ScoreLine


def people(rows=8000, seed=0, middle=-1.0):
    random = np.random.default_rng(seed)
    margin = middle + 1.5 * random.normal(size=rows)
    table = pd.DataFrame({"id": range(rows), "margin": margin, "score": expit(margin)})
    table["label"] = (random.random(rows) < table.score).astype(int)
    return table.assign(g=random.choice(list("abcd"), rows), h=random.integers(12, size=rows))


def decided(table, **options):
    return prepend(table, **{"using": ["g", "h"]} | options).rows.decision


def test_a_line_is_that_of_a_logistic_regression():
    table = people()
    x = table.margin.to_numpy() / 3 + 9
    line = LineRows(x, table.label.to_numpy() * 1.0, np.ones(len(x))).fitted(ScoreLine())
    other = LogisticRegression(C=1e9, solver="newton-cholesky").fit(x[:, None], table.label)
    assert (line.scale, line.shift) == pytest.approx((other.coef_[0, 0], other.intercept_[0]), 0.01)


@pytest.mark.parametrize("loss", ["log", "squared"])
@pytest.mark.parametrize("factor", [100, 1e-4])
def test_odds_that_are_far_off_are_mended(loss, factor):
    table = people(20_000, middle=-5.5)
    chances = decided(table.assign(score=expit(table.margin + np.log(factor))), loss=loss)
    assert chances.mean() == pytest.approx(table.label.mean(), rel=0.15)


@pytest.mark.parametrize("off", [lambda x: x + 7, lambda x: -x, lambda x: x / 20])
def test_one_group_that_is_far_off_is_mended(off):
    table = people()
    score = expit(np.where(table.g == "a", off(table.margin), table.margin))
    chances = decided(table.assign(score=score), loss="log")
    assert (
        metrics.log_loss(table.label, chances) < metrics.log_loss(table.label, table.score) + 0.003
    )


@pytest.mark.parametrize("options", [{}, {"lower_is_positive": True}, {"logits": True}])
def test_a_threshold_is_found_beyond_the_even_steps(options):
    table = people(middle=-2.5)
    margin = (table.margin + 8) * (-1 if "lower_is_positive" in options else 1)
    found = decided(table.assign(score=margin if "logits" in options else expit(margin)), **options)
    assert (found == (table.margin > 0)).mean() > 0.985


def test_amounts_in_other_units_are_mended():
    table = people()
    table["label"] = 50 + table.margin + np.random.default_rng(1).normal(size=len(table))
    table["score"] = (50 + table.margin) * np.where(table.g == "a", 100, 0.2)
    assert metrics.mean_squared_error(table.label, decided(table)) < 1.1


def classes(seed, boost=1.0):
    random = np.random.default_rng(seed)
    chances = random.dirichlet([6, 6, 6, 4], 3000)
    label = (random.random((3000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    written = chances * [1, 1, 1, boost]
    table = pd.DataFrame(written / written.sum(axis=1, keepdims=True)).add_prefix("p_")
    return table.assign(label=label, g=random.choice(list("abcd"), 3000)), chances.argmax(axis=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_right_model_of_several_classes_stays(seed):
    table, likeliest = classes(seed)
    assert (decided(table, score="p_*", using="g") == likeliest).all()


def test_an_inflated_class_is_mended():
    table, likeliest = classes(0, boost=100)
    assert (decided(table, score="p_*", using="g") == likeliest).mean() > 0.95


@pytest.mark.parametrize("options", [{}, {"method": "experts", "key": "id"}, {"loss": "squared"}])
def test_right_probabilities_stay(options):
    for seed in range(3):
        table = people(2000, seed, middle=-3)
        assert (decided(table, **{"loss": "log"} | options) == table.score).all()


def test_a_stated_epsilon_still_holds_for_everyone():
    table = people(300).assign(g="a", score=lambda t: expit(t.margin + 0.25))
    assert (decided(table, using="g", loss="log") == table.score).all()
    result = prepend(table, using="g", loss="log", epsilon=0)
    (rule,) = result.policy.definition.rules.rules
    assert rule.when == {} and rule.use != "score"


@pytest.mark.parametrize("options", [{}, {"candidate": ["score", "other"]}])
def test_probabilities_are_reported_as_a_score(options):
    table = people(3000).assign(other=lambda t: t.score, score=lambda t: t.score**3)
    table["label"] = table.label.map({0: "no", 1: "yes"})
    asked = ["auc", "calibration_error", "log_loss"]
    fit = prepend(table, using="g", loss="log", metric=asked, **options)
    chances, label = fit.rows.decision, table.label == "yes"
    for result in (fit, fit.policy.apply(table, metric=asked)):
        figures = {text: figure.value for text, figure in result.report.metrics.items()}
        assert figures["auc"] == pytest.approx(metrics.roc_auc_score(label, chances), abs=1e-3)
        assert figures["log_loss"] == pytest.approx(metrics.log_loss(label, chances))
        gaps = (chances - label).groupby((chances * 10).astype(int)).sum()
        assert figures["calibration_error"] == pytest.approx(gaps.abs().sum() / len(table))
        assert result.rows.decision.equals(chances) and not result.report.before
    written = report(fit.rows, score="decision", metric=asked).metrics
    assert {text: written[text].value for text in asked} == pytest.approx(
        {text: figures[text] for text in asked}
    )
    with pytest.raises(FairpostError, match=r"holds probabilities.*--score decision"):
        report(fit.rows, metric=asked)
    assert fit.policy.apply(table, require="auc >= 0.99").status == 1
    mse = fit.policy.apply(table, metric="mse").report.metrics["mse"].value
    assert mse == pytest.approx(metrics.brier_score_loss(label, chances))
    with pytest.raises(FairpostError, match="two runs"):
        fit.policy.apply(table, metric=["auc", "average(decision)"])
