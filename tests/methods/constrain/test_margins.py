"""The margin that `constrain` leaves by default."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairpost import constrain
from fairpost.methods.constrain.solver.influence import Influence
from fairpost.methods.constrain.solver.strata import Statistic, Strata
from fairpost.methods.constrain.solver.terms import Affine
from fairpost.methods.constrain.solver.unevenness import RankedEntries, Unevenness

ODDS, PARITY = "equalized_odds(sex) <= 0.02", "demographic_parity(sex) <= 0.05"


@pytest.fixture(scope="module")
def adult(sample):
    return pd.read_parquet(sample / "adult_fit.parquet")


def people(rows, seed=0, cells=2):
    random = np.random.default_rng(seed)
    cell = random.integers(cells, size=rows)
    score = 1 / (1 + np.exp(1.5 - cell % 2 - 2 * random.normal(size=rows)))
    label = (random.random(rows) < score) * 1
    return pd.DataFrame(
        {"id": range(rows), "cell": cell, "sex": cell % 2, "score": score, "label": label}
    )


def facts(result):
    return {fact.key: fact.value for fact in result.report.facts}


def recall(rows):
    return rows.decision[rows.label == 1].mean()


def accuracy(rows):
    return (rows.decision == rows.label).mean()


def gap(rows):
    return np.ptp(rows.groupby("sex").decision.mean())


def rate(stratum):
    return Statistic(np.array([stratum]), np.array([[0.0], [1.0]]), np.ones(1))


def test_the_deviation_of_a_gap_is_the_textbook_one():
    strata = Strata(np.array([4000.0, 9000.0]), np.array([4000.0, 9000.0]))
    influence = Influence([Affine(0.0, {rate(0): 1.0, rate(1): -1.0})], strata, Unevenness())
    expected = np.sqrt(0.3 * 0.7 / 4000 + 0.5 * 0.5 / 9000)
    assert influence.error(np.array([0.3, 0.5])).deviation == pytest.approx(expected, rel=1e-3)


def test_weights_count_where_they_lie_along_the_score():
    weight = np.repeat([1.0, 9.0], [9000, 1000])
    entries = RankedEntries(np.zeros(10_000, int), weight, weight**2)
    strata = Strata(weight.sum()[None], weight.sum()[None] ** 2 / (weight @ weight))
    chosen = np.arange(10_000) < 9500
    share = np.average(chosen, weights=weight)
    expected = np.linalg.norm(weight * (chosen - share)) / weight.sum()
    influence = Influence([Affine(0.0, {rate(0): -1.0})], strata, Unevenness(entries))
    assert influence.error(share[None]).deviation == pytest.approx(expected, rel=2e-3)


def test_one_threshold_takes_the_exact_binomial_bound():
    rows = people(1500)
    decided = constrain(rows, require="recall >= 0.9").rows
    positives, found = rows.label.sum(), (decided.decision & decided.label).sum()
    assert (
        stats.binom.sf(found - 1, positives, 0.9)
        <= 0.05
        < stats.binom.sf(found - 3, positives, 0.9)
    )


def test_a_floor_holds_over_many_cells():
    def reached(seed, **options):
        fit = constrain(people(1500, seed, 24), require="recall >= 0.85", using="cell", **options)
        return recall(fit.policy.apply(new, allow_drift=True).rows)

    new = people(20_000, 99, 24)
    assert 0.865 < np.mean([reached(seed) for seed in range(6)]) < 0.9
    assert reached(0, confidence="none") < 0.83


def test_features_that_are_noise_neither_break_a_floor_nor_cost_much():
    def with_noise(rows):
        noise = np.random.default_rng(len(rows)).normal(size=(len(rows), 30))
        return rows.join(pd.DataFrame(noise).add_prefix("x"))

    rows, new = with_noise(people(2000)), with_noise(people(20_000, 99))
    fits = [constrain(rows, require="recall >= 0.85", feature=glob) for glob in ("x*", None)]
    corrected, plain = (fit.policy.apply(new, allow_drift=True).rows for fit in fits)
    assert recall(corrected) >= 0.85 and accuracy(corrected) > accuracy(plain) - 0.025


def test_repeating_people_earns_no_smaller_margin():
    rows = people(3000)
    repeated = pd.concat([rows] * 5, ignore_index=True)
    once, by_person, by_row = (
        gap(constrain(data, require=PARITY, using="sex", key=key).rows)
        for data, key in [(rows, "id"), (repeated, "id"), (repeated, None)]
    )
    assert by_person == pytest.approx(once, abs=0.005) and by_row > once + 0.01


def test_too_few_rows_are_said_first_and_cost_little(fairpost, sample):
    words = [
        "constrain",
        sample / "adult_fit.parquet",
        "--require",
        ODDS,
        "--using=sex",
        "--key=id",
    ]
    report = fairpost(*words, "--format=json", "-o", "out.csv").json()
    first = report["findings"][0]
    assert "chance is about" in first and "tpr where sex = Female" in first
    assert f"{report['judged']['rows_needed']:,} rows" in first
    assert not report["judged"]["confidence_met"] and accuracy(pd.read_csv("out.csv")) > 0.86


def test_the_rows_that_are_said_to_be_needed_are_enough():
    rows, asked = people(600), {"require": "demographic_parity(sex) <= 0.04", "using": "sex"}
    needed = facts(constrain(rows, key="id", **asked))["rows_needed"]
    more, fewer = (constrain(people(int(needed * x)), key="id", **asked) for x in (1.3, 0.7))
    assert facts(more)["confidence_met"] and not facts(fewer)["confidence_met"]


@pytest.mark.parametrize("key", ["id", None])
def test_a_stated_confidence_is_met_or_gives_status_1(key):
    asked = {"require": PARITY, "using": "sex", "key": key, "confidence": 0.95}
    assert constrain(people(400), **asked).status == 1
    assert facts(constrain(people(4000), **asked))["confidence_met"]


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize(
    "text",
    [ODDS, "recall >= 0.99", "precision >= 0.95", "impact_ratio(sex) >= 0.95", "recall == 1"],
)
def test_the_default_neither_fails_nor_decides_everyone_alike(text, key):
    rows = people(500, 3)
    exact, default = (
        constrain(rows, require=text, using="sex", key=key, confidence=level).rows.decision.mean()
        for level in ("none", None)
    )
    assert min(0.4 * exact, 0.09) < default < 1 - min(0.4 * (1 - exact), 0.09)


@pytest.mark.parametrize("text", ["tp + fp <= 300", "selection_rate * count <= 300"])
def test_a_total_takes_no_margin(text):
    assert constrain(people(2000), require=text, maximize="recall").rows.decision.sum() in (
        299,
        300,
    )


def test_a_limit_that_cannot_be_met_leaves_another_its_margin():
    asked = ["demographic_parity(sex) <= 0.01", "recall >= 0.8"]
    result = constrain(people(1500), require=asked, using="sex", key="id")
    chances = [row["chance of holding"] for row in result.report.table("held_out").records()[1:]]
    assert chances[0] < 0.6 and chances[1] >= 0.95


def test_the_price_is_the_difference_from_the_exact_optimum(adult):
    exact, default = (
        constrain(adult[:4000], require=PARITY, using="sex", confidence=level)
        for level in ("none", None)
    )
    cost = accuracy(exact.rows) - accuracy(default.rows)
    assert cost > 0 and facts(default)["margin_cost"] == pytest.approx(cost, abs=1e-6)


def test_the_warning_names_the_rate_with_the_least_evidence_not_the_smallest_group():
    rows = people(3000)
    # The smaller group has only sure cases, so its rate is known well.
    rows = pd.concat([rows[rows.sex == 1], rows[(rows.sex == 0) & (rows.score < 0.02)]])
    result = constrain(rows, require="demographic_parity(sex) <= 0.3", confidence="none")
    assert "selection_rate where sex = 1" in " ".join(result.report.findings)


def test_a_margin_that_falls_short_anyway_keeps_most_of_the_objective():
    """Two cells close the gap among four other groups only by deciding nearly by lottery."""
    rows = people(900, 2).assign(month=np.arange(900) % 4)
    asked = {"require": "gap(tpr, by=month) <= 0.1", "using": "sex", "key": "id"}
    best, default = (accuracy(constrain(rows, confidence=x, **asked).rows) for x in ("none", None))
    assert best - default < 0.25 * (best - (rows.label == 0).mean())


def test_a_margin_that_is_out_of_reach_is_taken_in_part():
    rows = people(1500, 3, 4).assign(loan=np.random.default_rng(3).lognormal(0, 1, 1500))
    losses = "sum(loan)[decision == 1 and label == 0] / sum(loan)[decision == 1] <= 0.15"
    found = facts(constrain(rows, require=losses, using="cell", key="id"))
    assert 0.4 < found["chance_of_holding"] < 0.95
