"""Amounts in objectives and requirements, against brute force and a linear program."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import fairpost
from fairpost.errors import FairpostError

PROFIT = (
    "0.2 * sum(loan)[decision == 0 and label == 0] - 0.3 * sum(loan)[decision == 0 and label == 1]"
)


def loans(size, seed=0):
    random = np.random.default_rng(seed)
    sex = random.choice(["f", "m"], size)
    score = random.beta(2, np.where(sex == "f", 2, 3)).round(2)
    loan = random.lognormal(10 + score, 1).round(2)
    rows = pd.DataFrame({"id": range(size), "sex": sex, "score": score, "loan": loan})
    rows["label"] = (random.random(size) < score).astype(int)
    rows["fee"] = np.where(random.random(size) < 0.02, np.nan, random.normal(20, 50, size))
    rows["w"] = random.integers(0, 4, size)
    return rows.assign(gain=loan * np.where(rows.label, -0.3, 0.2))


@pytest.fixture(scope="module")
def rows():
    return loans(2000)


def fit(rows, objective, *require, **options):
    options = {"confidence": "none", "favorable": "0", **options}
    return fairpost.constrain(rows, maximize=objective, require=list(require), **options).rows


def best_threshold(rows, value, allowed):
    approved = (rows[rows.score <= cut] for cut in np.unique(rows.score))
    return max(value(each) for each in approved if allowed(each))


CASES = {
    "sum(loan)[decision == 0] <= 2e7": lambda r: r.loan.sum() <= 2e7,
    "sum(loan * (1 - decision)) <= 2e7": lambda r: r.loan.sum() <= 2e7,
    "average(loan)[decision == 0] >= 57000": lambda r: r.loan.mean() >= 57000,
    "sum(fee)[decision == 0] >= 30000": lambda r: r.fee.sum() >= 30000,
    "sum(loan)[decision == 0 and label == 1] / sum(loan)[decision == 0] <= 0.15": lambda r: (
        (r.loan * r.label).sum() <= 0.15 * r.loan.sum()
    ),
}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("require", CASES)
def test_it_finds_the_best_threshold(rows, require, weight):
    decided = fit(rows, PROFIT, require, weight=weight)
    if weight:
        decided = decided.loc[decided.index.repeat(decided.w)]
    approved = decided[decided.decision == 0]
    best = best_threshold(decided, lambda r: r.gain.sum(), CASES[require])
    assert CASES[require](approved)
    assert approved.gain.sum() == pytest.approx(best, rel=1e-9)


def test_it_maximizes_a_quotient(rows):
    decided = fit(rows, "average(gain)[decision == 0]", "favorable_rate >= 0.2")
    best = best_threshold(rows, lambda r: r.gain.mean(), lambda r: len(r) >= 400)
    assert decided[decided.decision == 0].gain.mean() == pytest.approx(best)


def test_fairness_is_by_heads_and_profit_by_dollars():
    rows = loans(20_000, 1)
    require = ["impact_ratio(sex) >= 0.9", "sum(loan)[decision == 0] <= 3e8"]
    decided = fit(rows, PROFIT, *require, using=["sex"], key=["id"])
    approved = decided[decided.decision == 0]
    rates = approved.sex.value_counts() / rows.sex.value_counts()
    assert rates.min() / rates.max() >= 0.9
    assert approved.loan.sum() <= 3e8
    # A mixture of each sex's thresholds.
    sums = rows.assign(n=1).groupby(["sex", "score"])[["gain", "loan", "n"]].sum()
    sums = sums.groupby("sex").cumsum().reset_index()
    f, m = ((sums.sex == s) * 1.0 for s in "fm")
    rate = sums.n / sums.sex.map(rows.sex.value_counts())
    limits = [sums.loan / 3e8, rate * (0.9 * f - m), rate * (0.9 * m - f)]
    best = -linprog(-sums.gain, limits, [1, 0, 0], [f, m], [1, 1]).fun
    assert approved.gain.sum() == pytest.approx(best, rel=0.01)


def test_a_correction_keeps_a_budget(rows):
    budget = "sum(loan)[decision == 0] <= 1e7"
    decided = fit(rows, "count[decision == 0 and label == 0]", budget, feature=["loan"])
    approved = decided[decided.decision == 0]
    plain = best_threshold(rows, lambda r: (r.label == 0).sum(), lambda r: r.loan.sum() <= 1e7)
    assert approved.loan.sum() <= 1e7
    assert (approved.label == 0).sum() > 1.3 * plain


def test_a_budget_holds_for_a_flag(rows):
    table = rows.assign(i_f=rows.sex == "f", i_odd=rows.id % 2)
    require = 'sum(loan)[decision == 0 and who == "odd"] <= 8e6'
    decided = fit(table, PROFIT, require, group_flags={"who": "i_*"})
    best = best_threshold(table, lambda r: r.gain.sum(), lambda r: (r.loan * r.i_odd).sum() <= 8e6)
    assert decided[decided.decision == 0].gain.sum() == pytest.approx(best)


def test_what_is_not_linear_is_refused(rows):
    with pytest.raises(FairpostError, match="std is not linear"):
        fit(rows, PROFIT, "std(loan)[decision == 0] <= 1e4")


def test_a_policy_does_not_read_periods(rows):
    with pytest.raises(FairpostError, match="new rows lie in new ones"):
        fit(rows.assign(day="2027-01-01"), PROFIT, using=["day"], bins={"day": "month"})
