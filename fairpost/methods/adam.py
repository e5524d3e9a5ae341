"""The optimizer step of Kingma and Ba, "Adam: A Method for Stochastic Optimization" (2015)."""

import numpy as np

from fairpost.tables.arrays import Floats

# Shorter than the paper's 0.999, because in a game the other player keeps moving the gradient.
_MEMORY = 0.99


class Adam:
    """Changes `parameters` in place, in their own precision."""

    def __init__(self, parameters: Floats, momentum: float) -> None:
        self._parameters, self._momentum = parameters, momentum
        self._mean, self._square = np.zeros_like(parameters), np.zeros_like(parameters)
        self._steps = 0

    def descend(self, gradient: Floats, rate: float) -> None:
        self._steps += 1
        self._mean += (1 - self._momentum) * (gradient - self._mean)
        self._square += (1 - _MEMORY) * (gradient * gradient - self._square)
        rate *= (1 - _MEMORY**self._steps) ** 0.5 / (1 - self._momentum**self._steps)
        self._parameters -= rate * self._mean / (np.sqrt(self._square) + 1e-8)
