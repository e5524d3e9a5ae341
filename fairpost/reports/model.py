"""A report as plain data. Renderers know these shapes and nothing about the commands."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, Literal

from fairpost.errors import Status
from fairpost.frozen import frozen
from fairpost.metrics.verdicts import Figure, Verdict

Cell = str | int | float | Figure | None


@frozen
class Table:
    key: str  # its name in JSON
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    labels: int = 1  # how many leading columns name the row; they repeat where a table is split
    plot: bool = False  # worth drawing as points with intervals
    # For a column of figures, the column that holds the same figures before the fit.
    before: Mapping[str, str] = field(default_factory=dict)
    headings: Mapping[str, str] = field(default_factory=dict)  # for people, where JSON's mislead
    # For a column of numbers, the two that hold its limits. People see the three as one figure.
    limits: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    detail: int = (
        0  # 0 or 1 if it was asked for; a full screen leaves out the others, highest first
    )
    notable: Sequence[int] = ()  # the rows that the screen keeps first

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


@frozen
class Text:
    key: str
    title: str
    lines: Sequence[str]
    long: bool = False  # the screen may show only its first lines


@frozen
class Series:
    name: str  # series of one name share a colour
    x: Sequence[float]
    y: Sequence[float]
    style: Literal["line", "dashed", "points"] = "line"


@frozen
class Chart:
    """Drawn in HTML only: whatever it shows that matters also stands in a table."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    x_ticks: Sequence[tuple[float, str]] = ()  # where x counts days: some of them, with their names


@frozen
class Bars:
    """Horizontal bars, one per series for each name. Drawn in HTML only."""

    title: str
    x_label: str
    names: Sequence[str]
    series: Mapping[str, Sequence[float]]


Section = Table | Text | Chart | Bars


@frozen
class Fact:
    key: str  # its name in JSON
    value: Any
    text: str = ""  # the sentence for people; none for a fact that is not worth printing


@frozen
class Account:
    """What a command has to say beyond what every report holds."""

    findings: Sequence[str]  # the most important first
    sections: Sequence[Section] = ()
    facts: Sequence[Fact] = ()
    # Figures (before, after) that the rows' own tally cannot give, by the text as typed.
    # An after of None leaves the tally's own.
    figures: Mapping[str, tuple[Figure, Figure | None]] = field(default_factory=dict)


@frozen
class Provenance:
    command: str
    version: str
    digest: str  # of the input


@frozen
class ReportData:
    command: str
    findings: Sequence[str]  # the most important first
    facts: Sequence[Fact]  # what was judged
    sections: Sequence[Section]
    metrics: Mapping[str, Figure] = field(default_factory=dict)  # by the text as typed
    before: Mapping[str, Figure] = field(default_factory=dict)  # the same, before a fit
    verdicts: Sequence[Verdict] = ()
    status: Status = Status.OK
    confidence: float = 0.95
    formulas: Mapping[str, str] = field(default_factory=dict)  # of the metrics that it shows
    provenance: Provenance | None = None  # filled for HTML
    full: bool = False  # its printed text is not shortened
    rendered: dict[tuple[str, bool], str] = field(default_factory=dict, init=False, compare=False)
