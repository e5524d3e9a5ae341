"""First lines, for a reader who does not know the metric language."""

import pandas as pd
import pytest

import fairpost as fp
from fairpost.metrics.language import parse_expression
from fairpost.names import means_unknown
from fairpost.reports.formats import render
from fairpost.reports.words import quantity

# Women: 3 of 10 selected, and 2 of their 5 positives. Men: 6 of 10, and 4 of 5.
ROWS = pd.DataFrame(
    {
        "sex": ["Female"] * 10 + ["Male"] * 10,
        "flag": [0] * 10 + [1] * 10,
        "label": ([1] * 5 + [0] * 5) * 2,
        "decision": list(map(int, "11000100001111011000")),
        "loan": [100] * 10 + [250] * 10,
    }
)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (
            "demographic_parity(sex) <= 0.5",
            "PASS: 1 of 1 requirement met. By sex, Male (60.0%) and Female (30.0%) are selected at "
            "rates 30.0 points apart, where the rule asks for at most 50 points.",
        ),
        (
            "equalized_odds(sex) < 0.01",
            "FAIL: 1 of 1 requirement not met: by sex, Male (80.0%) and Female (40.0%) are 40.0 "
            "points apart in true positive rate, where the rule asks for under 1 point "
            "(equalized_odds(sex) < 0.01).",
        ),
        ("impact_ratio(sex) >= 0.8", "rate of Female (30.0%) is 0.5000 times that of Male (60.0%)"),
        ("gap(fpr, by=flag) <= 0.1", "flag = 1 (40.0%) and flag = 0 (20.0%) are 20.0 points apart"),
        ("min(accuracy, by=sex) >= 0.9", "the lowest accuracy by sex is 60.0%, for Female"),
        ("gap(average(loan), by=sex) <= 9", "Male (250) and Female (100) are 150 apart in average"),
        ('fpr[sex == "Male"] <= fpr', 'where sex == "Male" is 40.0%, where the rule asks for at'),
        ("2 * fp + fn <= 3", "2 * fp + fn is 10, where the rule asks for at most 3"),
        ('tpr[sex == "Male" and loan < 1] >= 0.5', "loan < 1 is undefined"),
    ],
)
def test_a_gate_says_its_verdict_in_words(rule, words):
    assert words in fp.check(ROWS, require=rule).findings[0]


def test_the_worst_class_is_named():
    rows = pd.DataFrame({"g": ["north"] * 4 + ["south"] * 4, "label": list("abcaabca")})
    first = fp.check(rows.assign(decision=list("aaaabbcc")), require="demographic_parity(g) <= 0.1")
    assert '100.0 points apart in share decided "a"' in first.findings[0]


def test_a_share_is_never_rounded_onto_its_limit_or_to_nothing():
    gap, rate = (parse_expression(text).node for text in ("gap(tpr, by=g)", "tpr"))
    assert quantity(gap, 0.050004, beside=0.05) == "5.0004 points"
    assert [quantity(rate, v) for v in (0.0002, 0.9999, 1)] == ["0.02%", "99.99%", "100.0%"]


def test_an_unfavorable_decision_is_not_called_selection():
    rule = "demographic_parity(sex) <= 0.5"
    assert 'apart in share decided "1"' in fp.check(ROWS, require=rule, favorable=0).findings[0]
    report = fp.report(ROWS, group="sex", impact=True, favorable=0)
    for format in ("text", "markdown"):
        assert "selection rate" not in render(report, format).lower()
    assert "selection rate" in report.table("impact:sex").columns


def test_a_fit_opens_with_what_happened_and_cautions_where_it_decides_by_the_group(sample):
    rule = "equalized_odds(sex) <= 0.02"
    fit = {"data": sample / "adult_fit.parquet", "key": "id", "confidence": "none"}
    result = fp.constrain(**fit, require=rule, using="sex")
    first = result.report.findings[0]
    assert first.startswith("The decisions meet the rule: by sex, ") and "on new rows" in first
    for shown in (result, result.policy):
        assert "Caution: the policy decides by sex" in str(shown)
    assert "Caution" not in str(fp.constrain(**fit, require="selection_rate <= 0.1", group="sex"))


@pytest.mark.parametrize("value", ["Unknown", "Declined to answer", "PREFER_NOT_TO_SAY", "?"])
def test_a_group_that_means_not_known_gets_a_pointer_in_the_first_line(value):
    rows = ROWS.replace("Male", value)
    for report in (
        fp.report(rows, group="sex"),
        fp.report(rows, group="sex", impact=True),
        fp.check(rows, require="demographic_parity(sex) <= 0.1"),
    ):
        assert f'"{value}"' in report.findings[0] and "--missing" in report.findings[0]
    assert "--missing" not in fp.report(ROWS, group="sex").findings[0]


def test_real_groups_are_not_taken_for_unknown_ones():
    assert not any(map(means_unknown, ["Other", "Not Hispanic", "None", "No", "Native American"]))


def test_a_table_says_why_a_group_was_not_compared():
    rows = ROWS.assign(g=["a"] * 9 + ["b"] * 8 + ["c"] * 2 + [None])
    report = fp.report(rows, group="g", min_group_size=5, impact=True)
    for key in ("by:g", "impact:g"):
        note = report.table(key).notes[-1]
        assert "1 group with under 5 rows (--min-group-size)" in note and "is missing" in note
