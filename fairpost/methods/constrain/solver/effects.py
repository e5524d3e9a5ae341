"""What a correction does to the ranking, and to the part that each input plays in it.

An input's effect is its coefficient when the score is regressed on all the inputs: how the score
moves with it, the others staying as they are. A category's is taken against its column's average.
"""

from collections.abc import Sequence

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.iterates import TrainingRows
from fairpost.tables.arrays import Floats

_SURE = 3.0  # standard errors, beyond which the score plainly moves with an input
_SLIGHT = 0.1  # of an effect, within which it is cancelled rather than reversed


@frozen
class Effects:
    before: Floats  # [inputs]
    after: Floats  # [inputs]
    error: Floats  # [inputs] the standard error of `before`

    @classmethod
    def of(cls, sample: TrainingRows, corrected: Floats, categories: Sequence[slice]) -> "Effects":
        """`categories` are the runs of inputs that stand for the values of one column."""
        weight, inputs = sample.mass / sample.mass.sum(), sample.inputs[:-1]
        scores = np.array([sample.score, corrected])
        if sample.whole is not None:
            weight = np.bincount(sample.whole, weight) * 1.0
            scores = scores[:, np.unique(sample.whole, return_index=True)[1]]
        mean = inputs @ weight
        centred = inputs - mean[:, None]
        scores -= (scores @ weight)[:, None]
        # The small ridge settles inputs that are constant or sum to one.
        inverse = np.linalg.inv(centred * weight @ centred.T + 1e-9 * np.eye(len(mean)))
        estimator = inverse @ (centred * weight)
        for own in categories:
            estimator[own] -= mean[own] @ estimator[own]
        before, after = scores @ estimator.T
        residual = scores[0] - before @ centred
        return cls(before, after, np.linalg.norm(estimator * residual, axis=1))

    def reversed(self) -> list[int]:
        """The inputs whose effect changes its sign, the surest first."""
        sureness = np.abs(self.before) / np.maximum(self.error, 1e-9)
        turned = (self.after * self.before < -_SLIGHT * self.before**2) & (sureness > _SURE)
        return sorted(np.flatnonzero(turned).tolist(), key=lambda place: -sureness[place])
