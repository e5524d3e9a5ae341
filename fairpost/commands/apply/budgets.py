"""A policy's limits on the overall share or number of a decision, and rows that plainly break them.

These need no labels, so they are the one check that every file of new rows allows.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from fairpost.metrics.amounts import DECISIONS
from fairpost.metrics.binding import bind
from fairpost.metrics.conditions import Condition, Logic, OfDecision, OneOf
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
from fairpost.tables.classes import Classes

_CONFIDENCE = 0.999
_SLACK = 0.25  # of the limit
_COUNT = Metric("count")
_SHARES = {"selection_rate", "favorable_rate"}
# A fit on labelled rows may state its budget in these sums.
_WITHOUT_LABELS: dict[frozenset[Node], str] = {
    frozenset({Metric("tp"), Metric("fp")}): "selection_rate * count",
    frozenset({Metric("tn"), Metric("fn")}): "(1 - selection_rate) * count",
}


def budgets_in(requirements: Sequence[Requirement], classes: Classes | None) -> list[Requirement]:
    """The budgets among the requirements, each with its limit on the right."""
    budgets = []
    for stated in requirements:
        left, right = (
            replace(side, node=_as_shares(side.node, classes.decisions)) if classes else side
            for side in (stated.left, stated.right)
        )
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


def _as_shares(node: Node, decisions: Classes) -> Node:
    """With each other way to count decisions restated in `selection_rate` and `count`."""
    match node:
        case Operation("+", operands) if text := _WITHOUT_LABELS.get(frozenset(operands)):
            return parse_expression(text).node
        case Operation(_, operands):
            return replace(node, operands=tuple(_as_shares(o, decisions) for o in operands))
        case Subset(inner, condition) if inner == _COUNT and (codes := _met(condition, decisions)):
            shares: list[Node] = [Metric("selection_rate", decisions.names[code]) for code in codes]
            return Operation("*", (reduce(lambda *two: Operation("+", two), shares), _COUNT))
        case Metric("sum" | "average" as name, amount=amount) if amount == DECISIONS:
            if len(decisions) == 2 and None not in map(decisions.find, "01"):
                share = Metric("selection_rate", "1")
                return Operation("*", (share, _COUNT)) if name == "sum" else share
    return node


def _met(condition: Condition, decisions: Classes) -> set[int] | None:
    """The codes of the decisions that meet a condition, unless it tests more than those."""
    if isinstance(condition, OfDecision) and isinstance(condition.test, OneOf):
        return {code for code in map(decisions.find, condition.test.values) if code is not None}
    if not isinstance(condition, Logic):
        return None
    found = [_met(operand, decisions) for operand in condition.operands]
    met = [codes for codes in found if codes is not None]
    if len(met) < len(found):
        return None
    if condition.operator == "not":
        return set(range(len(decisions))) - met[0]
    return set.union(*met) if condition.operator == "or" else set.intersection(*met)


def _names(node: Node) -> set[str]:
    """Its metrics, with an empty name for a part that is not about all the rows' decisions."""
    names = set()
    for part in walk(node):
        if isinstance(part, Subset | ByGroup):
            names.add("")
        elif isinstance(part, Metric):
            names.add("" if part.of_column else part.name)
    return names
