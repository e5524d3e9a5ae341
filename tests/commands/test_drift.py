"""`apply` on rows that have gone wrong, and on rows that only look so."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import fairpost as fp
from fairpost.policies.profile import Profile, histogram

SCALES = {
    "probabilities": lambda z: 1 / (1 + np.exp(-z)),
    "small probabilities": lambda z: 1 / (1 + np.exp(5 - z / 2)),
    "log odds": lambda z: z,
    "odds": np.exp,
    "percent": lambda z: 100 / (1 + np.exp(-z)),
    "points": lambda z: 600 + 40 * z,
}


def population(n, seed=0):
    random = np.random.default_rng(seed)
    score = random.beta(2, 5, n)
    columns = {"id": range(n), "sex": random.choice(["Female", "Male"], n), "score": score}
    return pd.DataFrame({**columns, "label": (random.random(n) < score) * 1})


def fitted(*require):
    return fp.constrain(population(3000), maximize="recall", require=require, key="id").policy


@pytest.mark.parametrize(
    "budget",
    [
        "selection_rate <= 0.2",
        "0.2 >= selection_rate('1')",
        "1 - favorable_rate >= 0.8",
        "selection_rate('0') >= 0.8",
        "favorable_rate * count <= 600",
        "fp + tp <= 600",
        "count[decision == 1] <= 600",
        "count[decision != 0] / count <= 0.2",
        "average(decision) <= 0.2",
        "sum(decision) <= 600",
        "0.2 * count >= selection_rate * count",
    ],
)
def test_a_plainly_broken_budget_stops_the_rows(budget):
    policy, new = fitted(budget), population(3000, 1).drop(columns="label")
    assert policy.apply(new).status == 0
    turned = new.assign(score=1 - new.score)
    stopped = policy.apply(turned)
    assert stopped.status == 1
    with pytest.raises(fp.FairpostError, match="--allow-drift"):
        _ = stopped.rows
    assert policy.apply(turned, allow_drift=True).rows.decision.mean() > 0.8


def test_a_number_is_a_limit_on_a_larger_file_too():
    policy = fitted("selection_rate * count <= 500")
    assert [policy.apply(population(n, 1)).status for n in (1, 300, 3500, 9000)] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("condition", "status"),
    [
        ('decision in ("refer", "decline")', 1),
        ('decision == "refer" or decision == "decline"', 1),
        ('decision != "approve" and sex == "Male"', 0),
    ],
)
def test_a_count_of_actions_is_a_budget_also_beside_old_decisions(condition, status):
    policy = fp.constrain(
        population(1000),
        actions="approve,refer,decline",
        maximize='selection_rate("decline")',
        require=f"count[{condition}] <= 100",
    ).policy
    new = population(4000, 1)
    assert policy.apply(new).status == status
    assert policy.apply(new.assign(decision="refer"), as_="now").status == status


def test_a_few_rows_or_one_group_cannot_break_a_budget():
    selected = population(3000, 1).assign(score=0.6)
    assert fitted("selection_rate <= 0.2").apply(selected[:4]).status == 0
    assert fitted("selection_rate[sex == 'Male'] <= 0.2").apply(selected).status == 0


def test_the_program_says_so_under_quiet(fairpost):
    fitted("selection_rate <= 0.2").save("p.json")
    new = population(20_000, 1)
    for name, score in (("same", new.score), ("near", new.score + 0.015), ("far", 1 - new.score)):
        new.assign(score=score).to_csv(f"{name}.csv", index=False)
    assert fairpost("apply", "p.json", "same.csv", "-o", "out.csv", "--quiet").stderr == ""
    near = fairpost("apply", "p.json", "near.csv", "-o", "out.csv", "--quiet")
    assert "misses selection_rate <= 0.2" in near.stderr
    before = Path("out.csv").read_bytes()
    far = fairpost("apply", "p.json", "far.csv", "-o", "out.csv", "--quiet", status=1)
    assert "no file was written" in far.stderr
    assert "drifted" in far.stderr
    assert Path("out.csv").read_bytes() == before
    streamed = fairpost("apply", "p.json", "far.csv", "--format=json", status=1)
    assert json.loads(streamed.stderr)["status"] == 1
    assert streamed.stdout == "" or streamed.stdout.splitlines()[-1].count(",") > 4


@pytest.mark.parametrize("method", ["list", "experts"])
def test_unseen_values_in_a_prepend_policy(method):
    rows = population(1000)
    policy = fp.prepend(rows, using="sex", method=method, key="id").policy

    def recoded(count):
        return rows.assign(sex=np.where(rows.id < count, "F", rows.sex))

    assert policy.apply(recoded(99)[:99]).status == policy.apply(recoded(100)).status == 0
    with pytest.raises(fp.FairpostError, match=r"row 1: .*sex = F\".*101 of 1,000"):
        policy.apply(recoded(101))
    with pytest.raises(fp.FairpostError, match="never saw"):
        policy.apply(recoded(1), unseen="refuse")
    assert policy.apply(recoded(500), unseen="pooled").status == 0
    assert policy.apply(recoded(500), max_excluded=0.5).status == 0


def test_a_recoded_column_of_a_subgroup_or_a_feature():
    rows = population(3000)
    rows.loc[:1200, "sex"] = "Male"
    rows.loc[rows.sex == "Female", "label"] = (rows.score > 0.2) * 1
    recoded = rows.replace({"sex": {"Female": "F"}})
    for fit in (
        fp.prepend(rows, subgroup='sex == "Female"'),
        fp.constrain(rows, feature="sex", require="recall >= 0.5"),
    ):
        assert fit.policy.apply(rows).status == 0
        with pytest.raises(fp.FairpostError, match=r"sex.*of 3,000 rows|of 3,000 rows.*sex"):
            fit.policy.apply(recoded)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("rows", [60, 1000, 50_000])
def test_rows_near_any_threshold_are_on_the_fitted_scale(scale, rows):
    random, scaled = np.random.default_rng(rows), SCALES[scale]
    profile = Profile.of(histogram(scaled(random.normal(-1, 2, rows))))
    for new in (np.sort(scaled(random.normal(-1, 2, n))) for n in (500, 20_000)):
        for start in np.linspace(
            0.1 * len(new), (1 - 5 / min(rows, 1000)) * len(new) - 30, 60
        ).astype(int):
            assert profile.other_scale(histogram(new[start : start + 30])) is None
            assert profile.other_scale(histogram(new[start : start + 1])) is None


@pytest.mark.parametrize(
    ("fit", "new", "rows"),
    [
        ("points", "probabilities", 1),
        ("points", "percent", 30),
        ("percent", "probabilities", 30),
        ("percent", "points", 1),
        ("log odds", "probabilities", 100),
        ("log odds", "points", 1),
        ("odds", "probabilities", 500),
    ],
)
def test_other_scales_are_still_known(fit, new, rows):
    z = np.random.default_rng(0).normal(0.5, 2, 5000)
    assert Profile.of(histogram(SCALES[fit](z))).other_scale(histogram(SCALES[new](z[:rows])))


def test_a_profile_holds_no_ones_score():
    scores = np.random.default_rng(0).lognormal(size=500)
    outlying = np.where(scores == scores.max(), 1e6, np.where(scores == scores.min(), -5, scores))
    profile = Profile.of(histogram(scores))
    assert Profile.of(histogram(outlying)) == profile
    assert np.diff([0, *profile.shares, 1]).min() * 500 > 9.99
    assert Profile.of(histogram(scores[:15])).scores == ()


def test_a_version_1_profile_still_guards_the_scale(tmp_path):
    old = Path(__file__).parents[1] / "policies/1/bands.json"
    rows = pd.read_csv(old.with_suffix(".csv"))
    fp.Policy.load(old).save(tmp_path / "p.json")
    assert json.loads((tmp_path / "p.json").read_text())["format_version"] == 2
    for path in (old, tmp_path / "p.json"):
        assert fp.apply(path, rows, as_="new").rows.new.tolist() == rows.decision.tolist()
        with pytest.raises(fp.FairpostError, match="outside 0 to 1"):
            fp.apply(path, rows[:1].assign(score=1.5), as_="new")


def test_every_route_refuses_a_probability_in_place_of_points():
    rows = population(500)
    policy = fp.constrain(rows.assign(score=300 + 550 * rows.score), maximize="accuracy").policy
    for decide in (policy.decide, policy.explain, lambda row: policy.apply(pd.DataFrame([row]))):
        with pytest.raises(fp.FairpostError, match="is a probability"):
            decide({"score": 0.9})
    assert policy.decide({"score": 0.9}, allow_drift=True) == 0
    with duckdb.connect() as database:
        database.sql("CREATE TABLE t AS SELECT unnest([0.9, 0, 800]) AS score")
        found = database.sql(fp.export(policy, dialect="duckdb", table="t")).fetchall()
    assert [row[-1] for row in found] == [None, 0, 1]
