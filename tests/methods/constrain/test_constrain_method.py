"""The optimum of `constrain` against slow, obvious solvers that work row by row."""

from functools import partial
from itertools import pairwise, product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import fairpost
from fairpost.methods.constrain.solver import program
from fairpost.methods.constrain.solver.bins import ScoreBins
from fairpost.tables.grid import Distinct

constrain = partial(fairpost.constrain, confidence="none")


def people(seed, rows=240, groups=3, levels=40):
    random = np.random.default_rng(seed)
    group, side = np.arange(rows) % groups, random.integers(2, size=rows)
    label = (random.random(rows) < 0.3 + 0.3 * group / groups).astype(int)
    score = 1 / (1 + np.exp(-(random.normal(size=rows) + 1.5 * label - 1 + 0.5 * side)))
    return {
        "id": np.arange(rows),
        "g": group,
        "h": side,
        "label": label,
        "score": np.round(score * levels) / levels,
        "old": (score + random.normal(0, 0.2, rows) > 0.5).astype(int),
        "w": random.integers(1, 4, rows),
    }


def facts(rows, **options):
    report = constrain(pa.table(rows), **options).report
    return {fact.key: fact.value for fact in report.facts}


class RowProgram:
    """One chance for each row, never falling as the score rises within a cell."""

    def __init__(self, rows, cell, weight=None):
        self.rows, self.size = rows, len(cell)
        self.weight = np.ones(self.size) if weight is None else weight
        self.limits, unit, score = [], np.eye(self.size), rows["score"]
        for a, b in pairwise(np.lexsort((score, cell))):
            if cell[a] == cell[b]:
                self.limits.append((unit[a] - unit[b], 0))
                if score[a] == score[b]:
                    self.limits.append((unit[b] - unit[a], 0))

    def mean(self, inside):
        return self.weight * inside / (self.weight @ inside)

    def rates(self, column, among=True):
        return [self.mean((self.rows[column] == v) & among) for v in np.unique(self.rows[column])]

    def gap(self, rates, limit):
        self.limits += [(a - b, limit) for a, b in product(rates, rates)]

    def maximum(self, gains, more=()):
        matrix, bounds = zip(*self.limits, *more, strict=True)
        solved = linprog(-gains, np.array(matrix), bounds, bounds=(0, 1))
        return -solved.fun if solved.success else -np.inf

    def accuracy(self):
        everyone, label = self.mean(np.ones(self.size)), self.rows["label"]
        return everyone @ (1 - label) + self.maximum(everyone * (2 * label - 1))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("helpers", [False, True])
def test_equalized_odds_with_weights(seed, helpers, monkeypatch):
    if helpers:
        monkeypatch.setattr(program, "MAX_PIECES", 1)
    rows = people(seed)
    slow = RowProgram(rows, rows["g"], rows["w"])
    for label in (0, 1):
        slow.gap(slow.rates("g", rows["label"] == label), 0.1)
    found = facts(rows, require="equalized_odds(g) <= 0.1", using="g", weight="w", key="id")
    assert found["optimum"] == pytest.approx(slow.accuracy(), abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_many_kinds_of_requirement_together(seed):
    rows = people(seed)
    slow, label = RowProgram(rows, rows["g"]), rows["label"]
    everyone = slow.mean(np.ones(slow.size))
    slow.gap(slow.rates("h"), 0.15)
    slow.limits += [(0.8 * a - b, 0) for a, b in product(slow.rates("g"), repeat=2)]
    slow.limits += [
        (everyone, 0.35),
        (0.6 - label, 0),
        (-slow.mean(label), -0.3),
        (everyone * (1 - 2 * rows["old"]), 0.35 - everyone @ rows["old"]),
    ]
    found = facts(
        rows,
        maximize="(3 * tp - 2 * fp) / count",
        require=[
            "abs(selection_rate[h == 0] - selection_rate[h == 1]) <= 0.15",
            "impact_ratio(g) >= 0.8",
            "selection_rate <= 0.35",
            "precision >= 0.6",
            "recall >= 0.3",
            "churn(old) <= 0.35",
        ],
        using="g",
        key="id",
    )
    assert found["optimum"] == pytest.approx(slow.maximum(everyone * (5 * label - 2)), abs=1e-7)


def highest_level(reachable):
    low, high = 0.0, 1.0
    for _ in range(22):
        middle = (low + high) / 2
        low, high = (middle, high) if reachable(middle) else (low, middle)
    return low


@pytest.mark.parametrize("objective", ["f1", "precision", "min(recall, by=g)", "min(ppv, by=g)"])
def test_quotients_and_worst_groups_as_the_objective(objective):
    rows = people(5, rows=120)
    slow, label = RowProgram(rows, rows["g"]), rows["label"]
    slow.gap(slow.rates("g"), 0.1)
    slow.limits += [(np.ones(slow.size), 48), (-np.ones(slow.size), -30)]
    at_least = {
        "f1": lambda level: [(level - 2 * label, -level * label.sum())],
        "precision": lambda level: [(level - label, 0)],
        "min(recall, by=g)": lambda level: [(-r, -level) for r in slow.rates("g", label == 1)],
        "min(ppv, by=g)": lambda level: [(r * (level - label), 0) for r in slow.rates("g")],
    }[objective]
    expected = highest_level(lambda level: slow.maximum(0 * label, at_least(level)) == 0)
    require = ["demographic_parity(g) <= 0.1", "30 <= tp + fp <= 48"]
    found = facts(rows, maximize=objective, require=require, using="g", key="id")
    assert found["optimum"] == pytest.approx(expected, abs=1e-5)


def every_threshold_policy(rows):
    """[policies, rows]"""
    cuts = [-1, *np.unique(rows["score"])]
    choices = np.array(list(product(cuts, repeat=rows["g"].max() + 1)))
    return rows["score"] > choices[:, rows["g"]]


def gaps(decisions, rows, among):
    rates = [decisions[:, among & (rows["g"] == g)].mean(axis=1) for g in np.unique(rows["g"])]
    return np.ptp(rates, axis=0)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.sampled_from([0.03, 0.08, 0.2]), st.booleans())
def test_the_lottery_free_search_finds_the_best_thresholds_or_proves_none(seed, limit, floor):
    rows = people(seed, levels=12)
    decisions, label = every_threshold_policy(rows), rows["label"]
    meets = np.maximum(*(gaps(decisions, rows, label == y) for y in (0, 1))) <= limit + 1e-12
    require = [f"equalized_odds(g) <= {limit}"]
    if floor:
        require.append("0.3 <= selection_rate <= 0.5")
        meets &= np.abs(decisions.mean(axis=1) - 0.4) <= 0.1 + 1e-12
    result = constrain(pa.table(rows), require=require, using="g")
    if not meets.any():
        assert result.status == 1 and "exists that meets" in result.report.findings[0]
        return
    accuracy = np.mean(result.rows["decision"].to_numpy() == label)
    assert accuracy == pytest.approx((decisions[meets] == label).mean(axis=1).max())


def test_gmean_and_a_precision_gap_reach_the_best_thresholds():
    rows = people(2, rows=600, groups=2)
    decisions, label = every_threshold_policy(rows), rows["label"]
    gmean = np.sqrt(decisions[:, label == 1].mean(1) * (1 - decisions[:, label == 0].mean(1)))
    fair = gaps(decisions, rows, label >= 0) <= 0.05
    found = facts(rows, maximize="gmean", require="demographic_parity(g) <= 0.05", using="g")
    assert found["lottery_free"] == pytest.approx(gmean[fair].max(), abs=1e-4)

    with np.errstate(invalid="ignore"):
        chosen = [decisions & (rows["g"] == g) for g in (0, 1)]
        near = np.ptp([own @ label / own.sum(axis=1) for own in chosen], axis=0) <= 0.03
    best = (decisions[near] == label).mean(axis=1).max()
    found = facts(rows, require="predictive_parity(g) <= 0.03", using="g")
    assert found["optimum"] >= best - 1e-3 and best - 0.01 <= found["lottery_free"] <= best


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.sampled_from([10, 1000]), st.sampled_from([2, 5, 16]))
def test_the_drawn_decisions_meet_the_requirement_near_the_optimum(seed, levels, groups):
    rows = people(seed, rows=1500 * groups, groups=groups, levels=levels)
    result = constrain(
        pa.table(rows), require="equalized_odds(g) <= 0.02", using="g", key="id", seed=seed
    )
    decisions, label = result.rows["decision"].to_numpy()[None], rows["label"]
    assert max(gaps(decisions, rows, label == y)[0] for y in (0, 1)) <= 0.02 + 1e-12
    optimum = next(fact.value for fact in result.report.facts if fact.key == "optimum")
    assert abs(np.mean(decisions == label) - optimum) < 0.02


@given(st.integers(0, 1000), st.sampled_from([20, 500]), st.sampled_from([1e-6, 1.0, 850.0]))
def test_thresholds_part_a_float32_and_its_spelling_alike(seed, size, scale):
    single = (np.random.default_rng(seed).random(200) * scale).astype(np.float32)
    spelled = np.array([float(str(value)) for value in single])
    bins = ScoreBins.of(Distinct.of(single.astype(np.float64), 1000), size, None)
    for low in range(0, len(bins) - 1, 7):
        threshold = bins.threshold(low, low + 1)
        above = bins.grid.bins(single.astype(np.float64)) > low
        assert np.array_equal(single.astype(np.float64) > threshold, above)
        assert np.array_equal(spelled > threshold, above)
