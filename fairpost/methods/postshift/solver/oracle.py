"""The optimizer's only view of the metric: chances in, one number out, within a budget."""

import math
from collections.abc import Callable

import numpy as np
from xxhash import xxh3_128_intdigest

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats

BlackBox = Callable[[Floats], float]
"""From chances [classes, rows] to a number, larger being better; NaN where it is undefined."""


_MOST_NUMBERS = 2_000_000  # in the masses that are valued at once


@frozen
class CellMetric:
    """A `BlackBox` that reads only the mass of each decision in each cell of rows.

    Rows can be held out from it, and a probe costs a pass over the cells, not over the rows.
    """

    masses: Callable[[Floats, Floats], Floats]  # of mass and chances, to [cells * classes]
    values: Callable[[Floats], Floats]  # of masses [cells * classes, ...], to [...]
    mass: Floats  # [rows]

    def __call__(self, chances: Floats) -> float:
        return float(self.values(self.masses(self.mass, chances)))

    def probed(self, chances: Floats, shares: Floats) -> Floats:
        """What `Oracle.probe` gives, with one pass over the rows for each direction."""
        classes, whole = len(chances), self.masses(self.mass, chances)
        taken = np.array([self.masses(self.mass * share, chances) for share in shares])
        taken = taken.T.reshape(-1, classes, len(shares))  # [cells, classes, directions]
        rest, moving = whole.reshape(-1, classes, 1) - taken, taken.sum(axis=1)
        probes, values = np.arange(len(shares) * classes), []
        runs = min(len(probes), math.ceil(len(whole) * len(probes) / _MOST_NUMBERS))
        for run in np.array_split(probes, runs):
            direction, target = np.divmod(run, classes)
            masses = rest.take(direction, axis=2)
            masses[:, target, np.arange(len(run))] += moving[:, direction]
            values.append(self.values(masses.reshape(len(whole), -1)))
        return np.concatenate(values).reshape(len(shares), classes)


def moved(chances: Floats, shares: Floats, target: int) -> Floats:
    """Move a share [rows] of each row's chances [classes, rows] to the target class."""
    result = chances * (1 - shares)
    result[target] += shares
    return result


class OutOfQueriesError(Exception):
    """The budget is spent. Whoever is searching settles for the best that it has seen."""


class Oracle:
    """Asks a metric at most `budget` questions, and a program none of them twice."""

    def __init__(self, metric: BlackBox, budget: int) -> None:
        self._metric = metric
        self._budget = budget
        self._answers: dict[int, float] = {}
        self._probed = 0  # questions whose answers are not kept

    @property
    def spent(self) -> int:
        return len(self._answers) + self._probed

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

    def probe(self, chances: Floats, shares: Floats) -> Floats:
        """The value with each of `shares` moved to each class: [directions, classes]."""
        targets = range(len(chances))
        if not isinstance(self._metric, CellMetric):
            return np.array([[self(moved(chances, m, j)) for j in targets] for m in shares])
        if self.left < len(shares) * len(targets):
            raise OutOfQueriesError
        self._probed += len(shares) * len(targets)
        return self._metric.probed(chances, shares)
