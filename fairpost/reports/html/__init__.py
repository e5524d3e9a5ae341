"""The report as one HTML page that runs no script and makes no request."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from fairpost.errors import printable
from fairpost.metrics.verdicts import Figure
from fairpost.reports import cells
from fairpost.reports.html import curves, heading, strips, tables
from fairpost.reports.model import Bars, Chart, ReportData, Section, Table, Text


def render(report: ReportData) -> str:
    return _page().render(report=report, sections=_pictures_first(report.sections))


def _pictures_first(sections: Sequence[Section]) -> list[Section]:
    """The verdicts, the first plotted rates and the method's first picture; then the rest."""
    verdicts = [s for s in sections if isinstance(s, Text) and s.key == "requirements"]
    rates = [s for s in sections if isinstance(s, Table) and s.plot]
    pictures = [s for s in sections if isinstance(s, Chart | Bars)]
    first: list[Section] = [*verdicts, *rates[:1], *pictures[:1]] if pictures else []
    return [*first, *(s for s in sections if not any(s is moved for moved in first))]


@cache
def _page() -> Template:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        cells=cells, curves=curves, heading=heading, strips=strips, tables=tables
    )
    environment.filters.update(printable=printable, kind=lambda value: type(value).__name__)
    environment.tests.update(figure=lambda cell: isinstance(cell, Figure))
    return environment.get_template("page.html")
