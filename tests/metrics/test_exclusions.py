"""Every row that a verdict leaves out counts toward --max-excluded."""

import pyarrow as pa
import pytest

import fairpost


def table(*runs, columns=("g", "label", "decision")):
    """Each run is a row's values, then how many such rows there are."""
    rows = [run[:-1] for run in runs for _ in range(run[-1])]
    return pa.table(dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True)))


def verdict(data, requirement, **options):
    (found,) = fairpost.check(data, require=requirement, favorable=1, **options).verdicts
    return found.outcome, found.reason or ""


def right(group, rows):
    return (group, 1, 1, rows), (group, 0, 0, rows)


def test_missing_labels_count_overall():
    data = table(*right("a", 1), *right("b", 1), ("a", None, 1, 5000), ("b", None, 0, 5000))
    for requirement in (
        "equalized_odds(g) <= 0.1",
        "accuracy >= 0.9",
        "fp <= 3",
        "base_rate < 0.6",
    ):
        outcome, reason = verdict(data, requirement)
        assert outcome == "unsure"
        assert "have no label" in reason
        assert verdict(data, requirement, max_excluded=1)[0] == "pass"
    assert verdict(data, "selection_rate <= 0.6")[0] == "pass"
    assert verdict(data, "accuracy <= 0.5")[0] == "fail"


def test_missing_labels_count_in_each_group_that_is_compared():
    data = table(*right("a", 500), *right("b", 20), ("b", None, 1, 10))
    assert verdict(data, "accuracy >= 0.9")[0] == "pass"
    assert verdict(data, 'accuracy[g == "a"] >= 0.9')[0] == "pass"
    for requirement in ("equal_opportunity(g) <= 0.1", 'accuracy[g == "b"] >= 0.9'):
        assert verdict(data, requirement)[1].startswith("20.0% of the rows where g =")
    assert verdict(data, "equal_opportunity(g) <= 0.1", max_excluded=0.2)[0] == "pass"


@pytest.mark.parametrize(
    "requirement",
    [
        "false_omission_rate <= 0.1",
        "gap(npv, by=g) <= 0.1",
        "fn <= 10",
        'precision("0") >= 0.9',
        "base_rate[decision == 0] <= 0.1",
    ],
)
def test_a_figure_of_the_approved_needs_only_their_labels(requirement):
    book = [*(("a", 0, 0, 95), ("a", 1, 0, 5), ("b", 0, 0, 95), ("b", 1, 0, 5))]
    book += [("a", None, 1, 300), ("b", None, 1, 300)]
    assert verdict(table(*book), requirement) == ("pass", "")
    assert "have no label" in verdict(table(*book, ("a", None, 0, 50)), requirement)[1]


def test_small_groups_count_overall_and_on_the_rows_that_the_figure_is_about():
    large = [*right("a", 15), *right("b", 15)]
    rejected = [(f"small {i}", 0, 0, 20) for i in range(97)]
    outcome, reason = verdict(table(*large, *rejected), "impact_ratio(g) >= 0.8", min_group_size=30)
    assert (outcome, reason[:5]) == ("unsure", "97.0%")
    assert "--min-group-size" in reason
    for data, requirement in (
        (table(*large, *rejected), "predictive_parity(g) <= 0.1"),
        (table(*large, ("c", 0, 0, 6)), "impact_ratio(g) >= 0.8"),
    ):
        assert verdict(data, requirement, min_group_size=30)[0] == "pass"


def test_causes_add_up_and_a_row_counts_once():
    data = [*right("a", 22), *right("b", 22), ("a", None, 1, 3), ("b", None, 1, 3)]
    asked = "equal_opportunity(g) <= 0.1"
    assert verdict(table(*data, (None, 1, 1, 6)), asked)[1].startswith(
        "12.0% of the rows have no g or no label"
    )
    assert verdict(table(*data, (None, None, 1, 3)), asked)[0] == "pass"


def test_heavy_rows_count_by_their_weight():
    columns = ("label", "decision", "w")
    for weight, outcome in ((50, "unsure"), (1, "pass")):
        data = table((1, 1, 1, 50), (0, 0, 1, 49), (None, 1, weight, 1), columns=columns)
        assert verdict(data, "accuracy >= 0.9", weight="w")[0] == outcome


def test_a_regression_counts_its_missing_labels_and_decisions():
    rows = [(i + 0.5, i + 0.6, 1) for i in range(60)] + [(None, 2.5, 30), (None, None, 10)]
    data = table(*rows, columns=("label", "decision"))
    (found,) = fairpost.check(data, require="mae <= 1").verdicts
    assert "have no label" in found.reason
    assert fairpost.check(data, require="count == 90").status == 0


def test_count_counts_the_decided_rows():
    data = table((1, 1, 48), (0, 1, 37), (0, None, 10), (None, 0, 5), columns=("decision", "old"))
    asked = ["count", "favorable_rate * count", "selection_rate(of=old) * count(of=old)"]
    figures = fairpost.report(data, metric=asked).metrics
    assert [figures[text].value for text in asked] == pytest.approx([95, 48, 85])
    assert verdict(data, "favorable_rate * count <= 48")[0] == "pass"
    assert fairpost.check(data.select(["old"]), require="count == 100").status == 0


def test_the_program_says_how_many_labels_are_missing(fairpost):
    text = "label,decision\n" + "1,1\n0,0\n" * 100 + "NA,1\n" * 800
    ran = fairpost("check", "-", "--require=accuracy >= 0.9", stdin=text, status=3)
    assert "80.0% of the rows have no label" in " ".join(ran.stdout.split())
