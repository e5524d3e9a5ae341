"""Proxy-Lagrangian training of a linear correction to the score.

Cotter, Jiang and Sridharan, "Two-Player Games for Efficient Non-Convex Constrained Optimization"
(2019). A row is positive when score + features @ weights + bias > 0. With multipliers m on the
simplex, one for the objective and one for each row of the program:

    the model descends     m[0] * objective + sum of m[i] * row[i], each step replaced by a sigmoid
    the multipliers climb  sum of m[i] * row[i], on the true rates

The multiplier player minimizes swap regret: it keeps a stochastic matrix, updates it by
multiplicative weights and plays its stationary distribution. The game need have no pure
equilibrium, so all the iterates become the rungs of a ladder, for the linear program to mix. The
update is optimistic: it extrapolates the last change of the payoffs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairpost.methods.adam import Adam
from fairpost.methods.constrain.solver.iterates import TrainingRows
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.tables.arrays import Floats

STEPS = 120
KEEP_EVERY = 10
MODEL_RATE = 0.1
# Each game's multiplier rate, and how far inside the limits it aims. Too slow stops short of them
# and too fast circles them; iterates from well inside give the mixture something to lean on.
GAMES = ((3.0, 0.0), (9.0, 0.0), (9.0, 0.015))
OPTIMISM = 5.0  # steps ahead that the multipliers look, which damps the circling
TEMPERATURE = 0.15  # of the sigmoid, in spreads of the score
RIDGE = 1e-3
LEAST_VARIANCE = 0.05  # added to each input's, so that a rare category moves slowly


def train(program: Program, sample: TrainingRows, cut: float, size: int) -> Floats:
    """Iterates [iterates, inputs + 1] of games that start at this cut on the score alone.

    The games are played side by side, in single precision, in spreads of the score.
    """
    order = np.argsort(sample.stratum, kind="stable")
    present, starts, counts = np.unique(
        sample.stratum[order], return_index=True, return_counts=True
    )
    whole = np.bincount(sample.stratum, sample.mass, size)
    row_share = (sample.mass / whole[sample.stratum].clip(1e-300))[order].astype(np.float32)
    basis = _whitening(sample)
    inputs = (basis @ sample.inputs).astype(np.float32)
    source = None if sample.whole is None else sample.whole[order]
    if source is None:
        inputs = inputs.take(order, axis=1)
    score = ((sample.score[order] - cut) / sample.spread).clip(-1e6, 1e6).astype(np.float32)
    bound = None if sample.max_shift is None else sample.max_shift / sample.spread

    models = np.zeros((len(GAMES), len(inputs) + 1))  # weights, then the cut
    limits = np.flatnonzero((program.defines == NONE) & (program.owner != NONE))
    players = [_SwapRegret.start(1 + len(limits)) for _ in GAMES]
    adam, spans, kept = Adam(models, momentum=0.7), spans_of(program), []
    positive, prices = np.zeros((len(GAMES), size)), np.zeros((len(GAMES), len(spans)))
    for step in range(1, STEPS + 1):
        single = models.astype(np.float32)
        shifts = single[:, :-1] @ inputs
        if source is not None:
            shifts = shifts.take(source, axis=1)
        margin = (shifts if bound is None else shifts.clip(-bound, bound)) + score
        margin -= single[:, -1:]
        positive[:, present] = np.add.reduceat(row_share * (margin > 0), starts, axis=1)
        rows = program.evaluate(positive)[0]
        excesses = (rows[:, limits] / spans[limits]).clip(-1, 1)
        for player, excess, (rate, inside) in zip(players, excesses, GAMES, strict=True):
            player.update(rate * np.append(0.0, excess + inside))
        prices[:, np.append(-1, limits)] = [player.multipliers for player in players]
        pulls = _pulls(program, rows, prices / spans)
        slope = 1 - np.square(np.tanh(margin / (2 * TEMPERATURE)))
        slope *= row_share
        slope *= np.repeat((pulls[:, present] / (4 * TEMPERATURE)).astype(np.float32), counts, 1)
        of_cut = -slope.sum(axis=1)
        if bound is not None:
            slope *= np.abs(shifts) < bound
        if source is not None:
            slope = np.array([np.bincount(source, x, inputs.shape[1]) for x in slope], np.float32)
        gradient = np.column_stack([slope @ inputs.T + RIDGE * models[:, :-1], of_cut])
        adam.descend(gradient, MODEL_RATE * min(1, 2.1 - 2 * step / STEPS))
        if step % KEEP_EVERY == 0:
            kept.append(np.column_stack([models[:, :-1] @ basis, models[:, -1]]))
    return np.vstack(kept) * sample.spread + np.append(np.zeros(len(sample.inputs)), cut)


def _whitening(sample: TrainingRows) -> Floats:
    """[directions, inputs] sums of the inputs that have mean 0 and hardly correlate.

    A shift of every row alike is one of them only under a bound; else the cut does its work.
    """
    varying = sample.inputs[:-1]
    mean = varying.mean(axis=1)
    covariance = varying @ varying.T / varying.shape[1] - np.outer(mean, mean)
    root = np.linalg.cholesky(covariance + LEAST_VARIANCE * np.eye(len(mean)))
    basis = np.linalg.solve(root, np.column_stack([np.eye(len(mean)), -mean]))
    return basis if sample.max_shift is None else np.vstack([basis, np.eye(len(mean) + 1)[-1]])


def spans_of(program: Program) -> Floats:
    """[rows + 1] how far the decisions can move each row and, last, the objective: 1 for a rate."""
    spans = abs(program.gains) @ np.ones(program.gains.shape[1])
    for index, pieces in enumerate(program.pieces_of):
        span = spans[pieces].max()
        spans += np.abs(program.links[:, index]) * span
    spans = np.append(spans, span)
    return np.where(spans > 0, spans, 1.0)


def _pulls(program: Program, rows: Floats, prices: Floats) -> Floats:
    """[games, strata] the slope of a priced sum of the rows and, last, the objective.

    Each helper variable stands for its largest piece in `rows` [games, rows].
    """
    games, priced = np.arange(len(rows)), prices[:, :-1].copy()
    for index, pieces in reversed(list(enumerate(program.pieces_of))):
        own = prices[:, -1] if index == len(program.units) - 1 else priced @ program.links[:, index]
        priced[games, pieces[rows[:, pieces].argmax(axis=1)]] += own
    return (program.gains.T @ priced.T).T


@dataclass
class _SwapRegret:
    swaps: Floats  # [players, players] each column sums to 1
    multipliers: Floats  # [players] the stationary distribution of `swaps`
    last: Floats | None = None  # [players] payoffs

    @classmethod
    def start(cls, players: int) -> _SwapRegret:
        multipliers = np.append(1.0, np.full(players - 1, 1 / players))
        multipliers /= multipliers.sum()
        return cls(np.tile(multipliers[:, None], players), multipliers)

    def update(self, payoffs: Floats) -> None:
        ahead = payoffs if self.last is None else payoffs + OPTIMISM * (payoffs - self.last)
        self.last = payoffs
        self.swaps *= np.exp(np.outer(ahead, self.multipliers))
        self.swaps /= self.swaps.sum(axis=0)
        for _ in range(10):
            self.multipliers = self.swaps @ self.multipliers
