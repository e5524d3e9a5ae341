"""Confidence intervals for any formula, from the tally alone (docs/intervals.md).

The tally is redrawn many times (`draws`). Every term carries a pessimistic and an optimistic value
per draw (`ends`), through `arithmetic`, `comparisons` of groups and `ranking` metrics. The limits
are their quantiles.
"""

from dataclasses import replace

import numpy as np

from fairpost.metrics.binding import Formula
from fairpost.metrics.intervals.comparisons import upper_limit
from fairpost.metrics.intervals.draws import Draws, bucket_limit, redraw
from fairpost.metrics.intervals.ends import ends_of
from fairpost.tables.arrays import Floats


class Intervals:
    """Formulas that read the same axes of one tally share their draws."""

    def __init__(self, confidence: float) -> None:
        self.confidence = confidence
        self._latest: tuple[object, Draws | None] | None = None
        self._of_earlier: Intervals | None = None

    def of(self, formula: Formula) -> Floats:
        """[2, parts]: the lower and upper limits; NaN where there are none."""
        values, draws = formula.values(), self.draws(formula)
        if draws is None or np.isnan(values).all():
            return np.full((2, len(values)), np.nan)
        with np.errstate(all="ignore"):
            low, high = ends_of(formula.term, draws, last=True)
        lowest, highest = -upper_limit(-low, self.confidence), upper_limit(high, self.confidence)
        lowest, highest = lowest.clip(*formula.span), highest.clip(*formula.span)
        return np.stack([np.minimum(lowest, values), np.maximum(highest, values)])

    def draws(self, formula: Formula) -> Draws | None:
        """None where the formula reads too many entries."""
        key = (
            formula.tallied,
            formula.axes,
            formula.scores,
            formula.amounts,
            bucket_limit(formula),
        )
        if self._latest is None or self._latest[0] != key or formula.tallied.published:
            self._latest = (key, redraw(formula, self.confidence))
        draws = self._latest[1]
        if draws is None or formula.earlier is None:
            return draws
        self._of_earlier = self._of_earlier or Intervals(self.confidence)
        earlier = self._of_earlier.draws(formula.earlier)
        return earlier and replace(draws, earlier=earlier)
