"""The report formats, each loaded only when it is asked for."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, cast

from fairpost.errors import FairpostError
from fairpost.metrics.verdicts import Figure
from fairpost.names import MANY_COLUMNS, describe
from fairpost.reports.brief import shortened
from fairpost.reports.model import Cell, ReportData, Section, Table

_EXTENSIONS = {".txt": "text", ".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}


def render(report: ReportData, format: str, *, printed: bool = False) -> str:
    """Text that is `printed` is shortened, unless the report is to be full."""
    short = printed and format == "text" and not report.full
    if (key := (format, short)) not in report.rendered:
        shown = report
        if format != "json":
            shown = replace(report, sections=list(map(_for_people, report.sections)))
        if short:
            shown = shortened(shown)
        report.rendered[key] = import_module(f"fairpost.reports.{format}").render(shown)
    return report.rendered[key]


def _for_people(section: Section) -> Section:
    """A table gets its headings and, if many columns name its rows, one column of names."""
    if not isinstance(section, Table):
        return section
    section = _with_limits_joined(section)
    section = replace(section, columns=[section.headings.get(c, c) for c in section.columns])
    if section.labels <= MANY_COLUMNS:
        return section
    labels, names = section.labels, section.columns[: section.labels]
    rows = [[describe(names, list(map(str, r[:labels]))), *r[labels:]] for r in section.rows]
    return replace(section, columns=["group", *section.columns[labels:]], rows=rows, labels=1)


def _with_limits_joined(table: Table) -> Table:
    if not table.limits:
        return table
    place = {name: column for column, name in enumerate(table.columns)}
    ends = {place[name]: [place[end] for end in pair] for name, pair in table.limits.items()}
    kept = [c for c in range(len(table.columns)) if not any(c in pair for pair in ends.values())]

    def joined(row: Sequence[Any], column: int) -> Cell:
        if column in ends and isinstance(row[column], float):
            return Figure(row[column], *(row[end] for end in ends[column]))
        return cast(Cell, row[column])

    rows = [[joined(row, column) for column in kept] for row in table.rows]
    return replace(table, columns=[table.columns[column] for column in kept], rows=rows)


def format_of(path: str) -> str:
    extension = os.path.splitext(path.partition("?")[0])[1].lower()
    if extension not in _EXTENSIONS:
        raise FairpostError(f"--report {path}: end the name in .txt, .json, .md or .html.")
    return _EXTENSIONS[extension]
