"""The values that an expression can take on any rows, by interval arithmetic.

A count is the number of rows, N, times a share of them. So a range is kept as a power of N times
an interval, and N cancels where it should: `fp / count` lies from 0 to 1.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from fairpost.frozen import frozen
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.language import ByGroup, Metric, Node, Number, Operation, Subset


@frozen
class Range:
    """From N ** degree * low to N ** degree * high."""

    low: float
    high: float
    degree: float = 0

    def for_any_size(self) -> Range:
        """The same values with N multiplied out."""
        return _product(Range(self.low, self.high), _NOT_NEGATIVE) if self.degree else self


_ANY, _NOT_NEGATIVE = Range(-math.inf, math.inf), Range(0, math.inf)


def range_of(node: Node, classes: int | None = None) -> Range:
    """It holds every defined value, and may hold more where a metric appears twice."""
    return _range(node, classes).for_any_size()


def _range(node: Node, classes: int | None) -> Range:
    match node:
        case Number(value):
            return Range(float(value), float(value))
        case Metric("selection_rate", adapts=True) if classes is None:
            return _ANY  # it may stand for a regression's mean
        case Metric(name):
            definition = CATALOGUE[name]
            span = definition.binary_span if classes == 2 else None
            found = Range(*(span or definition.span), int(definition.counts))
            # Another column of decisions has its own number of decided rows.
            return found.for_any_size() if node.of_column else found
        case Subset(inner):
            return _of_some_rows(_range(inner, classes))
        case ByGroup(operator, inner):
            return _compared(operator, _of_some_rows(_range(inner, classes)))
        case Operation("-" | "/" as operator, (left, right)) if left == right:
            return Range(0, 0) if operator == "-" else Range(1, 1)
        case Operation("/", (part, whole)) if _is_part(part, whole, classes):
            return Range(0, 1)
        case Operation(operator, operands):
            return _operation(operator, [_range(operand, classes) for operand in operands])


def _is_part(part: Node, whole: Node, classes: int | None) -> bool:
    """As `tp` is of `tp + fp`, and `fp[sex == "F"]` of `fp`."""
    if isinstance(part, Subset) and isinstance(whole, Metric) and part.inner == whole:
        return CATALOGUE[whole.name].counts
    terms = _terms(whole)
    return _terms(part) <= terms and all(_range(term, classes).low >= 0 for term in terms)


def _terms(node: Node) -> Counter[Node]:
    if isinstance(node, Operation) and node.operator == "+":
        return sum(map(_terms, node.operands), Counter())
    return Counter([node])


def _of_some_rows(inner: Range) -> Range:
    """A part has from 0 to N of the rows."""
    return _product(
        inner, Range(0, 1) if inner.degree > 0 else Range(1, math.inf if inner.degree else 1)
    )


def _compared(operator: str, group: Range) -> Range:
    if operator == "gap":
        return Range(0, group.high - group.low, group.degree)
    if operator == "ratio":
        return Range(group.low / group.high if 0 < group.low < math.inf else 0, 1)
    if operator == "geomean" and group.low < 0:
        return Range(0, max(group.high, 0), group.degree)
    return group


def _operation(operator: str, operands: Sequence[Range]) -> Range:
    first, last = operands[0], operands[-1]
    match operator:
        case "*":
            return _product(first, last)
        case "/":
            return _product(first, _reciprocal(last))
        case "**":
            return _power(first, last.low)
        case "before":  # whose N is another
            return first.for_any_size()
        case "abs":
            return _absolute(first)
        case "-":
            return _operation("+", [first, Range(-last.high, -last.low, last.degree)])
    degrees = {each.degree for each in operands if each.low or each.high} or {0}
    if len(degrees) > 1:
        return _operation(operator, [each.for_any_size() for each in operands])
    lows, highs = [each.low for each in operands], [each.high for each in operands]
    if operator == "+":
        low, high = sum(lows), sum(highs)
        return _ANY if math.isnan(low) or math.isnan(high) else Range(low, high, degrees.pop())
    extreme = min if operator == "min" else max
    return Range(extreme(lows), extreme(highs), degrees.pop())


def _product(left: Range, right: Range) -> Range:
    # An infinite end is never reached, so zero times it is zero.
    ends = [a * b if a and b else 0 for a in (left.low, left.high) for b in (right.low, right.high)]
    return Range(min(ends), max(ends), left.degree + right.degree)


def _reciprocal(of: Range) -> Range:
    if of.low < 0 < of.high or of.low == of.high == 0:
        return _ANY
    low, high = 1 / of.high if of.high else -math.inf, 1 / of.low if of.low else math.inf
    return Range(low, high, -of.degree)


def _absolute(of: Range) -> Range:
    return Range(max(of.low, -of.high, 0), max(of.high, -of.low), of.degree)


def _power(base: Range, exponent: float) -> Range:
    if exponent < 0:
        return _reciprocal(_power(base, -exponent))
    if exponent % 2 == 0:
        base = _absolute(base)
    elif exponent % 1:
        base = Range(max(base.low, 0), max(base.high, 0), base.degree)
    try:
        return Range(
            math.pow(base.low, exponent), math.pow(base.high, exponent), base.degree * exponent
        )
    except OverflowError:
        return _ANY
