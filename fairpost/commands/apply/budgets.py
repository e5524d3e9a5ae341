"""A policy's limits on the overall share or number of a decision, and rows that plainly break them.

These need no labels, so they are the one check that every file of new rows allows.
"""

from collections.abc import Sequence
from dataclasses import replace

from fairpost.metrics.binding import bind
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import (
    ByGroup,
    Metric,
    Node,
    Operation,
    Requirement,
    Subset,
    parse_expression,
    walk,
)
from fairpost.metrics.verdicts import Figure, figure

_CONFIDENCE = 0.999
_SLACK = 0.25  # of the limit
_SHARES = {"selection_rate", "favorable_rate"}
# A fit on labelled rows may state its budget in these sums.
_WITHOUT_LABELS: dict[frozenset[Node], str] = {
    frozenset({Metric("tp"), Metric("fp")}): "selection_rate * count",
    frozenset({Metric("tn"), Metric("fn")}): "(1 - selection_rate) * count",
}


def budgets_in(requirements: Sequence[Requirement]) -> list[Requirement]:
    """The budgets among the requirements, each with its limit on the right."""
    budgets = []
    for stated in requirements:
        left, right = (replace(s, node=_unlabelled(s.node)) for s in (stated.left, stated.right))
        sign = stated.sign
        if _names(right.node) & _SHARES:
            left, sign, right = right, sign.translate(str.maketrans("<>", "><")), left
        spent, limit = _names(left.node), _names(right.node)
        if spent & _SHARES and spent <= {*_SHARES, "count"} and limit <= {"count"}:
            budgets.append(Requirement(stated.text, left, sign, right))
    return budgets


def broken_budgets(budgets: Sequence[Requirement], tallied: LabelledTally) -> dict[str, Figure]:
    """By their text, the figures whose whole interval misses the limit by over a quarter of it."""
    broken = {}
    intervals = Intervals(_CONFIDENCE)
    for budget in budgets:
        formula = bind(budget.left, tallied, strict=False)
        limit = bind(budget.right, tallied, strict=False).value()
        slack = _SLACK * abs(limit)
        if not abs(formula.value() - limit) > slack:
            continue
        low, high = intervals.of(formula)[:, 0]
        over = ">" not in budget.sign and low > limit + slack
        if over or ("<" not in budget.sign and high < limit - slack):
            broken[budget.text] = figure(formula)
    return broken


def _unlabelled(node: Node) -> Node:
    if not isinstance(node, Operation):
        return node
    if node.operator == "+" and (text := _WITHOUT_LABELS.get(frozenset(node.operands))):
        return parse_expression(text).node
    return replace(node, operands=tuple(map(_unlabelled, node.operands)))


def _names(node: Node) -> set[str]:
    """Its metrics, with an empty name for a part that is not about all the rows' decisions."""
    names = set()
    for part in walk(node):
        if isinstance(part, Subset | ByGroup):
            names.add("")
        elif isinstance(part, Metric):
            names.add("" if part.of_column else part.name)
    return names
