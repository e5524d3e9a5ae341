"""Bands of actions, against brute force over cut-offs and a program over all rows."""

from functools import partial
from itertools import combinations_with_replacement, pairwise, product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import fairpost
from fairpost.errors import FairpostError
from fairpost.methods.constrain.gather import scored_rows

ACTIONS = ["approve", "refer", "decline"]
COSTS = np.array([[0, 0.5, 2], [10, 0.5, 0]])  # [label, action]
constrain = partial(fairpost.constrain, actions=",".join(ACTIONS), confidence="none")


def people(seed=0, rows=300, levels=12):
    random = np.random.default_rng(seed)
    group = np.arange(rows) % 2
    risk = 1 / (1 + np.exp(1.5 - 0.7 * group - 1.5 * random.normal(size=rows)))
    return {
        "id": np.arange(rows),
        "g": group,
        "label": (random.random(rows) < risk).astype(int),
        "score": np.round(risk * levels) / levels,
    }


def cost_text(costs=COSTS):
    counts = (
        f'{costs[label, code]} * count[decision == "{action}" and label == {label}]'
        for label in (0, 1)
        for code, action in enumerate(ACTIONS)
    )
    return f"({' + '.join(counts)}) / count"


def decided(result, rows):
    written = result.policy.apply(pa.table(rows), allow_drift=True).rows["decision"].to_pylist()
    return np.array([ACTIONS.index(action) for action in written])


def every_banding(score):
    cuts = combinations_with_replacement([-1, *np.unique(score)], 2)
    return np.array([1 * (score > low) + (score > high) for low, high in cuts])


def facts(result):
    return {fact.key: fact.value for fact in result.report.facts}


@given(st.integers(0, 10**6), st.sampled_from([0.05, 0.2, 0.6]))
@settings(max_examples=12, deadline=None, derandomize=True)
def test_the_best_pair_of_cut_offs_is_found_for_any_costs(seed, cap):
    rows, costs = people(seed), np.random.default_rng(seed).integers(0, 9, (2, 3))
    require = f'selection_rate("refer") <= {cap}'
    result = constrain(pa.table(rows), minimize=cost_text(costs), require=require)
    options, decision = every_banding(rows["score"]), decided(result, rows)
    allowed = options[(options == 1).sum(axis=1) <= round(cap * 300)]
    assert (decision == 1).sum() <= round(cap * 300)
    assert costs[rows["label"], decision].sum() == costs[rows["label"], allowed].sum(axis=1).min()


@pytest.mark.parametrize("seed", range(3))
def test_each_group_gets_the_best_cut_offs_under_parity_of_every_action(seed):
    rows = people(seed, levels=9)
    require = "demographic_parity(g) <= 0.07"
    result = constrain(pa.table(rows), minimize=cost_text(), require=require, using="g")
    sides = []
    for group in (0, 1):
        own = rows["g"] == group
        options = every_banding(rows["score"][own])
        rates = (options[..., None] == np.arange(3)).mean(axis=1)
        sides.append(zip(rates, COSTS[rows["label"][own], options].sum(axis=1), strict=True))
    best = min(c + d for (a, c), (b, d) in product(*sides) if np.abs(a - b).max() <= 0.07)
    assert COSTS[rows["label"], decided(result, rows)].sum() == best
    assert facts(result)["lottery_free_proven"]


@pytest.mark.parametrize("seed", range(3))
def test_the_best_mixture_is_that_of_a_program_over_all_rows(seed):
    """The variables are each row's chances of at least a referral, and of a refusal."""
    rows, size = people(seed, rows=200), 200
    score, group, eye = rows["score"], rows["g"], np.eye(size)
    order = np.lexsort((score, group))
    pairs = [(a, b) for a, b in pairwise(order) if group[a] == group[b]]
    rising = [eye[a] - eye[b] for a, b in pairs]
    rising += [eye[b] - eye[a] for a, b in pairs if score[a] == score[b]]
    apart = np.kron([[-1, 0], [1, -1], [0, 1]], (2 * group - 1) / 100)
    shape = np.vstack([np.kron(np.eye(2), rising), np.hstack([-eye, eye])])
    costs = COSTS[rows["label"]]
    solved = linprog(
        np.diff(costs).T.ravel(),
        A_ub=np.vstack([shape, apart, -apart]),
        b_ub=np.append(np.zeros(len(shape)), np.full(6, 0.03)),
        bounds=(0, 1),
    )
    require = "demographic_parity(g) <= 0.03"
    result = constrain(pa.table(rows), minimize=cost_text(), require=require, using="g", key="id")
    assert facts(result)["optimum"] == pytest.approx((solved.fun + costs[:, 0].sum()) / size)
    given_rates = (decided(result, rows)[:, None] == np.arange(3)).T @ (2 * group - 1) / 100
    assert np.abs(given_rates).max() <= 0.03 + 1e-12


def test_a_lottery_splits_a_tied_score_and_its_draws_keep_to_the_cap():
    rows = people(rows=3000, levels=3)
    options = {"minimize": cost_text(), "require": 'selection_rate("refer") <= 0.1'}
    plain, drawn = (constrain(pa.table(rows), key=key, **options) for key in ((), "id"))
    assert 0.09 < np.mean(decided(drawn, rows) == 1) <= 0.1
    assert not plain.policy.definition.key
    costs = [COSTS[rows["label"], decided(result, rows)].mean() for result in (plain, drawn)]
    assert costs[1] < costs[0] - 0.01


def test_cut_offs_from_a_sample_keep_to_the_cap_on_all_the_rows(monkeypatch):
    monkeypatch.setattr(scored_rows, "ONE_SCORE_ROWS", 1500)
    rows = people(rows=20_000, levels=10**7)
    result = constrain(
        pa.table(rows), minimize=cost_text(), require='selection_rate("refer") <= 0.1'
    )
    assert 0.085 < np.mean(decided(result, rows) == 1) <= 0.1
    assert not facts(result)["lottery_free_proven"]


def test_the_order_is_that_of_the_written_score_also_where_low_is_positive():
    rows = people()
    options = {"minimize": cost_text(), "require": 'selection_rate("refer") <= 0.2'}
    mirrored = rows | {"score": 850 - 500 * rows["score"]}
    result = constrain(
        pa.table(mirrored), actions="decline,refer,approve", lower_is_positive=True, **options
    )
    costs = COSTS[rows["label"], decided(result, mirrored)].sum()
    assert costs == COSTS[rows["label"], decided(constrain(pa.table(rows), **options), rows)].sum()


def test_abstaining_finds_the_most_accurate_band_to_review():
    rows = people(levels=25)
    result = constrain(
        pa.table(rows),
        actions="0,review,1",
        maximize='accuracy[decision != "review"]',
        require='selection_rate("review") <= 0.3',
    )
    options = every_banding(rows["score"])
    options = options[(options == 1).mean(axis=1) <= 0.3]
    best = ((options == 2 * rows["label"]).sum(axis=1) / (options != 1).sum(axis=1)).max()
    assert facts(result)["lottery_free"] == pytest.approx(best)


def test_unlabelled_high_scores_are_not_approved_on_trust():
    rows = people(rows=3000, levels=1000)
    table = pa.table(rows | {"label": pa.array(rows["label"], mask=rows["score"] > 0.3)})
    result = constrain(
        table,
        favorable="approve",
        maximize="favorable_rate",
        require='base_rate[decision == "approve"] <= 0.2',
    )
    approved = decided(result, rows) == 0
    assert approved.mean() > 0.5
    assert np.mean((rows["label"] | (rows["score"] > 0.3))[approved]) <= 0.2


@pytest.mark.parametrize("summed", ["count", "sum(x)"])
def test_costs_by_label_take_each_unlabelled_row_at_its_worst(summed):
    rows = people(rows=3000, levels=40)
    blind, rows["x"] = (
        rows["score"] > 0.1,
        rows["id"] % 7 + 1 if "x" in summed else 1 + 0 * rows["id"],
    )
    table = pa.table(rows | {"label": pa.array(rows["label"], mask=blind)})
    cost = cost_text().removesuffix(" / count").replace("count", summed)
    result = constrain(table, minimize=cost, require='selection_rate("refer") <= 0.3')
    worst = np.where(blind[:, None], COSTS.max(axis=0), COSTS[rows["label"]]) * rows["x"][:, None]
    options = every_banding(rows["score"])
    best = worst[rows["id"], options[(options == 1).mean(axis=1) <= 0.3]].sum(axis=1).min()
    assert worst[rows["id"], decided(result, rows)].sum() == best
    (shown,) = (s for s in result.report.sections if getattr(s, "key", "") == "unlabelled")
    assert shown.rows[0][2] == pytest.approx(best)
    with pytest.raises(FairpostError, match="cannot pick out rows"):
        constrain(table, minimize=cost, require='selection_rate("refer")[label == 1] <= 0.3')


def test_a_conflict_is_named_and_proven():
    require = ["favorable_rate >= 0.7", 'selection_rate("decline") >= 0.4']
    result = constrain(
        pa.table(people()), favorable="approve", minimize=cost_text(), require=require
    )
    assert (
        result.report.findings[0] == f"No policy exists that meets {'; '.join(require)} together."
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"maximize": None}, "none is accurate"),
        ({"maximize": "recall"}, "no action has a class's name"),
        ({"maximize": "selection_rate"}, "needs one of the actions"),
        ({"maximize": "favorable_rate"}, "--favorable"),
        ({"favorable": "0"}, "is no action"),
        ({"actions": "refer,Refer"}, "different actions"),
        ({"actions": "1,refer,0"}, "Write 0,refer,1"),
        ({"feature": "id"}, "takes no --actions"),
    ],
)
def test_what_has_no_meaning_with_actions_is_refused(options, words):
    asked = {"maximize": 'selection_rate("approve")', "require": 'selection_rate("refer") <= 0.1'}
    with pytest.raises(FairpostError, match=words):
        constrain(pa.table(people()), **asked | options)


def test_fit_gate_and_apply_from_the_command_line(fairpost, tmp_path):
    rows = people(rows=2000, levels=1000)
    pq.write_table(pa.table(rows), tmp_path / "fit.parquet")
    pq.write_table(pa.table({"score": np.linspace(0.18, 0.22, 2000)}), tmp_path / "new.parquet")
    named = ["--actions", "approve,refer,decline", "--favorable", "approve"]
    cap = ["--require", 'selection_rate("refer") <= 0.1']
    fit = ["--minimize", cost_text(), "--policy", "policy.json", "-o", "out.csv"]
    fitted = fairpost("constrain", "fit.parquet", *named, *cap, *fit, "--confidence", "none")
    assert "refer for scores above" in fitted.stdout
    fairpost("check", "out.csv", *named, *cap)
    assert "--actions" in fairpost("check", "out.csv", *cap, status=2).stderr
    fairpost("apply", "policy.json", "new.parquet", "-o", "new.csv", status=1)
    assert not (tmp_path / "new.csv").exists()


def test_actions_that_name_numbered_labels_make_them_classes():
    rows = pa.table({"label": [0, 1, 2, 2] * 5, "decision": ["0", "1", "review", "1"] * 5})
    figure = 'accuracy[decision != "review"]'
    report = fairpost.report(rows, actions="0,1,2,review", metric=figure)
    assert report.metrics[figure].value == pytest.approx(2 / 3)


def test_rows_that_differ_only_in_their_amounts_are_all_weighed():
    rows = people(rows=600)
    rows["loan"] = np.random.default_rng(0).lognormal(3, 1, 600)
    worth = rows["loan"] * (1 - 3 * rows["label"])
    profit = 'sum(loan * (1 - 3 * label))[decision == "approve"]'
    result = constrain(pa.table(rows), maximize=profit, require='selection_rate("refer") <= 0.1')
    best = ((every_banding(rows["score"]) == 0) @ worth).max()
    assert facts(result)["lottery_free"] == pytest.approx(best, rel=1e-9)
    assert (decided(result, rows) == 0) @ worth == pytest.approx(best, rel=1e-9)


def test_scores_that_single_precision_cannot_tell_apart_are_cut():
    rows, asked = people(), {"minimize": cost_text(), "require": 'selection_rate("refer") <= 0.3'}
    crowded = rows | {"score": 1 - 1e-9 * (1 - rows["score"])}
    plain, close = (decided(constrain(pa.table(x), **asked), x) for x in (rows, crowded))
    assert len(set(plain)) == 3 and (plain == close).all()


def test_cut_offs_stay_in_order_among_many_strata():
    """Costs that would rather refer fewer than nobody."""
    rows, costs = people(rows=600), np.array([[0, 9, 2], [4, 9, 0]])
    rows["region"] = np.arange(600) % 30
    require = 'max(selection_rate("decline"), by=region) <= 0.5'
    result = constrain(pa.table(rows), minimize=cost_text(costs), require=require)
    options = every_banding(rows["score"])
    allowed = options[(options == 2).reshape(len(options), 20, 30).sum(axis=1).max(axis=1) <= 10]
    best = costs[rows["label"], allowed].sum(axis=1).min()
    assert costs[rows["label"], decided(result, rows)].sum() == best
    assert facts(result)["lottery_free_proven"]
