"""What a report says of the groups that were found."""

from dataclasses import replace

from fairpost.commands.report.finding.find import FoundGroups
from fairpost.errors import listing
from fairpost.reports.cells import cell_text, plural
from fairpost.reports.model import Account, Cell, Fact, Table

_DIRECTIONS = {(1,): "higher", (-1,): "lower", (1, -1): "higher or lower"}


def with_found(account: Account, found: FoundGroups) -> Account:
    warnings = [finding for finding in account.findings if finding.startswith("Warning")]
    others = [finding for finding in account.findings if finding not in warnings]
    return replace(
        account,
        findings=[*warnings, _finding(found), *others],
        sections=[_table(found), *account.sections],
        facts=[*account.facts, *_facts(found)],
    )


def _finding(found: FoundGroups) -> str:
    metric, direction = found.target.expression.text, _DIRECTIONS[found.target.signs]
    if not found.groups:
        return f"The search found no group in which {metric} is {direction} beyond chance."
    first = found.groups[0]
    return (
        f"The search found {plural(len(found.groups), 'group')} in which {metric} is {direction} "
        f"beyond chance. The surest is {first.where}, with {plural(first.rows, 'row')}: "
        f"{cell_text(first.figure)} against {cell_text(first.others)} elsewhere."
    )


def _table(found: FoundGroups) -> Table:
    columns = ["where", "rows", "held-out rows", found.target.expression.text, "elsewhere"]
    rows: list[list[Cell]] = [
        [g.where, g.rows, g.held_out, g.figure, g.others] for g in found.groups
    ]
    note = (
        f"The groups were chosen on {plural(found.searched, 'row')}, and the figures come from the "
        f"other {found.held_out:,}{', which share no key with them' if found.by_key else ''}. "
        "A condition can be pasted into a subset or into `prepend --subgroup`."
    )
    return Table("found", "Groups found", columns, rows, [note], plot=bool(rows))


def _facts(found: FoundGroups) -> list[Fact]:
    columns, passed_over = list(found.columns.numeric), list(found.columns.passed_over)
    words = f"Searched for groups in {listing(columns)}."
    if passed_over:
        words += f" Too many different values to search: {listing(passed_over)}."
    return [
        Fact("searched_columns", columns, words),
        Fact("unsearched_columns", passed_over),
        Fact("searched_metric", found.target.expression.text),
    ]
