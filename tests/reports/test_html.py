"""The HTML report: its geometry, and what a real browser makes of it."""

import html
import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairpost.errors import FairpostError
from fairpost.metrics.verdicts import Figure
from fairpost.reports.html import curves, render, strips
from fairpost.reports.html.axis import PlotAxis
from fairpost.reports.model import Bars, Chart, Fact, Provenance, Series, Table, Text
from fairpost.reports.report import Report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
WIDTHS = (360, 1100)

# Runs in a page that holds the report in frames, since a headless window cannot be phone-narrow.
SURVEY = """
const survey = frame => {
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  const box = element => element.getBoundingClientRect();
  const ticks = all(".scale span, .upright span").map(box).filter(b => b.width);
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const across = mark => {
    const plot = box(mark.closest(".strip > svg"));
    return (box(mark).left + box(mark).width / 2 - plot.left) / plot.width;
  };
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    clipped: all(".scroll").filter(box => box.scrollWidth > box.clientWidth + 1).length,
    collisions: ticks.filter(a => ticks.some(b => a !== b && meet(a, b))).length,
    squashed: all("svg[role=img]").map(box).filter(b => b.width < 50 || b.height < 15).length,
    plots: all("figure").length,
    points: all(".strip .point").map(across),
    tags: [...new Set(all("body *").map(element => element.localName))],
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    text: page.body.innerText,
  };
};
onload = () => {
  const surveys = [...document.querySelectorAll("iframe")].map(survey);
  document.body.textContent = JSON.stringify(surveys);
};
"""


@pytest.fixture
def browse(tmp_path):
    """What the browser finds in each page at each width."""
    if not CHROMIUM:
        pytest.skip("chromium is not installed")

    def survey(*pages):
        frames = (
            f'<iframe srcdoc="{html.escape(page)}" width="{width}" height="800"></iframe>'
            for page in pages
            for width in WIDTHS
        )
        holder = tmp_path / "holder.html"
        holder.write_text(
            f"<meta charset=utf-8><script>{SURVEY}</script>{''.join(frames)}", "utf-8"
        )
        flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-sync"]
        flags += ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        command = [CHROMIUM, *flags, holder.as_uri()]
        done = subprocess.run(command, capture_output=True, check=True, timeout=120)
        return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode())[1]))

    return survey


def report_of(*sections, **more):
    return Report("report", ["A finding."], [], sections, **more)


def assert_tidy(seen):
    faults = {name: seen[name] for name in ("overflow", "collisions", "squashed", "requests")}
    assert not any(faults.values()), (faults, seen["text"][:200])


@given(st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=6))
def test_an_axis_takes_in_its_values_with_a_few_distinct_ticks(values):
    axis = PlotAxis.covering(values)
    labels = [label for _, label in axis.ticks()]
    assert 2 <= len(set(labels)) == len(labels) <= 8
    slack = 1e-6 * axis.step
    assert axis.first * axis.step - slack <= min(values)
    assert max(values) <= axis.last * axis.step + slack


def test_ticks_are_round_and_whole_where_the_values_are():
    def labels(*values):
        return " ".join(label for _, label in PlotAxis.covering(values).ticks())

    assert labels(0.03, 0.97, None, math.nan, math.inf) == "0 0.2 0.4 0.6 0.8 1"
    assert labels(0, 1, 2) == "0 1 2"
    assert labels(-15_000, 22_000) == "-20k -10k 0 10k 20k 30k"


def test_before_shares_the_panel_of_after_and_an_undefined_figure_has_no_point():
    rows = [["a", 9, Figure(0.0), Figure(0.5, 0.25, None)], ["b", 9, Figure(1.0), Figure(None)]]
    table = Table(
        "t",
        "T",
        ["group", "rows", "tpr before", "tpr"],
        rows,
        plot=True,
        before={"tpr": "tpr before"},
    )
    layout = strips.of_table(table)
    [panel] = layout.panels
    marks = [[(layout.legend[m.series], m.start, m.place, m.end) for m in r] for r in panel.marks]
    assert marks == [[("after", 25, 50, 100), ("before", 0, 0, 0)], [("before", 100, 100, 100)]]


def test_bars_start_at_zero():
    [panel] = strips.of_bars(Bars("B", "x", ["a", "b", "c"], {"w": [-1, 3, math.nan]})).panels
    assert [[(m.start, m.end) for m in row] for row in panel.marks] == [[(0, 25)], [(25, 100)], []]


def test_a_line_breaks_where_it_is_undefined():
    series = Series("s", [0, 1, 2, 3, 4], [0, 1, math.nan, 1, 0], "dashed")
    [trace] = curves.plot(Chart("C", "x", "y", [series])).traces
    assert trace.runs == [[(0, 100), (25, 0)], [(75, 0), (100, 100)]]


def test_a_plot_says_how_many_rows_it_leaves_out_and_the_table_keeps_them():
    rows = [[f"group {n}", Figure(n / 100)] for n in range(100)]
    page = render(report_of(Table("t", "T", ["group", "tpr"], rows, plot=True)))
    assert "first 80 rows and leaves out 20" in page
    assert page.count("group 79") == 2 and page.count("group 99") == 1


def test_empty_sections_render():
    empty = Table("t", "No rows", ["a"], [], plot=True), Chart("No lines", "x", "y", [])
    page = render(report_of(*empty, Bars("No bars", "x", [], {})))
    assert re.findall("<h2>(.*)</h2>", page) == ["No rows", "No lines", "No bars"]


def test_a_page_has_a_title_and_the_date_of_the_run(monkeypatch):
    report = Report("report", ["A finding."], [Fact("input", "in/hires.csv")], [])
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    assert "<h1>Audit of decisions: hires.csv</h1>" in render(report)
    assert "<time>2023-11-14</time>" in render(report)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "yesterday")
    with pytest.raises(FairpostError, match="SOURCE_DATE_EPOCH"):
        render(report)


def test_a_wide_table_is_split_and_not_clipped(browse):
    columns = ["group", *(f"figure {index}" for index in range(30))]
    table = Table("t", "T", columns, [["Native American", *[Figure(0.5, 0.25, 0.75)] * 30]])
    _, desk = browse(render(report_of(table)))
    assert not desk["clipped"] and desk["text"].count("0.5000") == 30


def test_points_stand_at_their_values_and_markup_stays_text(browse):
    odd = '"><img src=x><i>{{ 1 }}</title></svg>\x1b[31m' + "long" * 30
    rows = [[odd, Figure(0.25, 0.0, 0.5)], ["b", Figure(0.75, 0.5, 1.0)]]
    sections = [
        Table("t", odd, [odd, odd + "!"], rows, [odd], plot=True),
        Text("x", odd, [odd, f"FAIL {odd}"]),
        Chart(odd, odd, odd, [Series(odd, [0, 1], [0, 1])]),
        Bars(odd, odd, [odd], {odd: [1], "b": [2]}),
    ]
    footer = {"formulas": {odd: odd}, "provenance": Provenance(odd, "1", odd)}
    page = render(Report("report", [odd], [Fact("f", 1, odd)], sections, **footer))
    assert "\x1b" not in page and "<img" not in page
    for seen in browse(page):
        assert_tidy(seen)
        assert seen["points"] == pytest.approx([0.25, 0.75], abs=0.01)
        assert not {"img", "i", "script"} & set(seen["tags"])
        assert seen["text"].split("\n\n")[2].startswith('"><img src=x><i>{{ 1 }}')


@pytest.mark.parametrize("groups", [2, 60])
def test_every_command_gives_a_tidy_page_on_a_phone_and_a_desk(fairpost, sample, browse, groups):
    rows = pd.read_parquet(sample / "adult_fit.parquet")[:6000]
    rows.assign(region="Region " + (rows["id"] % groups).astype(str)).to_parquet("rows.parquet")
    parity = ["--require", "demographic_parity(region) <= 0.3"]
    commands = [
        ["report"],
        ["check", "--decision", "old_decision", *parity],
        ["derandomize", "--key", "id", "-o", os.devnull],
        ["constrain", *parity, "--using", "region", "--key", "id", "--policy", "policy.json"],
        ["apply", "policy.json", "-o", os.devnull],
        ["postshift", "--oracle", sample / "adult_oracle.parquet", "--maximize", "gmean"],
        ["prepend", "--candidate", "m_*", "--using", "region"],
        ["regress", "--using", "region"],
    ]
    for command in commands:
        fairpost(*command, "rows.parquet", "--group", "region", "--report", f"{command[0]}.html")
    pages = [Path(f"{command[0]}.html").read_text("utf-8") for command in commands]
    surveys = browse(*pages)
    assert not any(seen["clipped"] for seen in surveys[1::2])
    for seen in surveys:
        assert_tidy(seen)
        assert seen["plots"] >= 1
        assert f"Region {groups - 1}" in seen["text"]
        assert re.search(r"Formulas.*fairpost .*rows.parquet.*sha256:\w{64}$", seen["text"], re.S)
