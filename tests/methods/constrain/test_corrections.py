"""Corrections that can be defended: in log odds, deaf to outliers, bounded and explained."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairpost as fp

PARITY = "demographic_parity(g) <= 0.03"


def loans(seed=0, size=4000):
    """The risk rises with `x`, with `z` and with the group, of which `x` is a close proxy."""
    random = np.random.default_rng(seed)
    group = random.random(size) < 0.3
    x, z, rest = random.standard_normal((3, size))
    x += 2 * group
    score = 1 / (1 + np.exp(2 - 0.3 * x - z - rest - group))
    label = (random.random(size) < score) * 1
    columns = {"id": range(size), "g": group * 1, "x": x, "z": z, "score": score, "label": label}
    return pd.DataFrame(columns)


def correct(rows, require=PARITY, **options):
    return fp.constrain(rows, require=require, feature=["x", "z"], confidence="none", **options)


def logit(chance):
    return np.log(chance / (1 - chance))


def accuracy(result):
    return (result.rows.decision == result.rows.label).mean()


def corrected(rows, rules):
    """The obvious version of a single member's sum."""
    (member,) = rules.members
    inputs = [(rows[f.column].clip(*f.within) - f.mean) / f.scale for f in rules.features]
    return logit(rows.score) + member.bias + np.dot(member.weights, inputs)


@pytest.mark.parametrize("seed", range(3))
def test_one_member_meets_two_limits_as_well_as_any_point_of_a_grid(seed):
    rows, best = loans(seed), 0.0
    label, group = rows.label.to_numpy(), rows.g.to_numpy() == 1
    for a, b in product(np.linspace(-1.6, 0, 17), np.linspace(-0.6, 0.6, 7)):
        order = np.argsort(-(logit(rows.score) + a * rows.x + b * rows.z).to_numpy())
        gap = np.cumsum(np.where(group, 1 / group.sum(), -1 / (~group).sum())[order])
        right = (1 - label).sum() + np.cumsum(2 * label[order] - 1)
        meets = (np.abs(gap) <= 0.03) & (np.arange(1, len(rows) + 1) >= 0.3 * len(rows))
        best = max(best, right[meets].max() / len(rows))
    result = correct(rows, [PARITY, "selection_rate >= 0.3"])
    assert result.status == 0 and accuracy(result) >= best - 0.002


def test_the_log_odds_are_shifted_and_the_report_says_what_that_did():
    rows = loans()
    result = correct(rows, [PARITY, "selection_rate >= 0.3"])
    rules = result.policy.definition.rules
    after = corrected(rows, rules)
    assert ((after > rules.members[0].cut) == result.rows.decision).all()
    aucs = [roc_auc_score(rows.label, score) for score in (rows.score, after)]
    first, second = result.report.findings[:2]
    assert f"auc is {aucs[0]:.4f} before the correction and {aucs[1]:.4f} after" in first
    assert 'reverses the effect of x: other features equal, it moved a row toward "1"' in second
    assert not any("effect of z" in finding for finding in result.report.findings)
    assert not any("reverses" in f for f in correct(rows, "selection_rate <= 0.9").report.findings)
    with pytest.raises(fp.FairpostError, match="outside 0 to 1"):
        result.policy.apply(rows.assign(score=rows.score.mask(rows.id == 5, 1.5)))


def test_other_scales_of_the_score_give_the_same_correction():
    rows = loans()
    plain = correct(rows).rows.decision
    for score, options in [
        (logit(rows.score), {"logits": True}),
        (1 - rows.score, {"lower_is_positive": True}),
        (600 - 50 * logit(rows.score), {"lower_is_positive": True}),
    ]:
        assert (correct(rows.assign(score=score), **options).rows.decision == plain).mean() > 0.98


@pytest.mark.parametrize("share", [0.001, 0.03])
def test_outliers_neither_steer_the_correction_nor_decide_their_own_rows(share):
    rows = loans()
    odd = rows.x > rows.x.quantile(1 - share)
    clean, spoilt = correct(rows), correct(rows.assign(x=rows.x.mask(odd, 9_999_999)))
    assert accuracy(spoilt) > accuracy(clean) - 0.003
    sure = rows[:1].assign(score=0.999, x=1e9, z=0.0)
    assert spoilt.policy.apply(pd.concat([rows, sure])).rows.decision.iloc[-1] == 1


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.parametrize("bound", [0.0, 0.4])
def test_no_row_moves_further_than_the_bound(key, bound):
    rows = loans()
    result = correct(rows, "demographic_parity(g) <= 0.15", max_shift=bound, key=key)
    odds, positive = logit(rows.score), result.rows.decision == 1
    overlap = odds[~positive].max() - odds[positive].min()
    assert bound - 0.1 < overlap <= 2 * bound


def test_a_bound_that_is_too_tight_or_idle_is_named(fairpost):
    result = correct(loans(), [PARITY, "recall >= 0.5", "precision >= 0.5"], max_shift=0.05)
    assert result.status == 1 and "--max-shift" in " ".join(result.report.findings)
    loans().to_csv("rows.csv")
    failed = fairpost("constrain", "rows.csv", "--require", PARITY, "--max-shift", "1", status=2)
    assert "--feature" in failed.stderr


def test_an_empty_number_gets_a_shift_of_its_own():
    rows = loans()
    # Only the gaps in the column tell the groups apart.
    rows["x"] = rows.z[::-1].to_numpy() + np.where((rows.g == 1) & (rows.id % 5 > 0), np.nan, 0)
    result = correct(rows)
    assert result.rows.decision.notna().all()
    assert result.policy.definition.rules.members[0].weights[1] < -1
    assert accuracy(result) > accuracy(correct(rows.fillna(0).assign(x=0.0))) + 0.01
    assert (result.policy.apply(rows).rows.decision == result.rows.decision).all()
    with pytest.raises(fp.FairpostError, match='no value of the feature "x"'):
        result.policy.apply(rows.assign(x=np.nan))


def test_a_few_empty_numbers_count_as_the_mean_and_unforeseen_ones_are_refused():
    rows = loans()
    policy = correct(rows.assign(x=rows.x.mask(rows.id < 9))).policy
    assert len(policy.definition.rules.members[0].weights) == 2
    with pytest.raises(fp.FairpostError, match="cannot be a numeric feature"):
        policy.apply(rows.assign(z=rows.z.mask(rows.id < 9)))
