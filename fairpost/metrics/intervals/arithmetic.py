"""Interval arithmetic within each draw, which keeps the correlation between the terms."""

from functools import reduce

import numpy as np

from fairpost.metrics.intervals.comparisons import Ends, Members, largest
from fairpost.metrics.terms import OPERATORS
from fairpost.tables.arrays import Floats


def calculate(operator: str, operands: list[Ends], level: float | None = None) -> Ends:
    """For each of `terms.OPERATORS`. `level` is as in `Members`."""
    lows, highs = zip(*operands, strict=True)
    match operator:
        case "-":
            return lows[0] - highs[1], highs[0] - lows[1]
        case "*":
            return _product(*operands)
        case "/":
            return _quotient(*operands)
        case "**":
            return _power(operands[0], float(lows[1].flat[0]))
        case "abs":
            return _absolute(*operands[0])
        case "variance":
            square = _power(operands[1], 2)
            return (lows[0] - square[1]).clip(0), highs[0] - square[0]
        case "+":
            return OPERATORS["+"](*lows), OPERATORS["+"](*highs)
    return Members(np.stack(lows), np.stack(highs), level).compare(operator)


def _product(left: Ends, right: Ends) -> Ends:
    corners = [a * b for a in left for b in right]
    return reduce(np.fmin, corners), reduce(np.fmax, corners)


def _quotient(top: Ends, bottom: Ends) -> Ends:
    crosses = (bottom[0] < 0) & (bottom[1] >= 0)
    low, high = _product(top, (1 / bottom[1], 1 / (bottom[0] + 0.0)))
    return np.where(crosses, -np.inf, low), np.where(crosses, np.inf, high)


def _absolute(low: Floats, high: Floats) -> Ends:
    lowest, highest = largest(np.stack([low, -high]), np.stack([high, -low]))
    return lowest.clip(0), highest


def _power(base: Ends, exponent: float) -> Ends:
    if exponent < 0:
        return _quotient((np.ones(1), np.ones(1)), _power(base, -exponent))
    if exponent % 2 == 0:
        base = _absolute(*base)
    elif exponent % 1:
        base = base[0].clip(0), base[1].clip(0)
    return base[0] ** exponent, base[1] ** exponent
