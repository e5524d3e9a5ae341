"""From log odds to probabilities and back. Saved rules have their own, in policies/lowered/."""

import numpy as np

from fairpost.tables.arrays import Floats

_LARGEST = 700  # whose exponential is still a float


def sigmoid(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-log_odds.clip(-_LARGEST, _LARGEST)))


def logit(chances: Floats, surest: float) -> Floats:
    """The log odds, with each chance kept `surest` away from 0 and 1."""
    chances = chances.clip(surest, 1 - surest)
    return np.log(chances / (1 - chances))


def softmax(margins: Floats, axis: int = 0) -> Floats:
    """The probabilities of the classes, which lie along `axis`."""
    odds = np.exp(margins - margins.max(axis=axis, keepdims=True))
    return np.asarray(odds / odds.sum(axis=axis, keepdims=True))
