"""The optimizer's only view of the metric: chances in, one number out, within a budget."""

import math
from collections.abc import Callable

import numpy as np
from xxhash import xxh3_128_intdigest

from fairpost.tables.arrays import Floats

BlackBox = Callable[[Floats], float]
"""From chances [classes, rows] to a number, larger being better; NaN where it is undefined."""


class OutOfQueriesError(Exception):
    """The budget is spent. Whoever is searching settles for the best that it has seen."""


class Oracle:
    """Asks a metric at most `budget` different questions, and none of them twice."""

    def __init__(self, metric: BlackBox, budget: int) -> None:
        self._metric = metric
        self._budget = budget
        self._answers: dict[int, float] = {}

    @property
    def spent(self) -> int:
        return len(self._answers)

    @property
    def left(self) -> int:
        return self._budget - self.spent

    def __call__(self, chances: Floats) -> float:
        """The metric's value; minus infinity where it is undefined, so that it never wins."""
        question = xxh3_128_intdigest(np.ascontiguousarray(chances).data)
        if question not in self._answers:
            if not self.left:
                raise OutOfQueriesError
            answer = self._metric(chances)
            self._answers[question] = answer if math.isfinite(answer) else -math.inf
        return self._answers[question]
