"""Lay out a chart of lines and points."""

import math
from collections.abc import Sequence
from dataclasses import replace

from fairpost.frozen import frozen
from fairpost.reports.html.axis import PlotAxis
from fairpost.reports.model import Chart, Series

COLOURS = 8  # as in style.css; a chart with more names than this has one colour and no legend
_MAX_MARKERS = 25


@frozen
class Trace:
    name: str
    style: str
    colour: int
    runs: list[list[tuple[float, float]]]  # places from the top left; an undefined point ends a run


@frozen
class Plot:
    x: PlotAxis
    y: PlotAxis
    traces: list[Trace]
    names: list[str]

    @property
    def crowded(self) -> bool:
        return len(self.names) > COLOURS


def plot(chart: Chart) -> Plot:
    across = [value for series in chart.series for value in series.x]
    x = PlotAxis.of_days(across, chart.x_ticks) if chart.x_ticks else PlotAxis.covering(across)
    y = PlotAxis.covering(value for series in chart.series for value in series.y)
    names = list(dict.fromkeys(series.name for series in chart.series))
    colours = {name: index if len(names) <= COLOURS else 0 for index, name in enumerate(names)}
    drawn = _with_markers(chart.series) if len(names) <= COLOURS else chart.series
    traces = [Trace(s.name, s.style, colours[s.name], _runs(s, x, y)) for s in drawn]
    return Plot(x, y, sorted(traces, key=lambda trace: trace.style == "points"), names)


def _with_markers(series: Sequence[Series]) -> Sequence[Series]:
    """Short lines get their colour's shape too, unless points already mean something else."""
    if any(one.style == "points" or len(one.x) > _MAX_MARKERS for one in series):
        return series
    return [*series, *(replace(one, style="points") for one in series if one.style == "line")]


def _runs(series: Series, x: PlotAxis, y: PlotAxis) -> list[list[tuple[float, float]]]:
    runs: list[list[tuple[float, float]]] = [[]]
    for across, up in zip(series.x, series.y, strict=True):
        if math.isfinite(across) and math.isfinite(up):
            runs[-1].append((x.place(across), round(100 - y.place(up), 2)))
        else:
            runs.append([])
    return [run for run in runs if run]
