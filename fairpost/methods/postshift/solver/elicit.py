"""Solve for the weights that explain the oracle's answers to one round of probes.

Both forms are generalized least squares with a ridge. A probe's noise comes from the oracle rows
that it moves, so the probes' overlaps weigh the equations, and the ridge counts in rows: it
pulls the weights of a small group toward those of all rows, and fades as the group grows. One
further probe tests the solution without the ridge; if it is predicted exactly, the oracle is
linear, there is no noise to guard against, and that solution stands.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.postshift.solver.oracle import Oracle, moved
from fairpost.methods.postshift.solver.probes import Probes, answers, independent
from fairpost.methods.postshift.solver.rows import ScoredRows
from fairpost.tables.arrays import Floats

# In rows. Chosen on resampled oracles of 100 to 1,600 rows, where a factor of three either way
# moves the test value in the third decimal.
FULL_RIDGE = 20.0
DIAGONAL_RIDGE = 1.0
SHARED_RIDGE = 0.3
FOCUS_ROWS = 10  # for each direction: up to this many, the probes are as wide as they get


@frozen
class System:
    """Normal equations: (gram + ridge) @ solution = moments."""

    gram: Floats  # [unknowns, unknowns]
    moments: Floats  # [unknowns, ...]
    ridge: Floats  # [unknowns, unknowns]

    def solve(self, strength: float) -> Floats:
        # The floor picks the shortest solution where basis functions overlap.
        floor = 1e-11 * self.gram.diagonal().max() + 1e-100
        matrix = self.gram + strength * self.ridge + floor * np.eye(len(self.gram))
        return np.asarray(np.linalg.solve(matrix, self.moments), dtype=float)


class WeightForm(ABC):
    """A family of weights, with the probes that determine its members."""

    def __init__(
        self,
        rows: ScoredRows,
        probes: Probes,
        budget: int,
        directions: Floats,
        reference: ScoredRows,
    ) -> None:
        """The answers on `rows` are explained by the outcomes of the `reference` rows."""
        self.rows, self.probes, self.reference = rows, probes, reference
        self.classes = len(rows.scores)
        needed = independent(directions, rows.mass)
        self.kept = needed[: max(0, budget - 2) // self.classes]
        self.directions = directions[self.kept]
        self.complete = self.kept == needed
        self.queries = len(self.kept) * self.classes + 2

    def elicit(self, oracle: Oracle, current: Floats, seed: int, *, focused: bool) -> Floats:
        """The metric's gradient at the plug-in rule of the current weights, as weights."""
        chances = self.rows.plug_in(current)
        directions = self.directions * self.focus(current) if focused else self.directions
        centre, shares = self.probes.around(self.rows, chances, directions, seed)
        precision = np.linalg.pinv((shares * self.rows.effective_mass) @ shares.T, hermitian=True)
        system = self.system(current, shares, precision, answers(oracle, centre, shares))
        if not self.probes.drawn:
            exact = self.as_weights(system.solve(strength=0))
            seen = oracle(self.test_probe(self.rows, centre)) - oracle(centre)
            if math.isclose(self.predict_test(current, exact), seen, rel_tol=1e-5):
                return exact
        return self.as_weights(system.solve(strength=1))

    def focus(self, current: Floats) -> Floats | float:
        """How strongly a focused round probes each row."""
        return 1.0

    def test_probe(self, rows: ScoredRows, centre: Floats) -> Floats:
        """A probe that no basis function resembles: it follows the scores' later digits."""
        return moved(centre, self.probes.size * (rows.scores[0] * 997 % 1), 0)

    def predict_test(self, current: Floats, weights: Floats) -> float:
        """The test probe's change in the oracle's value, were these the true weights."""
        rows = self.reference
        centre = self.probes.stirred(rows, rows.plug_in(current))
        changes = (self.test_probe(rows, centre) - centre) * rows.gains(weights, rows.outcomes)
        mean = np.average(changes.sum(axis=0), weights=rows.mass)
        return float(mean * self.rows.effective_mass.sum())

    @abstractmethod
    def system(self, current: Floats, shares: Floats, precision: Floats, changes: Floats) -> System:
        """The equations that one round's answers give.

        The probes moved `shares` [directions, rows], and the oracle's value by `changes`
        [directions, classes]. `precision` is the inverse of the probes' overlaps.
        """

    @abstractmethod
    def as_weights(self, solution: Floats) -> Floats:
        """The solution in the shape [basis functions, classes, classes]."""


class FullWeights(WeightForm):
    """A weight for every outcome and decision, from the oracle rows' own scores.

    Comparing one direction's probes across classes cancels the current classifier, which leaves
    one small regression for each class in place of one large system.
    """

    def __init__(self, rows: ScoredRows, probes: Probes, budget: int) -> None:
        self.regressors = self.features(rows)
        super().__init__(rows, probes, budget, self.regressors, reference=rows)

    def features(self, rows: ScoredRows) -> Floats:
        return rows.features(rows.scores)

    def focus(self, current: Floats) -> Floats | float:
        """Probes most where the decision is close, and the more narrowly the more rows there are.

        A miscalibrated score's true gains are not linear in it, and a line fitted to all rows
        crosses 0 in the wrong place.
        """
        rows = self.rows
        second, first = np.sort(rows.gains(current, rows.scores), axis=0)[-2:]
        near = (FOCUS_ROWS / rows.effective_mass.sum() * len(self.directions)) ** 0.4
        width = np.quantile((first - second)[rows.mass > 0], min(near, 1.0))
        return 1 / (1 + np.square((first - second) / width)) if width else 1.0

    def system(self, current: Floats, shares: Floats, precision: Floats, changes: Floats) -> System:
        design = (shares * self.rows.effective_mass) @ self.regressors.T
        contrasts = changes - changes.mean(axis=1, keepdims=True)
        ridge = np.full(design.shape[1], FULL_RIDGE / self.classes)
        ridge[: self.classes] = SHARED_RIDGE
        # A class whose probabilities are all small needs large weights.
        sizes = np.average(
            np.square(self.regressors[: self.classes]), axis=1, weights=self.rows.mass
        )
        ridge *= np.resize(np.minimum(1, 5 * self.classes * sizes), len(ridge))
        # Drawn probes leave some rows out, and the ridge is to count in the rows that they use.
        ridge *= self.probes.size if self.probes.drawn else 1
        weighted = design.T @ precision
        return System(weighted @ design, weighted @ contrasts, np.diag(ridge))

    def as_weights(self, solution: Floats) -> Floats:
        return solution.reshape(-1, self.classes, self.classes)


class LabelWeights(FullWeights):
    """The metric's own gradient: what each decision is worth on the rows with each label.

    These are the best weights for probabilities that are calibrated on the oracle.
    """

    def features(self, rows: ScoredRows) -> Floats:
        return rows.features(rows.outcomes)

    def focus(self, current: Floats) -> Floats | float:
        return 1.0


class DiagonalWeights(WeightForm):
    """The paper's form: a weight for each class's right decisions, from the training confusions."""

    def __init__(self, rows: ScoredRows, probes: Probes, budget: int, training: ScoredRows) -> None:
        super().__init__(rows, probes, budget, rows.basis, reference=training)

    def system(self, current: Floats, shares: Floats, precision: Floats, changes: Floats) -> System:
        design = self.confusion_changes(current)
        weighted = design.T @ np.kron(precision, np.eye(self.classes))
        ridge = np.eye(design.shape[1])
        # Shared weights are pulled toward each other, which is the model's own rule, and not to 0.
        ridge[: self.classes, : self.classes] -= 1 / self.classes
        ridge[: self.classes] *= SHARED_RIDGE
        ridge *= DIAGONAL_RIDGE / self.classes
        return System(weighted @ design, weighted @ changes.ravel(), ridge)

    def confusion_changes(self, current: Floats) -> Floats:
        """Each probe's change in the right decisions by basis function and class.

        [directions * classes, basis functions * classes], scaled to the oracle's size.
        """
        rows = self.reference
        centre = self.probes.stirred(rows, rows.plug_in(current))
        scale = self.probes.size * self.rows.effective_mass.sum() / rows.mass.sum()
        shares = rows.basis[self.kept] * (scale * rows.mass)
        changes = np.zeros((len(shares), self.classes, len(rows.basis), self.classes))
        for index, outcome in enumerate(rows.outcomes):
            changes[..., index] -= ((shares * (outcome * centre[index])) @ rows.basis.T)[:, None]
            changes[:, index, :, index] += (shares * outcome) @ rows.basis.T
        return changes.reshape(len(shares) * self.classes, -1)

    def as_weights(self, solution: Floats) -> Floats:
        return solution.reshape(-1, self.classes, 1) * np.eye(self.classes)
