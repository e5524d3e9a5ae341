"""Rare labels, what a key may cost, and policies that are nearly constant."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import fairpost as fp
from fairpost.methods.constrain.gather import coarsening, counting


def constrain(rows, **options):
    return fp.constrain(rows, confidence="none", **options)


def best_f1(score, label):
    hits = np.cumsum(label[np.argsort(-score)])
    return (2 * hits / (np.arange(1, len(hits) + 1) + label.sum())).max()


@pytest.mark.parametrize(("positives", "among"), [(12, 12), (12, 40), (700, 700), (30, 3000)])
def test_a_rare_label_is_not_lost_in_the_bins(positives, among):
    random = np.random.default_rng(among)
    score, label = random.random(400_000), np.zeros(400_000, int)
    label[random.choice(np.argsort(-score)[:among], positives, replace=False)] = 1
    decided = constrain(pd.DataFrame({"score": score, "label": label}), maximize="f1").rows.decision
    assert 2 * (decided @ label) / (decided.sum() + positives) == best_f1(score, label)


@pytest.mark.parametrize("options", [{}, {"lower_is_positive": True}])
def test_rare_negatives_are_found_too(options):
    score = np.random.default_rng(0).standard_normal(300_000).astype(np.float32)
    label = (score > np.sort(score)[11]) * 1
    rows = pd.DataFrame({"score": -score if options else score, "label": label})
    assert (constrain(rows, maximize="balanced_accuracy", **options).rows.decision == label).all()


def people(seed, size):
    random = np.random.default_rng(seed)
    group = random.integers(2 + seed % 2, size=size)
    score = (1 / (1 + np.exp(0.8 * group - 1.5 * random.standard_normal(size)))).round(2)
    label = (random.random(size) < score) * 1
    return pd.DataFrame({"id": range(size), "g": group, "score": score, "label": label})


@pytest.mark.parametrize(
    ("require", "seed"),
    [
        ("predictive_parity(g) <= 0.01", 0),
        *product(["equalized_odds(g) <= 0.03", "impact_ratio(g) >= 0.97"], range(4)),
    ],
)
def test_a_key_never_makes_the_result_worse(seed, require):
    rows = people(seed, 300)
    plain, keyed = (constrain(rows, require=require, using="g", key=key) for key in (None, "id"))
    assert plain.status == keyed.status == 0
    assert (keyed.rows.decision == rows.label).sum() >= (plain.rows.decision == rows.label).sum()


@pytest.mark.parametrize(
    ("positives", "limit", "called"),
    [(50, ">= 0.98", True), (3, ">= 0.98", True), (50, "<= 0.02", True), (3, "<= 0.02", False)],
)
def test_a_nearly_constant_policy_is_called_that_first(positives, limit, called):
    label = (np.arange(100) >= 100 - positives) * 1
    rows = pd.DataFrame({"score": np.arange(100) / 250 + 0.55 * label, "label": label})
    result = constrain(rows, require=f"selection_rate {limit}")
    assert result.rows.decision.sum() in (2, 98)
    assert ("nearly constant" in result.report.findings[0]) == called


def test_many_cells_mend_themselves_at_little_cost():
    rows = people(0, 60_000).assign(g=lambda rows: rows.g + rows.id % 60 * 2)
    result = constrain(rows, require="equalized_odds(g) <= 0.03", using="g", key="id")
    rates = result.rows.groupby(["g", "label"]).decision.mean().unstack()
    assert (rates.max() - rates.min() <= 0.03 + 1e-12).all()
    plain = ((rows.score > 0.5) == rows.label).mean()
    assert (result.rows.decision == rows.label).mean() > plain - 0.02


@pytest.mark.parametrize(("seed", "size", "limit"), [(0, 200, 0.06), (2, 400, 0.03)])
def test_a_few_unlucky_cells_among_hundreds_do_not_sink_the_lottery(seed, size, limit):
    random, ids = np.random.default_rng(seed), np.arange(650 * size)
    score = random.beta(2, 3, len(ids))
    label = (random.random(len(ids)) < score**1.3) * 1
    rows = pd.DataFrame({"id": ids, "g": ids % 650, "score": score.round(2), "label": label})
    decided = constrain(rows, require=f"equalized_odds(g) <= {limit}", using="g", key="id").rows
    rates = decided.groupby(["g", "label"]).decision.mean().unstack()
    assert (rates.max() - rates.min() <= limit + 1e-12).all()
    assert (decided.decision == label).mean() > 0.715  # selecting nobody has 0.68


def test_bins_joined_for_many_groups_give_one_policy_in_any_order(monkeypatch, tmp_path):
    rows = people(0, 6_000)
    rows["score"] += np.random.default_rng(0).random(len(rows)) / 1000 - rows.score / 1000
    monkeypatch.setattr(counting, "LARGE", 0)
    asked = {"require": "equalized_odds(g) <= 0.03", "using": "g", "key": "id"}
    fine, rules = constrain(rows, **asked), []
    monkeypatch.setattr(coarsening, "MAX_ENTRIES", 600)
    for parts in (2, 20):
        (folder := tmp_path / f"in_{parts}").mkdir()
        for number, part in rows.sample(frac=1, random_state=parts).groupby(rows.id % parts):
            part.to_parquet(folder / f"{number}.parquet")
        coarse = constrain(folder, **asked)
        rules.append(coarse.policy.definition.rules)
    assert rules[0] == rules[1] != fine.policy.definition.rules
    plain = ((rows.score > 0.5) == rows.label).mean()
    assert any(f"{plain:.4f} before (score > 0.5)" in line for line in coarse.report.findings)
    decided = coarse.policy.apply(rows).rows.decision
    assert (decided == rows.label).mean() > (fine.rows.decision == rows.label).mean() - 0.004
