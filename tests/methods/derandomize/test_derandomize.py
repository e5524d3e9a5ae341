import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairpost as fp
from fairpost.methods.derandomize.solver import lots


def overall(table, **options):
    report = fp.derandomize(pa.table(table), **options).report
    return {row["rate"]: row for row in report.table("overall").records()}


def test_a_million_rows_at_051():
    rows = {"id": np.arange(1_000_000), "score": np.full(1_000_000, 0.51)}
    rounded = overall(rows, method="threshold", key="id")["selection_rate"]
    hashed = overall(rows, key="id")["selection_rate"]
    assert (rounded["decided"], rounded["threshold bound"]) == (1, pytest.approx(0.49))
    assert abs(hashed["off by"]) < 0.002
    assert hashed["lottery bound"] == pytest.approx((20 * 0.51 * 0.49 / 1e6) ** 0.5)
    assert hashed["lower bound"] == pytest.approx(0.49e-6)


def test_the_bound_holds_for_95_percent_of_seeds(sample):
    rows = pd.read_parquet(sample / "adult_fit.parquet", columns=["id", "score", "label"])[:4000]
    rows["id"] //= 50
    found = [overall(rows, key="id", seed=seed)["tpr"] for seed in range(100)]
    assert sum(abs(row["off by"]) <= row["lottery bound"] for row in found) >= 95
    assert len({row["decided"] for row in found}) > 20


@pytest.mark.parametrize(("repeated", "sketched"), [(True, False), (True, True), (False, False)])
def test_bounds_by_group_equal_a_plain_computation(repeated, sketched, monkeypatch):
    random, n = np.random.default_rng(0), 20_000
    keys = random.zipf(1.3, n) if repeated else np.arange(n)
    rows = pd.DataFrame({"id": keys, "score": random.random(n), "w": random.random(n)})
    rows["label"], rows["g"] = random.integers(0, 2, n), random.choice(["a", "b"], n)
    if sketched:
        monkeypatch.setattr(lots, "EXACT_ROWS", 1000)
    table = pa.Table.from_batches(pa.table(rows).to_batches(5000))
    report = fp.derandomize(table, key="id", weight="w", group="g").report
    found = next(
        r for r in report.table("bounds:g").records() if (r["g"], r["rate"]) == ("b", "fpr")
    )
    own = rows[(rows.g == "b") & (rows.label == 0)]
    mass, doubt = own.w / own.w.sum(), np.minimum(own.score, 1 - own.score)
    variance = ((mass * np.sqrt(own.score * (1 - own.score))).groupby(own.id).sum() ** 2).sum()
    lottery, lower = (20 * variance) ** 0.5, (mass * doubt).groupby(own.id).sum().max()
    assert found["stochastic"] == pytest.approx((mass * own.score).sum())
    assert found["threshold bound"] == pytest.approx((mass * doubt).sum())
    if sketched:
        assert lottery <= found["lottery bound"] <= 1.25 * lottery
        assert found["lower bound"] <= lower
    else:
        assert (found["lottery bound"], found["lower bound"]) == pytest.approx((lottery, lower))


def test_decisions_survive_shuffling_splitting_and_csv(fairpost, sample):
    rows = pd.read_parquet(sample / "adult_fit.parquet", columns=["id", "score"]).astype(
        {"score": "f4"}
    )
    rows.to_parquet("whole.parquet")
    Path("parts").mkdir()
    shuffled = rows.sample(frac=1, random_state=0).astype({"id": float})
    shuffled[:5000].to_csv("parts/a.csv", index=False)
    shuffled[5000:].to_csv("parts/b.csv", index=False)
    fairpost("derandomize", "whole.parquet", "--key=id", "-o", "a.parquet")
    fairpost("derandomize", "parts", "--key=id", "--jobs=1", "-o", "b.csv")
    first, second = pd.read_parquet("a.parquet"), pd.read_csv("b.csv").sort_values("id")
    assert first.sort_values("id").decision.tolist() == second.decision.tolist()


def test_survivors_of_a_lottery_cannot_enter_it_again(fairpost):
    pd.DataFrame({"id": range(600), "score": 0.5}).to_csv("all.csv", index=False)
    fairpost("derandomize", "all.csv", "--key=id", "-o", "first.csv")
    pd.read_csv("first.csv").query("decision == 1")[["id", "score"]].to_csv("won.csv", index=False)
    again = fairpost("derandomize", "won.csv", "--key=id", status=2)
    assert ("--seed" in again.stderr, again.stdout) == (True, "")
    fairpost("derandomize", "won.csv", "--key=id", "--seed=1")


def test_repeated_keys_are_not_taken_for_survivors():
    for seed in range(20):
        found = overall(
            {"id": np.arange(30_000) % 3, "score": np.full(30_000, 0.5)}, key="id", seed=seed
        )
        assert found["selection_rate"]["lower bound"] == pytest.approx(1 / 6)


def test_multiclass_and_explained_probabilities(fairpost, sample):
    digits = sample / "digits_new.parquet"
    chances = pd.read_parquet(digits).filter(like="p_").to_numpy()
    fairpost("derandomize", digits, "--score=p_*", "--method=threshold", "-o", "top.csv")
    assert pd.read_csv("top.csv").decision.tolist() == chances.argmax(axis=1).tolist()
    fairpost("derandomize", digits, "--score=p_*", "--key=id", "--explain", "-o", "drawn.csv")
    fairpost(
        "derandomize",
        "drawn.csv",
        "--score=decision_p_*",
        "--key=id",
        "--as=again",
        "-o",
        "two.csv",
    )
    twice = pd.read_csv("two.csv")
    assert twice.decision.tolist() == twice.again.tolist() != chances.argmax(axis=1).tolist()


@pytest.mark.parametrize(
    ("arguments", "cluster"),
    [
        (["--cluster=occupation"], "occupation"),
        (["--feature=age", "--feature=hours", "--clusters=40"], "decision_rule"),
    ],
)
def test_a_cluster_has_one_threshold_also_on_new_rows(fairpost, sample, arguments, cluster):
    fit, new = sample / "adult_fit.parquet", sample / "adult_new.parquet"
    fairpost(
        "derandomize",
        fit,
        "--method=cluster",
        *arguments,
        "--explain",
        "--policy=p.json",
        "-o",
        "a.csv",
    )
    fairpost("apply", "p.json", new, "--explain", "-o", "b.csv")
    rows = pd.concat([pd.read_csv("a.csv"), pd.read_csv("b.csv")])
    ends = rows.pivot_table("score", cluster, "decision", ["min", "max"]).dropna()
    assert len(ends) > 5
    assert (ends["max"][0] < ends["min"][1]).all()
    assert json.loads(Path("p.json").read_text())["key"] == []


def test_no_key_no_lottery(fairpost, sample):
    assert "--key" in fairpost("derandomize", sample / "compas.csv", status=2).stderr


def test_clusters_do_not_depend_on_the_order_of_repeated_keys():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.random((2000, 3)), columns=["score", "x", "z"]).assign(
        id=np.arange(2000) // 5
    )
    options = {"method": "cluster", "feature": ["x", "z"], "clusters": 10, "key": "id"}
    shuffled = fp.derandomize(rows.sample(frac=1, random_state=0), **options).rows
    assert shuffled.sort_index().equals(fp.derandomize(rows, **options).rows)
