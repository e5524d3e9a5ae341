"""A gate that reads the decisions the wrong way round must not pass."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairpost as fp

RATIO = "impact_ratio(race) >= 0.8"
PAIR = 'favorable_rate[race == "black"] / favorable_rate[race == "white"] >= 0.8'


def book(black=48, white=80):
    """Of 100 applicants of each race so many are approved; the declined default more often."""
    approved = np.concatenate([np.arange(100) < black, np.arange(100) < white]) * 1
    bad = np.where(approved, np.arange(200) % 10 == 0, np.arange(200) % 10 < 7) * 1
    race = ["black"] * 100 + ["white"] * 100
    return pd.DataFrame(
        {"race": race, "approved": approved, "bad": bad, "risk": 0.8 - 0.6 * approved}
    )


BOOK = book()
DEFAULTS = BOOK.assign(label=BOOK.bad, decision=1 - BOOK.approved)
SCORED = DEFAULTS[["race", "label"]].assign(score=BOOK.risk)
APPROVALS = {"decision": "approved", "label": "bad", "favorable": 0}


def value(report):
    return report.verdicts[0].figure.value


def test_a_forgotten_favorable_class_is_asked_for():
    report = fp.check(DEFAULTS, require=PAIR)
    assert (report.status, value(report)) == (3, pytest.approx(2.6))
    assert "--favorable" in report.verdicts[0].reason
    assert fp.check(DEFAULTS, require=PAIR, positive=1).status == 3
    assert fp.check(DEFAULTS, require=PAIR, favorable=1).status == 0
    stated = fp.check(DEFAULTS, require=PAIR, favorable=np.int64(0))
    assert (stated.status, value(stated)) == (1, pytest.approx(0.6))
    assert fp.check(SCORED.drop(columns="label"), threshold=0.5, require=PAIR).status == 3


@pytest.mark.parametrize(
    ("rows", "requirement", "status"),
    [
        (DEFAULTS, RATIO, 1),
        (DEFAULTS, "impact_ratio(race) >= 0.3", 0),
        (DEFAULTS, "favorable_rate <= 0.4", 0),
        (DEFAULTS, "min(favorable_rate, by=race) <= 0.3", 3),
        (DEFAULTS, 'favorable_rate[race == "black"] >= 0.9 * favorable_rate', 3),
        (DEFAULTS, PAIR.replace("favorable", "selection"), 0),
        (DEFAULTS[["race", "decision"]], PAIR, 0),
    ],
)
def test_only_a_pass_that_rests_on_the_guess_is_unsure(rows, requirement, status):
    assert fp.check(rows, require=requirement).status == status


def test_a_fit_asks_too_and_its_policy_remembers_the_answer(tmp_path):
    with pytest.raises(fp.FairpostError, match="--favorable"):
        fp.constrain(SCORED, require=PAIR, policy=tmp_path / "p.json")
    assert not list(tmp_path.iterdir())
    fp.constrain(SCORED, require=PAIR, favorable=1, policy=tmp_path / "p.json")
    assert fp.apply(tmp_path / "p.json", SCORED, require=PAIR).status == 0
    unstated = fp.constrain(SCORED, maximize="accuracy").policy
    assert unstated.apply(SCORED, require=PAIR).status == 1
    assert unstated.apply(SCORED, require=PAIR, favorable=1).status == 0


@pytest.mark.parametrize(
    ("yes", "no", "means"),
    [
        (1, 0, "1=0"),
        (1, 0, {0: 1}),
        (True, False, "1=0"),
        ("Yes", "No", "yes=false"),
        ("Approve", "Decline", ["approve=0", "Decline=1"]),
    ],
)
def test_decision_means(yes, no, means):
    rows = BOOK.assign(approved=np.where(BOOK.approved, yes, no))
    extra = ["accuracy", "churn(old)"]
    report = fp.check(
        rows.assign(old=rows.approved),
        **APPROVALS,
        decision_means=means,
        require=PAIR,
        metric=extra,
    )
    assert (report.status, value(report)) == (1, pytest.approx(0.6))
    expected = [(BOOK.approved != BOOK.bad).mean(), 0]
    assert [report.metrics[text].value for text in extra] == pytest.approx(expected)


def test_a_meaning_may_be_a_word_of_the_label_and_must_be_a_class():
    rows = BOOK.assign(bad=np.where(BOOK.bad, "default", "repaid"))
    options = APPROVALS | {"positive": "default", "favorable": "repaid", "require": RATIO}
    assert value(fp.check(rows, **options, decision_means="1=repaid")) == pytest.approx(0.6)
    for means, words in (("1=paid", "no class"), (["1=repaid", "1=default"], "twice")):
        with pytest.raises(fp.FairpostError, match=words):
            fp.check(rows, **options, decision_means=means)


def test_decisions_against_the_labels_are_refused(fairpost):
    BOOK.to_csv("book.csv", index=False)
    line = ["check", "book.csv", "--decision=approved", "--label=bad", "--favorable=0"]
    assert "--decision-means 1=0" in fairpost(*line, "--require", PAIR, status=2).stderr
    assert "0.6" in fairpost(*line, "--require", PAIR, "--decision-means=1=0", status=1).stdout
    assert fp.check(Path("book.csv"), **APPROVALS, require=PAIR, decision_means="1=1").status == 0
    assert "run against" in fp.report(BOOK, **APPROVALS).findings[0]
    backwards = SCORED.assign(score=1 - SCORED.score)
    assert "run against" in fp.derandomize(backwards, method="threshold").report.findings[0]
    for rows, options, way_out in (
        (DEFAULTS, {"decision_means": "1=0"}, "--decision-means"),
        (backwards, {"threshold": 0.5}, "--lower-is-positive"),
        (DEFAULTS, {"require": "accuracy >= accuracy(of=approved)"}, '"approved"'),
    ):
        with pytest.raises(fp.FairpostError, match=f"(?=.*run against).*{way_out}"):
            fp.check(rows, **{"require": PAIR, "favorable": 0} | options)


def test_approvals_with_labels_for_the_approved_only():
    rows = BOOK.assign(bad=BOOK.bad.where(BOOK.approved == 1))
    statuses = [
        fp.check(rows, **APPROVALS, require=PAIR, decision_means=means).status
        for means in (None, "1=0", "1=1")
    ]
    assert statuses == [3, 1, 0]


@pytest.mark.parametrize(("size", "share"), [(12, 0.5), (200, 0.05), (5000, 0.3)])
def test_decisions_unrelated_to_the_labels_are_judged(size, share):
    random = np.random.default_rng(size)
    for _ in range(20):
        label, decision = (random.random((2, size)) < share) * 1
        rows = pd.DataFrame({"label": label, "decision": decision})
        assert fp.check(rows, require="accuracy >= 0.999").status == 1
