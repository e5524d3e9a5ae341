"""What the form of an expression tells about its optimum, which spares the solver a search."""

from fairpost.methods.regress.solver.problem import ErrorLimit
from fairpost.methods.regress.solver.smoothing import SQUARED, moves
from fairpost.metrics.terms import Across, Apply, Constant, Rate, Term, evaluate
from fairpost.tables.arrays import Floats

CONVEX, CONCAVE = 1, -1


def bends(term: Term, way: int, mass: Floats) -> bool:
    """Whether it is surely convex, or concave, in the entries' summed errors and squared errors."""
    if isinstance(term, Rate) or not moves(term):
        return True
    match term:
        case Across("gap", inner) | Apply("abs", (inner,)):
            return way == CONVEX and bends(inner, CONVEX, mass) and bends(inner, CONCAVE, mass)
        case Across(name, inner):
            return _keeps(name, way) and bends(inner, way, mass)
        case Apply("-", (first, second)):
            return bends(first, way, mass) and bends(second, -way, mass)
        case Apply("*" | "/", (first, factor)) if not moves(factor):
            return bool((evaluate(factor, mass) > 0).all()) and bends(first, way, mass)
        case Apply("*", (factor, second)) if not moves(factor):
            return bends(Apply("*", (second, factor)), way, mass)
        case Apply(name, operands):
            return _keeps(name, way) and all(bends(each, way, mass) for each in operands)
    return False


def _keeps(name: str, way: int) -> bool:
    return name in ("+", "mean", "max" if way == CONVEX else "min")


def rises(term: Term) -> bool:
    """Whether it is an mse or an rmse, or the largest or the mean of some."""
    if isinstance(term, Across):
        return term.operator in ("max", "mean") and rises(term.inner)
    return power_of_mse(term) is not None


def power_of_mse(term: Term) -> float | None:
    match term:
        case Rate(summed=summed) if summed == SQUARED:
            return 1.0
        case Apply("**", (Rate(summed=summed), Constant(power))) if summed == SQUARED and power > 0:
            return float(power)
    return None


def spread_limited(limit: ErrorLimit) -> tuple[Across, float, float] | None:
    """For a cap on a gap in mse or rmse, or a floor on their ratio: that, its power, the bound."""
    match limit.left, limit.right:
        case Across("gap", parts=1) as spread, Constant(value):
            bound = float(value) - limit.margin
        case Constant(value), Across("ratio", parts=1) as spread:
            bound = float(value) + limit.margin
        case _:
            return None
    power = power_of_mse(spread.inner)
    return None if power is None else (spread, power, bound)
