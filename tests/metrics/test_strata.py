"""within= and --within, against pandas and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import StratifiedTable

import fairpost
from fairpost.errors import FairpostError


def loans(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    group = random.integers(3, size=rows)
    tier = np.digitize(0.6 * group + random.normal(size=rows), [0, 1.2])
    score = 1 / (1 + np.exp(0.9 * tier + 0.15 * group - 1 - random.normal(size=rows)))
    return pd.DataFrame(
        {
            "race": np.array(["a", "b", "c"])[group],
            "tier": np.array(["low", "middle", "high"])[tier],
            "sex": random.choice(["f", "m"], rows),
            "score": score,
            "label": (random.random(rows) < score) * 1,
            "decision": (score > 0.5) * 1,
            "w": random.uniform(0.2, 3, rows),
        }
    )


def standardized(rows, column, weight=None, within=("tier",)):
    """[groups]. `rows` are those under the rate."""
    rows = rows.assign(mass=rows[weight] if weight else 1.0)
    rows = rows.assign(top=rows[column] * rows.mass)
    sums = rows.groupby([*within, "race"])[["top", "mass"]].sum()
    rates = (sums.top / sums.mass).unstack().dropna()
    shares = rows.groupby(list(within)).mass.sum()[rates.index]
    return rates.mul(shares, axis=0).sum() / shares.sum()


def value(rows, text, **options):
    return fairpost.report(rows, metric=text, **options).metrics[text].value


@pytest.mark.parametrize("weight", [None, "w"])
def test_strata_weigh_as_the_rows_under_the_rate(weight):
    rows = loans()
    rows.loc[:199, "race"] = None  # they are in no group, and still under the rate
    selected, women = standardized(rows, "decision", weight), rows[rows.sex == "f"]
    tpr, fpr = (standardized(rows[rows.label == side], "decision", weight) for side in (1, 0))
    expected = {
        "ratio(selection_rate, by=race, within=tier)": selected.min() / selected.max(),
        "min(tpr, by=race, within=tier)": tpr.min(),
        "max(balanced_accuracy, by=race, within=tier)": (tpr + 1 - fpr).max() / 2,
        "equalized_odds(race, within=tier)": max(np.ptp(tpr), np.ptp(fpr)),
        "max(average(score), by=race, within=tier)": standardized(rows, "score", weight).max(),
        "min(precision, by=race, within=sex)": standardized(
            rows[rows.decision == 1], "label", weight, ["sex"]
        ).min(),
        "max(selection_rate, by=race, within=[tier, sex])": standardized(
            rows, "decision", weight, ["tier", "sex"]
        ).max(),
    }
    of_women = standardized(women, "decision", weight).max()
    expected['max(selection_rate[sex == "f"], by=race, within=tier)'] = of_women
    expected['max(selection_rate, by=race, within=tier)[sex == "f"]'] = of_women
    found = fairpost.report(rows, metric=list(expected), weight=weight).metrics
    assert {text: found[text].value for text in expected} == pytest.approx(expected)


def test_a_stratum_that_lacks_a_group_is_left_out_and_excluded():
    rows = loans().query("not (race == 'c' and tier == 'low')")
    text = "gap(selection_rate, by=race, within=tier)"
    assert value(rows, text) == pytest.approx(np.ptp(standardized(rows, "decision")))
    (verdict,) = fairpost.check(rows, require=f"{text} <= 0.5").verdicts
    share = (rows.tier[rows.race == "a"] == "low").mean()
    assert verdict.reason.startswith(f"{share:.1%} of the rows where race = a are in no stratum")
    assert fairpost.check(rows, require=f"{text} <= 0.5", max_excluded=0.6).status == 0
    (verdict,) = fairpost.check(rows.assign(tier=rows.race), require=f"{text} <= 0.5").verdicts
    assert verdict.reason.startswith("no stratum of tier has every compared group")


def test_flags_and_probabilities_within_strata():
    rows = loans()
    rows = rows.join(pd.get_dummies(rows.race, prefix="is", dtype=float))
    expected = np.ptp(standardized(rows, "decision"))
    for option in ("group_flags", "group_probs"):
        text = "gap(selection_rate, by=made, within=tier)"
        assert value(rows, text, **{option: "made=is_*"}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metric": "gap(auc, by=race, within=tier)"}, "takes rates and averages"),
        ({"metric": "gap(count, by=race, within=tier)"}, "takes rates and averages"),
        ({"metric": "gap(tpr, by=race, within=race)"}, "is not compared"),
        ({"metric": "gap(tpr, by=race, within=tier)", "suppress": 5}, "--suppress"),
        ({"within": "tier", "group": "race"}, "--impact"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(FairpostError, match=words):
        fairpost.report(loans(300), **options)


def test_an_adjusted_ratio_above_one_has_its_interval():
    report = fairpost.report(loans(), group="race", impact=True, within="tier", reference="race=c")
    ratio = report.sections[0].records()[0]["adjusted ratio"]
    assert 1 < ratio.low < ratio.value < ratio.high


def test_the_impact_table(fairpost):
    rows = loans()
    rows.to_csv("rows.csv", index=False)
    options = ["--group", "race", "--impact", "--within", "tier", "--format", "json"]
    report = fairpost("report", "rows.csv", *options).json()
    rates = standardized(rows, "decision")
    for line in report["tables"]["impact:race"][1:]:
        pair = rows[rows.race.isin(["a", line["race"]])]
        tables = [pd.crosstab(x.race, x.decision).to_numpy() for _, x in pair.groupby("tier")]
        assert line["CMH p"] == pytest.approx(StratifiedTable(tables).test_null_odds().pvalue)
        ratio = line["adjusted ratio"]
        assert ratio["value"] == pytest.approx(rates[line["race"]] / rates["a"])
        assert ratio["low"] < ratio["value"] < ratio["high"]
    assert (
        f"Within tier the lowest ratio is {rates.min() / rates.max():.4f}" in report["findings"][0]
    )


@pytest.mark.parametrize("tier", ["their own", None])
def test_a_gate_is_unsure_where_most_of_a_small_group_is_in_no_shared_stratum(tier):
    rows = loans().query("race != 'c' or index < 600")
    rows = rows.assign(tier=rows.tier.mask((rows.race == "c") & (rows.index < 480), tier))
    report = fairpost.check(rows, require="gap(selection_rate, by=race, within=tier) <= 0.5")
    share = (rows.index[rows.race == "c"] < 480).mean()
    assert report.status == 3
    assert report.verdicts[0].reason.startswith(f"{share:.1%} of the rows where race = c are in no")
