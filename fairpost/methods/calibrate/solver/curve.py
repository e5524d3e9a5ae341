"""A rising curve from the score to log odds: straight between knots, and beyond the outer ones.

It minimizes  Σ weight * log loss + stiffness / 2 * Σ (rise - line's rise)² / width  over the
segments' rises, where the line is Platt's. Every rise is positive, which keeps the score's order.
"""

from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.features import MIN_ROWS
from fairpost.tables.odds import sigmoid

_BINS, _SEGMENTS, _ROWS_A_SEGMENT = 1_000, 12, 60
_LEAST_SLOPE = 1e-3
_NARROWEST = 0.3  # a segment is taken to be this wide at least, for the penalty
_LINE_STIFFNESS = 0.5  # only keeps the line finite where the score separates the labels
_SURE = 13.0  # log odds, of about two in a million


@frozen
class Polyline:
    knots: Floats
    heights: Floats

    def __call__(self, x: Floats) -> Floats:
        segment = np.searchsorted(self.knots[1:-1], x, side="right")
        slopes = np.diff(self.heights) / np.diff(self.knots)
        return self.heights[segment] + slopes[segment] * (x - self.knots[segment])


IDENTITY = Polyline(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


@frozen
class CurveFitter:
    """Fits one outcome's curves on any of the rows, always with the same knots."""

    x: Floats  # [rows]
    hit: Mask  # [rows]
    weight: Floats  # [rows]
    is_log_odds: bool

    def fit(self, rows: Ints, stiffness: tuple[float, ...]) -> list[Polyline]:
        """The line, then a curve for each stiffness."""
        knots, unit = self._knots, self._unit
        heaps = [end for end in self._sure if np.count_nonzero(self.x == end) >= MIN_ROWS]
        rows = rows[self._is_ordinary[rows] | np.isin(self.x[rows], heaps)]
        bins, weight = self._bins[rows], self.weight[rows]
        mass, hits, sums = (
            np.bincount(bins, weight * values).astype(float)
            for values in (1, self.hit[rows], self.x[rows])
        )
        tally = (sums[mass > 0] / mass[mass > 0], mass[mass > 0], hits[mass > 0])
        ends, knots = (np.union1d(each, np.round(heaps, 9)) for each in (knots[[0, -1]], knots))
        start = ends if self.is_log_odds else (ends - ends.mean()) / np.ptp(ends)
        line = _fit(tally, ends, start, _LINE_STIFFNESS, unit)
        return [line, *(_fit(tally, knots, line(knots), each, unit) for each in stiffness)]

    @cached_property
    def _sure(self) -> list[float]:
        """The log odds of scores of 0 and 1, which often mean less than they say.

        They would tilt the line, so each has a segment of its own or, if few, is not fitted.
        """
        ends = [float(end) for end in (self.x.min(), self.x.max()) if abs(end) > _SURE]
        return ends if self.is_log_odds and np.isin(self.x, ends).mean() < 0.99 else []

    @cached_property
    def _is_ordinary(self) -> Mask:
        return ~np.isin(self.x, self._sure)

    @cached_property
    def _bins(self) -> Ints:
        edges = np.quantile(self.x[self._is_ordinary], np.linspace(0, 1, _BINS), method="lower")
        return np.searchsorted(np.unique([*edges, *self._sure]), self.x, side="right")

    @cached_property
    def _unit(self) -> float:
        """About how much of the score makes one unit of log odds."""
        if self.is_log_odds:
            return 1.0
        low, high = np.quantile(self.x, [0.1, 0.9])
        return float((high - low) / 4 or np.ptp(self.x) / 4 or 1.0)

    @cached_property
    def _knots(self) -> Floats:
        """Rounded quantiles, closer in the tails, with ten rows or more beyond and between."""
        rising = np.sort(self.x[self._is_ordinary])
        outer = min(MIN_ROWS, (len(rising) + 1) // 2) - 1
        segments = np.clip(len(rising) // _ROWS_A_SEGMENT, 1, _SEGMENTS)
        shares = (1 - np.cos(np.linspace(0, np.pi, segments + 1))) / 2
        places = outer + (shares * (len(rising) - 1 - 2 * outer)).astype(int)
        knots = np.unique(rising[places].round(2 - int(np.floor(np.log10(self._unit)))))
        return knots if knots[1:].size else knots + np.array([-1, 1]) * self._unit


def _fit(
    tally: tuple[Floats, Floats, Floats],
    knots: Floats,
    prior: Floats,
    stiffness: float,
    unit: float,
) -> Polyline:
    """`tally` holds each bin's mean score, weight and weight of hits. `prior` are heights."""
    x, mass, hits = tally
    widths = np.diff(knots)
    climbed = (x - knots[:-1, None]) / widths[:, None]  # [segments, bins]
    climbed[1:], climbed[:-1] = climbed[1:].clip(min=0), climbed[:-1].clip(max=1)
    climbed[1:-1] = climbed[1:-1].clip(0, 1)
    centre = (climbed * mass).sum(axis=1) / mass.sum()
    design = np.vstack([np.ones(len(x)), climbed - centre[:, None]])
    rises = np.diff(prior)
    start = np.append(prior[0] + (centre * rises).sum(), rises)
    pull = np.append(1e-2, stiffness / np.maximum(widths / unit, _NARROWEST))
    # Steps of like effect in every direction let the solver finish in few.
    scale = 1 / np.sqrt((design**2 * mass).sum(axis=1) / 10 + pull)

    def objective(step: Floats) -> tuple[float, Floats]:
        moved = step * scale
        z = ((start + moved)[:, None] * design).sum(axis=0)
        loss = (mass * np.logaddexp(0, z) - hits * z).sum() + (pull * moved**2).sum() / 2
        return loss, scale * ((design * (mass * sigmoid(z) - hits)).sum(axis=1) + pull * moved)

    least = (_LEAST_SLOPE * np.minimum(widths / unit, 1) - rises) / scale[1:]
    bounds = [(None, None), *((low, None) for low in least)]
    step = minimize(objective, np.zeros(len(start)), jac=True, method="L-BFGS-B", bounds=bounds).x
    level, *rises = start + step * scale
    return Polyline(knots, level - (centre * rises).sum() + np.cumsum([0, *rises]))
