"""A run imports no heavy package, and no feature of its own, that it does not use."""

import subprocess
import sys

import pandas as pd
import pytest

SLOW = {"scipy", "sklearn", "lightgbm", "highspy", "sqlglot", "jinja2", "pyarrow.compute"}
OPTIONAL = {
    "numpy.ma",
    "thrift",
    "fairpost.commands.against.rows",
    "fairpost.commands.report.finding",
    "fairpost.commands.report.impact",
    "fairpost.pipeline.destination",
    "fairpost.policies",
    "fairpost.tables.read.csv",
}


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fairpost", *arguments]
    names = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert "pyarrow.parquet" in names
    return names


@pytest.fixture(autouse=True)
def _rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = {"sex": ["f", "m"] * 100, "label": [0, 0, 1, 1] * 50, "score": [0.2, 0.3, 0.7, 0.8] * 50}
    pd.DataFrame({"id": range(200), **rows, "old": rows["label"]}).to_parquet("rows.parquet")


@pytest.mark.parametrize("line", ["report", "check --require=gap(tpr,by=sex)<=0.1"])
def test_a_plain_audit(line):
    names = imported(*line.split(), "rows.parquet", "--decision=old", "--group=sex")
    assert not names & (SLOW | OPTIONAL)


def test_applying_a_policy(fairpost):
    fairpost("derandomize", "rows.parquet", "--key=id", "--policy=policy.json")
    assert not imported("apply", "policy.json", "rows.parquet", "--output=out.parquet") & SLOW
