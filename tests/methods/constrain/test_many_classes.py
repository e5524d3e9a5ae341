"""`constrain` among three or more classes, judged in NumPy and against a program over all rows."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.optimize import linprog

import fairpost
from fairpost.errors import FairpostError
from fairpost.methods.constrain.gather import scored_rows
from fairpost.policies.storage import dumps

NAMES = np.array(["a", "b", "c", "d"])
PARITY = "demographic_parity(g) <= 0.02"
constrain = partial(fairpost.constrain, score="p_*", confidence="none")


def people(seed=0, rows=2400, groups=2, sharpen=1.0):
    """The model is calibrated unless it is sharpened. Each group leans to another class."""
    random = np.random.default_rng(seed)
    group = random.integers(groups, size=rows)
    odds = np.exp(1.3 * random.normal(size=(rows, 4)) + (group[:, None] % 4 == np.arange(4)))
    chances = odds / odds.sum(axis=1, keepdims=True)
    label = (random.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    scores = chances**sharpen / (chances**sharpen).sum(axis=1, keepdims=True)
    return {
        "id": np.arange(rows),
        "g": group,
        "label": NAMES[label],
        "old": NAMES[(np.log(odds) + random.normal(size=(rows, 4))).argmax(axis=1)],
        "w": random.integers(1, 4, rows),
        "amount": random.gamma(2, 50, rows).round(),
        **{f"p_{name}": scores[:, place] for place, name in enumerate(NAMES)},
    }


def decided(result, rows):
    return np.array(result.policy.apply(pa.table(rows)).rows["decision"].to_pylist())


def gap(rows, decision, among=lambda name: True, weight=1):
    gaps = []
    for name in NAMES:
        members = [(rows["g"] == g) * among(name) * weight for g in np.unique(rows["g"])]
        gaps.append(np.ptp([np.average(decision == name, weights=own) for own in members]))
    return max(gaps)


def row_program(rows, limit):
    """The chances [rows, classes] that are best by the model's probabilities, under parity."""
    scores, size = np.column_stack([rows[f"p_{name}"] for name in NAMES]), len(rows["g"])
    first = rows["g"] == 0
    apart = sparse.kron([first / first.mean() - ~first / (~first).mean()], sparse.eye(4))
    solved = linprog(
        -scores.ravel(),
        A_ub=sparse.vstack([apart, -apart]),
        b_ub=np.full(8, limit * size),
        A_eq=sparse.kron(sparse.eye(size), np.ones((1, 4))),
        b_eq=np.ones(size),
    )
    return solved.x.reshape(-1, 4), scores


@pytest.mark.parametrize("key", [(), "id"])
@pytest.mark.parametrize("seed", range(2))
def test_parity_is_met_near_the_optimum_of_a_program_over_all_rows(seed, key):
    rows = people(seed)
    result = constrain(pa.table(rows), require=PARITY, using="g", key=key)
    decision, (chances, scores) = decided(result, rows), row_program(rows, 0.02)
    assert gap(rows, decision) <= 0.02 + 1e-12
    right = rows["label"][:, None] == NAMES
    assert np.mean(decision == rows["label"]) > (chances * right).sum(axis=1).mean() - 0.005
    # The model is calibrated, so no policy can be expected to do better than that program's.
    loss = (scores * (chances - (decision[:, None] == NAMES))).sum(axis=1).mean()
    assert -1e-9 <= loss < 0.012


@pytest.mark.parametrize("key", [(), "id"])
def test_recalls_are_equal_in_the_real_counts_though_the_model_is_overconfident(key):
    rows = people(sharpen=3)
    result = constrain(pa.table(rows), require="equal_opportunity(g) <= 0.03", using="g", key=key)
    decision = decided(result, rows)
    assert gap(rows, decision, lambda name: rows["label"] == name) <= 0.03 + 1e-12
    assert np.mean(decision == rows["label"]) > 0.53


@pytest.mark.parametrize("key", [(), "id"])
def test_a_policy_that_may_not_read_the_group_still_narrows_its_gap(key):
    rows = people()
    result = constrain(pa.table(rows), require="demographic_parity(g) <= 0.15", key=key)
    decision = decided(result, {name: rows[name] for name in rows if name != "g"})
    assert gap(rows, decision) <= 0.15 + 1e-12
    assert np.mean(decision == rows["label"]) > 0.45


@pytest.mark.parametrize(
    ("requirement", "holds"),
    [
        ('recall("d") >= 0.8', lambda r, d: np.mean(d[r["label"] == "d"] == "d") >= 0.8),
        ('precision("a") >= 0.8', lambda r, d: np.mean(r["label"][d == "a"] == "a") >= 0.8),
        ('selection_rate("a") <= 0.1', lambda r, d: np.mean(d == "a") <= 0.1),
        ('count[decision == "b"] <= 0', lambda r, d: "b" not in d),
        ("churn(old) <= 0.2", lambda r, d: np.mean(d != r["old"]) <= 0.2),
        ('sum(amount)[decision == "a"] <= 3e4', lambda r, d: r["amount"] @ (d == "a") <= 3e4),
    ],
)
def test_each_kind_of_requirement_holds_in_the_decisions(requirement, holds):
    rows = people()
    using = ["old"] if "churn" in requirement else []
    decision = decided(constrain(pa.table(rows), require=requirement, using=using), rows)
    likeliest = NAMES[np.argmax([rows[f"p_{name}"] for name in NAMES], axis=0)]
    assert holds(rows, decision)
    assert not holds(rows, likeliest)
    assert np.mean(decision == rows["label"]) > np.mean(likeliest == rows["label"]) - 0.15


def test_many_weighted_groups_are_all_brought_within_the_limit():
    rows = people(rows=6000, groups=14)
    limit = "demographic_parity(g) <= 0.05"
    decision = decided(constrain(pa.table(rows), require=limit, using="g", weight="w"), rows)
    assert gap(rows, decision, weight=rows["w"]) <= 0.05 + 1e-12
    assert np.mean(decision == rows["label"]) > 0.53


@pytest.mark.parametrize("key", [(), "id"])
def test_rules_made_on_a_sample_meet_the_limit_on_all_the_rows(monkeypatch, key):
    monkeypatch.setattr(scored_rows, "MANY_SCORE_ROWS", 2000)
    rows = people(rows=30_000)
    decision = decided(constrain(pa.table(rows), require=PARITY, using="g", key=key), rows)
    assert 0.01 < gap(rows, decision) <= 0.02 + 1e-12


@pytest.mark.parametrize("seed", range(3))
def test_a_lottery_parts_rows_with_equal_scores_and_its_draws_meet_the_limit(seed):
    rows = people(seed)
    top = np.argmax([rows[f"p_{name}"] for name in NAMES], axis=0)
    rows |= {f"p_{name}": np.where(top == at, 0.55, 0.15) for at, name in enumerate(NAMES)}
    decision = decided(constrain(pa.table(rows), require=PARITY, using="g", key="id"), rows)
    assert gap(rows, decision) <= 0.02 + 1e-12
    assert np.mean(decision == rows["label"]) > 0.46


def test_a_high_precision_is_found_though_the_model_never_promises_it():
    rows = people(sharpen=0.2)
    decision = decided(constrain(pa.table(rows), require='precision("c") >= 0.9'), rows)
    assert np.mean(rows["label"][decision == "c"] == "c") >= 0.9


@pytest.mark.parametrize("key", [(), "id"])
@pytest.mark.parametrize("dropped", ["label", "w"])
def test_the_scores_settle_what_the_goal_leaves_open(dropped, key):
    rows, rate = people(), 'selection_rate("a")'
    table = pa.table(rows).drop_columns(dropped)
    decision = decided(constrain(table, maximize=rate, require=f"{rate} <= 0.4", key=key), rows)
    assert 0.398 < np.mean(decision == "a") <= 0.4
    assert np.mean(decision == rows["label"]) > 0.57


def test_the_order_of_the_rows_leaves_no_trace():
    table = pa.table(people())
    policies = [
        dumps(constrain(rows, require=PARITY, using="g").policy.definition)
        for rows in (table, table.take(np.random.default_rng(1).permutation(len(table))))
    ]
    assert policies[0] == policies[1]


def test_the_report_says_who_pays_and_that_the_optimum_is_only_the_best_found():
    rows = people()
    result = constrain(pa.table(rows), require=PARITY, using="g")
    facts = {fact.key: fact.value for fact in result.report.facts}
    assert "that was found" in str(result.report)
    assert not facts["lottery_free_proven"]
    assert facts["optimum"] >= facts["lottery_free"]
    likeliest = NAMES[np.argmax([rows[f"p_{name}"] for name in NAMES], axis=0)]
    (pays,) = (s for s in result.report.sections if getattr(s, "key", "") == "who_pays")
    assert pays.rows[0][2] == np.sum(decided(result, rows) != likeliest)
    assert not result.policy.definition.key


def test_a_conflict_is_named():
    require = ['recall("a") >= 0.9', 'selection_rate("b") <= 0.5', 'selection_rate("a") <= 0.2']
    result = constrain(pa.table(people()), require=require)
    assert result.status == 1
    assert f"was found that meets {require[0]}; {require[2]} together" in result.report.findings[0]


def test_a_margin_leaves_room_for_new_rows():
    rows, limit = people(rows=8000), "demographic_parity(g) <= 0.08"
    result = constrain(pa.table(rows), require=limit, using="g", confidence=0.95)
    fresh = people(seed=1, rows=100_000)
    assert gap(rows, decided(result, rows)) < 0.06
    assert gap(fresh, decided(result, fresh)) < 0.08


def test_a_cell_of_few_rows_is_not_named_and_steers_no_rule():
    rows = people()
    rows["shop"] = np.where(rows["id"] < 6, "tiny", np.where(rows["id"] % 2, "east", "west"))
    rows["label"][:6] = "a"
    result = constrain(pa.table(rows), maximize="accuracy", using="shop")
    likeliest = NAMES[np.argmax([rows[f"p_{name}"] for name in NAMES], axis=0)]
    assert b"tiny" not in dumps(result.policy.definition)
    assert list(decided(result, rows)[:6]) == list(likeliest[:6]) != ["a"] * 6


def test_a_requirement_holds_whatever_the_labels_of_a_blind_spot_are():
    rows = people()
    rows["shop"] = np.where(rows["id"] < 200, "new", "old")
    table = pa.table(rows | {"label": pa.array(rows["label"], mask=rows["id"] < 200)})
    result = constrain(table, require='precision("a") >= 0.7', using="shop", maximize='recall("a")')
    chosen = decided(result, rows) == "a"
    assert np.mean(((rows["label"] == "a") & (rows["id"] >= 200))[chosen]) >= 0.7
    assert "No labelled row speaks for 200 unlabelled rows" in str(result.report)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"feature": "amount"}, "chooses between two classes"),
        ({"threshold": 0.5}, "many classes have none"),
        ({"actions": "a,b,review"}, "--actions must name"),
    ],
)
def test_what_needs_two_classes_is_refused(options, words):
    with pytest.raises(FairpostError, match=words):
        constrain(pa.table(people(rows=200)), require=PARITY, **options)


def test_a_model_may_abstain_on_the_rows_that_it_is_least_sure_of():
    rows = people()
    result = constrain(
        pa.table(rows),
        actions="a,b,c,d,review",
        maximize='accuracy[decision != "review"]',
        require='selection_rate("review") <= 0.25',
    )
    decision, scores = decided(result, rows), np.array([rows[f"p_{name}"] for name in NAMES])
    sure = scores.max(axis=0) > np.quantile(scores.max(axis=0), 0.25)
    simple = np.mean((NAMES[scores.argmax(axis=0)] == rows["label"])[sure])
    assert np.mean(decision == "review") <= 0.25
    assert np.mean((decision == rows["label"])[decision != "review"]) > simple - 0.01


@pytest.mark.parametrize("seed", [12, 19])
def test_a_key_keeps_a_single_rule_that_beats_the_mixture_that_was_found(seed):
    rows, asked = people(seed, 600), {"require": "equal_opportunity(g) <= 0.2", "using": "g"}
    plain, keyed = (decided(constrain(pa.table(rows), key=k, **asked), rows) for k in (None, "id"))
    assert (keyed == rows["label"]).sum() >= (plain == rows["label"]).sum()
