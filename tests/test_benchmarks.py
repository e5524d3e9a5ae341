"""The benchmark times no wrong answer, and the quality scripts run. No peer is installed here."""

import re
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

from harness import cases, table
from harness.inputs import Input
from harness.timing import CaseError, Timing, measure
from harness.trial import Bench, Result, Target


@pytest.mark.parametrize(
    ("case", "right", "wrong", "fault"),
    [
        (cases.DERANDOMIZE, "--key id", "--method threshold", "lottery is not the scores'"),
        (cases.DERANDOMIZE, "--key id", "--key id --keep id --keep score", "columns were lost"),
        (cases.REPORT, "--decision old_decision", "--threshold 0.5", "tpr gap"),
        (cases.CONSTRAIN, "<= 0.02", "<= 0.2", "equalized odds is"),
    ],
)
def test_a_case_passes_and_fails_once_it_computes_something_else(
    tmp_path, case, right, wrong, fault
):
    bench, case = Bench(tmp_path, runs=1), replace(case, data=Input(20_000, groups=2))
    assert bench.run(case).ours.seconds > 0
    with pytest.raises(CaseError, match=fault):
        bench.run(replace(case, command=case.command.replace(right, wrong)))


def test_peak_memory_is_the_commands_own(tmp_path):
    def peak(megabytes):
        command = [sys.executable, "-c", f"b'x' * {megabytes} * 10**6"]
        return measure(command, tmp_path / "stdout", None, 1, tmp_path / "output").megabytes

    assert peak(0) < 40 and 200 < peak(200) < 240


def test_a_missed_target_is_marked():
    case = replace(cases.REPORT, target=Target(times_as_fast=3, megabytes=500))
    result = Result(case, 10**6, ours=Timing(1.0, 100), theirs=Timing(2.0, 900))
    assert list(map(str, table.verdicts(result, {}))) == [
        "2.0x as fast (at least 3x: **missed**)",
        "memory (under 500 MB: met)",
    ]


def figures_printed(capsys):
    """How many cells of the printed Markdown tables hold a number."""
    printed = capsys.readouterr().out
    return len(re.findall(r"\| -?[0-9]", printed))


@pytest.mark.parametrize(
    "script",
    sorted((Path(__file__).parents[1] / "benchmarks/quality").glob("*.py")),
    ids=lambda path: path.stem,
)
def test_quality_scripts_run(script, monkeypatch, tmp_path, capsys):
    module = import_module(f"benchmarks.quality.{script.stem}")
    for name, value in module.TINY.items():
        monkeypatch.setattr(module, name, value)
    monkeypatch.chdir(tmp_path)
    module.main()
    assert figures_printed(capsys) >= 4


@pytest.mark.parametrize("name", ["histogram_matching", "roc_matching"])
def test_experiments_run(name, monkeypatch, capsys):
    from benchmarks.experiments import forms, roc_matching

    random = np.random.default_rng(0)
    made_up = pd.DataFrame(random.normal(size=(400, 3)), columns=roc_matching.FEATURES).assign(
        id=range(400), PF_1=random.integers(2, size=400), Race_Black=random.integers(2, size=400)
    )
    monkeypatch.setattr(roc_matching, "students", lambda: made_up)
    monkeypatch.setattr(forms, "SEEDS", range(1))
    monkeypatch.setattr(forms, "CLUSTERS", (5,))
    import_module(f"benchmarks.experiments.{name}").main()
    assert figures_printed(capsys) >= 12
