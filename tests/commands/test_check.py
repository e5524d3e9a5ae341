from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import fairpost as fp

RATIO = "--require=impact_ratio(g) >= 0.8"


def rows(*groups):
    """Each group is (name, selected, rows)."""
    return "g,decision\n" + "".join(f"{g},{int(i < k)}\n" for g, k, n in groups for i in range(n))


BOUNDARY = rows(("a", 60, 100), ("b", 75, 100))


@pytest.mark.parametrize(
    ("requirement", "status"),
    [
        ("impact_ratio(g) >= 0.8", 0),
        ("0.8 <= impact_ratio(g) <= 0.8", 0),
        ("impact_ratio(g) > 0.8", 1),
        ("impact_ratio(g) >= 0.80000000000001", 1),
        ("demographic_parity(g) <= 0.15", 0),
        ("demographic_parity(g) < 0.15", 1),
        ('selection_rate[g == "a"] >= selection_rate - 0.075', 0),
    ],
)
def test_the_boundary_is_exact(fairpost, requirement, status):
    ran = fairpost("check", "-", "--require", requirement, stdin=BOUNDARY, status=status)
    assert ran.stdout.startswith("FAIL" if status else "PASS")


@pytest.mark.parametrize(
    ("groups", "status"),
    [
        ((("a", 9, 10), ("b", 9, 10)), 3),
        ((("a", 2, 10), ("b", 4, 10)), 3),
        ((("a", 2000, 4000), ("b", 2050, 4000)), 0),
        ((("a", 1000, 4000), ("b", 2050, 4000)), 1),
    ],
)
def test_confidence_tells_failing_from_too_few_rows(fairpost, groups, status):
    fairpost("check", "-", RATIO, "--confidence=0.95", stdin=rows(*groups), status=status)


@pytest.mark.parametrize(
    ("text", "arguments", "status", "cause"),
    [
        ("", [RATIO], 2, "empty"),
        ("g,decision\n", [RATIO], 3, "fewer than 2 groups"),
        ("g,decision\n", ["--require=count <= 5"], 3, "no rows"),
        (rows(("a", 5, 10)), [RATIO], 3, "fewer than 2 groups"),
        (rows(("a", 0, 10), ("b", 0, 10)), [RATIO], 3, "0 in every group"),
        (BOUNDARY, ["--require=count[decision > 5] <= 3"], 3, "no rows where"),
        (BOUNDARY, ['--require=selection_rate[g == "c"] <= 0.5'], 2, 'no row has "c"'),
        (BOUNDARY + ",1\n" * 30, [RATIO], 3, "have no g"),
        (BOUNDARY + "a,\n" * 30, [RATIO], 3, "have no decision"),
        (BOUNDARY + "a,\nb,\n,1\n" * 9, [RATIO], 3, "or no decision"),
        (BOUNDARY + "a,x\n" * 30, [RATIO, "--skip-invalid"], 3, "invalid"),
        (BOUNDARY, [RATIO, "--expect-rows=201"], 3, "--expect-rows"),
        (BOUNDARY + ",1\n" * 30, ['--require=selection_rate[g == "a"] > 0'], 3, "cannot be tested"),
        (BOUNDARY + "c,x\n" * 9, [RATIO, "--skip-invalid"], 3, "g = c are invalid"),
        (rows(("a", 5, 10)), ["--require=min(selection_rate, by=g) > 0"], 3, "fewer than 2 groups"),
        (rows(("a", 5, 10), ("NA", 5, 10)), [RATIO, "--missing=NA"], 3, "fewer than 2 groups"),
        (BOUNDARY, ["--require=ratio(selection_rate - 1, by=g) >= 0.8"], 3, "negative"),
        ("label,decision\n,1\n,0\n", ["--require=fp <= 0"], 3, "no labelled rows"),
        ("decision\n1\n" + '""\n' * 9, ["--require=selection_rate > 0.9"], 3, "no decision"),
        (
            "label,decision\n1.5,1.6\n2.5,2.6\n",
            ["--require=mae < 1", "--confidence=0.9"],
            3,
            "both sides",
        ),
        (BOUNDARY, [], 2, "nothing to check"),
        (BOUNDARY, ["--require=1 < 2"], 2, "no metric"),
        (BOUNDARY, ["--require=churn(g) <= 0.5"], 2, "not one of the classes"),
        ("g,score\na,0.9\nb,0.9\n", [RATIO], 2, "--threshold"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_it_cannot_pass_by_accident(fairpost, text, arguments, status, cause):
    ran = fairpost("check", "-", *arguments, stdin=text, status=status)
    assert cause in " ".join((ran.stdout + ran.stderr).split())


def test_max_excluded_and_expect_rows_can_be_met(fairpost):
    fairpost(
        "check", "-", RATIO, "--max-excluded=0.2", "--expect-rows=230", stdin=BOUNDARY + ",1\n" * 30
    )


def test_a_spec_states_the_rules_and_the_command_line_adds_to_them(fairpost):
    Path("rules.toml").write_text(
        'require = ["impact_ratio(g) >= 0.8"]\nusing = ["g"]\nmax-excluded = 0\n'
    )
    fairpost("check", "-", "--spec=rules.toml", stdin=BOUNDARY)
    fairpost("check", "-", "--spec=rules.toml", stdin=BOUNDARY + ",1\n", status=3)
    fairpost(
        "check", "-", "--spec=rules.toml", "--require=count > 0", stdin=BOUNDARY + "a,0\n", status=1
    )
    Path("rules.toml").write_text('requires = ["count > 0"]\n')
    assert (
        '"require"' in fairpost("check", "-", "--spec=rules.toml", stdin=BOUNDARY, status=2).stderr
    )


def test_junit_and_json_name_the_groups_responsible(fairpost):
    asked = [RATIO, "--require=demographic_parity(g) <= 0.1", "--require=count[decision > 1] < 1"]
    ran = fairpost(
        "check", "-", *asked, "--junit=out.xml", "--format=json", stdin=BOUNDARY, status=1
    )
    cases = ElementTree.parse("out.xml").findall(".//testcase")
    assert [[child.tag for child in case] for case in cases] == [
        ["system-out"],
        ["failure"],
        ["error"],
    ]
    assert [end["group"] for end in ran.json()["requirements"][1]["groups"]] == ["g = b", "g = a"]


def test_groups_left_out_for_their_size_are_in_the_first_line(fairpost):
    ran = fairpost("check", "-", RATIO, "--min-group-size=30", stdin=BOUNDARY + "c,0\nd,0\n" * 10)
    assert "2 of the groups, with 20 rows" in ran.stdout.splitlines()[0]


def test_a_specs_threshold_never_hides_the_decisions_and_its_label_is_optional(fairpost):
    Path("rules.toml").write_text('threshold = 0.5\nlabel = "y"\nrequire = "selection_rate > 0"\n')
    text = "score,decision\n0.9,0\n0.1,0\n"
    assert "Say which" in fairpost("check", "-", "--spec=rules.toml", stdin=text, status=2).stderr
    fairpost("check", "-", "--spec=rules.toml", "--decision=decision", stdin=text, status=1)


def test_decisions_in_other_words_than_the_labels(fairpost):
    text, asked = (
        "label,decision\nYes,Advance\nNo,Reject\n",
        ["check", "-", "--require=accuracy == 1"],
    )
    assert "--alias" in fairpost(*asked, stdin=text, status=2).stderr
    fairpost(*asked, "--alias=advance=Yes", "--alias=Reject=No", stdin=text)


def test_a_favorable_decision_in_other_words_than_the_label_gets_a_way_out(fairpost):
    rows = "g,decision,label\na,Approved,0\na,Denied,1\nb,Approved,1\nb,Denied,0\n"
    asked = ["check", "-", "--favorable=Approved", "--require=impact_ratio(g) >= 0.8"]
    assert "--actions Approved,Denied" in fairpost(*asked, stdin=rows, status=2).stderr
    fairpost(*asked, "--actions=Approved,Denied", stdin=rows)


def test_no_pass_rests_on_a_score_that_is_read_the_wrong_way_round():
    random = np.random.default_rng(0)
    score = random.random(500)
    rows = pd.DataFrame({"score": score, "other": 1 - score, "g": ["a", "b"] * 250})
    rows["label"] = (random.random(500) < score) * 1
    for rule in ("auc >= auc(of=other)", "brier <= brier(of=other)"):
        report = fp.check(rows, require=rule)
        assert report.status == 3
        assert '"other" runs the wrong way' in report.findings[0]
    policy = fp.constrain(rows, maximize="accuracy").policy
    assert policy.apply(rows, require="auc >= auc(of=other)").status == 1
    rules = ["gap(auc, by=g) <= 0.2", "auc >= 0.7"]
    assert [fp.check(rows, score="other", require=rule).status for rule in rules] == [3, 1]
    assert fp.check(rows, score="other", lower_is_positive=True, require=rules).status == 0


def test_minus_one_beside_0_and_1_is_the_odd_label_even_where_it_is_common():
    rows = pd.DataFrame({"score": [0.1, 0.2, 0.3, 0.4, 0.6, 0.9], "label": [0, 0, -1, -1, -1, 1]})
    with pytest.raises(fp.FairpostError, match=r'row 3.*"-1" is not one of the classes "0", "1"'):
        fp.check(rows, threshold=0.5, require="accuracy >= 0.9")
    assert fp.check(rows, threshold=0.5, require="accuracy >= 0.9", skip_invalid=True).status == 3
