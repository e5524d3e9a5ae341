import os
import subprocess
import sysconfig
from pathlib import Path

import pyarrow.parquet as pq


def test_the_story_runs_and_its_script_repeats_it(fairpost):
    shown = fairpost("demo", "my demo").stdout
    commands = [line.split()[2] for line in shown.splitlines() if line.startswith("$ fairpost")]
    assert commands == ["report", "constrain", "apply", "check"]
    assert shown.startswith("$ cd 'my demo'\n")
    assert "PASS" in shown.rpartition("$ fairpost check")[2]

    decisions = Path("my demo/decisions.parquet")
    first = pq.read_table(decisions)
    decisions.unlink()
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    script = ["sh", "fairpost-demo.sh"]
    subprocess.run(script, cwd="my demo", env=os.environ | {"PATH": path}, check=True)
    assert pq.read_table(decisions).equals(first)
    assert first.num_rows == 14_500


def test_a_folder_with_other_files_is_left_alone(fairpost):
    Path("policy.json").write_text("mine")
    assert "Name a new folder" in fairpost("demo", ".", status=2).stderr
    assert os.listdir() == ["policy.json"]
    assert Path("policy.json").read_text() == "mine"
