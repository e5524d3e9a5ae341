"""Lay out a table so that no column falls off a window or a printed page."""

from collections.abc import Collection

from fairpost.reports.cells import cell_text, is_numeric
from fairpost.reports.model import Table
from fairpost.reports.words import plain_name

_SHORT_TEXT = 18  # characters; a column with longer text is kept from folding into a sliver
_PAGE = 104  # characters across a sheet of A4
_PADDING = 1.5


def column_classes(table: Table) -> list[str]:
    def classes(column: int) -> str:
        if column >= table.labels and is_numeric(table, column):
            return "number"
        lengthy = any(len(cell_text(row[column])) > _SHORT_TEXT for row in table.rows)
        return ("name" if column < table.labels else "words") + (" lengthy" if lengthy else "")

    return [classes(column) for column in range(len(table.columns))]


def panels(table: Table) -> list[list[int]]:
    """The columns of each block. Every block starts with the rows' names."""

    def narrowest(column: int) -> float:
        texts = [
            table.columns[column].replace("_", " "),
            *(cell_text(r[column]) for r in table.rows),
        ]
        longest = max((len(word) for text in texts for word in text.split()), default=0)
        return min(longest, _SHORT_TEXT) + _PADDING

    widths, labels = list(map(narrowest, range(len(table.columns)))), list(range(table.labels))
    blocks = [[*labels]]
    for column in range(table.labels, len(widths)):
        if blocks[-1] != labels and sum(widths[c] for c in [*blocks[-1], column]) > _PAGE:
            blocks.append([*labels])
        blocks[-1].append(column)
    return blocks


def heading(text: str, metrics: Collection[str]) -> str:
    """With a metric's name in words: "tpr before" becomes "true positive rate before"."""
    name, space, rest = text.partition(" ")
    return plain_name(name) + space + rest if name in metrics and rest in ("", "before") else text
