"""Figures of decisions that are actions, against plain NumPy."""

import numpy as np
import pyarrow as pa
import pytest

import fairpost
from fairpost.errors import FairpostError

RANDOM = np.random.default_rng(0)
LABEL, GROUP = RANDOM.integers(2, size=(2, 600))
CODE = (2 * LABEL + RANDOM.normal(0, 0.9, 600)).round().clip(0, 2).astype(int)
OLD = RANDOM.integers(3, size=600)
TP, FN, FP, TN = (np.sum((y == LABEL) & (d == CODE)) for y in (1, 0) for d in (2, 0))


def report(actions, *metrics, label=LABEL, **options):
    names = np.array(actions)
    rows = pa.table({"label": label, "g": GROUP, "decision": names[CODE], "old": names[OLD]})
    return fairpost.report(rows, actions=",".join(actions), metric=list(metrics), **options)


def test_an_action_that_is_no_class_is_neither_right_nor_a_false_positive_or_negative():
    expected = {
        "tp": TP,
        "fn": FN,
        "fp": FP,
        "tn": TN,
        "accuracy": (TP + TN) / 600,
        'accuracy[decision != "review"]': (TP + TN) / np.sum(CODE != 1),
        "recall": TP / LABEL.sum(),
        "fnr": FN / LABEL.sum(),
        'recall("0")': TN / np.sum(LABEL == 0),
        "precision": TP / (TP + FP),
        "npv": TN / (TN + FN),
        "selection_rate": np.mean(CODE == 2),
        "favorable_rate": np.mean(CODE == 2),
    }
    found = report(["0", "review", "1"], *expected).metrics
    assert {text: found[text].value for text in expected} == pytest.approx(expected)


def test_actions_are_counted_compared_and_selected_by():
    rates = [(CODE[g == GROUP, None] == np.arange(3)).mean(axis=0) for g in (0, 1)]
    expected = {
        'selection_rate("refer")': np.mean(CODE == 1),
        "favorable_rate": np.mean(CODE == 0),
        'base_rate[decision == "approve"]': LABEL[CODE == 0].mean(),
        "churn(old)": np.mean(CODE != OLD),
        'selection_rate("decline", of=old)': np.mean(OLD == 2),
        "demographic_parity(g)": np.abs(rates[0] - rates[1]).max(),
    }
    found = report(["approve", "refer", "decline"], *expected, favorable="approve", impact=True)
    assert {text: found.metrics[text].value for text in expected} == pytest.approx(expected)
    assert "By action" in str(found)


def test_only_the_approved_need_labels_for_their_own_base_rate():
    texts = 'base_rate[decision == "approve"]', 'base_rate[decision == "refer"]'
    label = pa.array(LABEL, mask=CODE > 0)
    found = report(["approve", "refer", "decline"], *texts, label=label).metrics
    assert [found[text].value for text in texts] == [pytest.approx(LABEL[CODE == 0].mean()), None]


def test_a_value_that_is_no_action_is_refused():
    rows = pa.table({"label": [0, 1, 0], "decision": ["approve", "aprove", "decline"]})
    with pytest.raises(FairpostError, match='"aprove" is not one of the actions'):
        fairpost.report(rows, actions="approve,refer,decline")
