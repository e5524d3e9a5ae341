"""The report that Python callers get, which can print itself."""

from collections.abc import Mapping
from typing import Any

from fairpost.errors import Status
from fairpost.metrics.verdicts import Figure
from fairpost.reports.formats import render
from fairpost.reports.model import Cell, ReportData, Table


class Report(ReportData):
    """A command's findings, figures, verdicts and tables."""

    def table(self, key: str) -> Table:
        return {s.key: s for s in self.sections if isinstance(s, Table)}[key]

    def frames(self) -> dict[str, Any]:
        """Each table as a pandas data frame; a figure gives the columns x, x low and x high."""
        import pandas as pd

        tables = (section for section in self.sections if isinstance(section, Table))
        return {t.key: pd.DataFrame(map(_flat, t.records())) for t in tables}

    def __bool__(self) -> bool:
        """So that `assert check(…)` can fail."""
        return self.status == Status.OK

    def __str__(self) -> str:
        return render(self, "text", printed=True)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from html import escape

        # In a frame, so that the page's style stays out of the notebook.
        page = escape(render(self, "html"))
        return f'<iframe srcdoc="{page}" style="width:100%;height:40em;border:0"></iframe>'


def _flat(record: Mapping[str, Cell]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, cell in record.items():
        if isinstance(cell, Figure):
            flat |= {name: cell.value, f"{name} low": cell.low, f"{name} high": cell.high}
        else:
            flat[name] = cell
    return flat
