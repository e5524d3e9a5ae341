"""`report --find-groups`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairpost import prepend, report
from fairpost.commands.report.finding import gather
from fairpost.errors import FairpostError
from fairpost.metrics.conditions import OneOf, parse_condition
from fairpost.metrics.syntax import column_text, value_text
from fairpost.reports.json import render


def people(rows=6000, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "region": random.choice(["north", "south", "east", "west"], rows),
            "age": random.integers(18, 80, rows),
            "income": random.lognormal(10, 1, rows),
            "label": random.integers(2, size=rows),
        }
    )


def erring(table, inside, rate=0.5):
    wrong = np.random.default_rng(1).random(len(table)) < np.where(inside, rate, 0.1)
    return table.assign(decision=table.label ^ wrong)


def as_json(result):
    return json.loads(render(result))


def found(table, **options):
    return as_json(report(table, **{"find_groups": "*"} | options))["tables"]["found"]


def test_a_planted_group_of_two_percent_is_found_once(fairpost):
    table = people(50_000)
    inside = (table.region == "north") & (table.age >= 75)
    erring(table, inside, 0.4).assign(months=table.age * 12).to_csv("rows.csv", index=False)
    ran = fairpost(
        "report", "-", "--find-groups=*", "--format=json", stdin=Path("rows.csv").read_text()
    )
    (group,) = ran.json()["tables"]["found"]
    assert group["where"] == 'region == "north" and age >= 75'
    assert group["rows"] == inside.sum()
    assert 0.4 < group["held-out rows"] / group["rows"] < 0.6
    assert group["error"]["low"] < 0.4 < group["error"]["high"]


def test_noise_finds_nothing():
    tables = (erring(people(1500, seed), False) for seed in range(20))
    assert sum(bool(found(table)) for table in tables) <= 1


def test_a_person_is_no_group():
    each = people(150).assign(id=range(150))
    table = erring(each, False).loc[np.repeat(range(150), 40)]
    assert found(table, key="id") == []
    assert found(table, find_groups=["age", "income"])  # what the key guards against


@pytest.mark.parametrize("name", ["Age Band", "class", 'it\'s "x"\\', "ﬁeld", "a*[b]"])
def test_where_pastes_into_a_subset_and_a_subgroup(name):
    table = people(3000)
    odd = 'O\'Neil\\ "x"\n\u200b'
    table[name] = table.pop("region").replace({"north": odd})
    table = erring(table, (table[name] == odd) & (table.income < 20_000), 0.8)
    group = found(table)[0]
    assert column_text(name) in group["where"]
    assert_pastes(table, group)


def assert_pastes(table, group):
    count = f"count[{group['where']}]"
    assert as_json(report(table, metric=count))["metrics"][count]["value"] == group["rows"]
    models = table.assign(m_a=table.decision, m_b=1 - table.decision).drop(columns="decision")
    fit = prepend(models, candidate="m_*", subgroup=group["where"])
    assert fit.policy.definition.rules.rules[0].when == group["where"]
    decided = fit.policy.apply(models).rows["decision"].to_numpy()
    assert (decided != models.m_a).sum() == group["rows"]
    rows = models.head(60).to_dict("records")
    assert [fit.policy.decide(row) for row in rows] == decided[:60].tolist()


@pytest.mark.parametrize(
    ("column", "where"), [("income", "missing(income)"), ("region", 'region == ""')]
)
def test_empty_cells_are_a_group(column, where):
    table = people(3000)
    table[column] = table[column].mask(table.index % 10 == 0)
    table = erring(table, table[column].isna(), 0.8)
    (group,) = found(table)
    assert group["where"] == where
    assert_pastes(table, group)


@given(st.text(min_size=1), st.text())
def test_any_name_and_value_read_back(name, value):
    condition = parse_condition(f"{column_text(name)} == {value_text(value)}")
    assert condition == OneOf(name, (value,))


def test_each_metric_is_searched_in_its_bad_direction():
    table = people()
    table = erring(
        table, (table.region == "east") & (table.label == 1) | (table.age < 30) & (table.label == 0)
    )
    assert [g["where"] for g in found(table, metric="tpr")] == ['region == "east"']
    assert [g["where"] for g in found(table, metric=["gap(tpr, by=region)", "fpr"])] == ["age < 30"]
    assert found(table, metric='fnr[region != "east"]') == []


def test_a_group_is_worse_than_all_the_other_rows():
    table = people(20_000)
    rate = table.region.map({"north": 0.9, "south": 0.2}).fillna(0.1)
    assert [g["where"] for g in found(erring(table, True, rate))] == ['region == "north"']


def test_amounts():
    table = people()
    noise = np.random.default_rng(2).normal(size=len(table))
    table = table.assign(label=table.age * 0.37, score=table.age * 0.37 + noise)
    table["score"] -= 2 * table.region.isin(["west", "east"])
    for metric in ("mse", "rmse"):
        (group,) = found(table, metric=metric)
        assert group["where"] == 'region in ("east", "west")'
        assert group[metric]["value"] == pytest.approx(5 if metric == "mse" else 5**0.5, rel=0.1)
    assert found(table, metric="bias")


def test_weights_count_in_the_search_and_the_figure():
    table = people()
    table = erring(table, table.region.isin(["north", "south"]))
    wrong = table.label != table.decision
    table["w"] = np.where(wrong & (table.region == "south"), 1 / 9, 1)
    (group,) = found(table, weight="w")
    assert group["where"] == 'region == "north"'
    assert group["elsewhere"] == pytest.approx(0.1, abs=0.03)


def test_small_groups_are_not_listed():
    table = people()
    table = erring(table, table.age == 40, 0.9)
    assert found(table)[0]["rows"] < 150
    assert all(group["held-out rows"] >= 150 for group in found(table, suppress=150))
    assert all(group["rows"] >= 500 for group in found(table, min_group_size=500))


def test_a_suppressed_value_is_not_named_beside_a_large_one():
    table = people()
    table.loc[:79, "region"] = "isle"
    table = erring(table, table.region.isin(["isle", "north"]), 0.8)
    assert found(table)[0]["where"] == 'region in ("isle", "north")'
    assert [group["where"] for group in found(table, suppress=100)] == ['region == "north"']


def test_order_and_format_change_nothing(tmp_path):
    table = people()
    table = erring(table, table.income > 60_000)
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False)
    assert found(table) == found(tmp_path / "rows.csv") != []


@pytest.mark.parametrize("key", [(), "id"])
def test_rows_beyond_the_sample_are_held_out(monkeypatch, key):
    monkeypatch.setattr(gather, "SAMPLE_ROWS", 2000)
    table = people(20_000)[["region", "label"]].assign(id=np.arange(20_000) // 2)
    (group,) = found(erring(table, table.region == "west"), find_groups="region", key=key)
    assert 0.93 < group["held-out rows"] / group["rows"] < 0.97
    assert group["error"]["low"] < 0.5 < group["error"]["high"]


def test_bins_give_the_cuts_and_invalid_rows_can_be_skipped():
    table = people()
    table = erring(table, table.age >= 60).astype({"age": str})
    table.loc[5, "age"] = "old"
    with pytest.raises(FairpostError, match='"old" is not a number'):
        found(table)
    assert found(table, skip_invalid=True, bins={"age": [30, 58]})[0]["where"] == "age >= 58"


def test_what_cannot_be_searched():
    table = erring(people(600), False).assign(name=[f"n{n}" for n in range(600)])
    assert as_json(report(table, find_groups="*"))["judged"]["unsearched_columns"] == ["name"]
    assert found(table.head(3)) == []
    for options, message in [
        ({"find_groups": "name"}, "too many different values"),
        ({"find_groups": "label"}, "is what is judged"),
        ({"metric": "mcc"}, "a rate or a mean"),
    ]:
        with pytest.raises(FairpostError, match=message):
            found(table, **options)
