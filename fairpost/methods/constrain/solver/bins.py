"""Score bins whose edges lie between observed scores, so that no spelling moves a row."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.grid import Distinct, Grid

_CURVE_POINTS = 120


@frozen
class ScoreBins:
    """Any threshold from below[i] to above[i] parts bin i from bin i + 1."""

    below: Floats  # [bins - 1]
    above: Floats  # [bins - 1]
    least: float  # of all the scores
    exact: bool  # each bin holds one score

    @classmethod
    def of(cls, scores: Distinct, size: int, plain: float | None) -> ScoreBins:
        """About `size` bins at most, one of which ends at the plain threshold."""
        values = scores.values
        if scores.complete and len(values) <= size:
            return cls(values[:-1], values[1:], scores.low, exact=True)
        if len(values) > size:
            # Finer in the tails, where a tight budget or a high precision puts the threshold.
            places = (1 - np.cos(np.linspace(0, np.pi, size))) / 2 * (len(values) - 1)
            values = values[places.astype(np.intp)]
        values = np.unique(values if plain is None else np.append(values, plain))
        cuts = _just_above(values)
        return cls(cuts, np.nextafter(cuts, np.inf), scores.low, exact=False)

    def parting(self, scores: Distinct) -> ScoreBins:
        """With further edges on both sides of each of these scores."""
        values = np.unique([*scores.values, scores.low, scores.high])
        with np.errstate(over="ignore"):
            under = np.nextafter(values.astype(np.float32), np.float32(-np.inf))
        cuts = np.concatenate([self.below, _just_above(values), _just_above(np.unique(under))])
        cuts = np.unique(cuts[np.isfinite(cuts)])
        return ScoreBins(cuts, np.nextafter(cuts, np.inf), self.least, exact=False)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.below)

    def __len__(self) -> int:
        return len(self.below) + 1

    @property
    def lowest(self) -> Floats:
        """[bins] the least score that each can hold."""
        return np.append(self.least, self.above)

    def threshold(self, low_bin: int, high_bin: int) -> float:
        """A number, short if possible, above the one bin and under the other."""
        if not self.exact:
            return float(self.below[(low_bin + high_bin - 1) // 2])
        return between(float(self.below[low_bin]), float(self.above[high_bin - 1]))


def _just_above(values: Floats) -> Floats:
    """An edge for each of the rising values, at or above it and under the next."""
    # No float32, and no spelling of one, lies midway between two neighbouring float32s.
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    midway = (single.astype(np.float64) + np.nextafter(single, np.float32(np.inf))) / 2
    return np.where(midway < np.append(values[1:], np.inf), midway, values)


@frozen
class BinnedRows:
    """The rows, counted in entries that each lie in one stratum and one score bin."""

    bins: ScoreBins
    score_bin: Ints  # [entries]
    stratum: Ints  # [entries]
    rows: Ints  # [entries]
    mass: Floats  # [entries]

    def most_accurate(self, label: Ints) -> float:
        """The best single threshold or, if every `label` [entries] is 2 for none, the median."""
        if len(self.bins) == 1:
            return np.inf
        if (label < 2).any():
            gain = self.mass * np.array([1, -1, 0])[label]
            last = int(np.bincount(self.score_bin, gain, len(self.bins)).cumsum()[:-1].argmax())
        else:
            reached = np.bincount(self.score_bin, self.mass, len(self.bins)).cumsum()
            last = int(np.abs(reached[:-1] - reached[-1] / 2).argmin())
        return self.bins.threshold(last, last + 1)

    def roc_curve(self, negatives: Floats, positives: Floats) -> Floats:
        """[2, points] fpr and tpr, evenly spaced along the curve, for weights on the strata."""
        sides = (self.mass * side[self.stratum] for side in (negatives, positives))
        mass = np.array([np.bincount(self.score_bin, side, len(self.bins)) for side in sides])
        curve = np.insert(mass[:, ::-1].cumsum(axis=1), 0, 0, axis=1) / mass.sum(axis=1)[:, None]
        along = curve.sum(axis=0)
        shown = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS)))
        return np.take(curve, shown, axis=1)


def between(low: float, high: float) -> float:
    """A number with few digits, near the middle, from `low` to under `high`."""
    half = high / 2 - low / 2
    rounded = round(low + half, 1 - math.floor(math.log10(2 * half))) if half else low
    return float(rounded if low <= rounded < high else low)
