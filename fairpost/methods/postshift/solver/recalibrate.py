"""Recalibrate the scores to the oracle's labels, by a multinomial logistic regression.

`policies/recalibration.py` has the formula. The power and the offsets of all rows are nearly free,
which undoes a wrong temperature and a shift in the classes' shares. Every other coefficient has a
normal prior around 0, so a small oracle keeps what the model knows. Each family of coefficients
gets the precision that the evidence supports (MacKay, "Bayesian Interpolation", 1992):

    precision = sum of (1 - precision * variance)  /  sum of squared coefficients

The variances come from each class's block of the Hessian. Newton steps alternate with that update.
"""

from collections.abc import Callable

import numpy as np

from fairpost.methods.postshift.solver.rows import ScoredRows, regressors
from fairpost.policies.recalibration import LEAST_POWER, Matrix, Recalibration
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.odds import softmax

Linear = Callable[[Floats], Floats]

_LOOSE = 0.05  # the precision of the power and of the shared offsets
_FIRST, _TIGHTEST = 3.0, 1e4  # the other precisions, at the start and at most
_STEPS, _CONJUGATE_STEPS, _HALVINGS = 10, 12, 20
_SETTLED = 0.01  # a step that adds less log likelihood is the last
_DOUBT = 0.1  # rows that leave less than this share of the mean doubt about a class are left out
_LEAST_SMOOTHING = 1e-12


def recalibrate(rows: ScoredRows, labelled: Mask, smoothing: float) -> Recalibration:
    """Fits the outcomes of the rows that are marked as `labelled` [rows]."""
    mass, classes, functions = rows.effective_mass * labelled, len(rows.scores), len(rows.basis)
    logs, design = regressors(rows.scores, rows.basis, smoothing)
    # Centred regressors leave the shared offsets all of the shift, and the steps converge sooner.
    centre = design @ mass / max(mass.sum(), 1e-100)
    centre[0] = 0
    family = np.repeat(range(4), [1, functions - 1, *[classes * (classes > 2)] * 2])
    used = mass > 0
    regression = _Regression(
        (logs - logs.mean(axis=0)).compress(used, axis=1),
        design.T[used] - centre,
        rows.outcomes.compress(used, axis=1),
        mass[used],
    )
    power, table = regression.solve(family)
    table[:, 0] -= table @ centre
    table = (table - table.mean(axis=0)).T
    offsets, by_log, linear = map(_matrix, np.split(table, [functions, functions + classes]))
    return Recalibration(smoothing, round(max(power, LEAST_POWER), 6), offsets, by_log, linear)


def smoothing_for(*scores: Floats) -> float:
    """A probability of 0 is taken as half of the least above it: it has been rounded away."""
    least = min(float(some[some > 0].min()) for some in scores)
    rounded = not all(some.all() for some in scores)
    return float(f"{max(least / 2 * rounded, _LEAST_SMOOTHING):.1g}")


def _matrix(values: Floats) -> Matrix:
    return tuple(map(tuple, (values.round(6) + 0.0).tolist()))


class _Regression:
    """The coefficients are one vector: the power less 1, then a table [classes, regressors]."""

    def __init__(self, logs: Floats, design: Floats, outcomes: Floats, mass: Floats) -> None:
        """`logs` and `outcomes` are [classes, rows], and `design` is [rows, regressors]."""
        self.logs, self.design, self.outcomes, self.mass = logs, design, outcomes, mass

    def solve(self, family: Ints) -> tuple[float, Floats]:
        """The power and the table. Regressors of one `family` share a precision; 0 stays loose."""
        families = np.append(0, np.tile(family, len(self.logs)))
        found: Floats = np.zeros(len(families))
        ridge = np.where(families, _FIRST, _LOOSE)
        for _ in range(_STEPS):
            found, variances, gain = self._step(found, ridge)
            if gain < _SETTLED:
                break
            known = np.bincount(families, np.maximum(1 - ridge * variances, 0))
            supported = (known + 1e-3) / (np.bincount(families, found**2) + 1e-7)
            ridge = np.where(families, supported.clip(_LOOSE, _TIGHTEST)[families], _LOOSE)
        return 1 + float(found[0]), found[1:].reshape(len(self.logs), -1)

    def _margins(self, vector: Floats) -> Floats:
        table = vector[1:].reshape(len(self.logs), -1)
        return np.asarray(vector[0] * self.logs + table @ self.design.T)

    def _moments(self, residuals: Floats) -> Floats:
        """The transpose of `_margins`, for residuals [classes, rows]."""
        return np.append(np.vdot(residuals, self.logs), residuals @ self.design)

    def _loss(self, vector: Floats, ridge: Floats) -> tuple[float, Floats]:
        chances = softmax(self.logs + self._margins(vector))
        right = np.maximum(np.einsum("jn,jn->n", chances, self.outcomes), 1e-300)
        return float(ridge @ vector**2 / 2 - self.mass @ np.log(right)), chances

    def _covariances(self, chances: Floats, ridge: Floats) -> Floats:
        """Each class's block of the Hessian, inverted: [classes, regressors, regressors]."""
        blocks = []
        for chance, own in zip(chances, ridge[1:].reshape(len(chances), -1), strict=True):
            doubt = chance * (1 - chance)
            near = np.flatnonzero(doubt >= _DOUBT * doubt.mean())
            scaled = self.design[near] * np.sqrt(doubt[near] * self.mass[near])[:, None]
            blocks.append(scaled.T @ scaled + np.diag(own))
        return np.asarray(np.linalg.inv(blocks), dtype=float)

    def _step(self, vector: Floats, ridge: Floats) -> tuple[Floats, Floats, float]:
        """One Newton step: where it ends, each coefficient's variance, and the loss saved."""
        loss, chances = self._loss(vector, ridge)
        weighted, blocks = chances * self.mass, self._covariances(chances, ridge)
        spread = self.logs - np.einsum("jn,jn->n", chances, self.logs)
        of_power = 1 / (np.vdot(weighted, spread**2) + ridge[0])
        variances = np.append(of_power, blocks.diagonal(axis1=1, axis2=2))

        def hessian(way: Floats) -> Floats:
            change = self._margins(way)
            change -= np.einsum("jn,jn->n", chances, change)
            return self._moments(change * weighted) + ridge * way

        def rough_inverse(way: Floats) -> Floats:
            return np.append(of_power * way[0], blocks @ way[1:].reshape(len(blocks), -1, 1))

        downhill = self._moments(self.outcomes * self.mass - weighted) - ridge * vector
        way = _conjugate_gradients(hessian, rough_inverse, downhill)
        for size in 0.5 ** np.arange(_HALVINGS):
            if (gain := loss - self._loss(vector + size * way, ridge)[0]) > 0:
                return vector + size * way, variances, gain
        return vector, variances, 0.0


def _conjugate_gradients(times: Linear, rough_inverse: Linear, target: Floats) -> Floats:
    """Roughly the vector that `times` turns into the target."""
    found, residual, way = np.zeros_like(target), target, rough_inverse(target)
    first = size = residual @ way
    for _ in range(_CONJUGATE_STEPS):
        if size <= 1e-2 * first:
            break
        turned = times(way)
        step = size / (way @ turned)
        found, residual = found + step * way, residual - step * turned
        guess = rough_inverse(residual)
        before, size = size, residual @ guess
        way = guess + size / before * way
    return found
