import json
from pathlib import Path

import pandas as pd
import pyarrow.csv
import pytest

import fairpost as fp

SAVED = sorted((Path(__file__).parents[1] / "policies").glob("*/*.json"))


@pytest.fixture
def new(fairpost, sample):
    """Next month's rows, with p.json fitted on this month's."""
    require = ["demographic_parity(sex) <= 0.05", "recall >= 0.4"]
    fp.constrain(
        sample / "adult_fit.parquet", using="sex", key="id", require=require, policy="p.json"
    )
    return pd.read_parquet(sample / "adult_new.parquet", columns=["id", "sex", "score"])


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_saved_policies_keep_their_decisions(path):
    rows = pyarrow.csv.read_csv(path.with_suffix(".csv"))
    written = [name for name in rows.column_names if name.startswith("decision")]
    decided = fp.apply(path, rows.drop_columns(written)).rows
    assert written
    for name in written:
        assert decided[name].to_pylist() == pytest.approx(rows[name].to_pylist(), abs=1e-12)


def test_every_kind_of_rules_has_a_saved_policy_in_the_newest_format():
    kinds = {path.stem for path in (Path(fp.__file__).parent / "policies/kinds").glob("[a-z]*.py")}
    newest = [json.loads(path.read_text()) for path in SAVED if path.parent == SAVED[-1].parent]
    assert {policy["rules"]["kind"] for policy in newest} == kinds


def test_the_report_checks_what_it_can_and_names_drift(fairpost, new):
    new.assign(score=new.score**0.4).to_csv("new.csv", index=False)
    report = fairpost("apply", "p.json", "new.csv", "-o", "out.csv", "--format=json").json()
    assert [r["requirement"] for r in report["requirements"]] == ["demographic_parity(sex) <= 0.05"]
    assert report["judged"]["requirements_not_computable"] == ["recall >= 0.4"]
    assert any("drifted" in finding for finding in report["findings"])
    assert "drifted" not in str(fp.apply("p.json", new).report)


def test_scores_on_another_scale_are_refused(fairpost, new, sample):
    new.assign(score=new.score * 100).to_csv("new.csv", index=False)
    ran = fairpost("apply", "p.json", "new.csv", status=2)
    assert ("scale" in ran.stderr, ran.stdout) == (True, "")
    fairpost("apply", "p.json", "new.csv", "--allow-drift")
    rows = pd.read_parquet(sample / "adult_fit.parquet")
    in_points = fp.constrain(rows.assign(score=rows.score * 100), require="recall >= 0.7").policy
    with pytest.raises(fp.FairpostError, match="fitted on scores that"):
        in_points.apply(new)
    assert in_points.apply(new.assign(score=new.score * 100)[:1]).status == 0


@pytest.mark.parametrize("output", ["-", "out.csv"])
def test_a_requirement_that_fails_writes_nothing(fairpost, new, output):
    new.to_csv("new.csv", index=False)
    ran = fairpost(
        "apply",
        "p.json",
        "new.csv",
        "-o",
        output,
        "--require=selection_rate > 0.9",
        "--quiet",
        status=1,
    )
    assert (ran.stdout, Path("out.csv").exists()) == ("", False)
    ran = fairpost(
        "apply", "p.json", "new.csv", "-o", output, "--require=selection_rate < 0.9", "--quiet"
    )
    assert (ran.stdout or Path("out.csv").read_text()).count("\n") == len(new) + 1


def test_show_and_damaged_or_newer_policies(fairpost, new):
    assert "sex = Female: positive above 0." in fairpost("show", "p.json").stdout
    saved = Path("p.json").read_text()
    Path("p.json").write_text(saved.replace('"format_version": 2', '"format_version": 3'))
    assert "format_version 3" in fairpost("show", "p.json", status=2).stderr
    for damaged in (saved[:-40], "[" * 100_000, saved.replace('"seed"', '"sede"')):
        Path("p.json").write_text(damaged)
        assert "p.json is not a valid policy" in fairpost("show", "p.json", status=2).stderr


def test_features_in_another_unit_or_spelling(sample):
    rows = pd.read_parquet(sample / "adult_fit.parquet")[:3000]
    parity = "demographic_parity(sex) <= 0.1"
    policy = fp.constrain(rows, feature=["hours", "marital"], require=parity).policy
    assert "Drift" not in str(policy.apply(rows).report)
    assert 'Drift: the feature "hours"' in str(
        policy.apply(rows.assign(hours=rows.hours + 10)).report
    )
    for changed in ({"hours": rows.hours * 60}, {"hours": rows.hours / 168}, {"marital": "M"}):
        with pytest.raises(fp.FairpostError, match=f"{next(iter(changed))}.*--allow-drift"):
            policy.apply(rows.assign(**changed))


def test_a_float32_on_a_threshold_decides_as_its_spelling():
    fitted = pd.DataFrame({"score": [0.1, 0.2] * 10, "label": [0, 1] * 10})
    policy = fp.constrain(fitted, require="recall >= 0.9").policy
    new = pd.DataFrame({"score": [0.14, 0.15, 0.16]})
    assert [list(policy.apply(new.astype(kind)).rows.decision) for kind in ("f4", "f8")] == [
        [0, 0, 1]
    ] * 2
