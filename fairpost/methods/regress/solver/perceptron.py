"""A small multilayer perceptron with hand-written gradients, in the precision of its parameters."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats


@frozen
class Perceptron:
    """Affine layers with a rectifier between each two. Its layers are views of one vector."""

    parameters: Floats  # [parameters]
    layers: tuple[tuple[Floats, Floats], ...]  # weights [inputs, outputs] and offsets [outputs]

    @classmethod
    def of(cls, parameters: Floats, widths: Sequence[int]) -> Self:
        layers, start = [], 0
        for inputs, outputs in pairwise(widths):
            middle = start + inputs * outputs
            weights = parameters[start:middle].reshape(inputs, outputs)
            start = middle + outputs
            layers.append((weights, parameters[middle:start]))
        return cls(parameters, tuple(layers))

    @classmethod
    def random(cls, widths: Sequence[int], generator: np.random.Generator) -> Self:
        size = sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
        network = cls.of(np.zeros(size, np.float32), widths)
        for weights, _ in network.layers:
            weights[:] = generator.uniform(-1, 1, weights.shape) / np.sqrt(len(weights))
        return network

    def forward(self, inputs: Floats) -> list[Floats]:
        """The input [rows, width] of every layer, followed by the output."""
        trace = [inputs]
        for weights, offsets in self.layers[:-1]:
            trace.append(np.maximum(trace[-1] @ weights + offsets, 0))
        weights, offsets = self.layers[-1]
        return [*trace, trace[-1] @ weights + offsets]

    def backward(
        self, trace: list[Floats], slope: Floats, decay: float, hidden_slope: Floats | float = 0.0
    ) -> tuple[Floats, Floats]:
        """The gradient of a loss plus decay/2 * |weights|^2, and its slope at the first layer.

        `slope` is the loss's derivative at the output, and `hidden_slope` what the loss adds
        by reading the last hidden layer directly.
        """
        parts: list[Floats] = []
        for depth, (weights, _) in reversed(list(enumerate(self.layers))):
            parts[:0] = (trace[depth].T @ slope + decay * weights).ravel(), slope.sum(axis=0)
            if depth:
                slope = (slope @ weights.T + hidden_slope) * (trace[depth] > 0)
                hidden_slope = 0.0
        return np.concatenate(parts), slope

    def make_lipschitz(self) -> None:
        """Shrink the weights until no output changes faster than the input, in Euclidean norm."""
        # Units that are 1-Lipschitz stay so under a sum whose absolute weights add up to one.
        for depth, (weights, _) in enumerate(self.layers):
            weights /= np.maximum(1, np.linalg.norm(weights, ord=1 if depth else 2, axis=0))
