"""Amounts in a fit whose solver knows only the mass of each stratum.

A row whose amount x lies between two knots a and b is cut into two pieces: the share
(b - x) / (b - a) of it stands at a, and the rest at b. The pieces get the row's decision, and
together they hold exactly x. So every sum of amounts is exact under any policy, while all the rows
of a stratum have one amount. With k amounts the knots make a grid, and a row goes to the k + 1
corners of the simplex that it lies in (Kuhn's triangulation).

The number of knots matters only to margins: pieces vary a little more than their rows do.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.metrics.amount_sums import class_numbers
from fairpost.metrics.amounts import Amount
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Classes
from fairpost.tables.grid import Distinct
from fairpost.tables.scan import scan
from fairpost.tables.shares import Between
from fairpost.tables.source import Source

KNOTS = " knots"
_MOST_KNOTS, _USUAL_CORNERS, _MOST_AMOUNTS = 12, 40, 10
_SAMPLE = 1_024

_Case = tuple[Amount, float | None]  # an amount, and the decision that it reads, if any


def knot_name(amount: Amount, decision: int) -> str:
    """For an amount in the rows that get this decision."""
    return amount.axis(f" if {decision}")


@frozen
class Knots:
    cases: Mapping[str, _Case]  # by name
    places: Sequence[Floats]  # for each case, rising; then comes one more place, for no amount

    @classmethod
    def of(cls, source: Source, amounts: Sequence[Amount], decisions: Classes) -> Knots | None:
        """Places the knots, in one pass. There are none where there are no amounts."""
        cases = {
            knot_name(amount, code): (
                amount,
                class_numbers(decisions, amount)[code] if amount.reads_decision else None,
            )
            for amount in amounts
            for code in range(len(decisions))
        }
        if not cases:
            return None
        seen = scan(source, partial(_distinct, list(cases.values())))
        varying = sum(each.low < each.high for each in seen)
        if varying > _MOST_AMOUNTS:
            raise FairpostError(
                f"a fit can weigh {_MOST_AMOUNTS} different amounts, and this one has {varying}. "
                "Join some, as in sum(interest + fee)."
            )
        count = min(_MOST_KNOTS, max(2, int(_USUAL_CORNERS ** (1 / max(varying, 1)))))
        return cls(cases, [_placed(each, count) for each in seen])

    @property
    def _shape(self) -> list[int]:
        return [len(places) + 1 for places in self.places]

    def values(self) -> dict[str, Floats]:
        """By name, the amount at each corner of the grid [corners]; NaN where it has none."""
        corners = np.unravel_index(np.arange(math.prod(self._shape)), self._shape)
        return {
            name: np.append(places, np.nan)[corner]
            for name, places, corner in zip(self.cases, self.places, corners, strict=True)
        }

    def __call__(self, batch: Batch) -> Between:
        first, steps, fractions = np.zeros(len(batch), np.int32), [], []
        stride = math.prod(self._shape)
        for case, places in zip(self.cases.values(), self.places, strict=True):
            stride //= len(places) + 1
            values = _values(case, batch)
            # An empty cell sorts last, and so takes the place after the knots.
            below = np.searchsorted(np.append(places[1:], np.inf), values, side="right")
            first += below * stride
            if len(places) > 1:
                starts, widths = np.append(places, 0), np.append(np.diff(places), [np.inf] * 2)
                fractions.append(np.fmax((values - starts[below]) / widths[below], 0))
                steps.append(stride)
        fraction = np.reshape(fractions, (len(steps), len(batch)))
        step = np.array(steps, np.int32)[:, None]
        if len(steps) > 1:
            order = np.argsort(-fraction, axis=0, kind="stable")
            fraction, step = np.take_along_axis(fraction, order, axis=0), step[order, 0]
        corners = np.vstack([first, first + step.cumsum(axis=0, dtype=np.int32)])
        shares = (
            -np.diff(fraction, axis=0, prepend=1.0, append=0.0) if steps else np.ones(corners.shape)
        )
        return Between(first, range(math.prod(self._shape)), corners, shares)


def _values(case: _Case, batch: Batch) -> Floats:
    amount, decision = case
    return amount.values(batch, None if decision is None else np.full(len(batch), decision))


def _distinct(cases: Sequence[_Case], batch: Batch) -> tuple[Distinct, ...]:
    return tuple(Distinct.of(_values(case, batch), _SAMPLE) for case in cases)


def _placed(seen: Distinct, count: int) -> Floats:
    """From the lowest value to the highest, as dense as the cube root of the values' density.

    That spacing adds the least variance. Up to `count` different values are their own knots.
    """
    if not len(seen.values):
        return np.zeros(1)
    values = np.unique([seen.low, *seen.values, seen.high])
    if len(values) <= count:
        return values
    along = np.append(0, np.cumsum(np.diff(values) ** (2 / 3)))
    inner = values[np.searchsorted(along, np.linspace(0, along[-1], count)[1:-1]) - 1]
    return np.unique([seen.low, *inner, seen.high])
