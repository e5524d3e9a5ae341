"""Figures with their intervals, and whether a requirement holds."""

import operator
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from fairpost.errors import Status
from fairpost.frozen import frozen
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.conditions import ORDERS
from fairpost.metrics.exclusions import earlier_exclusions, exclusions, too_many
from fairpost.metrics.explain import (
    Extreme,
    extremes,
    left_out,
    reason,
    reasons,
    too_little_to_pass,
)
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Requirement
from fairpost.metrics.levels import percent
from fairpost.metrics.terms import Constant, evaluate
from fairpost.tables.arrays import Floats

_SIGNS = {**ORDERS, "==": operator.eq}


@frozen
class Figure:
    value: float | None
    low: float | None = None
    high: float | None = None
    reason: str | None = None  # why the value is undefined
    weighted: float | None = None  # the other estimate, where groups are known by probability


@frozen
class Verdict:
    requirement: Requirement
    outcome: Literal["pass", "fail", "unsure"]
    figure: Figure  # of the left side
    limit: Figure  # of the right side
    groups: list[Extreme]
    reason: str | None  # why it is unsure
    left_out: str | None = None


def figures(formula: Formula, intervals: Intervals | None = None) -> list[Figure]:
    """One figure for each of the formula's parts."""
    return _figures(formula, intervals.of(formula) if intervals else None)


def _figures(formula: Formula, limits: Floats | None) -> list[Figure]:
    values = formula.values()
    if limits is None:
        limits = np.full((2, len(values)), np.nan)
    undefined = np.flatnonzero(np.isnan(values)).tolist()
    why = dict(zip(undefined, reasons(formula, undefined), strict=True))
    numbers = np.vstack([values, limits]) + 0.0
    cells = np.where(np.isfinite(numbers), numbers, None).T.tolist()  # type: ignore[call-overload]
    found = [Figure(*cell, why.get(part)) for part, cell in enumerate(cells)]  # type: ignore[call-arg]
    if formula.weighted is None:
        return found
    others = evaluate(formula.weighted, formula.tallied.tally.mass).tolist()
    return [
        own if np.isnan(other) else replace(own, weighted=other + 0.0)
        for own, other in zip(found, others, strict=True)
    ]


def figure(formula: Formula, intervals: Intervals | None = None) -> Figure:
    return figures(formula, intervals)[0]


def holds(sign: str, left: Formula, right: Formula) -> bool:
    """Whether `left sign right`, exactly at the boundary. False where a side is undefined."""
    mass = left.tallied.tally.mass
    first, second = left.value(), right.value()
    scale = max(abs(first), abs(second))
    if not abs(first - second) <= 1e-9 * scale + 1e-14:
        return bool(_SIGNS[sign](first, second))
    exact: Any = None
    counts_only = left.tallied.classes and not (left.amounts or right.amounts)
    if counts_only and (mass == np.rint(mass)).all():
        exact = evaluate(left.term, mass, exact=True)[0] - evaluate(right.term, mass, exact=True)[0]
    if not isinstance(exact, Fraction):
        # Roots, and sums of amounts or fractional weights, are only known up to rounding.
        exact = 0 if abs(first - second) <= 1e-12 * scale + 1e-14 else first - second
    return bool(_SIGNS[sign](exact, 0))


def judge(
    requirement: Requirement,
    tallied: LabelledTally,
    *,
    intervals: Intervals | None = None,
    by_interval: bool = False,
    max_excluded: float = 1.0,
    strict: bool = True,
) -> Verdict:
    """Judge the rows' own figures or, `by_interval`, the whole interval of the difference.

    Where groups are known by probability, least squares can fail it, and both estimates must pass.
    """
    left, right, difference = (
        bind(side, tallied, strict=strict)
        for side in (requirement.left, requirement.right, requirement.difference)
    )
    limits = intervals.of(left) if intervals else None
    shown, limit = _figures(left, limits)[0], figure(right)
    if np.isnan(difference.value()):
        return Verdict(requirement, "unsure", shown, limit, [], reason(difference))
    met, doubt = holds(requirement.sign, left, right), None
    if by_interval:
        if intervals is None or limits is None:
            raise ValueError("judging by interval needs intervals")
        is_number = isinstance(right.term, Constant)
        low, high = (limits - right.value() if is_number else intervals.of(difference))[:, 0]
        ends = [bool(_SIGNS[requirement.sign](end, 0)) for end in (low, high)]
        if ends != [met, met] or not low <= high or (requirement.sign == "==" and low < 0 < high):
            doubt = f"the {percent(intervals.confidence)} interval lies on both sides of the limit"
    if met and not doubt:
        doubt = too_little_to_pass(difference)
    if met and not doubt and max_excluded < 1:
        doubt = too_many(exclusions(requirement.difference, tallied), max_excluded)
        earlier = too_many(earlier_exclusions(requirement.difference, difference), max_excluded)
        doubt = doubt or (earlier and f"in the earlier rows, {earlier}")
    if met and not doubt and difference.weighted is not None:
        other = judge(
            requirement,
            tallied.weighted,
            intervals=intervals,
            by_interval=by_interval,
            strict=False,
        )
        if other.outcome != "pass":
            why = other.reason or "it fails"
            doubt = f"least squares meets it, but by the weighted estimate {why}"
    outcome: Any = "unsure" if doubt else "pass" if met else "fail"
    return Verdict(
        requirement, outcome, shown, limit, extremes(difference), doubt, left_out(difference)
    )


def status_of(verdicts: list[Verdict]) -> Status:
    outcomes = {verdict.outcome for verdict in verdicts}
    if "fail" in outcomes:
        return Status.FAILED
    return Status.UNSURE if "unsure" in outcomes else Status.OK
