"""A fit on partly unlabelled rows holds whatever those labels are."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import fairpost
from fairpost.errors import FairpostError
from fairpost.methods.unlabelled_runs import unlabelled_runs


def book(rows=3000):
    random = np.random.default_rng(1)
    group, x = random.choice(["a", "b"], rows), random.normal(size=rows)
    score = random.beta(1.5, 3, rows) + 0.1 * (group == "b") * random.uniform(size=rows)
    label = (random.uniform(size=rows) < score) * 1.0
    return pd.DataFrame({"id": range(rows), "g": group, "x": x, "score": score, "label": label})


FULL = book()


def without(unlabelled):
    return FULL.assign(label=FULL.label.mask(unlabelled))


def facts(result):
    return {fact.key: fact.value for fact in result.report.facts}


def decisions(result):
    assert result.report.status == 0, result.report.findings
    return result.rows["decision"].to_numpy()


def holds_for_every_label(result, data, requirement):
    """The extremes give one label to all the unlabelled rows of each group and decision."""
    decided = data.assign(decision=decisions(result))
    kind = 2 * (data.g == "b") + decided.decision
    for labels in product((0, 1), repeat=4):
        filled = decided.assign(label=data.label.fillna(kind.map(dict(enumerate(labels)))))
        figure = requirement.split(" <= ")[0].split(" >= ")[0]
        value = fairpost.report(filled.drop(columns="score"), metric=figure).metrics[figure].value
        limit = float(requirement.split()[-1])
        assert value <= limit + 1e-12 if "<=" in requirement else value >= limit - 1e-12, labels


def test_a_lenders_book_approves_exactly_as_many_as_the_worst_case_allows():
    data = without(FULL.score > 0.4)
    asked = {"favorable": 0, "maximize": "favorable_rate", "confidence": "none"}
    result = fairpost.constrain(data, require="false_omission_rate <= 0.35", **asked)
    worst = data.sort_values("score").label.fillna(1).expanding().mean().to_numpy()
    most = np.flatnonzero(worst <= 0.35)[-1] + 1
    assert data.label.count() < most == (decisions(result) == 0).sum()
    assert facts(result)["rows_in_blind_spots"] == data.label.isna().sum()
    assert facts(result)["unlabelled_cost"] == pytest.approx(1 - most / len(data), abs=1e-3)
    assert "That costs" in result.report.findings[0]
    failed = fairpost.constrain(
        data, require=["false_omission_rate <= 0.35", "favorable_rate >= 0.9"], **asked
    )
    assert failed.report.status == 1
    assert "whatever those labels are" in " ".join(failed.report.findings)


@pytest.mark.parametrize(
    ("requirement", "options"),
    [
        ("recall >= 0.8", {}),
        ("precision >= 0.6", {"maximize": "selection_rate"}),
        ("f1 >= 0.5", {"minimize": "selection_rate"}),
        ("gmean >= 0.6", {"minimize": "selection_rate"}),
        ("max(count[decision == 0 and label == 1], by=g) <= 300", {"minimize": "selection_rate"}),
        ("gap(count[decision == 1 and label == 0], by=g) <= 90", {"maximize": "selection_rate"}),
        ("tp + fp <= 700", {"maximize": "recall"}),
        ("(100 * tn - 300 * fn) / count >= 2", {"minimize": "selection_rate"}),
        ("equalized_odds(g) <= 0.1", {"using": "g", "key": "id"}),
        ("max(fdr, by=g) <= 0.45", {"using": "g", "maximize": "selection_rate"}),
        ("ratio(tpr, by=g) >= 0.85", {"using": "g", "key": "id"}),
        ("fpr <= 0.2", {"feature": "x", "key": "id", "maximize": "recall"}),
    ],
)
def test_each_form_of_requirement_holds_for_every_label(requirement, options):
    data = without(FULL.score.between(0.42, 0.44) | (FULL.score > 0.85))
    result = fairpost.constrain(data, require=requirement, **options)
    holds_for_every_label(result, data, requirement)


@pytest.mark.parametrize(
    ("unlabelled", "options"),
    [
        (FULL.g == "b", {"using": "g"}),
        ((FULL.g == "b") & (FULL.score > 0.3), {"using": "g", "key": "id"}),
        (FULL.x > 0.8, {"feature": "x"}),
        ((FULL.g == "b") & (FULL.score > 0.3), {"feature": "g"}),
    ],
    ids=["cell", "run in a cell", "run of a feature", "run in a category"],
)
def test_no_policy_hides_risk_where_there_are_no_labels(unlabelled, options):
    data, requirement = without(unlabelled), "fn <= 300"
    result = fairpost.constrain(data, require=requirement, minimize="selection_rate", **options)
    holds_for_every_label(result, data, requirement)


@pytest.mark.parametrize("flags", ["i_*", "tags"])
def test_a_run_within_one_flag_is_a_blind_spot(flags):
    data = without((FULL.x > 1) & (FULL.score > 0.4)).assign(i_deaf=FULL.x > 1, i_old=FULL.g == "b")
    data["tags"] = np.where(data.i_deaf, "deaf,", "") + np.where(data.i_old, "old", "young")
    asked = {"require": "max(fpr, by=who) <= 0.3", "maximize": "recall", "confidence": "none"}
    result = fairpost.constrain(data, group_flags=f"who={flags}", **asked)
    assert facts(result)["rows_in_blind_spots"] == data.label.isna().sum()
    worst = data.label.fillna(pd.Series(1 - decisions(result)))
    assert 0.28 < decisions(result)[data.i_deaf & (worst == 0)].mean() <= 0.3


def test_a_tie_among_unlabelled_rows_goes_to_the_plain_threshold():
    data = without(FULL.score > 0.3)
    result = fairpost.constrain(
        data, require="selection_rate <= 0.9", threshold=0.6, confidence="none"
    )
    assert (decisions(result) == (data.score > 0.6)).all()


def test_no_harm_allows_the_plain_threshold():
    result = fairpost.constrain(without(FULL.score > 0.7), no_harm="recall", using="g")
    assert result.report.status == 0


def test_the_label_cannot_pick_out_rows_that_lack_it():
    with pytest.raises(FairpostError, match="such as tpr"):
        fairpost.constrain(without(FULL.score > 0.7), require="selection_rate[label == 1] >= 0.5")


@pytest.mark.parametrize("share", [0.05, 0.5, 0.9])
def test_labels_missing_at_random_cost_nothing(share):
    data = without(np.random.default_rng(2).uniform(size=len(FULL)) < share)
    asked = {
        "require": "false_omission_rate <= 0.25",
        "maximize": "tn",
        "using": "g",
        "confidence": "none",
    }
    result, alone = (fairpost.constrain(rows, **asked) for rows in (data, data.dropna()))
    assert "rows_in_blind_spots" not in facts(result)
    assert result.report.metrics["tn"].value == alone.report.metrics["tn"].value


def test_features_find_no_blind_spot_in_labels_missing_at_random():
    data = without(np.random.default_rng(2).uniform(size=len(FULL)) < 0.4)
    result = fairpost.constrain(data, require="fpr <= 0.2", feature=["g", "x"])
    assert "rows_in_blind_spots" not in facts(result)


def test_false_alarms_are_no_commoner_than_the_level():
    random, series = np.random.default_rng(3), np.repeat(np.arange(4), 100)
    for share in (0.03, 0.5, 0.95):
        draws = (random.uniform(size=(500, 400)) < share) * 1.0
        assert np.mean([unlabelled_runs(series, 1 - x, x, 0.05).any() for x in draws]) <= 0.05


def test_a_long_run_hides_no_shorter_one():
    missing = np.zeros(1000)
    missing[100:106] = missing[400:] = 1
    found = unlabelled_runs(np.zeros(1000, int), 1 - missing, missing, 1e-3)
    assert (found * missing == missing).all()


def test_regress_promises_nothing_of_errors_that_it_cannot_see():
    amounts = FULL.assign(label=FULL.score + 0.1 * FULL.x)
    blind, thinned = (
        amounts.assign(label=amounts.label.mask(x)) for x in (FULL.score > 0.6, FULL.id % 7 == 0)
    )
    failed = fairpost.regress(blind, group="g", require="mse <= 0.02").report
    assert failed.status == 1
    assert "unlabelled rows" in failed.findings[0]
    for data, requirement in ((blind, "mse[score <= 0.6] <= 0.02"), (thinned, "mse <= 0.02")):
        assert fairpost.regress(data, group="g", require=requirement).report.status == 0
