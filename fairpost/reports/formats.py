"""The report formats, each loaded only when it is asked for."""

import os
from dataclasses import replace
from importlib import import_module

from fairpost.errors import FairpostError
from fairpost.names import MANY_COLUMNS, describe
from fairpost.reports.model import ReportData, Section, Table

_EXTENSIONS = {".txt": "text", ".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}


def render(report: ReportData, format: str) -> str:
    if format not in report.rendered:
        shown = report
        if format != "json":
            shown = replace(report, sections=list(map(_narrowed, report.sections)))
        report.rendered[format] = import_module(f"fairpost.reports.{format}").render(shown)
    return report.rendered[format]


def _narrowed(section: Section) -> Section:
    """For people, a table whose rows are named by many columns gets one column of names."""
    if not isinstance(section, Table) or section.labels <= MANY_COLUMNS:
        return section
    labels, names = section.labels, section.columns[: section.labels]
    rows = [[describe(names, list(map(str, r[:labels]))), *r[labels:]] for r in section.rows]
    return replace(section, columns=["group", *section.columns[labels:]], rows=rows, labels=1)


def format_of(path: str) -> str:
    extension = os.path.splitext(path.partition("?")[0])[1].lower()
    if extension not in _EXTENSIONS:
        raise FairpostError(f"--report {path}: end the name in .txt, .json, .md or .html.")
    return _EXTENSIONS[extension]
