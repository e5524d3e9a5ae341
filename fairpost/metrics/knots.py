"""Amounts in a fit."""

from fairpost.metrics.amounts import Amount


def knot_axis(amount: Amount, decision: int) -> str:
    """The axis of an amount's knots, for rows that get this decision."""
    return f" knots{amount.axis(f' if {decision}')}"
