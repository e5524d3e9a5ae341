"""Proxy-Lagrangian training of a linear correction to the score.

Cotter, Jiang and Sridharan, "Two-Player Games for Efficient Non-Convex Constrained Optimization"
(2019). A row is positive when score + features @ weights + bias > 0. With multipliers m on the
simplex, one for the objective and one for each row of the program:

    the model descends     m[0] * objective + sum of m[i] * row[i], each step replaced by a sigmoid
    the multipliers climb  sum of m[i] * row[i], on the true rates

The multiplier player minimizes swap regret: it keeps a stochastic matrix, updates it by
multiplicative weights and plays its stationary distribution. The game need have no pure
equilibrium, so all the iterates become the rungs of a ladder, for the linear program to mix.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fairpost.methods.adam import Adam
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.methods.constrain.solver.strata import Ladder, Mixture
from fairpost.tables.arrays import Floats, Ints

STEPS = 400
KEEP_EVERY = 10
MODEL_RATE = 0.01
# Each game's multiplier rate, and how far inside the limits it aims. Too slow stops short of them
# and too fast circles them; iterates from well inside give the mixture something to lean on.
GAMES = ((1.0, 0.0), (3.0, 0.0), (9.0, 0.0), (3.0, 0.015))
TEMPERATURE = 0.15  # of the sigmoid, in standard deviations of the score
RIDGE = 1e-3
PLAIN_CUTS = 500
SHIFTS = np.linspace(-0.2, 0.2, 41)  # of each iterate's bias


@dataclass(frozen=True)
class TrainingRows:
    score: Floats  # [rows] standardized
    features: Floats  # [rows, features] standardized or one-hot
    stratum: Ints  # [rows]
    mass: Floats  # [rows]

    def positive(self, weights: Floats, cuts: Floats, size: int) -> Floats:
        """[cuts, strata] the mass whose corrected score exceeds each of the ascending cuts."""
        exceeded = np.searchsorted(cuts, self.score + self.features @ weights)
        mass = np.bincount(exceeded * size + self.stratum, self.mass, (len(cuts) + 1) * size)
        return mass.reshape(-1, size)[:0:-1].cumsum(axis=0)[::-1]


@dataclass(frozen=True)
class Iterates:
    """Rung r is positive when score + features @ weights[iterate[r]] > cut[r]."""

    weights: Floats  # [iterates, features]
    iterate: Ints  # [rungs] ascending
    cut: Floats  # [rungs] ascending within an iterate

    def only(self, kept: Ints) -> Iterates:
        """Only the rungs of the `kept` iterates, which ascend."""
        rungs = np.isin(self.iterate, kept)
        return Iterates(
            self.weights[kept], np.searchsorted(kept, self.iterate[rungs]), self.cut[rungs]
        )

    def positive(self, sample: TrainingRows, size: int) -> Floats:
        """[rungs, strata] the mass that each rung decides positive."""
        return np.vstack(
            [
                sample.positive(weights, self.cut[self.iterate == index], size)
                for index, weights in enumerate(self.weights)
            ]
        )

    def chances(self, sample: TrainingRows, mixture: Mixture) -> Floats:
        """[rows] the chance of a positive decision."""
        corrections = sample.features @ self.weights[self.iterate[mixture.rung]].T
        return (sample.score[:, None] + corrections > self.cut[mixture.rung]) @ mixture.weight


def ladder_of(positive: Floats) -> Ladder:
    """The ladder for the masses of `Iterates.positive`, whose first rung is everybody."""
    size = positive.shape[1]
    # A stratum too rare for the sample goes as all the rows do.
    shares = np.repeat(positive.sum(axis=1, keepdims=True) / positive[0].sum(), size, axis=1)
    np.divide(positive, positive[0], out=shares, where=positive[0] > 0)
    return Ladder(np.arange(size), shares, np.zeros(len(shares)))


def uncorrected(sample: TrainingRows) -> Iterates:
    """Thresholds on the score alone, from everybody to nobody."""
    scores = np.unique(sample.score)
    between = (scores[1:] + scores[:-1]) / 2
    cuts = np.array([-np.inf, *between[:: len(between) // PLAIN_CUTS + 1], np.inf])
    return Iterates(np.zeros((1, sample.features.shape[1])), np.zeros(len(cuts), np.intp), cuts)


def train(program: Program, sample: TrainingRows, cut: float) -> Iterates:
    """Play each game from the uncorrected score, whose thresholds stay as rungs."""
    plain = uncorrected(sample)
    weights, cuts = [plain.weights[0]], [plain.cut]
    for rate, inside in GAMES:
        game = _play(program, sample, cut, rate, inside)
        for model in islice(game, KEEP_EVERY - 1, None, KEEP_EVERY):
            weights.append(model[:-1].round(6))
            cuts.append((SHIFTS - model[-1]).round(6))
    iterate = np.repeat(np.arange(len(cuts)), [len(own) for own in cuts])
    return Iterates(np.array(weights), iterate, np.concatenate(cuts))


def _play(
    program: Program, sample: TrainingRows, cut: float, rate: float, inside: float
) -> Iterator[Floats]:
    """The model after each step: its weights, then its bias."""
    inputs = np.column_stack([sample.features, np.ones(len(sample.score))])
    size = program.gains.shape[1]
    row_share = sample.mass / np.bincount(sample.stratum, sample.mass)[sample.stratum].clip(1e-300)
    model = np.append(np.zeros(inputs.shape[1] - 1), -cut)
    shrinkage = np.append(np.full(len(model) - 1, RIDGE), 0.0)
    adam, players = Adam(model, momentum=0.9), None
    for _ in range(STEPS):
        margin = sample.score + inputs @ model
        share = np.bincount(sample.stratum, row_share * (margin > 0), size).astype(np.float64)
        excesses, gains = _linearize(program, share)
        players = players or _SwapRegret.start(len(gains))
        pull = (players.multipliers @ gains)[sample.stratum] * row_share
        slope = (1 - np.tanh(margin / (2 * TEMPERATURE)) ** 2) / (4 * TEMPERATURE)
        gradient = (pull * slope) @ inputs + shrinkage * model
        adam.descend(gradient, MODEL_RATE)
        players.update(rate * np.append(0.0, excesses + inside))
        yield model.copy()


def _linearize(program: Program, share: Floats) -> tuple[Floats, Floats]:
    """The limits' excesses [limits], and gains [1 + limits, strata] with the objective's first.

    Each helper variable is replaced by its largest piece, and every row is scaled like a rate.
    """
    rows, helpers = program.evaluate(share)
    through = np.zeros((len(helpers), len(share)))
    for index in range(len(helpers)):
        piece = np.where(program.defines == index, rows, -np.inf).argmax()
        through[index] = program.gains[piece] + program.links[piece] @ through
    limits = np.flatnonzero((program.defines == NONE) & (program.owner != NONE))
    gains = np.vstack([through[-1], program.gains[limits] + program.links[limits] @ through])
    spans = np.abs(gains).sum(axis=1)
    spans[spans == 0] = 1.0
    return (rows[limits] / spans[1:]).clip(-1, 1), gains / spans[:, None]


@dataclass
class _SwapRegret:
    swaps: Floats  # [players, players] each column sums to 1
    multipliers: Floats  # [players] the stationary distribution of `swaps`

    @classmethod
    def start(cls, players: int) -> _SwapRegret:
        multipliers = np.append(1.0, np.full(players - 1, 1 / players))
        multipliers /= multipliers.sum()
        return cls(np.tile(multipliers[:, None], players), multipliers)

    def update(self, payoffs: Floats) -> None:
        self.swaps *= np.exp(np.outer(payoffs, self.multipliers))
        self.swaps /= self.swaps.sum(axis=0)
        for _ in range(10):
            self.multipliers = self.swaps @ self.multipliers
