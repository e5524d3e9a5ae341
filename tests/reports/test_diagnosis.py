"""The split of a regression's error gap, and the two terms of Chi et al."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairpost import report


def diagnosed(rows, **options):
    found = report(rows, group="g", task="regression", quiet=True, **options)
    return found, found.table("error_split").records()[0], found.table("error_terms").records()[0]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(2, 6), st.sampled_from([30, 400]))
def test_the_parts_add_up_to_the_gap(seed, groups, size):
    random = np.random.default_rng(seed)
    g = np.arange(size) % groups
    label = random.normal(random.normal(0, 2, groups)[g], 1)
    score = random.uniform(0, 1, groups)[g] * label + random.normal(size=size)
    weight = random.uniform(0.1, 3, size)
    mse = np.bincount(g, weight * (score - label) ** 2) / np.bincount(g, weight)
    rows = pd.DataFrame({"g": g, "label": label, "score": score, "w": weight})
    _, split, _ = diagnosed(rows, weight="w")
    assert split["from labels"] + split["from errors"] == pytest.approx(np.ptp(mse), rel=1e-9)
    assert split["highest mse"] == f"g = {mse.argmax()}"


def test_the_papers_terms_are_no_bound():
    rows = pd.DataFrame(
        {"g": [*"aaaabbbb"], "label": [0, 0, 1, 1] * 2, "score": [0.5] * 4 + [0, 1, 0, 1]}
    )
    found, split, terms = diagnosed(rows)
    assert (split["gap"], split["from labels"], split["from errors"]) == (0.25, 0, 0.25)
    assert (terms["M"], terms["label term"], terms["prediction term"]) == (1, 0, 0)
    assert "mainly from different errors at the same label" in " ".join(found.findings)


def test_one_predictor_on_different_labels_gives_a_gap_from_labels_alone():
    rows = pd.DataFrame({"g": [*"aaaabbbb"], "label": [0, 0, 0, 2, 0, 2, 2, 2], "score": 0.5})
    found, split, terms = diagnosed(rows)
    assert (split["from labels"], split["from errors"]) == (1, 0)
    assert (terms["M"], terms["label distance"], terms["label term"]) == (2, 0.5, 16)
    assert "mainly from different label distributions" in " ".join(found.findings)


def test_the_discrepancy_is_the_smaller_of_the_two_groups_averages():
    score = [0.1, 0.1, 0.1, 0.9, 0.3, 0.3, 0.3, 0.3, np.pi]
    label = [0, 0, 0, 1, 0, 1, 1, 1, None]
    _, _, terms = diagnosed(pd.DataFrame({"g": [*"aaaabbbbb"], "label": label, "score": score}))
    assert terms["discrepancy"] == pytest.approx(0.75 * 0.2 + 0.25 * 0.6)
    assert terms["prediction term"] == pytest.approx(3 * terms["M"] * 0.3)
