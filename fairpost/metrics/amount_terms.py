"""`sum`, `average` and `std` as terms over a tally's entries."""

from __future__ import annotations

from fractions import Fraction
from functools import cached_property

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.metrics.amount_sums import NEGATED, PLAIN, SHIFTED, SQUARED
from fairpost.metrics.amounts import Amount
from fairpost.metrics.knots import KNOTS, knot_name
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.membership import Scope
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import Apply, Constant, Rate, Term, Total
from fairpost.tables.arrays import Floats, Mask

NOT_IN_THIS_FIT = (
    "this fit cannot weigh amounts. Use `fairpost constrain`, or `report` on its rows."
)
_FEWEST_ROWS = 10  # to say anything of the range of an amount


@frozen
class AmountView:
    """The rows of a scope that have the amount. The others are left out."""

    tally: Tally
    rows: Scope
    name: str  # of the amount's axis
    text: str

    def total(self) -> Term:
        # A part with few rows could get one more like any in the file.
        anyone = Scope.of_codes(np.where(self._present, 0, -1), [""])
        own, wide = self._span(self._scope), self._span(anyone)
        least, most = np.where(np.isfinite(own), own, wide)
        span = np.minimum(least, 0), np.maximum(most, 0)
        return Total(self._means(PLAIN), self._scope, self._present, span, summed=self.name)

    def average(self) -> Term:
        return self._mean(PLAIN, self._span(self._scope))

    def deviation(self) -> Term:
        shift = self._average(self._scope, PLAIN) - self._average(self._scope, SHIFTED)
        span = self._span(self._scope) - shift[:, None]
        variance = Apply("variance", (self._mean(SQUARED, span**2), self._mean(SHIFTED, span)))
        return Apply("**", (variance, Constant(Fraction(1, 2), len(self.rows))))

    @cached_property
    def _present(self) -> Mask:
        return np.asarray(self.tally.codes(self.name) == 1)

    @cached_property
    def _scope(self) -> Scope:
        return self.rows.where(self._present)

    def _means(self, form: str) -> Floats:
        """[entries]: 0 where there is no amount."""
        mass = self.tally.mass
        return self.tally.sums[self.name + form] / np.where(mass > 0, mass, 1)

    def _mean(self, form: str, span: Floats) -> Rate:
        lacking, means = f"no rows with {self.text}", self._means(form)
        return Rate(means, self._present, self._scope, lacking, tuple(span), self.name + form)

    def _average(self, scope: Scope, form: str) -> Floats:
        with np.errstate(all="ignore"):
            return scope.total(self.tally.sums[self.name + form]) / scope.total(self.tally.mass)

    def _span(self, scope: Scope) -> Floats:
        """[2, parts, 1]: where one more row could lie, twice as far from the mean as any does."""
        tally, mean = self.tally, self._average(scope, PLAIN)
        weighed = scope.where(tally.mass > 0)
        lowest, highest = (weighed.largest(tally.peaks[self.name + x]) for x in (NEGATED, PLAIN))
        squares = scope.reweighted(scope.weights**2).total(tally.squares)
        enough = scope.total(tally.mass) ** 2 > _FEWEST_ROWS * squares * (1 - 1e-9)
        least = np.where(enough, -2 * lowest - mean, -np.inf)
        most = np.where(enough, 2 * highest - mean, np.inf)
        # An amount that has one sign in every row is taken to keep it.
        if (tally.peaks[self.name + NEGATED][self._present] <= 0).all():
            least = least.clip(min=0)
        elif (tally.peaks[self.name][self._present] <= 0).all():
            most = most.clip(max=0)
        return np.array([least, most])[..., None]


@frozen
class KnotView:
    """Where decisions are left to chance, each entry's rows stand at one knot of the amount."""

    values: Floats  # [entries]: NaN where there is none
    rows: Scope
    text: str

    @classmethod
    def of(cls, tallied: LabelledTally, rows: Scope, amount: Amount, used: set[str]) -> KnotView:
        tally, knots = tallied.tally, tallied.knots or {}
        decision, values = tally.codes(DECISION), np.full(len(tally), np.nan)
        for code in np.unique(decision).tolist():
            if (name := knot_name(amount, code)) not in knots:
                raise FairpostError(NOT_IN_THIS_FIT)
            used.update([KNOTS, DECISION])
            values = np.where(decision == code, knots[name][tally.codes(KNOTS)], values)
        return cls(values, rows, amount.text)

    def total(self) -> Term:
        return Total(np.nan_to_num(self.values), self.rows, ~np.isnan(self.values))

    def average(self) -> Term:
        present, lacking = ~np.isnan(self.values), f"no rows with {self.text}"
        return Rate(np.nan_to_num(self.values), present, self.rows, lacking, None)

    def deviation(self) -> Term:
        raise FairpostError(
            "std is not linear in the decisions. Show it with --metric, or test it with `check`."
        )
