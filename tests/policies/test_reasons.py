"""What reasons say. That one row and `--explain` say the same is tested in test_routes.py."""

import csv
import io
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairpost as fp
from fairpost.policies.lowered import wording
from fairpost.policies.lowered.form import About, Reason
from fairpost.policies.lowered.nodes import node
from tests.policies.examples import SAVED, corrections, example, made

LOAN = {
    "kind": "corrections",
    "log_odds": True,
    "features": [
        {"column": "ltv", "mean": 0.5, "scale": 0.25},
        {"column": "dti", "mean": 30, "scale": 10},
        {"column": "home", "values": ["own", "rent"]},
    ],
    "cells": [],
    "members": [{"share": 1, "cut": 0, "weights": [0.5, 0.2, -0.3, 0.1]}],
}
APPLICANT = {"score": 0.4, "ltv": 1.0, "dti": 40, "home": "own"}


def test_a_cut_off_the_score_and_the_lottery():
    policy, row = fp.Policy.load(SAVED["1/bands"]), {"sex": "Female", "age": 50, "id": 7}
    cell = "sex = Female, age = 40 and over"
    assert policy.explain(row | {"score": 0.25}) == fp.Explanation(
        0, (f"the score 0.25 is not above the cut-off 0.25 for {cell}",), {}
    )
    assert policy.explain(row | {"score": 0.6}).reasons == (
        f"the score 0.6 is above 0.55 and not above 0.85, the cut-offs for {cell}",
        "the lottery settled it, and this outcome had the chance 0.19822",
    )
    pooled = policy.explain(row | {"score": 0.7, "sex": "X"}, unseen="pooled")
    assert pooled.reasons[1] == "it has a value that the fit never saw"


def test_a_correction_names_the_columns_that_moved_the_row():
    explained = made(LOAN, key=[]).explain(APPLICANT)
    assert explained.moves == pytest.approx({"ltv": 1.0, "home": -0.3, "dti": 0.2})
    assert list(explained.moves) == ["ltv", "home", "dti"]
    assert explained.reasons == (
        f"the score 0.4 is above this row's corrected cut-off {1 / (1 + math.exp(0.9)):.5g}",
        "the log-odds score is lowered by home (-0.3)",
        "the log-odds score is raised by ltv (+1), dti (+0.2)",
    )


@pytest.mark.parametrize(
    ("policy", "row"),
    [
        (made(LOAN, key=[]), APPLICANT),
        (made(LOAN | {"max_shift": 0.5}, key=[]), APPLICANT),
        (made(LOAN, key=[], scores={"columns": ["score"], "lower_is_positive": True}), APPLICANT),
        (made(LOAN | {"log_odds": False, "mean": 0.5, "scale": 0.1}, key=[]), APPLICANT),
        (fp.Policy.load(SAVED["1/plug_in"]), {"score": 0.4, "sex": "Male", "age": 61}),
    ],
)
def test_the_decision_turns_at_the_cut_off_that_is_given(policy, row):
    cutoff = float(policy.explain(row).reasons[0].split()[-1])
    assert {policy.decide(row | {"score": cutoff + step}) for step in (-1e-4, 1e-4)} == {0, 1}


@pytest.mark.parametrize("name", ["1/linear", "1/network"])
def test_a_move_is_the_change_from_the_columns_mean(name):
    own = example(name)
    row, feature = own.plain.to_pylist()[0], own.policy.definition.rules.features[0]
    change = own.policy.decide(row) - own.policy.decide(row | {feature.column: feature.mean})
    assert own.policy.explain(row).moves[feature.column] == pytest.approx(change, abs=1e-8)


def test_the_four_largest_are_named_in_each_direction():
    names = list("abcdefghij")
    rules = corrections([{"column": name} for name in names], 10)
    rules["members"][0]["weights"] = [1, -2, 3, -4, 5, -6, 7, -8, 9, 0]
    assert made(rules, key=[]).explain(dict.fromkeys(["score", *names], 1)).reasons[1:] == (
        "the score is lowered by h (-8), f (-6), d (-4), b (-2)",
        "the score is raised by i (+9), g (+7), e (+5), c (+3)",
    )


def test_the_program_writes_the_reasons(fairpost):
    policy = made(LOAN, key=[])
    policy.save("p.json")
    rows = "score,ltv,dti,home\n0.4,1,40,own\nx,1,40,own\n"
    options = ["--explain", "--skip-invalid", "--max-excluded=1", "--allow-drift", "--quiet"]
    decided, skipped = csv.DictReader(
        io.StringIO(fairpost("apply", "p.json", "-", *options, stdin=rows).stdout)
    )
    assert decided["decision_rule"] == "rule 1: corrected score"
    assert decided["decision_reasons"] == "; ".join(policy.explain(APPLICANT).reasons)
    assert skipped["decision_reasons"] == ""


@given(st.lists(st.floats() | st.floats(-2, 2), min_size=1, max_size=20))
def test_a_batch_and_a_row_spell_numbers_alike(numbers):
    value = node(0.0)
    reason = Reason(["is ", value, ", about ", About(value)])
    together = wording.of_batch([reason], {value: np.array(numbers)}, len(numbers))
    assert together == pa.array([wording.of_row(reason, {value: x}) for x in numbers])
