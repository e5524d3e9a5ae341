"""The guard on inputs under their other names, and signals that come in the middle of a run."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fairpost.signals import uninterrupted

FAIRPOST = [sys.executable, "-m", "fairpost"]
ROWS = "id;score\n1;0.9\n2;0.1\n"


def derandomize(line):
    line = f"{' '.join(FAIRPOST)} derandomize --method=threshold {line}"
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=120)


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text(ROWS)
    os.link("d.csv", "hard.csv")
    os.symlink("d.csv", "soft.csv")
    return Path("d.csv")


@pytest.mark.parametrize(
    "line",
    [
        "- --keep id -o d.csv < d.csv",
        "/dev/stdin --keep id -o d.csv < soft.csv",
        "- --policy soft.csv < hard.csv",
        "d.csv --keep id -o hard.csv",
        "d.csv >> hard.csv",
        "- -o /dev/stdout < d.csv >> d.csv",
    ],
)
def test_the_input_is_known_under_any_name(rows, line):
    ran = derandomize(line)
    assert (ran.returncode, rows.read_text()) == (2, ROWS)
    assert "over the input" in ran.stderr


def test_standard_input_may_be_replaced_whole_and_keeps_its_format(rows):
    assert derandomize("- -o d.csv < d.csv").returncode == 0
    assert rows.read_text() == "id;score;decision\n1;0.9;1\n2;0.1;0\n"


def test_a_held_signal_comes_at_the_end():
    steps = []
    earlier = signal.signal(signal.SIGTERM, lambda *_: steps.append("signal"))
    try:
        with uninterrupted():
            signal.raise_signal(signal.SIGTERM)
            steps.append("rename")
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert steps == ["rename", "signal"]


ORACLE = """
import os, sys, time
with open("seen.tmp", "w") as file:
    print(os.getpid(), sys.argv[1], file=file)
os.rename("seen.tmp", "seen")
while not os.path.exists("go"):
    time.sleep(0.01)
sys.exit(7)
"""
PYTHON = """
import sys, fairpost
fairpost.postshift(sys.argv[1], oracle="in.csv", oracle_command=sys.argv[2], policy="p.json")
"""


@pytest.mark.parametrize(
    ("interface", "disposition", "status"),
    [
        ("shell", signal.SIG_DFL, 130),
        ("python", signal.SIG_DFL, -signal.SIGHUP),
        ("shell", signal.SIG_IGN, 2),
    ],
)
def test_a_hangup_leaves_no_oracle_and_no_file(tmp_path, interface, disposition, status):
    (tmp_path / "oracle.py").write_text(ORACLE)
    lines = (f"{(i % 97 + 1) / 100},{int(i % 97 > i % 89)}\n" for i in range(500))
    (tmp_path / "in.csv").write_text("score,label\n" + "".join(lines))
    oracle = f"{sys.executable} oracle.py"
    fit = ["in.csv", "--oracle=in.csv", "--oracle-command", oracle, "--policy=p.json"]
    command = {
        "shell": [*FAIRPOST, "postshift", *fit],
        "python": [sys.executable, "-c", PYTHON, "in.csv", oracle],
    }[interface]
    with subprocess.Popen(
        command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGHUP, disposition)
    ) as process:
        try:
            while not (tmp_path / "seen").exists():
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(signal.SIGHUP)
            if disposition == signal.SIG_IGN:
                (tmp_path / "go").touch()
            assert process.wait(60) == status
            pid, private = (tmp_path / "seen").read_text().split()
            with pytest.raises(ProcessLookupError):
                os.kill(int(pid), 0)
            assert not Path(private).parent.exists()
            assert set(os.listdir(tmp_path)) <= {"oracle.py", "in.csv", "seen", "go"}
        finally:
            (tmp_path / "go").touch()
