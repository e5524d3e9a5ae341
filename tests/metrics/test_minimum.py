"""--min-group-share means in every command what the matching --min-group-size does."""

import json

import numpy as np
import pyarrow as pa
import pytest

import fairpost
from fairpost.metrics.minimum import GroupMinimum

GAP = "gap(selection_rate, by=g)"


@pytest.fixture(scope="module")
def rows():
    """Group c has 2% of the rows, and much higher scores and errors."""
    random = np.random.default_rng(0)
    group = np.repeat(["a", "b", "c"], [490, 490, 20])
    score = np.where(group == "c", 0.99, random.uniform(0.1, 0.9, 1000).round(2))
    label = (random.random(1000) < np.where(group == "c", 0.5, score)) * 1
    amount = score + random.normal(0, np.where(group == "c", 2, 0.2))
    return pa.table(
        {"id": np.arange(1000), "g": group, "score": score, "label": label, "amount": amount}
    )


@pytest.mark.parametrize(
    ("size", "share", "total", "fewest", "option"),
    [
        (0, 0.07, 100, 7, "--min-group-share"),
        (0, 0.071, 100, 8, "--min-group-share"),
        (9, 0.07, 100, 9, "--min-group-size"),
        (0, 0.5, 0, 0, "--min-group-size"),
    ],
)
def test_the_stricter_limit_counts(size, share, total, fewest, option):
    minimum = GroupMinimum(size, share)
    assert (minimum.rows(total), minimum.option(total)) == (fewest, option)


@pytest.mark.parametrize(
    ("command", "figure", "options"),
    [
        ("report", GAP, {"threshold": 0.5}),
        ("check", GAP, {"threshold": 0.5, "require": "accuracy >= 0.1"}),
        ("constrain", GAP, {"require": f"{GAP} <= 0.02", "using": "g", "confidence": "none"}),
        ("derandomize", GAP, {"key": "id"}),
        ("prepend", GAP, {"using": "g"}),
        ("postshift", GAP, {"using": "g", "maximize": "accuracy"}),
        ("regress", "gap(mse, by=g)", {"using": "g", "label": "amount"}),
    ],
)
def test_a_share_is_as_good_as_its_size(rows, command, figure, options):
    if command == "postshift":
        options = {**options, "oracle": rows}

    def run(**minimum):
        result = getattr(fairpost, command)(rows, metric=figure, **options, **minimum)
        return getattr(result, "report", result).metrics[figure].value

    by_share = run(min_group_share=0.021)
    assert by_share == run(min_group_size=21)
    assert by_share != run(min_group_share=0.02)


def test_a_gate_counts_the_rows_left_out_and_names_the_option(rows):
    asked = {"threshold": 0.5, "require": f"{GAP} <= 0.1", "favorable": 1}
    assert fairpost.check(rows, **asked).status == 1
    assert fairpost.check(rows, **asked, min_group_share=0.03).status == 0
    unsure = fairpost.check(rows, **asked, min_group_share=0.03, max_excluded=0.01)
    assert (
        "2.0% of the rows are in groups of g under --min-group-share" in unsure.verdicts[0].reason
    )


def test_a_policy_keeps_the_share_for_files_of_any_length(rows, tmp_path):
    asked = {"require": f"{GAP} <= 0.1", "favorable": 1}
    fit = fairpost.constrain(rows, **asked, min_group_share=0.03, confidence="none")
    fit.policy.save(path := tmp_path / "policy.json")
    assert json.loads(path.read_text())["min_group_share"] == 0.03
    policy, longer = fairpost.Policy.load(path), pa.concat_tables([rows] * 5)
    assert policy.apply(longer, **asked).status == 0
    assert policy.apply(longer, **asked, min_group_share=0).status == 1
