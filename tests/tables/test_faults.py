"""The real program in pipelines, and what it leaves behind when something goes wrong."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FAIRPOST = [sys.executable, "-m", "fairpost"]
SHELL = " ".join(FAIRPOST)
SMALL = "id,score\n007,0.9\n8,0.10\n"


@pytest.fixture(scope="module")
def long_text():
    return pd.DataFrame({"id": np.arange(500_000), "g": "group", "score": 0.25}).to_csv(index=False)


def shell(line):
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True, timeout=120)


def test_help_imports_neither_numpy_nor_arrow():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", *FAIRPOST[1:], "--help"],
        capture_output=True,
        text=True,
    )
    assert "derandomize" in ran.stdout
    assert " click" in ran.stderr
    assert "numpy" not in ran.stderr
    assert "pyarrow" not in ran.stderr


def test_rows_go_to_standard_output_as_typed_and_the_report_beside_them(fairpost):
    ran = fairpost("derandomize", "-", "--method=threshold", stdin=SMALL)
    assert ran.stdout == "id,score,decision\n007,0.9,1\n8,0.10,0\n"
    assert "Read 2 rows" in ran.stderr


@pytest.mark.parametrize("form", ["csv", "csv.gz", "parquet"])
def test_a_fit_of_several_passes_reads_standard_input(fairpost, sample, form):
    rows = pd.concat([pd.read_csv(sample / "compas.csv").drop(columns="decision")] * 8)
    rows.to_parquet("in.parquet") if form == "parquet" else rows.to_csv(f"in.{form}", index=False)
    fit = ["--using=sex", "--require=demographic_parity(sex) <= 0.02", "--quiet", "-o", "-"]
    piped = fairpost("constrain", "-", *fit, stdin=Path(f"in.{form}").read_bytes())
    assert piped.stdout == fairpost("constrain", f"in.{form}", *fit).stdout
    assert piped.stdout.count("\n") == len(rows) + 1


def test_an_error_is_one_line_and_debug_adds_the_traceback(fairpost):
    arguments, bad = ["derandomize", "-", "--key=id"], SMALL + "9,oops\n"
    assert fairpost(*arguments, stdin=bad, status=2).stderr == (
        'fairpost: standard input, row 3, column "score": "oops" is not a number. '
        "Fix the row or pass --skip-invalid.\n"
    )
    assert "Traceback" in fairpost(*arguments, "--debug", stdin=bad, status=2).stderr
    assert fairpost("report", "--gruop", "x", status=2).stderr.count("\n") == 1


def test_a_closed_pipe_ends_quietly(fairpost, long_text):
    Path("in.csv").write_text(long_text)
    ran = shell(f"set -o pipefail; {SHELL} derandomize in.csv --key id | head -2")
    assert (ran.returncode, ran.stderr, ran.stdout.count("\n")) == (0, "", 2)


@pytest.mark.parametrize("options", ["", "--skip-invalid"])
def test_a_check_refuses_a_stream_that_broke_midway(fairpost, long_text, options):
    Path("in.csv").write_text(long_text + "1,group,oops\n")
    ran = shell(
        f"{SHELL} derandomize in.csv --key id | {SHELL} check - --require 'count > 0' {options}"
    )
    assert ran.returncode == 2
    assert "the command that wrote these rows failed" in ran.stderr


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_earlier_outputs_as_they_were(fairpost, long_text, sent):
    Path("out.csv").write_text("earlier")
    command = [*FAIRPOST, "derandomize", "-", "--key=id", "-o", "out.csv", "--policy=p.json"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(long_text.encode() * 1 + long_text.partition("\n")[2].encode())
        process.stdin.flush()
        for _ in range(600):
            if any(path.stat().st_size for path in Path().glob(".out.csv*")):
                break
            time.sleep(0.05)
        process.send_signal(sent)
        assert process.wait(60) in (130, -signal.SIGKILL)
    assert Path("out.csv").read_text() == "earlier"
    left = [name for name in os.listdir() if sent != signal.SIGKILL or name[0] != "."]
    assert left == ["out.csv"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_earlier_outputs_as_they_were(fairpost, long_text, name):
    Path("in.csv").write_text(long_text)
    Path(name).write_text("earlier")
    ran = subprocess.run(
        [*FAIRPOST, "derandomize", "in.csv", "--key=id", "-o", name, "--report=r.json"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert (sorted(os.listdir()), Path(name).read_text()) == (["in.csv", name], "earlier")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "in.csv", "--keep=id"], "every column"),
        (["--policy=in.csv"], "over the input"),
        (["--policy=link.csv"], "over the input"),
        (["--policy=x.json", "--report=./x.json"], "over the output of --policy"),
        (["-o", "nowhere/out.csv"], "cannot write"),
        (["-o", "./"], "among the input"),
        (["-o", "out.xlsx"], ".parquet"),
        (["--report=r.pdf"], ".html"),
        (["--as=Score"], "--as"),
    ],
)
def test_bad_outputs_are_found_before_the_work(fairpost, arguments, cause):
    Path("in.csv").write_text(SMALL + "9,oops\n")
    Path("link.csv").symlink_to("in.csv")
    assert cause in fairpost("derandomize", "in.csv", "--key=id", *arguments, status=2).stderr
    assert sorted(os.listdir()) == ["in.csv", "link.csv"]


def test_the_output_may_be_the_input_a_device_or_a_named_pipe(fairpost):
    Path("in.csv").write_text(SMALL)
    Path("in.csv").chmod(0o600)
    fairpost("derandomize", "in.csv", "--key=id", "-o", "/dev/null")
    os.mkfifo("pipe")
    piped = shell(f"{SHELL} derandomize <(cat in.csv) --key id -o pipe --quiet & cat pipe").stdout
    fairpost("derandomize", "in.csv", "--key=id", "-o", "in.csv")
    assert Path("in.csv").read_text() == piped != SMALL
    assert (Path("in.csv").stat().st_mode & 0o777, Path("/dev/null").is_char_device()) == (
        0o600,
        True,
    )
