"""An option that was given is used or refused."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairpost as fp
from fairpost.cli.commands import FUNCTIONS, command
from fairpost.options.kinds import Flag

_random = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "g": ["a"] * 150 + ["b"] * 130 + ["NA"] * 15 + ["c"] * 5,
        "age": _random.integers(18, 70, 300),
        "score": _random.integers(1, 100, 300) / 100,
        "w": _random.integers(1, 9, 300),
    }
)
ROWS["label"] = (_random.random(300) < ROWS.score) * 1
DECIDED = ROWS.assign(decision=ROWS.label)
AMOUNTS = ROWS.assign(label=ROWS.age + 0.5)
ACCURATE = "accuracy >= 0.5"


def test_no_option_of_one_value_may_be_repeated(fairpost):
    for name, function in FUNCTIONS.items():
        for option in function.options.declared().values():
            if not (option.repeatable or isinstance(option, Flag)):
                files = ["a", "b"] if name == "apply" else ["a"]
                twice = [*files, option.short or option.flag, "1", option.flag, "2"]
                with pytest.raises(fp.FairpostError, match=f"{option.flag} takes one value"):
                    command(name).main(twice, standalone_mode=False)
    ROWS.to_csv("rows.csv", index=False)
    line = ["check", "rows.csv", "--require", ACCURATE, "--threshold", "0.3", "--threshold=0.7"]
    assert "--threshold" in fairpost(*line, status=2).stderr


def test_several_favorable_classes(fairpost):
    decisions = ["full"] * 6 + ["part"] * 2 + ["none"] * 2 + ["full"] * 2 + ["part"] * 2
    rows = pd.DataFrame({"g": ["a"] * 10 + ["b"] * 10, "decision": decisions + ["none"] * 6})
    rows.to_csv("rows.csv", index=False)
    line = ["rows.csv", "--favorable=full", "--favorable=part", "--format=json"]
    report = fairpost("check", *line, "--require=impact_ratio(g) >= 0.8", status=1).json()
    assert report["requirements"][0]["value"] == 0.5
    assert report["judged"]["favorable"] == ["full", "part"]
    impact = fp.report(rows, favorable=["full", "part"], group="g", impact=True)
    assert "0.5000, counting the class full or part" in impact.findings[0]


def test_a_policy_keeps_several_favorable_classes(tmp_path):
    rows = pd.DataFrame(np.eye(3)[[0, 1, 2, 2]], columns=["p_x", "p_y", "p_z"])
    saved = tmp_path / "p.json"
    fp.derandomize(rows, score="p_*", method="threshold", favorable=["y", "x"], policy=saved)
    assert json.loads(saved.read_text())["classes"]["favorable"] == ["x", "y"]
    report = fp.apply(saved, rows, metric="favorable_rate").report
    assert report.metrics["favorable_rate"].value == 0.5


@pytest.mark.parametrize(
    ("command", "rows", "options", "named"),
    [
        ("check", DECIDED, {"score": "score"}, "--score"),
        ("check", DECIDED, {"score": "score", "metric": "auc"}, "--score"),
        ("check", DECIDED, {"lower_is_positive": True}, "--lower-is-positive"),
        ("check", ROWS, {"threshold": 0.5, "require": "auc >= 0.6"}, "--threshold"),
        ("check", ROWS, {"threshold": [0.3, 0.7]}, "one value"),
        ("check", DECIDED, {"weight": ""}, "--weight"),
        ("check", DECIDED, {"max_excluded": 10}, "--max-excluded"),
        ("check", DECIDED, {"missing": "-999"}, "--missing"),
        ("check", DECIDED, {"min_group_size": 30}, "--min-group-size"),
        ("check", DECIDED, {"favorable": [0, 1]}, "every class"),
        ("check", DECIDED, {"classes": "0,2"}, "--classes"),
        ("check", DECIDED, {"classes": "0,1,2", "task": "binary"}, "--task"),
        ("check", DECIDED, {"alias": ["ok=0", "OK=1"]}, "--alias"),
        ("check", ROWS, {"threshold": 0.5, "decision_means": "1=0"}, "--decision-means"),
        ("report", DECIDED, {"score": "score"}, "--score"),
        ("report", DECIDED, {"bins": "age=40", "group": "g"}, "--group age"),
        ("report", DECIDED, {"bins": ["age=40", "age=50"], "group": "age"}, "--bins"),
        ("report", ROWS, {"impact": True, "group": "g", "reference": ["g=a", "g=b"]}, "twice"),
        ("report", AMOUNTS, {"favorable": 0}, "--favorable"),
        ("prepend", AMOUNTS, {"using": "g", "lower_is_positive": True}, "--lower-is-positive"),
        ("postshift", ROWS, {"oracle": ROWS, "maximize": "f1", "oracle_timeout": 5}, "--oracle-t"),
    ],
)
def test_refused(command, rows, options, named):
    usual = {"require": ACCURATE} if command == "check" else {}
    with pytest.raises(fp.FairpostError, match=named):
        getattr(fp, command)(rows, **usual | options)


def test_a_score_that_is_read_or_from_a_spec_is_allowed(fairpost):
    assert fp.check(DECIDED, score="score", require=[ACCURATE, "auc > 0.6"]).status == 0
    assert fp.check(DECIDED, score="score", threshold=0.5, require="accuracy > 0.9").status == 1
    assert fp.report(AMOUNTS, group="g", impact=True, lower_is_positive=True).status == 0
    DECIDED.to_csv("rows.csv", index=False)
    Path("rules.toml").write_text(f'score = "score"\nbins = {{age = 40}}\nrequire = ["{ACCURATE}"]')
    fairpost("check", "rows.csv", "--spec=rules.toml")


@pytest.mark.parametrize("option", [{"explain": True}, {"keep": "g"}, {"as_": "verdict"}])
def test_options_about_rows_need_rows(tmp_path, option):
    ROWS.to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(fp.FairpostError, match="no rows are written"):
        fp.constrain(path, maximize="accuracy", **option)


@pytest.fixture(scope="module")
def policy():
    return fp.constrain(ROWS, maximize="accuracy", weight="w", min_group_size=10).policy


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"confidence": 0.99},
        {"min_group_size": 0},
        {"missing": "NA"},
        {"missing": "NA", "max_excluded": 0.01},
        {"favorable": 0},
        {"favorable": 1, "positive": 1},
        {"weight": "age"},
        {"expect_rows": 299},
    ],
    ids=str,
)
def test_apply_judges_as_check_does(policy, options):
    require = ["impact_ratio(g) >= 0.3", "accuracy >= 0.7", "gap(selection_rate, by=g) <= 0.6"]
    stored = {"weight": "w", "min_group_size": 10}
    checked = fp.check(policy.apply(ROWS).rows, require=require, **stored | options)
    applied = policy.apply(ROWS, require=require, **options)
    assert applied.report.verdicts == checked.verdicts
    assert applied.status == min(checked.status, 1)


def test_apply_drops_no_weight_and_changes_nothing_that_the_fit_fixed(policy):
    unweighted = ROWS.drop(columns="w")
    with pytest.raises(fp.FairpostError, match='no column "w"'):
        policy.apply(unweighted, require=ACCURATE)
    assert "No figure is weighted" in str(policy.apply(unweighted))
    for name, value in {"positive": 0, "lower_is_positive": True, "task": "regression"}.items():
        with pytest.raises(fp.FairpostError, match=name.replace("_", "-")):
            policy.apply(ROWS, **{name: value})


def test_missing_changes_no_decision():
    policy = fp.constrain(ROWS[:295], using="g", maximize="accuracy").policy
    with_it, without = (policy.apply(ROWS[:295], missing=text).rows for text in ("NA", None))
    assert with_it.equals(without)


def test_a_spec_with_no_margin_serves_every_command(fairpost):
    DECIDED.to_csv("rows.csv", index=False)
    Path("spec.toml").write_text(f'confidence = "none"\nrequire = ["{ACCURATE}"]')
    for name in ("constrain", "check"):
        report = fairpost(name, "rows.csv", "--spec=spec.toml", "--format=json").json()
        assert report["confidence"] == 0.95
    assert "--confidence" in fairpost("report", "rows.csv", "--confidence=none", status=2).stderr
