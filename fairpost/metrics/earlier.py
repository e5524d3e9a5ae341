"""The two sides of an expression with `before(…)`: the new rows', and the earlier rows'."""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

from fairpost.metrics.language import (
    EARLIER,
    ByGroup,
    Expression,
    Node,
    Number,
    Operation,
    Subset,
    reads_earlier,
)

_NOTHING = Number(Fraction(0))


def present(expression: Expression) -> Expression:
    """With a number in the place of each `before(…)`."""
    return replace(expression, node=_present(expression.node))


def past(expressions: Iterable[Expression]) -> list[Expression]:
    """Only what stands in `before(…)`, inside the subsets and comparisons around it."""
    return [replace(e, node=_past(e.node)) for e in expressions if reads_earlier(e.node)]


def before(expression: Expression) -> Expression:
    return replace(expression, node=Operation(EARLIER, (expression.node,)))


def change(expression: Expression) -> Expression:
    """The figure less the earlier one."""
    return replace(expression, node=Operation("-", (expression.node, before(expression).node)))


def _present(node: Node) -> Node:
    match node:
        case Operation(operator, operands):
            inner = tuple(map(_present, operands))
            return _NOTHING if operator == EARLIER else replace(node, operands=inner)
        case Subset() | ByGroup():
            return replace(node, inner=_present(node.inner))
    return node


def _past(node: Node) -> Node:
    match node:
        case Operation(operator, operands):
            reading = (operand for operand in operands if reads_earlier(operand))
            return operands[0] if operator == EARLIER else Operation("+", (*map(_past, reading),))
        case Subset() | ByGroup():
            return replace(node, inner=_past(node.inner))
    return node
