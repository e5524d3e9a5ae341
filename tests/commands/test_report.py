import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact


def write(rows, name="rows.csv"):
    pd.DataFrame(rows).to_csv(name, index=False)
    return name


def hiring(**groups):
    """Each group is (hired, applicants)."""
    return write(
        [{"g": g, "decision": int(i < k)} for g, (k, n) in groups.items() for i in range(n)]
    )


def test_propublicas_published_rates(fairpost, sample):
    report = fairpost("report", sample / "compas.csv", "--group", "race", "--format", "json").json()
    by_race = {row["race"]: row for row in report["tables"]["by:race"]}
    found = [
        round(100 * by_race[race][rate]["value"], 2)
        for rate in ("fpr", "fnr")
        for race in ("African-American", "Caucasian")
    ]
    assert found == [44.85, 23.45, 27.99, 47.72]
    assert sum(row["rows"] for row in by_race.values()) == report["judged"]["rows"] == 7214


def test_text_opens_with_the_finding_and_fits_200_groups_in_100_columns(fairpost):
    random = np.random.default_rng(0)
    names = [f"a rather long name for branch office number {i} of the bank" for i in range(200)]
    rows = {"g": random.choice(names, 9000), "h": random.choice(["x", "y"], 9000)}
    rows |= {"label": random.integers(0, 2, 9000), "score": random.random(9000)}
    text = fairpost("report", write(rows), "--group", "g", "--group", "h").stdout
    assert max(map(len, text.splitlines())) <= 100
    assert text.startswith("No gap is clear of sampling error")
    assert "the model's own decisions" in text


def test_without_labels_it_reports_what_needs_none(fairpost):
    report = fairpost(
        "report", hiring(a=(6, 10), b=(3, 10)), "--group", "g", "--format", "json"
    ).json()
    assert [row["metric"] for row in report["tables"]["overall"]] == ["selection_rate"]
    assert report["tables"]["gaps:g"][0]["ratio"]["value"] == pytest.approx(0.5)
    assert "needs labels" in fairpost("report", "rows.csv", "--metric", "tpr", status=2).stderr


def test_rates_that_need_both_decisions_labels_are_undefined(fairpost):
    write({"decision": [1, 1, 1, 1, 0, 0], "label": [1, 1, 1, 0, None, None]})
    asked = ["--metric=precision", "--metric=tpr", "--metric=accuracy", "--metric=selection_rate"]
    metrics = fairpost("report", "rows.csv", *asked, "--format", "json").json()["metrics"]
    assert [m["value"] for m in metrics.values()] == [0.75, None, None, pytest.approx(4 / 6)]
    assert "only rows decided" in metrics["tpr"]["reason"]


def test_a_group_with_no_positives_is_null_with_a_reason(fairpost):
    write({"g": list("aabb"), "label": [1, 0, 0, 0], "decision": [0, 0, 0, 0]})
    asked = ["--metric=gap(tpr, by=g)", "--metric=precision", "--metric=gap(accuracy, by=g)"]
    gap, precision, other = (
        fairpost("report", "rows.csv", *asked, "--format=json").json()["metrics"].values()
    )
    assert (gap["value"], precision["value"], other["value"]) == (None, None, 0.5)
    assert "g = b" in gap["reason"]
    assert "no labelled rows decided" in precision["reason"]


def test_empty_groups_stay_apart_from_one_named_nan(fairpost):
    rows = "g,decision\nnan,1\n,0\n,0\nNA,1\nNone,0\n"
    report = fairpost("report", "-", "--group", "g", "--format=json", stdin=rows).json()
    counts = {row["g"]: row["rows"] for row in report["tables"]["by:g"]}
    assert counts == {"NA": 1, "nan": 1, "None": 1, "(missing)": 2}
    assert report["judged"]["rows_without_group"] == 2


def test_two_columns_are_their_combination(fairpost):
    rows = [("a_b", "c", 1)] * 3 + [("a", "b_c", 0)] * 3 + [("a", "b_c", 1)]
    write([{"x": x, "y": y, "both": f"{x}|{y}", "decision": d} for x, y, d in rows])
    asked = ["--metric=demographic_parity([x, y])", "--metric=demographic_parity(both)"]
    metrics = fairpost("report", "rows.csv", *asked, "--format=json").json()["metrics"]
    assert [m["value"] for m in metrics.values()] == [0.75, 0.75]


def test_bins_cut_a_number_and_nothing_else_does(fairpost):
    write({"age": [*np.linspace(20, 70, 101) + 0.25, None], "decision": 1})
    assert "--bins" in fairpost("report", "rows.csv", "--group", "age", status=2).stderr
    report = fairpost(
        "report", "rows.csv", "--group=age", "--bins=Age=25,40", "--format=json"
    ).json()
    assert [(row["age"], row["rows"]) for row in report["tables"]["by:age"]] == [
        ("under 25", 10),
        ("25 to under 40", 30),
        ("40 and over", 61),
        ("(missing)", 1),
    ]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--metric", "acuracy"], '"accuracy"'),
        (["--group", "rase"], '"race"'),
        (["--metric", 'fpr[sex == "Femal"]'], '"Female"'),
        (["--metric", "fpr[sex == Female]"], "quotes"),
        (["--label", "decile"], "--task"),
        (["--group", "id"], "--key"),
    ],
)
def test_slips_get_the_way_out(fairpost, sample, arguments, hint):
    assert hint in fairpost("report", sample / "compas.csv", *arguments, status=2).stderr


def test_list_metrics(fairpost):
    assert re.search(r"fpr +fp / \(fp \+ tn\)", fairpost("report", "--list-metrics").stdout)


def test_suppression_hides_a_small_group_everywhere(fairpost):
    arguments = ["--group=g", "--suppress=10", "--impact", '--metric=selection_rate[g == "c"]']
    ran = fairpost("report", hiring(a=(10, 20), b=(5, 20), c=(1, 7)), *arguments, "--format=json")
    assert "0.142" not in ran.stdout
    assert ran.json()["tables"]["by:g"][2] == {
        "g": "c",
        "rows": 7,
        "note": "suppressed",
        "selection_rate": None,
    }


def test_impact_table(fairpost):
    hiring(a=(75, 100), b=(60, 100), c=(30, 100), tiny=(3, 3), **{"": (1, 5)})
    arguments = [
        "report",
        "rows.csv",
        "--group=g",
        "--impact",
        "--min-group-share=0.02",
        "--format=json",
    ]
    ran = fairpost(*arguments)
    rows = ran.json()["tables"]["impact:g"]
    assert [(row["impact ratio"], row["mark"]) for row in rows] == [
        (1.0, "reference"),
        (0.8, ""),
        (0.4, "below 4/5"),
        (None, "not compared"),
        (None, "not compared"),
    ]
    assert rows[1]["Fisher p"] == pytest.approx(fisher_exact([[60, 40], [75, 25]]).pvalue)
    assert "unknown group: 5" in ran.stdout
    assert "complian" not in ran.stdout
    assert (
        fairpost(*arguments, "--reference=g=B").json()["tables"]["impact:g"][0]["impact ratio"]
        == 1.25
    )
    flipped = fairpost(*arguments, "--favorable=0").json()["tables"]["impact:g"]
    assert flipped[0]["impact ratio"] == pytest.approx(25 / 70)


@pytest.mark.parametrize("rows", [10, 70_000, 70_001])
def test_equal_weights_leave_the_median_exact(fairpost, rows):
    scores = np.random.default_rng(0).random(rows)
    frame = pd.DataFrame({"g": np.arange(rows) % 2, "score": scores, "w": 0.1})
    asked = ("--group=g", "--impact", "--weight=w", "--format=json")
    report = fairpost("report", write(frame), *asked).json()
    assert report["judged"]["median"] == pytest.approx(np.median(scores), rel=1e-12)


@pytest.mark.parametrize("rows", [9000, 9001])
def test_scoring_rate_is_the_share_above_the_median(fairpost, rows):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"g": random.choice(["a", "b"], rows), "score": random.normal(600, 90, rows)}
    )
    report = fairpost("report", write(frame), "--group=g", "--impact", "--format=json").json()
    expected = (frame.score > frame.score.median()).groupby(frame.g).mean()
    assert report["judged"]["median"] == pytest.approx(frame.score.median())
    assert [r["scoring rate"]["value"] for r in report["tables"]["impact:g"]] == pytest.approx(
        list(expected)
    )


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_hostile_group_values_stay_text(fairpost, format):
    values = ["<script>x</script>", "a|b", "\x1b[31mred", "[x](http://e.example)", "two\nlines"]
    write({"g": values * 2, "decision": [0, 1] * 5})
    text = fairpost("report", "rows.csv", "--group=g", "--format", format).stdout
    assert "\x1b" not in text
    assert "two\nlines" not in text
    assert format == "text" or "<script>x" not in text
    assert format != "markdown" or ("a\\|b" in text and "\\[x]" in text)
