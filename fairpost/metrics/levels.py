"""A level of confidence in standard errors, and in words."""

from statistics import NormalDist


def standard_errors(level: float) -> float:
    """How far a two-sided normal interval reaches each way: 1.96 for 0.95."""
    return NormalDist().inv_cdf((1 + level) / 2)


def percent(level: float) -> str:
    return f"{100 * level:g}%"
