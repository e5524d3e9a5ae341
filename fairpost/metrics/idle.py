"""Refusing requirements that no rows could fail, such as a percentage written for a share."""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

from fairpost.errors import FairpostError, quote
from fairpost.metrics.amount_sums import NEGATED
from fairpost.metrics.amounts import DECISIONS, Amount
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.language import (
    ByGroup,
    Expression,
    Metric,
    Node,
    Number,
    Operation,
    Requirement,
    Subset,
    parse_requirements,
)
from fairpost.metrics.ranges import range_of
from fairpost.names import canonical

_ROUNDING = 1e-15  # of a limit: the ranges are floats


def refuse_idle(
    texts: Iterable[str],
    *,
    gate: bool,
    classes: int | None = None,
    tallied: LabelledTally | None = None,
) -> None:
    """A `gate` also refuses a limit at the very end of the range, which a fit may loosen to.

    The `tallied` rows show which amounts are shares.
    """
    for text in texts:
        chain = parse_requirements([text], earlier=True)
        if tallied:
            chain = [
                replace(link, left=replace(link.left, node=_as_counts(link.left.node, tallied)))
                for link in chain
            ]
        working = [link for link in chain if not is_idle(link, gate, classes)]
        for link in (link for link in chain if link not in working):
            meant = _as_percentage(link, classes)
            # `0 <= a <= 0.2` and `0.8 <= ratio <= 1.25` can fail, and hide no percentage.
            if not working or (meant and not any(_contradict(meant, w) for w in working)):
                raise FairpostError(_message(link, meant, classes))


def _as_counts(node: Node, tallied: LabelledTally) -> Node:
    """With the amounts that are shares named as metrics of the same range."""
    match node:
        case Operation(
            "/", (Subset(Metric("sum", amount=Amount() as amount) as inner) as part, whole)
        ) if inner == whole and _ends(amount, tallied)[0] >= 0:
            counted = replace(inner, name="tp")
            return Operation("/", (replace(part, inner=counted), counted))
        case Operation(_, operands):
            return replace(node, operands=tuple(_as_counts(o, tallied) for o in operands))
        case Subset(inner) | ByGroup(_, inner):
            return replace(node, inner=_as_counts(inner, tallied))
        case Metric("sum" | "average" as name, amount=Amount(str(column)) as amount):
            is_outcome = amount == DECISIONS or canonical(column) == canonical(tallied.label or "")
            low, high = _ends(amount, tallied)
            if is_outcome and len(tallied.classes or ()) == 2 and 0 <= low <= high <= 1:
                return replace(node, name="tp" if name == "sum" else "tpr")
    return node


def _ends(amount: Amount, tallied: LabelledTally) -> tuple[float, float]:
    """The lowest and highest in the rows, or 0 if that lies further out."""
    peaks, name = tallied.tally.peaks, amount.axis(DECISION)
    if name not in peaks:
        return -math.inf, math.inf
    return -peaks[name + NEGATED].max(initial=0), peaks[name].max(initial=0)


def _with_limit(requirement: Requirement, limit: Fraction) -> Requirement:
    right = Expression(f"{float(limit):.12g}", Number(limit))
    return replace(
        requirement, text=f"{requirement.left.text} {requirement.sign} {right.text}", right=right
    )


def is_idle(requirement: Requirement, gate: bool, classes: int | None) -> bool:
    span = range_of(requirement.difference.node, classes)
    # The furthest that the left side can go past the right.
    excess = {"<": span.high, ">": -span.low, "=": max(span.high, -span.low)}[requirement.sign[0]]
    rounding = _ROUNDING * abs(float(_limit(requirement) or 0))
    return excess <= rounding if gate and "=" in requirement.sign else excess < -rounding


def _limit(requirement: Requirement) -> Fraction | None:
    node = requirement.right.node
    return node.value if isinstance(node, Number) else None


def _as_percentage(requirement: Requirement, classes: int | None) -> Requirement | None:
    """The requirement with its limit over 100, if that could fail."""
    if not (limit := _limit(requirement)):
        return None
    meant = _with_limit(requirement, limit / 100)
    return None if is_idle(meant, True, classes) else meant


def _contradict(one: Requirement, other: Requirement) -> bool:
    first, second = _limit(one), _limit(other)
    if first is None or second is None or one.left.node != other.left.node:
        return False
    span = range_of(one.left.node)
    beyond = first < second if one.sign[0] == "<" else first > second
    return beyond and one.sign[0] != other.sign[0] and span.low <= second <= span.high


def _message(requirement: Requirement, meant: Requirement | None, classes: int | None) -> str:
    problem = f"in {quote(requirement.text)}: no rows could fail this"
    span = range_of(requirement.left.node, classes)
    way, end = ("above", span.high) if requirement.sign[0] == "<" else ("below", span.low)
    if _limit(requirement) is not None and math.isfinite(end):
        problem += f", since {requirement.left.text} is never {way} {end + 0.0:g}"
    if meant:
        return f"{problem}. For {requirement.right.text}%, write {meant.text}."
    return f"{problem}. Give a limit inside its range, or drop the requirement."
