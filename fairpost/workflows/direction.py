"""Guards against judging decisions the wrong way round."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec
import numpy as np

from fairpost.errors import FairpostError, listing, quote
from fairpost.metrics.binding import bind
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.census import metrics_in
from fairpost.metrics.evidence import DECISION, LABEL, Evidence, other_axis
from fairpost.metrics.language import (
    ByGroup,
    Expression,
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


def favorable_doubt(requirement: Requirement, evidence: Evidence) -> str | None:
    """Why a requirement that holds cannot be trusted: it rests on a guessed favorable class."""
    classes = evidence.classes
    if classes is None or not classes.favorable_is_assumed or not _compares(requirement):
        return None
    others = tuple(name for name in classes.names if name != classes.positive)
    flipped = replace(evidence, classes=msgspec.structs.replace(classes, favorable=others))
    left, right = (bind(side, flipped) for side in (requirement.left, requirement.right))
    if np.isnan(left.value() - right.value()) or holds(requirement.sign, left, right):
        return None
    return (
        f"it holds if {quote(classes.positive)} is good for the person and fails if "
        f"{listing(others)} is, at {left.value():.4g}. Say which with --favorable VALUE"
    )


def require_favorable(requirements: Iterable[Requirement], evidence: Evidence) -> None:
    """For a fit, whose requirements all hold."""
    for requirement in requirements:
        if doubt := favorable_doubt(requirement, evidence):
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
        case Operation(_, operands):
            for operand in operands:
                yield from _favorable_scopes(operand, scope)


def require_with_labels(
    expressions: Iterable[Expression], evidence: Evidence, way_out: str
) -> None:
    """Refuse the decisions that the expressions judge, if they plainly run against the labels."""
    metrics = (m for m in metrics_in(expressions) if CATALOGUE[m.name].needs_decision)
    for column in dict.fromkeys(metric.of_column for metric in metrics):
        if problem := against_labels(evidence, column):
            advice = "Recode that column, or check --decision-means." if column else way_out
            raise FairpostError(f"{problem} {advice}")


def against_labels(evidence: Evidence, column: str | None = None) -> str | None:
    """A sentence, if the decisions, or those of another column, clearly oppose the labels."""
    classes, tally = evidence.classes, evidence.tally
    axis = other_axis(column) if column else DECISION
    if classes is None or len(classes) != 2 or axis not in tally.axes:
        return None
    # Code 2 of either axis is an empty cell.
    cells = 3 * tally.codes(LABEL).astype(np.intp) + tally.codes(axis)
    mass, rows = (
        np.bincount(cells, per_entry, 9).reshape(3, 3)[:2, :2]
        for per_entry in (tally.mass, tally.rows * (tally.mass > 0))
    )
    if not rows.any() or not _plainly_opposed(mass / mass.sum() * rows.sum()):
        return None
    of_negatives, of_positives = mass[:, 1] / mass.sum(axis=1)
    negative, positive = map(quote, classes.names)
    return (
        f"the decisions{f' in {quote(column)}' if column else ''} run against the label "
        f"{quote(evidence.label)}: they say {positive} for {of_positives:.1%} of the rows labelled "
        f"{positive} and for {of_negatives:.1%} of those labelled {negative}."
    )


def _plainly_opposed(table: Floats) -> bool:
    """`table` is [labels, decisions], in rows."""
    if not table[0, 0] * table[1, 1] < _ODDS_RATIO * table[0, 1] * table[1, 0]:
        return False
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    seen = table > 0
    return bool(2 * (table[seen] * np.log(table[seen] / expected[seen])).sum() > _BEYOND_CHANCE)
