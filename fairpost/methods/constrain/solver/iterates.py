"""Candidate corrections to the score, and what each of their cuts decides."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.strata import Ladder, Mixture
from fairpost.tables.arrays import Floats, Ints

PLAIN_CUTS = 2_000
MAX_SHARES = 1_000_000  # cuts times strata for the score alone
DIGITS = 6  # of a weight or cut, past the first of the score's spread


@frozen
class TrainingRows:
    score: Floats  # [rows] the log odds, for a probability
    inputs: Floats  # [inputs, rows] the features' columns, the cells' indicators, and ones
    stratum: Ints  # [rows]
    mass: Floats  # [rows]
    max_shift: float | None
    # [rows], where these are pieces of fewer rows, and `inputs` is of those: the one each is from.
    whole: Ints | None = None

    @cached_property
    def spread(self) -> float:
        """The score's unit: its standard deviation, without the pull of its outliers."""
        held = self.score.clip(*np.quantile(self.score, [0.01, 0.99]))
        return float(f"{held.std() or self.score.std():.3g}") or 1.0

    def rounded(self, numbers: Floats) -> Floats:
        return numbers.round(DIGITS - int(np.log10(self.spread) // 1)) + 0.0

    def shifts(self, weights: Floats) -> Floats:
        """[..., rows] for weights [..., inputs]."""
        shifts = weights @ self.inputs
        if self.whole is not None:
            shifts = shifts.take(self.whole, axis=-1)
        return shifts if self.max_shift is None else shifts.clip(-self.max_shift, self.max_shift)

    def positive(self, corrected: Floats, cuts: Floats, size: int) -> Floats:
        """[cuts, strata] the mass whose corrected score exceeds each of the ascending cuts."""
        over = corrected > cuts[-1]
        near = np.flatnonzero((corrected > cuts[0]) ^ over)
        place = np.searchsorted(cuts, corrected.take(near)) * size + self.stratum.take(near)
        between = np.bincount(place, self.mass.take(near), (len(cuts) + 1) * size)
        mass: Floats = between.reshape(-1, size)[:0:-1].cumsum(axis=0)[::-1]
        return mass + np.bincount(self.stratum, self.mass * over, size)


@frozen
class Iterates:
    """Rung r is positive when the score, shifted by weights[iterate[r]], is above cut[r]."""

    weights: Floats  # [iterates, inputs]
    iterate: Ints  # [rungs] ascending
    cut: Floats  # [rungs] ascending within an iterate

    @classmethod
    def around(cls, sample: TrainingRows, models: Floats, offsets: Floats) -> Iterates:
        """Each model [inputs + 1] is weights and a cut; its rungs lie `offsets` spreads away."""
        cuts = sample.rounded(models[:, -1:] + sample.spread * offsets)
        iterate = np.repeat(np.arange(len(models)), len(offsets))
        return cls(sample.rounded(models[:, :-1]), iterate, cuts.ravel())

    @classmethod
    def joined(cls, parts: Sequence[Iterates]) -> Iterates:
        starts = np.cumsum([0, *(len(part.weights) for part in parts)])
        return cls(
            np.vstack([part.weights for part in parts]),
            np.concatenate([p.iterate + start for p, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.cut for part in parts]),
        )

    def models(self, rungs: Ints) -> Floats:
        """[rungs, inputs + 1] the weights and the cut."""
        return np.column_stack([self.weights[self.iterate[rungs]], self.cut[rungs]])

    def positive(self, sample: TrainingRows, size: int) -> Floats:
        """[rungs, strata] the mass that each rung decides positive."""
        cuts = np.split(self.cut, np.flatnonzero(np.diff(self.iterate)) + 1)
        return np.vstack(
            [
                sample.positive(sample.score + sample.shifts(weights), own, size)
                for weights, own in zip(self.weights, cuts, strict=True)
            ]
        )

    def chances(self, sample: TrainingRows, mixture: Mixture) -> Floats:
        """[rows] the chance of a positive decision."""
        corrected = sample.score + sample.shifts(self.weights[self.iterate[mixture.rung]])
        return mixture.weight @ (corrected > self.cut[mixture.rung, None])


def shares_of(positive: Floats, whole: Floats) -> Floats:
    """[rungs, strata] from masses. A stratum too rare for the sample goes as all the rows do."""
    shares = np.repeat(positive.sum(axis=1, keepdims=True) / whole.sum(), len(whole), axis=1)
    return np.divide(positive, whole, out=shares, where=whole > 0)


def ladder_of(positive: Floats) -> Ladder:
    """The ladder for the masses of `Iterates.positive`, whose first rung is everybody."""
    shares = shares_of(positive, positive[0])
    return Ladder(np.arange(positive.shape[1]), shares, np.zeros(len(shares)))


def uncorrected(sample: TrainingRows, size: int) -> Iterates:
    """Thresholds on the score alone, from everybody to nobody."""
    scores = np.unique(sample.score)
    between = (scores[1:] + scores[:-1]) / 2
    stride = len(between) // min(PLAIN_CUTS, MAX_SHARES // size) + 1
    cuts = np.array([-np.inf, *between[::stride], np.inf])
    return Iterates(np.zeros((1, len(sample.inputs))), np.zeros(len(cuts), np.intp), cuts)
