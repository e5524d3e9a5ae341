"""A multinomial logistic recalibration, which a plug-in rule may apply before its weights.

With s_i = log(p_i + smoothing), the recalibrated probabilities are the softmax over j of

    power * s_j  +  sum_b b(row) * offsets[b][j]  +  sum_i (s_i * logs[i][j] + p_i * linear[i][j])

Two classes have no last sum. Their recalibration keeps the order of the scores among rows with
the same basis functions, so a cut-off after it is a cut-off on the score.
"""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from fairpost.policies.basis import Bounded
from fairpost.policies.lowered.functions import clip, expit, log, logit, softmax, total
from fairpost.policies.lowered.nodes import Node
from fairpost.policies.rules import ensure
from fairpost.tables.arrays import Floats

Matrix = tuple[tuple[Bounded, ...], ...]
LEAST_POWER = 0.05
_SUREST, _LARGEST = 1e-15, 700.0


class Recalibration(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    smoothing: Annotated[float, msgspec.Meta(ge=1e-30, le=1)]
    power: Annotated[float, msgspec.Meta(ge=LEAST_POWER, le=1e30)]
    offsets: Matrix  # [basis functions, classes]
    logs: Matrix = ()  # [classes, classes]
    linear: Matrix = ()  # [classes, classes]

    def check(self, functions: int, classes: int) -> None:
        across = classes if classes > 2 else 0
        ensure(
            [len(self.offsets), len(self.logs), len(self.linear)] == [functions, across, across]
            and all(len(row) == classes for row in (*self.offsets, *self.logs, *self.linear)),
            "the recalibration does not fit the basis functions and the classes",
        )

    def lower(self, probabilities: Sequence[Node], offsets: Sequence[Node]) -> list[Node]:
        """The recalibrated probabilities, given the row's own offset for each class."""
        logs = [log(p + self.smoothing) for p in probabilities]
        terms = list(zip([*logs, *probabilities], (*self.logs, *self.linear), strict=False))
        return softmax(
            [
                total([self.power * logs[j], offset, *(row[j] * x for x, row in terms if row[j])])
                for j, offset in enumerate(offsets)
            ]
        )

    def cutoff(self, after: Node, offsets: Sequence[Node]) -> Node:
        """For two classes: the probability of the second that is recalibrated to `after`."""
        margin = (logit(after, _SUREST) + offsets[0] - offsets[1]) / self.power
        return expit(clip(margin, -_LARGEST, _LARGEST)) * (1 + 2 * self.smoothing) - self.smoothing

    def margin_before(self, margin: Floats, offsets: Floats) -> Floats:
        """For two classes: weights [outcomes] with the sign on the model's probabilities that
        `margin` has on the recalibrated ones."""
        if margin.prod() >= 0:
            return margin
        sizes = (np.log(np.abs(margin)) + offsets) / self.power
        smoothed = np.sign(margin) * np.exp(np.maximum(sizes - sizes.max(), -_LARGEST))
        return np.asarray(smoothed + self.smoothing * smoothed.sum())
