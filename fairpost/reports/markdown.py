"""The report as GitHub-flavoured Markdown, for a pull request comment."""

import re
from collections.abc import Iterable

from fairpost.errors import printable
from fairpost.reports.cells import cell_text, is_numeric, notes
from fairpost.reports.model import ReportData, Table, Text

_FOLD_ROWS = 25
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "@": "@\N{ZERO WIDTH SPACE}"}
_ACTIVE = re.compile(
    r"[<>&@\\`*|~#$\[]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.|^[-+](?= )"
)


def render(report: ReportData) -> str:
    first, *rest = report.findings or [""]
    blocks = [f"## fairpost {report.command}", f"**{_escaped(first)}**", *map(_escaped, rest)]
    blocks.append(_bullets(fact.text for fact in report.facts if fact.text))
    for section in report.sections:
        if isinstance(section, Table):
            blocks += [f"### {_escaped(section.title)}", _table(section), _bullets(notes(section))]
        elif isinstance(section, Text):
            blocks += [f"### {_escaped(section.title)}", _bullets(section.lines)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(text: str) -> str:
    """Users' text stays text: no markup, links, mentions or table breaks."""
    return _ACTIVE.sub(lambda m: _ENTITIES.get(m[0], "\\" + m[0]), printable(text))


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escaped(line.strip())}" for line in lines)


def _table(table: Table) -> str:
    def cell(value: object) -> str:
        return _escaped(value) if isinstance(value, str) else cell_text(value)  # type: ignore[arg-type]

    rule = ["--:" if is_numeric(table, column) else ":--" for column in range(len(table.columns))]
    rows = [map(cell, table.columns), rule, *(map(cell, row) for row in table.rows)]
    text = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if len(table.rows) <= _FOLD_ROWS:
        return text
    return f"<details><summary>{len(table.rows):,} rows</summary>\n\n{text}\n\n</details>"
