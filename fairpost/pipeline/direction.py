"""Guards against judging decisions the wrong way round."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.metrics.binding import bind
from fairpost.metrics.labelled_tally import DECISION, LABEL, LabelledTally, other_axis
from fairpost.metrics.language import (
    EARLIER,
    ByGroup,
    Metric,
    Node,
    Operation,
    Requirement,
    Subset,
)
from fairpost.metrics.verdicts import holds
from fairpost.tables.arrays import Floats

# The likelihood-ratio statistic that independent decisions pass once in 1,000 on a given side.
_BEYOND_CHANCE = 9.55
# With many rows chance explains nothing, so the odds ratio must also be clearly under 1.
_ODDS_RATIO = 0.8


def favorable_doubt(requirement: Requirement, tallied: LabelledTally) -> str | None:
    """Why a requirement may hold only because the positive class was taken to be the good one."""
    classes = tallied.classes
    if classes is None or not classes.favorable_is_assumed:
        return None
    if (figure := failing_figure_if_reversed(requirement, tallied)) is None:
        return None
    return (
        f"it holds if {quote(classes.favorable_text)} is good for the person, and otherwise "
        f"fails at {figure:.4g}. Say which class is good with --favorable VALUE"
    )


def failing_figure_if_reversed(requirement: Requirement, tallied: LabelledTally) -> float | None:
    """The left side of a comparison of groups, if it fails where the other classes are good."""
    classes = tallied.classes
    if classes is None or not _compares(requirement):
        return None
    others = [name for name in classes.decisions.names if name not in classes.favorable_names]
    flipped = replace(tallied, classes=classes.favoring(others))
    left, right = (bind(side, flipped) for side in (requirement.left, requirement.right))
    if np.isnan(left.value() - right.value()) or holds(requirement.sign, left, right):
        return None
    return left.value()


def require_favorable(requirements: Iterable[Requirement], tallied: LabelledTally) -> None:
    """Refuse a fit whose requirements, which all hold, leave such a doubt."""
    for requirement in requirements:
        if doubt := favorable_doubt(requirement, tallied):
            raise FairpostError(f"in {quote(requirement.text)}: {doubt}.")


def _compares(requirement: Requirement) -> bool:
    """Whether it takes the favorable rate by group, or of two different sets of rows."""
    scopes = set(_favorable_scopes(requirement.difference.node, ()))
    return len(scopes) > 1 or any(None in scope for scope in scopes)


def _favorable_scopes(
    node: Node, scope: tuple[str | None, ...]
) -> Iterator[tuple[str | None, ...]]:
    """For each favorable rate, the conditions around it; None stands for a split by group."""
    match node:
        case Metric("favorable_rate"):
            yield scope
        case Subset(inner, _, text):
            yield from _favorable_scopes(inner, (*scope, text))
        case ByGroup(_, inner):
            yield from _favorable_scopes(inner, (*scope, None))
        case Operation(operator, operands):
            inside = (*scope, EARLIER) if operator == EARLIER else scope
            for operand in operands:
                yield from _favorable_scopes(operand, inside)


def against_labels(
    tallied: LabelledTally, column: str | None = None, *, figures: bool = True
) -> str | None:
    """A sentence, if the decisions, or those of another column, clearly oppose the labels."""
    classes, tally = tallied.classes, tallied.tally
    axis = other_axis(column) if column else DECISION
    if classes is None or len(classes) != 2 or axis not in tally.axes:
        return None
    # Code 2 is an empty cell, or an action that is no class.
    cells = 3 * tally.codes(LABEL).astype(np.intp) + classes.class_codes[tally.codes(axis)] % 3
    mass, rows = (
        np.bincount(cells, per_entry, 9).reshape(3, 3)[:2, :2]
        for per_entry in (tally.mass, tally.rows * (tally.mass > 0))
    )
    if not rows.any() or not _plainly_opposed(mass / mass.sum() * rows.sum()):
        return None
    of_negatives, of_positives = mass[:, 1] / mass.sum(axis=1)
    negative, positive = map(quote, classes.names)
    named = f" in {quote(column)}" if column else ""
    rates = (
        f": they say {positive} for {of_positives:.1%} of the rows labelled {positive} and for "
        f"{of_negatives:.1%} of those labelled {negative}"
    )
    problem = f"the decisions{named} run against the label {quote(tallied.label)}"
    return f"{problem}{rates}." if figures else f"{problem}."


def _plainly_opposed(table: Floats) -> bool:
    """Whether the rows [labels, decisions] run against their labels, beyond chance."""
    if not table[0, 0] * table[1, 1] < _ODDS_RATIO * table[0, 1] * table[1, 0]:
        return False
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    seen = table > 0
    return bool(2 * (table[seen] * np.log(table[seen] / expected[seen])).sum() > _BEYOND_CHANCE)
