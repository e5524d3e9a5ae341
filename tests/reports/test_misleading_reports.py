"""Reports on odd rows: true reasons, readable digits, many columns, and nothing half done."""

import numpy as np
import pyarrow as pa
import pytest

import fairpost
from fairpost.errors import FairpostError
from fairpost.metrics.verdicts import Figure
from fairpost.reports import text
from fairpost.reports.cells import cell_text
from fairpost.reports.formats import render


@pytest.mark.parametrize(
    ("figure", "printed"),
    [
        (Figure(0.0048, 0.00462, 0.00498), "0.0048 [0.0046, 0.0050]"),
        (Figure(0.00481, 0.004796, 0.004831), "0.00481 [0.00480, 0.00483]"),
        (Figure(1234.5, 1234.3, 1234.7), "1,234.5 [1,234.3, 1,234.7]"),
        (Figure(48.0, 38.2, 57.9), "48.00 [38.20, 57.90]"),
        (Figure(1e-17, 0.0, 0.04), "0.0000 [0.0000, 0.0400]"),
        (Figure(0.5, 0.25, None), "0.5000 [0.2500, inf]"),
    ],
)
def test_a_figure_and_its_interval_share_digits_that_tell_them_apart(figure, printed):
    assert cell_text(figure) == printed


@pytest.mark.parametrize(
    ("decisions", "options", "reason"),
    [
        ([0] * 6, {}, "nobody in the compared groups is decided 1"),
        ([1, 1, 1, 0, 0, 1], {"reference": "g=b"}, "rate of the reference, g = b, is 0"),
        ([1] * 6, {"min_group_size": 3}, "(left out: 2 under --min-group-size)"),
        ([1] * 6, {"min_group_share": 0.2, "reference": "g=c"}, "g = c, is left out (under"),
        ([1, 1, 1, None, None, None], {}, "(left out: 2 with no decided rows)"),
    ],
)
def test_why_no_impact_ratio_is_defined(decisions, options, reason):
    rows = pa.table({"g": list("aaabbc"), "decision": decisions})
    assert reason in fairpost.report(rows, group="g", impact=True, **options).findings[0]


def test_why_a_rate_is_undefined():
    rows = pa.table(
        {
            "g": list("aabbccd"),
            "label": [1, 0, 1, 0, 1, 0, None],
            "decision": [1, 0, None, 0, 1, 0, 1],
            "score": [0.9, 0.1, 0.8, 0.2, 0.7, 0.3, 0.5],
            "w": [1, 1, 1, 1, 0, 0, 1],
        }
    )
    reasons = {
        'tpr[g == "b"]': 'no rows labelled "1" among those with a decision',
        'accuracy[g == "c"]': "only rows of weight 0",
        'auc[g == "d"]': "no labelled rows",
        'accuracy[g == "a" and g == "b"]': "no rows where",
    }
    found = fairpost.report(rows, weight="w", metric=list(reasons)).metrics
    for metric, reason in reasons.items():
        assert found[metric].reason.startswith(reason)


@pytest.mark.parametrize(("groups", "advised"), [("aabbc", True), ("aaaaa", False)])
def test_min_group_size_is_advised_only_where_it_helps(groups, advised):
    rows = pa.table({"g": list(groups), "label": [1, 0, 1, 0, 0], "score": [0.9, 0.2] * 2 + [0.1]})
    with pytest.raises(FairpostError, match="undefined whatever") as raised:
        fairpost.constrain(rows, require="equal_opportunity(g) <= 0.1")
    assert ("--min-group-size" in str(raised.value)) == advised


def test_regress_opens_with_each_groups_shift():
    random = np.random.default_rng(0)
    group, label = np.repeat(["a", "b"], 200), random.normal(size=400)
    score = label + 2.0 * (group == "a") + random.normal(0, 0.1, 400)
    result = fairpost.regress(pa.table({"g": group, "label": label, "score": score}), using="g")
    moved = (result.rows["decision"].to_numpy() - score).reshape(2, -1).mean(axis=1)
    assert [shift for _, shift in result.report.table("shifts").rows[1:]] == pytest.approx(moved)
    first = result.report.findings[0]
    assert first.startswith(f"The mean prediction shifts by {moved[0]:.4f} where g = a")
    assert '"Worse" means a higher error' in first


def flags(rows=300):
    random = np.random.default_rng(0)
    score, flag = random.random(rows), random.integers(0, 70, rows)
    columns = {f"i_{k}": (flag == k) * 1 for k in range(70)}
    return pa.table({"score": score, "label": (random.random(rows) < score) * 1, **columns})


def test_more_columns_than_a_word_has_bits():
    rows = flags()
    report = fairpost.report(rows.drop_columns("label"), group="i_*")
    together = report.table("by:" + ",".join(rows.column_names[2:])).records()
    for record in together:
        (column,) = (name for name in rows.column_names[2:] if record[name] == "1")
        scores = rows["score"].to_numpy()[rows[column].to_numpy() == 1]
        alone = report.table(f"by:{column}").records()[1]
        assert record["selection_rate"].value == alone["selection_rate"].value
        assert record["selection_rate"].value == pytest.approx((scores > 0.5).mean())
    assert sum(record["rows"] for record in together) == len(rows)
    assert max(map(len, str(report).splitlines())) <= 100
    for format in ("text", "markdown", "html"):
        assert "the rest = 0" in render(report, format)


def test_a_report_that_cannot_be_printed_replaces_no_file(tmp_path, monkeypatch):
    policy = tmp_path / "policy.json"
    policy.write_text("the old one")
    monkeypatch.setattr(text, "render", lambda report: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fairpost.prepend(flags(), using="i_0", policy=str(policy), output=str(tmp_path / "o.csv"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the old one"]
