"""The `prepend` command, as a user meets it."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from fairpost import prepend
from fairpost.errors import FairpostError
from fairpost.methods.prepend.gather import losses
from fairpost.results import Policy

USING = ["sex", "race", "age_band", "marital"]
MODELS = ["m_bayes", "m_young", "m_forest"]
ADULT = [*(f"--using={name}" for name in USING), *(f"--candidate={name}" for name in MODELS)]


def people(rows=4000, seed=0):
    """m_a is right about most people, and m_b about those of region north."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"id": np.arange(rows), "label": random.integers(2, size=rows)})
    table["region"] = random.choice(["north", "south", "east", "west"], rows)
    table["age"] = random.integers(18, 80, rows)
    for name, sharp in (("m_a", table.region != "north"), ("m_b", table.region == "north")):
        odds = np.where(sharp, 2, 0.2) * (2 * table.label - 1) + random.normal(size=rows)
        table[name] = 1 / (1 + np.exp(-odds))
    return table


def fit(table, **options):
    return prepend(table, **{"candidate": "m_*", "using": "region"} | options)


def rules(result):
    return [(rule.when, rule.use) for rule in result.policy.definition.rules.rules]


def decisions(result):
    return np.asarray(result.rows["decision"])


def test_no_group_stays_behind_by_epsilon_in_the_written_rows_and_apply_agrees(fairpost, sample):
    source = sample / "adult_fit.parquet"
    fairpost("prepend", source, *ADULT, "--epsilon=0.005", "--output=fit.csv", "--policy=p.json")
    fairpost("apply", "p.json", source, "--output=again.parquet")
    rows = pd.read_csv("fit.csv")
    assert (pd.read_parquet("again.parquet").decision == rows.decision).all()
    wrong = (rows[["decision", *MODELS]] > 0.5).ne(rows.label, axis=0)
    for columns in [*combinations(USING, 1), *combinations(USING, 2)]:
        groups = wrong.groupby([rows[name] for name in columns])
        error = groups.mean()[groups.size() >= 10]
        assert (error.decision - error[MODELS].min(axis=1)).max() <= 0.005


def test_the_report_names_the_hidden_group_with_figures_from_the_rows(fairpost):
    table = people()
    table.to_csv("rows.csv")
    ran = fairpost(
        "prepend",
        "rows.csv",
        "--candidate=m_*",
        "--using=region",
        "--format=json",
        "--report=r.html",
        "--policy=p.json",
        "--output=out.csv",
        "--explain",
    )
    tables, north = ran.json()["tables"], table[table.region == "north"]
    d = ((north.m_a > 0.5) != north.label) * 1.0 - ((north.m_b > 0.5) != north.label)
    first = tables["stratification"][0]
    assert (first["group"], first["rows"], first["best candidate"]) == (
        "region = north",
        len(d),
        "m_b",
    )
    assert first["excess before"]["value"] == pytest.approx(d.mean())
    assert first["excess before"]["high"] == pytest.approx(d.mean() + 1.96 * d.sem(), abs=1e-3)
    assert first["held-out excess before"]["value"] == pytest.approx(d.mean())
    assert first["excess"]["value"] == first["held-out excess"]["value"] == 0
    assert (tables["list"][0]["rows"], tables["list"][0]["gain"]) == (
        len(d),
        pytest.approx(d.mean()),
    )
    out = pd.read_csv("out.csv")
    for key, decided in (("recall before", out.m_a > 0.5), ("recall", out.decision)):
        expected = metrics.recall_score(out.label, decided, average=None)
        assert [row[key]["value"] for row in tables["recall"]] == pytest.approx(expected)
    assert set(out.decision_rule[out.region == "north"]) == {"rule 1: if region = north, use m_b"}
    assert "The decision list" in Path("r.html").read_text()
    assert "2. otherwise use m_a" in fairpost("show", "p.json").stdout


@pytest.mark.parametrize(
    ("loss", "measure"),
    [
        ("squared", metrics.mean_squared_error),
        ("absolute", metrics.mean_absolute_error),
        ("log", metrics.log_loss),
    ],
)
@pytest.mark.parametrize("names", [(0, 1), ("no", "yes"), (-1, 1)])
def test_the_other_losses_decide_a_number(loss, measure, names):
    table = people(1000).assign(weight=lambda t: 1 + t.id % 3)
    spelled = table.assign(label=np.array(names)[table.label])
    result = fit(spelled, loss=loss, weight="weight")
    assert (decisions(result) == np.where(table.region == "north", table.m_b, table.m_a)).all()
    expected = measure(table.label, decisions(result), sample_weight=table.weight)
    assert result.report.table("loss").records()[0]["after"] == pytest.approx(expected)
    brier = metrics.mean_squared_error(table.label, decisions(result), sample_weight=table.weight)
    assert result.policy.apply(spelled, metric="mse").report.metrics["mse"].value == pytest.approx(
        brier
    )


def test_weight_two_is_a_repeated_row_and_rows_without_weight_or_label_only_get_decisions():
    table = people(1500)
    table["weight"] = table.id % 3
    options = {"using": ["region", "age"], "bins": "age=40,60", "epsilon": 0.001}
    repeated = table.loc[table.index.repeat(table.weight)]
    unlabelled = table.assign(label=None, region="elsewhere")[:50]
    weighted = fit(pd.concat([table, unlabelled], ignore_index=True), weight="weight", **options)
    assert rules(weighted) == rules(fit(repeated, **options)) != [({}, "m_a")]
    assert (decisions(weighted)[1500:] == (unlabelled.m_a > 0.5)).all()


@pytest.mark.parametrize("classes", [["cat", "dog", "fox"], [3, 5, 7], ["no", "yes"], [-1, 1]])
def test_candidates_may_be_predicted_classes(classes):
    table, names = people(1000), np.array(classes)
    label, north = table.id % len(names), table.region == "north"
    right, wrong = names[label], names[(label + 1) % len(names)]
    table = table.assign(
        label=right, m_a=np.where(north, wrong, right), m_b=np.where(north, right, wrong)
    )
    assert (decisions(fit(table)) == right).all()


@pytest.mark.parametrize("loss", ["zero-one", "log", "squared"])
def test_one_miscalibrated_probability_is_mended_for_its_group(loss):
    table, random = people(12_000), np.random.default_rng(1)
    odds = random.normal(size=len(table)) * 1.5
    table["label"] = random.random(len(table)) < 1 / (1 + np.exp(-odds))
    table["score"] = 1 / (1 + np.exp(-odds - 1.5 * (table.region == "east")))
    result = fit(table, candidate=(), loss=loss)
    error = np.abs(
        decisions(result) * 1.0 - (odds > 0 if loss == "zero-one" else 1 / (1 + np.exp(-odds)))
    )
    assert error[table.region == "east"].mean() < 0.08 > error.mean()
    assert "region = east" in result.report.findings[1]


@pytest.mark.parametrize("loss", [None, "absolute"])
def test_one_regression_is_shifted_and_rescaled_by_group(loss):
    table, random = people(), np.random.default_rng(1)
    table["score"] = random.uniform(100, 900, len(table))
    truth = table.score * np.where(table.region == "west", 1.25, 1) + 200 * (table.region == "east")
    table["label"] = truth + random.normal(size=len(table)) * 30
    error = (decisions(fit(table, candidate=(), loss=loss)) - truth).abs()
    assert error.groupby(table.region).mean().max() < 40


def test_one_multiclass_model_is_mended_for_a_group_that_overrates_a_class():
    table, random = people(8000), np.random.default_rng(1)
    chances = random.dirichlet([1, 1, 1], len(table))
    table["label"] = (random.random((len(table), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    chances[table.region == "east", 2] *= 5
    table[["p_0", "p_1", "p_2"]] = chances / chances.sum(axis=1, keepdims=True)
    first, last = rules(fit(table, candidate=(), score="p_*"))
    assert first == ({"region": "east"}, "the likeliest class with p(2) * 0.2")
    assert last[0] == {}


def test_scores_on_any_scale_and_in_either_direction():
    table = people()
    expected = decisions(fit(table))
    points = table.assign(m_a=800 - 500 * table.m_a, m_b=800 - 500 * table.m_b)
    assert (decisions(fit(points, threshold=550, lower_is_positive=True)) == expected).all()
    with pytest.raises(FairpostError, match="not a probability"):
        fit(points)
    with pytest.raises(FairpostError, match="wrong way"):
        fit(points, threshold=550)
    deciles = table.assign(score=table.id % 10 + 1)
    deciles["label"] = deciles.score > np.where(table.region == "east", 7, 3)
    assert (decisions(fit(deciles, candidate=())) == deciles.label).all()


def test_subgroups_and_unseen_values(fairpost):
    table = people().assign(region=lambda t: t.region.where(t.region != "north", "south"))
    table["age"] = np.where(people().region == "north", 70, 30)
    table.to_parquet("rows.parquet")
    condition = 'age >= 60 and region != "east"'
    fairpost(
        "prepend",
        "rows.parquet",
        "--candidate=m_*",
        "--using=region",
        "--subgroup",
        condition,
        "--policy=p.json",
    )
    Path("new.csv").write_text(
        "region,age,m_a,m_b\nSOUTH,60,0,1\nmars,59,0,1\neast,90,0,1\nsouth,,0,1\n"
    )
    ran = fairpost("apply", "p.json", "new.csv", "--keep=age")
    assert ran.stdout.split() == ["age,decision", "60,1", "59,0", "90,0", ",0"]
    assert "1 row with a value that the fit never saw" in ran.stderr


@pytest.mark.parametrize("method", ["list", "experts"])
@pytest.mark.parametrize("key", [(), "id"])
def test_the_policy_ignores_the_order_of_rows_even_from_a_sample(monkeypatch, method, key):
    monkeypatch.setattr(losses, "SAMPLE_ROWS", 600)
    table = people().round(0).assign(person=lambda t: t.id // 3)
    options = {"method": method, "key": key or ("person" if method == "experts" else ())}
    one, other = (fit(rows, **options) for rows in (table, table.sample(frac=1, random_state=0)))
    assert one.policy.definition == other.policy.definition
    assert one.report.table("loss").rows == other.report.table("loss").rows
    assert one.report.table("loss").records()[1]["rows"] == 600


@pytest.mark.parametrize("loss", ["zero-one", "squared"])
def test_saved_experts_decide_by_key_and_lose_what_the_report_expects(tmp_path, loss):
    table, path = people(20_000), tmp_path / "p.json"
    result = fit(table, method="experts", key="id", loss=loss, policy=path)
    again = Policy.load(path).apply(table[::-1])
    assert (decisions(again)[::-1] == decisions(result)).all()
    expected = result.report.table("loss").records()[0]["after"]
    assert ((decisions(result) - table.label) ** 2).mean() == pytest.approx(expected, abs=0.001)
    assert path.stat().st_size < 3000
    unseen = result.policy.apply(table.assign(region="mars", m_a=0.9, m_b=0.9)[:20])
    assert (decisions(unseen) >= 0.9).all()


@pytest.mark.parametrize("options", [{"epsilon": 0.01}, {"method": "experts", "key": "id"}])
def test_rows_are_held_out_only_for_a_report_unless_they_choose_the_policy(monkeypatch, options):
    refits, without = [], losses.GroupLosses.without
    monkeypatch.setattr(
        losses.GroupLosses, "without", lambda *given: refits.append(1) or without(*given)
    )
    result = fit(people(500), **options)
    assert result.policy and not refits
    assert result.report.table("loss").records()[1]["on"] == "held out"
    assert len(refits) == 5


def test_giving_up_a_rare_class_is_a_finding():
    table = people()
    table["label"] = table.id % 20 == 0
    table["score"] = np.where(table.id % 5 == 0, 0.6, 0.1)
    assert "falls from 1.0000 to 0.0000" in fit(table, candidate=()).report.findings[-1]


def test_no_rule_is_made_from_under_ten_rows():
    table = people()
    for rows, expected in ((9, []), (10, [({"region": "north"}, "m_b")])):
        north = table[table.region == "north"][:rows].assign(m_a=0, m_b=1, label=1)
        few = pd.concat([north, table[table.region != "north"]])
        assert rules(fit(few, epsilon=0))[:-1] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"using": ()}, "needs groups"),
        ({"using": "id"}, "too many different values"),
        ({"method": "experts"}, "--key"),
        ({"score": "m_a"}, "clash"),
        ({"epsilon": "-1"}, "--epsilon cannot be"),
        ({"epsilon": "nan"}, "--epsilon cannot be"),
        ({"candidate": "label"}, "cannot read the label"),
        ({"subgroup": "label == 1"}, "cannot read the label"),
        ({"subgroup": 'region == "nroth"'}, "holds no labelled row"),
        ({"label": "m_b", "candidate": "m_a", "loss": "log"}, "needs classes"),
        ({"loss": "log", "threshold": 0.3}, "--threshold is for"),
    ],
)
def test_wrong_usage_is_named(options, message):
    with pytest.raises(FairpostError, match=message):
        fit(people(200), **options)


def test_too_few_rows_are_refused_and_a_few_more_are_fitted_with_none_held_out():
    with pytest.raises(FairpostError, match="needs 10"):
        fit(people(9))
    assert len(fit(people(11)).report.table("loss").rows) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda rules: rules["rules"].reverse(),
        lambda rules: rules["rules"].pop(),
        lambda rules: rules["rules"].insert(0, {"when": {"region": "NORTH"}, "use": "m_a"}),
        lambda rules: rules["rules"][0].update(use="m_c"),
        lambda rules: rules["rules"][0].update(when={"sex": "Male"}),
        lambda rules: rules["rules"][0].update(when="age >="),
        lambda rules: rules["candidates"]["m_a"].update(type="amount"),
        lambda rules: rules["candidates"]["m_a"].pop("column"),
    ],
)
def test_an_inconsistent_list_does_not_load(tmp_path, damage):
    path = tmp_path / "p.json"
    fit(people(500), policy=path)
    document = json.loads(path.read_text())
    damage(document["rules"])
    path.write_text(json.dumps(document))
    with pytest.raises(FairpostError, match="not a valid policy"):
        Policy.load(path)
