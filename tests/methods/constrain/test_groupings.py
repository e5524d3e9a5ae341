"""Fits under probable groups, flags and strata, against a linear program over the rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import fairpost
from fairpost.errors import FairpostError

PROBS, FLAGS = {"group_probs": "race=p_*"}, {"group_flags": "identity=i_*"}
EXACT = {"confidence": "none"}


def people(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    group, flags = random.integers(2, size=rows), random.random((rows, 3)) < 0.3
    chance = 1 / (1 + np.exp(-1.5 * (1.5 * (group - 0.5) + random.normal(size=rows))))
    risk = 0.8 * group + random.normal(size=rows) - 0.4
    label = random.random(rows) < 1 / (1 + np.exp(-2 * risk))
    return pd.DataFrame(flags * 1, columns=["i_a", "i_b", "i_c"]).assign(
        id=range(rows),
        group=group,
        p_x=chance,
        p_y=1 - chance,
        zone=(group + random.normal(size=rows) > 0.5) * 1,
        tier=(risk + random.normal(size=rows) > 0) * 1,
        score=(1 / (1 + np.exp(-risk - 1.5 * flags[:, 0]))).round(2),
        label=label * 1,
    )


def best_accuracy(rows, using, gains, limit):
    """Over chances that rise with the score in each cell, with gains @ chances <= limit."""
    cuts = [(rows[using] == v) & (rows.score >= s) for v in (0, 1) for s in rows.score.unique()]
    cuts = np.array(cuts, float).T
    cells = np.kron(np.eye(2), np.ones(rows.score.nunique()))
    found = linprog(
        (1 - 2 * rows.label.to_numpy()) @ cuts,
        np.vstack([np.array(gains) @ cuts, cells]),
        [*[limit] * len(gains), 1, 1],
    )
    return ((rows.label == 0).sum() - found.fun) / len(rows)


def gaps(rates):
    return [one - other for one in rates for other in rates]


def probable_rates(rows):
    p = rows[["p_x", "p_y"]].to_numpy()
    return np.linalg.pinv(p), (p / p.sum(axis=0)).T


def stratified_rates(rows):
    sizes = rows.groupby(["group", "tier"]).id.transform("size")
    weights = rows.groupby("tier").id.transform("size") / len(rows) / sizes
    return [(weights * (rows.group == group)).to_numpy() for group in (0, 1)]


def flag_rates(rows):
    negatives = rows.filter(like="i_").to_numpy().T * (rows.label == 0).to_numpy()
    return list(negatives / negatives.sum(axis=1, keepdims=True))


CASES = {
    "gap(selection_rate, by=race) <= 0.05": (
        PROBS,
        lambda rows: [gain for rates in probable_rates(rows) for gain in gaps(rates)],
        0.05,
    ),
    "ratio(selection_rate, by=race) >= 0.9": (
        PROBS,
        lambda rows: [0.9 * a - b for rates in probable_rates(rows) for a in rates for b in rates],
        0,
    ),
    # Here the weighted estimate is the one that binds.
    'selection_rate[race == "y"] <= 0.2': (
        PROBS,
        lambda rows: [rates[1] for rates in probable_rates(rows)],
        0.2,
    ),
    "max(fpr, by=identity) <= 0.2": (FLAGS, flag_rates, 0.2),
    "gap(selection_rate, by=group, within=tier) <= 0.02": (
        {},
        lambda rows: gaps(stratified_rates(rows)),
        0.02,
    ),
}


@pytest.mark.parametrize("require", CASES)
def test_the_optimum_is_that_of_a_general_solver(require):
    rows, (options, gains, limit) = people(), CASES[require]
    fit = fairpost.constrain(rows, require=require, using="zone", key="id", **options, **EXACT)
    best = best_accuracy(rows, "zone", gains(rows), limit)
    assert best < best_accuracy(rows, "zone", gains(rows), 9) - 0.002
    assert (np.array(gains(rows)) @ fit.rows.decision <= limit + 1e-12).all()
    facts = {fact.key: fact.value for fact in fit.report.facts}
    assert facts["optimum"] == pytest.approx(best, abs=1e-6)
    assert (fit.rows.decision == rows.label).mean() > best - 0.01


@pytest.mark.parametrize("require", CASES)
def test_with_a_margin_and_no_key_or_with_features(require):
    rows, (options, gains, limit) = people(3000), CASES[require]
    if "within" in require or "gap" in require:
        require, limit = require.rsplit(" ", 1)[0] + " 0.12", 0.12
    for reads in ({"using": "zone"}, {"feature": "zone", **EXACT}):
        fit = fairpost.constrain(rows, require=require, **reads, **options)
        assert (np.array(gains(rows)) @ fit.rows.decision <= limit + 1e-12).all()
        assert 0 < fit.rows.decision.mean() < 1


def test_a_shift_for_each_flag_decides_new_combinations():
    rows, require = people(3000), "max(fpr, by=identity) <= 0.25"
    seen = rows[rows.filter(like="i_").sum(axis=1) < 3]
    blind = fairpost.constrain(seen, require=require, **FLAGS, **EXACT).rows
    tags = [[n for n in "abc" if row[f"i_{n}"]] for _, row in rows.iterrows()]
    for data, glob in ((rows, "i_*"), (rows.assign(tags=tags), "tags")):
        options = {"group_flags": f"identity={glob}", "using": "identity", **EXACT}
        fit = fairpost.constrain(data.loc[seen.index], require=require, **options)
        assert (fit.rows.decision == seen.label).mean() > (
            blind.decision == seen.label
        ).mean() + 0.02
        (member,) = fit.policy.definition.rules.members
        shifted = np.log(rows.score / (1 - rows.score)) + rows.filter(like="i_") @ member.weights
        assert (fit.policy.apply(data).rows.decision == (shifted + member.bias > member.cut)).all()
        assert member.weights[0] == pytest.approx(-1.5, abs=0.6)


def test_no_flag_is_harmed():
    rows = people()
    options = {"no_harm": "tpr", "using": "zone", **FLAGS, **EXACT}
    fit = fairpost.constrain(rows, require="demographic_parity(zone) <= 0.02", **options)
    for flag in ("i_a", "i_b", "i_c"):
        own = fit.rows[(rows[flag] == 1) & (rows.label == 1)]
        assert own.decision.mean() >= (own.score > 0.5).mean()


def test_a_saved_policy_remembers_its_groupings(fairpost):
    rows = people()
    rows.to_parquet("fit.parquet")
    rows[:1].to_parquet("one.parquet")
    rows.drop(columns=["p_x", "p_y"]).to_csv("bare.csv", index=False)
    options = ["--group-probs", "race=p_*", "--using", "zone", "--confidence", "none"]
    require = ["--require", "demographic_parity(race) <= 0.1", "--format", "json"]
    fit = fairpost("constrain", "fit.parquet", *options, *require, "--policy", "p.json").json()

    def applied(name):
        return fairpost("apply", "p.json", name, "-o", "out.csv", "--format", "json").json()

    (again,), (fitted,) = applied("fit.parquet")["requirements"], fit["requirements"]
    assert (again["value"], again["weighted"]) == pytest.approx(
        (fitted["value"], fitted["weighted"])
    )
    assert "cannot tell" in applied("one.parquet")["requirements"][0]["reason"]
    assert applied("bare.csv")["requirements"] == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"require": "demographic_parity(race) <= 0.1", "using": "race"}, 'cannot read "race"'),
        ({"require": "min(precision, by=group, within=tier) >= 0.7"}, "move the strata's weights"),
        ({"require": "selection_rate <= 0.3", "no_harm": "tpr"}, "only estimates"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(FairpostError, match=words):
        fairpost.constrain(people(400), **PROBS, **options)


def test_a_correction_under_probable_groups_takes_a_margin():
    rows, rule = people(), "demographic_parity(race) <= 0.2"
    fit = fairpost.constrain(rows, feature="zone", require=rule, **PROBS)
    assert fairpost.check(fit.rows, require=rule, **PROBS).status == 0
    assert (fit.rows.decision == rows.label).mean() > 0.65
