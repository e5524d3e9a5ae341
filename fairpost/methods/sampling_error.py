"""How far a figure in the population may lie above its value on the fitted rows.

Give each row a weight drawn from the exponential distribution (the Bayesian bootstrap), and add one
more row of the worst kind. For a single rate, that is the exact bound of Clopper and Pearson. For
any figure that is a sum of its rows' influences, the error then has

    mean = worst,    variance = sum of influence**2,    third cumulant = 2 * sum of influence**3

and Wilson and Hilferty's cube turns these into quantiles. A score is a quantile's normal deviate.
"""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Mask

SURE = 8.0  # a score past which nothing goes wrong
_SCORES = np.linspace(-SURE, SURE, 3201)
_LOG_TAILS = np.log([math.erfc(score / math.sqrt(2)) / 2 for score in _SCORES])
_HALVINGS = 14
_MOST_GROWTH = 1e6


@frozen
class SamplingError:
    """That of several figures, of which a higher value is worse."""

    mean: Floats  # [figures]
    deviation: Floats  # [figures]
    bend: Floats  # [figures] a sixth of the skewness

    @classmethod
    def of(cls, squares: Floats, cubes: Floats, worst: Floats) -> SamplingError:
        """From the sums of powers of the rows' influences, and the most that one row could have."""
        deviation = np.sqrt(np.maximum(squares, 0) + worst**2)
        bend = (cubes + worst**3) / np.where(deviation > 0, deviation, 1) ** 3 / 3
        return cls(worst, deviation, bend.clip(-1 / 3, 1 / 3))

    def margins(self, score: float) -> Floats:
        """[figures] what each error stays under, with the chance that a normal stays under this."""
        bend, deviate = self.bend, score - self.bend
        return self.mean + self.deviation * (deviate + bend * deviate**2 + bend**2 * deviate**3 / 3)

    def scores(self, slack: Floats) -> Floats:
        """[figures] the inverse of `margins`."""
        certain = self.deviation == 0
        beyond = (slack - self.mean) / np.where(certain, 1, self.deviation)
        root = np.cbrt(1 + 3 * self.bend * beyond)
        scores = 3 * beyond / (root**2 + root + 1) + self.bend
        return np.where(certain, SURE, scores.clip(-SURE, SURE))

    def with_more_rows(self, growth: float) -> SamplingError:
        worst = np.minimum(self.mean, self.deviation)
        squares, cubes = self.deviation**2 - worst**2, 3 * self.bend * self.deviation**3 - worst**3
        return SamplingError.of(squares / growth, cubes / growth**2, self.mean / growth)

    def growth_needed(self, slack: Floats, confidence: float) -> float | None:
        """How many times the rows would keep all within their slack; None if no number would."""

        def enough(growth: float) -> bool:
            return bool(tails(self.with_more_rows(growth).scores(slack)).sum() <= 1 - confidence)

        low, high = 1.0, _MOST_GROWTH
        if not enough(high):
            return None
        for _ in range(_HALVINGS):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if enough(middle) else (middle, high)
        return high


def tails(scores: Floats) -> Floats:
    """The chance that a standard normal is above each score."""
    return np.exp(np.interp(scores, _SCORES, _LOG_TAILS))


def common_score(scores: Floats, binding: Mask, risk: float) -> float:
    """The score to hold every limit to, for their chances of failing to add up to `risk`.

    This is Bonferroni's inequality, but a limit that has room to spare counts only for the chance
    that its own score leaves it. So the far side of a gap costs next to nothing.
    """
    own = np.where(binding, -SURE, scores)
    low, high = NormalDist().inv_cdf(1 - risk), SURE
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        enough = tails(np.maximum(own, middle)).sum() <= risk
        low, high = (low, middle) if enough else (middle, high)
    return high
