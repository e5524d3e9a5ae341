"""--group-probs, against statsmodels' least squares."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fairpost
from fairpost.errors import FairpostError

NAMES = ["a", "b", "c"]
COLUMNS = [f"p_{name}" for name in NAMES]
PROBS = {"group_probs": "race=p_*"}


def people(rows=3000, seed=0, signal=1.5):
    random = np.random.default_rng(seed)
    shares, group = np.array([0.6, 0.3, 0.1]), random.choice(3, rows, p=[0.6, 0.3, 0.1])
    sign = signal * np.eye(3)[group] + random.normal(size=(rows, 3))
    odds = shares * np.exp(signal * sign)
    score = 1 / (1 + np.exp(0.9 * (group == 1) - random.normal(size=rows)))
    found = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=COLUMNS)
    return found.assign(
        truth=np.array(NAMES)[group],
        sex=random.choice(["f", "m"], rows),
        score=score,
        label=(random.random(rows) < score) * 1,
        decision=(score > 0.5) * 1,
        w=random.uniform(0.2, 3, rows),
        amount=random.gamma(2, 50, rows) * (1 + group),
    )


def estimates(rows, top, bottom, weight=None):
    """[least squares or weighted, groups]"""
    w, p = rows[weight] if weight else np.ones(len(rows)), rows[COLUMNS].to_numpy()
    fitted = [sm.WLS(np.asarray(x, float), p, w).fit().params for x in (top, bottom)]
    weighted = [np.asarray(x * w, float) @ p for x in (top, bottom)]
    return np.array([fitted[0] / fitted[1], weighted[0] / weighted[1]])


def both(rows, texts, **options):
    found = fairpost.report(rows, metric=texts, **PROBS, **options).metrics
    return np.array([[found[text].value, found[text].weighted] for text in texts]).T


@pytest.mark.parametrize("weight", [None, "w"])
def test_each_numerator_and_denominator_is_a_regression_on_all_rows(weight):
    rows = people()
    ones, women = np.ones(len(rows)), rows.sex == "f"
    cases = {
        "selection_rate[{}]": (rows.decision, ones),
        "tpr[{}]": (rows.decision * rows.label, rows.label),
        "precision[{}]": (rows.decision * rows.label, rows.decision),
        "brier[{}]": ((rows.score - rows.label) ** 2, ones),
        "average(amount)[{}]": (rows.amount, ones),
        'selection_rate[{} and sex == "f"]': (rows.decision * women, women),
    }
    for text, sides in cases.items():
        texts = [text.format(f'race == "{name}"') for name in NAMES]
        assert both(rows, texts, weight=weight) == pytest.approx(estimates(rows, *sides, weight))


def test_a_regressions_errors():
    rows = people().assign(label=lambda r: r.amount, decision=lambda r: 100 * r.score)
    expected = estimates(rows, (rows.decision - rows.label) ** 2, np.ones(len(rows)))
    assert both(rows, [f'mse[race == "{name}"]' for name in NAMES]) == pytest.approx(expected)


def test_comparisons_and_unions_of_groups():
    rows = people()
    rates, sizes = estimates(rows, rows.decision, np.ones(len(rows))), rows[COLUMNS].sum().values
    texts = [
        "gap(selection_rate, by=race)",
        'ratio(selection_rate, by=race)[race != "b"]',
        'selection_rate[race in ("a", "c")]',
        'count[race == "b"]',
    ]
    kept = rates[:, ::2]
    expected = [
        np.ptp(rates, axis=1),
        kept.min(axis=1) / kept.max(axis=1),
        kept @ sizes[::2] / sizes[::2].sum(),
        [sizes[1]] * 2,
    ]
    assert both(rows, texts) == pytest.approx(np.transpose(expected))


def test_certain_probabilities_give_the_plain_figures():
    rows = people()
    rows[COLUMNS] = pd.get_dummies(rows.truth) * 1.0
    texts = ["equalized_odds({})", "min(auc, by={})", "gap(tpr, by=[{}, sex])", "accuracy"]
    plain = fairpost.report(rows, metric=[text.format("truth") for text in texts]).metrics
    found = both(rows, [text.format("race") for text in texts[:3]])
    assert found == pytest.approx(np.tile([f.value for f in plain.values()][:3], (2, 1)))
    overall = fairpost.report(rows, metric=["accuracy", "count"], **PROBS).metrics
    assert overall["accuracy"].value == pytest.approx(plain["accuracy"].value, abs=1e-14)
    assert overall["count"].value == pytest.approx(len(rows), abs=1e-9)


def test_the_interval_is_as_wide_as_the_regressions_robust_one():
    rows = people(20_000, signal=0.9)
    fitted = sm.OLS(rows.decision * 1.0, rows[COLUMNS]).fit(cov_type="HC0")
    text = 'selection_rate[race == "b"]'
    found = fairpost.report(rows, metric=text, **PROBS).metrics[text]
    assert 0.9 < (found.high - found.low) / (3.92 * fitted.bse["p_b"]) < 1.2
    truth = rows.decision[rows.truth == "b"].mean()
    assert found.low < truth < found.high < found.weighted


def test_a_requirement_passes_only_by_both_estimates():
    rows = people()
    fitted, weighted = np.ptp(estimates(rows, rows.decision, np.ones(len(rows))), axis=1)
    between = (fitted + weighted) / 2
    for sign, limit, status in [("<=", between, 1), ("<=", fitted + 0.01, 0), (">=", between, 3)]:
        require = f"gap(selection_rate, by=race) {sign} {limit}"
        assert fairpost.check(rows, require=require, **PROBS).status == status


def test_rows_with_no_probabilities_are_excluded():
    rows = people()
    rows.loc[:599, COLUMNS] = np.nan
    known, text = rows[600:], 'selection_rate[race == "a"]'
    expected = estimates(known, known.decision, np.ones(len(known)))
    assert both(rows, [text])[:, 0] == pytest.approx(expected[:, 0])
    for require in ("demographic_parity(race) <= 0.9", f"{text} <= 0.9"):
        (verdict,) = fairpost.check(rows, require=require, **PROBS).verdicts
        assert (verdict.outcome, verdict.reason[:17]) == ("unsure", "20.0% of the rows")


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda r: r.drop(columns="p_c"), {}, "add up to 0.9.*, not 1"),
        (lambda r: r.assign(**r[COLUMNS] * 100), {}, "Divide percentages by 100"),
        (lambda r: r.assign(p_a=r.p_a + 1, p_b=r.p_b - 1), {}, "not a probability"),
        (lambda r: r.assign(p_c=r.p_c.mask(r.index == 5)), {}, "among filled cells"),
        (lambda r: r.assign(p_a=0.5, p_b=0.3, p_c=0.2), {}, "cannot tell"),
        (lambda r: r.assign(p_b=(1 - r.p_a) / 2, p_c=(1 - r.p_a) / 2), {}, 'tell "b".*"c" apart'),
        (lambda r: r.assign(Race="x"), {}, 'has a column "Race"'),
        (lambda r: r, {"suppress": 10}, "--suppress"),
        (lambda r: r, {"metric": 'tpr[race == "bb"]'}, 'no row has "bb"'),
    ],
)
def test_faults_are_named(change, options, words):
    with pytest.raises(FairpostError, match=words):
        fairpost.report(change(people(300)), **PROBS, **options)


def test_the_program_reads_a_folder_of_rounded_probabilities(fairpost, tmp_path):
    rows = people().round(2)
    (tmp_path / "rows").mkdir()
    rows[:1000].to_csv("rows/1.csv", index=False)
    rows[1000:].to_csv("rows/2.csv", index=False)
    rows[COLUMNS] = rows[COLUMNS].div(rows[COLUMNS].sum(axis=1), axis=0)
    rates = estimates(rows, rows.decision, np.ones(len(rows)))
    options = ["--group-probs", "race=p_*", "--impact", "--reference", "race=a"]
    report = fairpost("report", "rows", *options, "--format", "json").json()
    line = report["tables"]["impact:race"][1]
    ratios = [line["impact ratio"], line["weighted ratio"]]
    assert ratios == pytest.approx(rates[:, 1] / rates[:, 0])
    assert (report["judged"]["rows"], line["rows"]) == (3000, round(rows.p_b.sum()))
    assert "least squares, which assumes" in " ".join(
        fairpost("report", "rows", *options).stdout.split()
    )


def test_a_denominator_that_least_squares_puts_under_zero_is_called_that():
    rows = people().assign(sure=lambda rows: rows.p_a > 0.9)
    text = 'selection_rate[race == "b" and sure == "true"]'
    assert sm.OLS(rows.sure * 1.0, rows[COLUMNS]).fit().params["p_b"] < 0
    found = fairpost.report(rows, metric=text, **PROBS).metrics[text]
    assert found.value is None and found.reason.startswith("too few rows for least squares")
