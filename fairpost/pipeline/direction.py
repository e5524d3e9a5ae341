"""Guards against judging decisions the wrong way round."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.metrics.binding import bind
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.labelled_tally import DECISION, LABEL, LabelledTally, other_axis
from fairpost.metrics.language import (
    ByGroup,
    Expression,
    Metric,
    Node,
    Operation,
    Requirement,
    Subset,
)
from fairpost.metrics.plan import metrics_in
from fairpost.metrics.verdicts import holds
from fairpost.tables.arrays import Floats

# The likelihood-ratio statistic that independent decisions pass once in 1,000 on a given side.
_BEYOND_CHANCE = 9.55
# With many rows chance explains nothing, so the odds ratio must also be clearly under 1.
_ODDS_RATIO = 0.8


@dataclass(frozen=True)
class Origin:
    """What is known of where the judged decisions come from."""

    scored: bool  # the rows have a score
    if_reversed: str | None  # the way out where they oppose the labels; None if that is meant
    unexplained: bool = False  # they are a column whose meaning the user has not stated


def direction_doubt(requirement: Requirement, tallied: LabelledTally, origin: Origin) -> str | None:
    """Why a requirement that holds may do so only because it is read the wrong way round."""
    predicted = origin.scored or tallied.label is not None
    doubt = _favorable_doubt(requirement, tallied) if predicted else None
    return doubt or (_meaning_doubt(requirement, tallied) if origin.unexplained else None)


def _favorable_doubt(requirement: Requirement, tallied: LabelledTally) -> str | None:
    """For a favorable class that was only taken to be the positive one."""
    classes = tallied.classes
    if classes is None or not classes.favorable_is_assumed:
        return None
    if (figure := _failing_figure_if_reversed(requirement, tallied)) is None:
        return None
    return (
        f"it holds if {quote(classes.positive)} is good for the person, and otherwise fails at "
        f"{figure:.4g}. Say which class is good with --favorable VALUE"
    )


def _meaning_doubt(requirement: Requirement, tallied: LabelledTally) -> str | None:
    """For a column in which only the unfavorable decision has labels.

    That is how a lender's approvals look when they are misread as predicted defaults, and such
    labels cannot show that the decisions run against them.
    """
    classes, only = tallied.classes, tallied.only_labelled_decision(DECISION)
    if classes is None or len(classes) != 2 or only is None or only in classes.favored:
        return None
    if (figure := _failing_figure_if_reversed(requirement, tallied)) is None:
        return None
    name, other = classes.names[only], classes.names[1 - only]
    return (
        f"only rows decided {quote(name)} have labels, as if that were the approval, and then it "
        f"fails at {figure:.4g}. Say which with --decision-means {name}={other} or {name}={name}"
    )


def _failing_figure_if_reversed(requirement: Requirement, tallied: LabelledTally) -> float | None:
    """The left side of a comparison of groups, if it fails where the other classes are good."""
    classes = tallied.classes
    if classes is None or not _compares(requirement):
        return None
    others = [name for name in classes.names if name not in classes.favorable_names]
    flipped = replace(tallied, classes=classes.favoring(others))
    left, right = (bind(side, flipped) for side in (requirement.left, requirement.right))
    if np.isnan(left.value() - right.value()) or holds(requirement.sign, left, right):
        return None
    return left.value()


def require_favorable(requirements: Iterable[Requirement], tallied: LabelledTally) -> None:
    """For a fit, whose requirements all hold."""
    for requirement in requirements:
        if doubt := _favorable_doubt(requirement, tallied):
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
    expressions: Iterable[Expression], tallied: LabelledTally, way_out: str
) -> None:
    """Refuse the decisions that the expressions judge, if they plainly run against the labels."""
    metrics = (m for m in metrics_in(expressions) if CATALOGUE[m.name].needs_decision)
    for column in dict.fromkeys(metric.of_column for metric in metrics):
        if problem := against_labels(tallied, column):
            advice = "Recode that column, or check --decision-means." if column else way_out
            raise FairpostError(f"{problem} {advice}")


def against_labels(
    tallied: LabelledTally, column: str | None = None, *, figures: bool = True
) -> str | None:
    """A sentence, if the decisions, or those of another column, clearly oppose the labels."""
    classes, tally = tallied.classes, tallied.tally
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
    named = f" in {quote(column)}" if column else ""
    rates = (
        f": they say {positive} for {of_positives:.1%} of the rows labelled {positive} and for "
        f"{of_negatives:.1%} of those labelled {negative}"
    )
    problem = f"the decisions{named} run against the label {quote(tallied.label)}"
    return f"{problem}{rates}." if figures else f"{problem}."


def _plainly_opposed(table: Floats) -> bool:
    """`table` is [labels, decisions], in rows."""
    if not table[0, 0] * table[1, 1] < _ODDS_RATIO * table[0, 1] * table[1, 0]:
        return False
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    seen = table > 0
    return bool(2 * (table[seen] * np.log(table[seen] / expected[seen])).sum() > _BEYOND_CHANCE)
