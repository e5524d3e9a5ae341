"""Lay out plots with one strip per named row: figures with their intervals, and bars."""

import math
from collections.abc import Sequence

from fairpost.frozen import frozen
from fairpost.metrics.verdicts import Figure
from fairpost.reports.cells import cell_text, number
from fairpost.reports.html.axis import PlotAxis
from fairpost.reports.model import Bars, Cell, Table

MAX_ROWS = 80
_PANELS_ABREAST = 4
_BARS_IN_A_PANEL = 4


@frozen
class Mark:
    """A point at `place` on a line from `start` to `end`, or a bar between the two."""

    series: int  # its index in the legend
    start: float
    end: float
    place: float
    text: str


@frozen
class Panel:
    title: str
    axis: PlotAxis
    marks: list[list[Mark]]  # [row][mark]


@frozen
class Strips:
    names: list[str]  # [row]
    left_out: int  # rows past MAX_ROWS
    legend: list[str]
    panels: list[Panel]

    def bands(self) -> list[list[Panel]]:
        """The panels that stand side by side, shared out evenly."""
        count = len(self.panels)
        abreast = math.ceil(count / math.ceil(count / _PANELS_ABREAST))
        return [self.panels[start : start + abreast] for start in range(0, count, abreast)]


def of_table(table: Table) -> Strips:
    """A panel for each column of figures, shared with its figures before the fit."""
    rows = table.rows[:MAX_ROWS]
    columns = {
        name: [_figure(row[index]) for row in rows]
        for index, name in enumerate(table.columns)
        if index >= table.labels and any(_figure(row[index]) for row in rows)
    }
    paired = {now: then for now, then in table.before.items() if {now, then} <= columns.keys()}
    panels = [
        _points(name, [figures, columns[paired[name]]] if name in paired else [figures])
        for name, figures in columns.items()
        if name not in paired.values()
    ]
    names = [", ".join(filter(None, map(cell_text, row[: table.labels]))) for row in rows]
    legend = ["after", "before"] if paired else []
    return Strips(names, len(table.rows) - len(rows), legend, panels)


def _figure(cell: Cell) -> Figure | None:
    return cell if isinstance(cell, Figure) and cell.value is not None else None


def _points(title: str, series: list[list[Figure | None]]) -> Panel:
    figures = [figure for column in series for figure in column if figure]
    axis = PlotAxis.covering((end for f in figures for end in (f.low, f.value, f.high)), steps=3)
    marks = [
        [_point(i, f.value, f, axis) for i, f in enumerate(row) if f and f.value is not None]
        for row in zip(*series, strict=True)
    ]
    return Panel(title, axis, marks)


def _point(series: int, value: float, figure: Figure, axis: PlotAxis) -> Mark:
    place = axis.place(value)
    if figure.low is None and figure.high is None:
        return Mark(series, place, place, place, cell_text(figure))
    start = axis.place(-math.inf if figure.low is None else figure.low)
    end = axis.place(math.inf if figure.high is None else figure.high)
    return Mark(series, start, end, place, cell_text(figure))


def of_bars(bars: Bars) -> Strips:
    """A few series share one panel; many get a panel each, on one scale."""
    names = list(bars.names[:MAX_ROWS])
    series = {name: values[:MAX_ROWS] for name, values in bars.series.items()}
    together = len(series) <= _BARS_IN_A_PANEL
    values = [0.0, *(value for column in series.values() for value in column)]
    axis = PlotAxis.covering(values, steps=5 if together else 3)
    if together:
        panels = [_bars(bars.x_label, list(series.values()), axis)] if series else []
    else:
        panels = [_bars(name, [column], axis) for name, column in series.items()]
    legend = list(series) if together and len(series) > 1 else []
    return Strips(names, len(bars.names) - len(names), legend, panels)


def _bars(title: str, series: list[Sequence[float]], axis: PlotAxis) -> Panel:
    def bar(index: int, value: float) -> Mark:
        start, end = sorted([axis.place(0), axis.place(value)])
        return Mark(index, start, end, axis.place(value), number(value))

    marks = [
        [bar(index, value) for index, value in enumerate(row) if math.isfinite(value)]
        for row in zip(*series, strict=True)
    ]
    return Panel(title, axis, marks)
