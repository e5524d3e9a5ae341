"""CENet and WassersteinNet (Chi, Tian, Gordon and Zhao, 2021).

A network maps the inputs to a representation Z and Z to a prediction. An adversary that sees
(Z, label) tries to tell the groups apart, and the network minimizes

    MSE - strength * (the adversary's loss).

CENet's adversary classifies the group, and its loss is the cross-entropy. WassersteinNet's is a
Lipschitz critic f for each group, and its loss is minus the mean over the groups of
E[f | the group] - E[f | the others].

Matching Z at each label leaves the part of the gap that the label distributions cause. The
squared error is a function of (Z, label) too, so the adversary has a second, linear head that
sees only that. Without it the strength barely moves the gap.
"""

from typing import Any, Literal

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.adam import Adam
from fairpost.methods.regress.solver.perceptron import Perceptron
from fairpost.policies.kinds.network import WEIGHT_DECIMALS, Unit
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.odds import softmax

Adversary = Literal["cenet", "wasserstein"]

REPRESENTATION_WIDTH = 32
ADVERSARY_WIDTH = 16
BATCH_ROWS = 256
EPOCHS, FEWEST_STEPS, MOST_STEPS = 40, 1000, 4000
RATE, ADVERSARY_RATE = 2e-3, 1e-2
MOMENTUM = 0.5  # low, because the other players keep moving
ADVERSARY_DECAY = 1e-3
# A Gaussian prior on the weights: its pull grows with the inputs and fades with the rows.
DECAY_PER_INPUT = 3.0
# The label is standardized, so that a strength means the same in any unit. These factors put
# the two adversaries on one scale.
GAIN: dict[Adversary, float] = {"cenet": 4.0, "wasserstein": 0.25}


@frozen
class Examples:
    inputs: Floats  # [rows, inputs], standardized
    labels: Floats  # [rows, 1], standardized before a Game sees them
    groups: Ints  # [rows], counted from 0; -1 for rows left out of comparisons

    def take(self, rows: Ints) -> "Examples":
        return Examples(self.inputs[rows], self.labels[rows], self.groups[rows])


@frozen
class Game:
    """The players and what they are paid."""

    adversary: Adversary
    strength: float
    decay: float
    shares: Floats  # [groups], each group's share of the weight
    limits: tuple[float, float]  # predictions are clipped to these
    network: Perceptron
    joint_head: Perceptron  # sees (Z, label)
    error_head: Perceptron  # sees the squared error

    def gradients(self, batch: Examples) -> list[Floats]:
        """Each player's gradient of its own loss: the network's, then those of the two heads."""
        trace = self.network.forward(batch.inputs)
        representation, output = trace[-2:]
        prediction = np.clip(output, *self.limits)
        error = prediction - batch.labels
        error_slope = 2 * error * (prediction == output)
        if not self.strength:
            return [self.network.backward(trace, error_slope / len(error), self.decay)[0]]

        joint = np.hstack([representation, batch.labels])
        joint_gradient, by_joint = self._head_gradients(self.joint_head, joint, batch)
        error_gradient, by_square = self._head_gradients(self.error_head, error * error, batch)
        pull = self.strength * GAIN[self.adversary]
        slope = error_slope * (1 / len(error) - pull * by_square)
        gradient, _ = self.network.backward(trace, slope, self.decay, -pull * by_joint[:, :-1])
        return [gradient, joint_gradient, error_gradient]

    def _head_gradients(
        self, head: Perceptron, seen: Floats, batch: Examples
    ) -> tuple[Floats, Floats]:
        """The derivatives of a head's loss by its parameters and by what it sees."""
        trace = head.forward(seen)
        slope = self._loss_slope(trace[-1], batch.groups)
        gradient, first = head.backward(trace, slope, ADVERSARY_DECAY)
        return gradient, first @ head.layers[0][0].T

    def _loss_slope(self, outputs: Floats, groups: Ints) -> Floats:
        """The derivative [rows, groups] of a head's loss, in which all groups count alike."""
        member = (groups[:, None] == np.arange(len(self.shares))).astype(outputs.dtype)
        if self.adversary == "cenet":
            slope = (softmax(outputs, axis=1) - member) / self.shares[groups, None]
        else:
            slope = (1 - member) / (self.shares.sum() - self.shares) - member / self.shares
        return np.asarray(slope * (groups >= 0)[:, None] / outputs.size)


def train(
    examples: Examples,
    weights: Floats,
    *,
    adversary: Adversary,
    strength: float,
    clip: bool,
    seed: int,
) -> tuple[tuple[Unit, ...], float]:
    """Play the game by simultaneous gradient steps, on batches drawn in proportion to weight.

    Returns the network's hidden units and its intercept, in the label's own unit.
    """
    mean = float(np.average(examples.labels[:, 0], weights=weights))
    scale = float(np.average((examples.labels[:, 0] - mean) ** 2, weights=weights)) ** 0.5
    unit = scale or 1.0
    # The groups that have rows here are counted from 0 again, and -1 stays.
    groups = np.unique(np.append(examples.groups, -1), return_inverse=True)[1][:-1] - 1
    labels = ((examples.labels - mean) / unit).astype(np.float32)
    examples = Examples(examples.inputs, labels, groups)
    generator = np.random.default_rng(seed)
    chances = weights / weights.sum()
    rows, inputs = examples.inputs.shape
    shares = np.bincount(examples.groups + 1, chances, minlength=2)[1:].astype(np.float32)
    game = Game(
        adversary,
        strength if len(shares) > 1 else 0.0,
        decay=float(DECAY_PER_INPUT * inputs * (chances @ chances)),
        shares=shares,
        limits=(-mean / unit, (1 - mean) / unit) if clip else (-np.inf, np.inf),
        network=Perceptron.random([inputs, REPRESENTATION_WIDTH, 1], generator),
        joint_head=Perceptron.random(
            [REPRESENTATION_WIDTH + 1, ADVERSARY_WIDTH, len(shares)], generator
        ),
        error_head=Perceptron.random([1, len(shares)], generator),
    )
    heads = game.joint_head, game.error_head
    players = [Adam(player.parameters, MOMENTUM) for player in (game.network, *heads)]
    rates = RATE, ADVERSARY_RATE, ADVERSARY_RATE
    steps = min(max(EPOCHS * rows // BATCH_ROWS, FEWEST_STEPS), MOST_STEPS)
    for step, batch in enumerate(generator.choice(rows, (steps, BATCH_ROWS), p=chances)):
        # The players circle each other; slowing to a halt lets them settle.
        pace = min(1.0, 2 * (1 - step / steps))
        gradients = game.gradients(examples.take(batch))
        for player, gradient, rate in zip(players, gradients, rates, strict=False):
            player.descend(gradient, rate * pace)
        if adversary == "wasserstein":
            for head in heads:
                head.make_lipschitz()
    (inward, offsets), (outward, intercept) = game.network.layers
    outputs = (float(f"{scale * output:.7g}") for output in outward[:, 0])
    units = map(Unit, map(tuple, _rounded(inward.T)), _rounded(offsets), outputs)
    return tuple(units), mean + scale * float(intercept[0])


def _rounded(weights: Floats) -> Any:
    return (weights.astype(np.float64).round(WEIGHT_DECIMALS) + 0.0).tolist()
