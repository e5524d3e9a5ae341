"""--suppress, against a reader who solves integer programs over the published tables."""

import itertools
import json

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import fairpost
from fairpost.reports.formats import render

SMALLEST = 10
SUBSETS = {
    "selection_rate[age >= 2]": lambda cell: cell["age"] >= 2,
    'tpr[g != "g0"]': lambda cell: cell["g"] != "g0",
    'accuracy[h == "h0" and age >= 1]': lambda cell: cell["h"] == "h0" and cell["age"] >= 1,
}
# Of the outcomes tn, fp, fn, tp: those that a figure's numerator counts.
NUMERATORS = [(0, 1, 0, 1), (0, 0, 1, 1), (1, 0, 0, 1), (0, 1, 0, 0), (0, 0, 0, 1)]


def rows_of(**groups):
    """From each group's counts of tn, fp, fn and tp."""
    return pa.Table.from_pylist(
        [
            {"g": name, "label": outcome // 2, "decision": outcome % 2}
            for name, counts in groups.items()
            for outcome in np.repeat(range(4), counts).tolist()
        ]
    )


def hidden_groups(report, key="by:g"):
    return [r["g"] for r in report.table(key).records() if r.get("note") == "suppressed"]


def random_cells(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(2, 6), random.integers(2, 4), 3
    sizes = [random.choice([0.1, 1, 3, 8], n, p=[0.2, 0.3, 0.3, 0.2]) for n in shape]
    sizes[0][0] = sizes[1][0] = sizes[2][0] = 2
    cells, counts = [], []
    for g, h, age in itertools.product(*map(range, shape)):
        mean = sizes[0][g] * sizes[1][h] * sizes[2][age]
        found = random.poisson(mean * random.dirichlet([2, 0.5, 0.5, 1])) + (g + h + age == 0)
        if found.any():
            cells.append({"g": f"g{g}", "h": f"h{h}", "age": age})
            counts.append(found)
    return cells, np.array(counts)


def published_and_hidden(document, cells):
    """Each as 0/1 over the cells."""
    sets = {True: [], False: []}
    sets[document["tables"]["overall"][0]["value"]["value"] is not None].append([1] * len(cells))
    for key, records in document["tables"].items():
        kind, _, columns = key.partition(":")
        for record in records if kind in ("by", "impact") else ():
            inside = [all(cell[c] == record[c] for c in columns.split(",")) for cell in cells]
            sets["suppressed" not in record.values()].append(inside)
    for text, found in document["metrics"].items():
        sets["suppressed" not in found.get("reason", "")].append(list(map(SUBSETS[text], cells)))
    return (
        np.unique(np.array(sets[k], int).reshape(-1, len(cells)), axis=0) for k in (True, False)
    )


def can_differ(shown, counts, secret, numerator):
    """Whether other whole rows give every published count, and another one for the secret."""
    kept = np.vstack([np.kron(shown, np.eye(4)), np.kron(np.eye(len(counts)), np.ones(4))])
    truth, target = counts.ravel(), np.kron(secret, numerator)
    same = LinearConstraint(kept, kept @ truth, kept @ truth)
    return any(
        milp(0 * truth, constraints=[same, other], integrality=1, bounds=Bounds(0)).success
        for other in (
            LinearConstraint(target, lb=target @ truth + 1),
            LinearConstraint(target, ub=target @ truth - 1),
        )
    )


@pytest.mark.parametrize("seed", range(8))
def test_no_hidden_figure_follows_from_the_published_ones(seed):
    cells, counts = random_cells(seed)
    rows = [
        {**cell, "label": outcome // 2, "decision": outcome % 2}
        for cell, found in zip(cells, counts, strict=True)
        for outcome in np.repeat(range(4), found).tolist()
    ]
    report = fairpost.report(
        pa.Table.from_pylist(rows),
        group=["g", "h"],
        suppress=SMALLEST,
        impact=True,
        metric=list(SUBSETS),
    )
    shown, hidden = published_and_hidden(json.loads(render(report, "json")), cells)
    sizes = counts.sum(axis=1)
    assert len(shown) and (shown @ sizes)[shown.any(axis=1)].min() >= SMALLEST
    for secret, numerator in itertools.product(hidden, NUMERATORS):
        assert can_differ(shown, counts, secret, numerator)


def test_the_reader_does_find_a_lone_hidden_group():
    counts = np.array([[9, 9, 9, 9], [0, 0, 0, 1]])
    assert not can_differ(np.array([[1, 1], [1, 0]]), counts, [0, 1], NUMERATORS[0])


def test_the_next_smallest_group_is_hidden_with_a_lone_one_in_every_format():
    groups = {"a": (40, 9, 11, 40), "b": (30, 8, 7, 25), "d": (0, 0, 0, 1)}
    options = {"group": "g", "suppress": 30, "impact": True}
    metrics = ["demographic_parity(g)", "min(tpr, by=g)", 'tp[g != "d"]', 'fpr[g == "c"]']
    first, second = (
        fairpost.report(rows_of(**{**groups, **changed}), metric=metrics, **options)
        for changed in ({"c": (30, 3, 4, 3)}, {"c": (29, 3, 4, 4), "d": (1, 0, 0, 0)})
    )
    assert hidden_groups(first) == ["c", "d"]
    assert [found.value is None for found in first.metrics.values()] == [False, False, True, True]
    # The one person's decision and label differ, and nothing that is published does.
    for format in ("text", "markdown", "json"):
        assert render(first, format) == render(second, format)


def test_hidden_groups_are_together_large_enough_and_mixed():
    large = {"a": (40, 9, 11, 40), "b": (30, 8, 7, 25)}
    for small, hidden in (
        ({"c": (1, 1, 0, 0), "d": (0, 0, 1, 1)}, "bcd"),
        ({"c": (15, 0, 5, 0), "d": (15, 0, 5, 0)}, "bcd"),
        ({"c": (9, 3, 5, 3), "d": (9, 3, 5, 3)}, "cd"),
        ({"c": (19, 3, 5, 3)}, ""),
    ):
        report = fairpost.report(rows_of(**large, **small), group="g", suppress=30)
        assert hidden_groups(report) == list(hidden)


def test_two_subsets_that_differ_by_one_person():
    rows = rows_of(a=(40, 9, 11, 40))
    rows = rows.append_column("age", pa.array(np.random.default_rng(0).permutation(100)))
    metrics = ["selection_rate[age >= 50]", "selection_rate[age >= 51]", "tpr[age >= 1]"]
    report = fairpost.report(rows, suppress=10, metric=metrics)
    assert [found.value is None for found in report.metrics.values()] == [False, True, True]


def test_a_regression_shows_no_ones_label():
    random = np.random.default_rng(0)
    label = np.r_[random.normal(size=300), 987.0]
    groups = ["a"] * 150 + ["b"] * 100 + ["c"] * 50 + ["d"]
    rows = pa.table({"g": groups, "label": label, "score": label + random.normal(size=301)})
    report = fairpost.report(rows, group="g", suppress=30)
    assert hidden_groups(report) == ["c", "d"]
    assert " 987" not in render(report, "json")
    assert "error by label" not in render(report, "html")
