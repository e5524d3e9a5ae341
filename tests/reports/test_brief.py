"""The printed text fits two screens; --full and the files keep everything."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairpost as fp
from fairpost.cli.commands import FUNCTIONS
from fairpost.cli.main import PURPOSES
from fairpost.reports.brief import LINES
from fairpost.reports.formats import render


def people(rows, **groups):
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(size, size=rows) for name, size in groups.items()}
    both = {name: rng.integers(2, size=rows) for name in ("label", "decision")}
    return pd.DataFrame(columns | both)


@pytest.mark.parametrize("impact", [False, True])
def test_twenty_group_columns_fit_two_screens(impact):
    groups = {f"g{index}": 2 for index in range(20)}
    report = fp.report(people(60, **groups), group=list(groups), impact=impact)
    lines = str(report).splitlines()
    assert len(lines) <= LINES + 5 and max(map(len, lines)) <= 100
    assert "Left out: " in str(report) and "--full" in str(report)
    assert all(f"  {name} = 1 " in str(report) for name in groups)
    assert "the 20 columns" not in " ".join(report.findings)
    assert "By g19" in render(report, "text") and "--full" not in render(report, "text")


def test_a_long_table_keeps_the_groups_that_set_the_gap():
    rows = people(3000, state=40)
    rows.loc[:2, ["state", "decision"]] = [99, 1]
    table = str(fp.report(rows, group="state")).partition("By state")[2].partition("\n\n")[0]
    assert re.search(r"^  99 +3 +1\.0000", table, re.MULTILINE) and "12 of 41 rows" in table


def test_tables_are_one_block_unless_everything_is_asked_for(fairpost, sample):
    audit = ["report", sample / "compas.csv", "--group=race", "--group=sex"]
    short = fairpost(*audit, "--report=saved.txt").stdout
    assert len(re.findall(r"^  race +sex ", short, re.MULTILINE)) == 1
    full = fairpost(*audit, "--full").stdout
    assert full == Path("saved.txt").read_text() and full.count("[") > short.count("[")


def test_what_an_option_asked_for_stays_whatever_the_room():
    rows = people(4000, a=5, b=4, c=6, tier=3)
    report = fp.report(rows, group=["a", "b", "c"], impact=True, within="tier")
    tables = re.split(r"^Impact by ", str(report), flags=re.MULTILINE)[1:]
    assert [table.partition("\n")[0] for table in tables] == ["a", "b", "c", "a and b and c"]
    assert all("CMH" in table and "adjusted" in table for table in tables)
    assert str(report).count("Cochran") == 1


def test_an_impact_ratio_is_printed_with_its_interval_and_a_tiny_group_with_its_size():
    rows = people(400, a=2)
    rows.loc[:2, ["a", "decision"]] = [9, 0]
    report = fp.report(rows, group="a", impact=True)
    assert "One of the two has only 3 rows" in report.findings[0]
    table = next(section for section in report.sections if section.key == "impact:a")
    high = table.records()[-1]["ratio high"]
    assert f"0.0000 [0.0000, {high:.4f}]" in str(report) and "ratio high" not in str(report)


def test_a_change_stands_beside_both_periods_with_its_interval():
    rows = people(900, a=2)
    text = str(fp.report(rows[:400], against=rows[400:], group="a"))
    assert re.search(r"^  metric +old +new +difference\n.*\]$", text, re.MULTILINE)


def test_probable_groups_fit_one_block():
    rows = people(2000).assign(p_x=np.linspace(0, 1, 2000), p_y=np.linspace(1, 0, 2000))
    text = str(fp.report(rows, group_probs="race=p_*", favorable=0))
    assert len(re.findall("^  race ", text, re.MULTILINE)) == 1 and "(weighted " in text


def test_a_report_that_fits_is_not_called_shortened():
    report = fp.check(people(50), require="accuracy >= 0.1")
    assert str(report) == render(report, "text")


def test_help_lists_every_command_by_purpose_and_options_in_order(fairpost):
    assert {name for names in PURPOSES.values() for name in names} >= {*FUNCTIONS, "demo"}
    assert re.search(r"Audit.*check.*Fit.*constrain.*Use.*apply", fairpost("-h").stdout, re.DOTALL)
    headings = re.findall(r"^(\w[\w ]+):$", fairpost("constrain", "-h").stdout, re.MULTILINE)
    assert headings[0] == "Requirements" and headings[-1] == "Reading and running"
