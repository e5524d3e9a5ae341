"""The moments that make every group's error a quadratic in the coefficients of a correction.

A row's error after the correction is

    error + shift[cell] + stretch[cell] * score + slopes . features

so the products of the terms (1, error, 1, score, features), summed over an entry of the tally,
give the entry's error and squared error for any coefficients. A row whose prediction is clipped
does not move with the coefficients: its terms after the error are zero.
"""

from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.features import MIN_ROWS

ONE, ERROR = 0, 1
AFFINE = slice(2, 4)
FEATURES = slice(4, None)
# A relative variance under this is rounding, and its direction is left alone.
FLAT = 1e-10


def terms_of(
    scores: Floats,
    centre: float,
    features: Floats,
    labels: Floats,
    weights: Floats | None,
    unclipped: Floats | None,
) -> Floats:
    """[terms, rows], times the root of the weight; 0 for a row with no label.

    `unclipped` are the predictions [rows] of the correction whose clipped rows are held still.
    """
    terms = np.empty((FEATURES.start + features.shape[1], len(scores)))
    terms[ONE], terms[ERROR], terms[FEATURES] = 1, scores - labels, features.T
    terms[AFFINE][0], terms[AFFINE][1] = 1, scores - centre
    if unclipped is not None:
        clipped = (unclipped < 0) | (unclipped > 1)
        terms[ERROR, clipped] = (unclipped.clip(0, 1) - labels)[clipped]
        terms[AFFINE.start :, clipped] = 0
    terms[:, np.isnan(labels)] = 0
    return terms if weights is None else terms * np.sqrt(weights)


def summed_products(terms: Floats, entries: Ints, count: int) -> Floats:
    """[count, terms * terms] from terms [terms, rows] and each row's entry [rows]."""
    # NumPy sorts small integers by radix.
    order = np.argsort(entries.astype(np.min_scalar_type(count)), kind="stable")
    ends = np.cumsum(np.bincount(entries, minlength=count))
    blocks = np.split(terms.take(order, axis=1), ends, axis=1)[:count]
    return np.array([block @ block.T for block in blocks]).reshape(count, len(terms) ** 2)


@frozen
class Coefficients:
    affine: Floats  # [cells, 2]: shift and stretch
    slopes: Floats  # [features]

    def scaled(self, factor: float) -> "Coefficients":
        return Coefficients(factor * self.affine, factor * self.slopes)


@frozen
class Moments:
    products: Floats  # [entries, terms, terms]
    cells: Ints  # [entries]
    rows: Floats  # [cells]: those with a label

    @cached_property
    def free(self) -> Mask:
        """[cells]: those that have enough rows for a correction of their own."""
        return self.rows >= MIN_ROWS

    @cached_property
    def weights(self) -> Floats:
        return self.products[:, ONE, ONE]

    def by_cell(self, values: Floats) -> Floats:
        sums = np.zeros((len(self.free), *values.shape[1:]))
        np.add.at(sums, self.cells, values)
        return sums

    def pooled(self, slopes: Floats) -> Floats:
        """The shift and stretch [2] of least squared error over all rows, given the slopes."""
        total = self.products.sum(axis=0)[AFFINE]
        whitener = _line_whitener(total[None, :, AFFINE])[0]
        return np.asarray(-whitener @ whitener.T @ (total[:, ERROR] + total[:, FEATURES] @ slopes))

    def errors(self, coefficients: Coefficients) -> tuple[Floats, Floats]:
        """Each entry's summed error and squared error [2, entries], and their derivatives
        [2, entries, terms] by the terms' coefficients."""
        mix = np.zeros(self.products.shape[:2])
        mix[:, ERROR] = 1
        mix[:, AFFINE] = coefficients.affine[self.cells]
        mix[:, FEATURES] = coefficients.slopes
        mixed = np.einsum("eij,ej->ei", self.products, mix)
        sums = np.stack([mixed[:, ONE], np.einsum("ei,ei->e", mixed, mix).clip(0)])
        return sums, np.stack([self.products[:, ONE], 2 * mixed])


def _line_whitener(products: Floats) -> Floats:
    """W [cells, 2, 2] with W' P W = I for the products P of (1, score), where the score varies."""
    weight = np.where(products[:, 0, 0] > 0, products[:, 0, 0], np.inf)
    mean = products[:, 0, 1] / weight
    spread = products[:, 1, 1] - mean * products[:, 0, 1]
    stretch = np.where(spread > FLAT * products[:, 1, 1], spread, np.inf) ** -0.5
    return np.array([[weight**-0.5, -mean * stretch], [0 * mean, stretch]]).transpose(2, 0, 1)


def _whitener(covariance: Floats) -> Floats:
    """W with W' C W = I, in the directions in which the standardized features vary."""
    variances, axes = np.linalg.eigh(covariance)
    # The symmetric root does not depend on the signs that eigh happens to return.
    return np.asarray(axes * np.where(variances > FLAT, variances, np.inf) ** -0.5 @ axes.T)


@frozen
class Coordinates:
    """Coordinates in which a unit step moves the predictions of a cell, or of all rows, by
    about the model's error. The solver then sees the same round bowl in any unit."""

    moments: Moments
    unit: float  # the model's root mean squared error
    affine: Floats  # [cells, 2, 2]
    slopes: Floats  # [features, features]
    overlap: Floats  # [cells, 2, features]: the features regressed on a cell's (1, score)
    fixed: Floats  # [cells, 2]: the shift and stretch of the cells that are not free; else 0

    @classmethod
    def of(cls, moments: Moments, ridge: float, pooled: Floats) -> "Coordinates":
        """`pooled` [2] is the shift and stretch of every cell that is not free."""
        total = moments.products.sum(axis=0)
        unit = np.sqrt(total[ERROR, ERROR] / total[ONE, ONE]) or 1.0
        weights = moments.by_cell(moments.weights)[:, None, None]
        own = moments.by_cell(moments.products[:, AFFINE]) * moments.free[:, None, None]
        affine = _line_whitener(own[..., AFFINE])
        overlap = affine @ affine.swapaxes(1, 2) @ own[..., FEATURES]
        left = total[FEATURES, FEATURES] - np.einsum("caf,cag->fg", own[..., FEATURES], overlap)
        slopes = _whitener(left / total[ONE, ONE] + ridge * np.eye(len(left)))
        fixed = np.outer(~moments.free, pooled)
        return cls(moments, unit, unit * np.sqrt(weights) * affine, unit * slopes, overlap, fixed)

    def coefficients(self, point: Floats) -> Coefficients:
        own, shared = np.split(point, [2 * len(self.affine)])
        slopes = self.slopes @ shared
        affine = np.einsum("cab,cb->ca", self.affine, own.reshape(-1, 2))
        return Coefficients(affine - self.overlap @ slopes + self.fixed, slopes)

    def gradient(self, by_affine: Floats, by_slopes: Floats) -> Floats:
        """A gradient by the coefficients, restated by the coordinates."""
        own = np.einsum("cab,ca->cb", self.affine, by_affine)
        shared = (by_slopes - np.einsum("caf,ca->f", self.overlap, by_affine)) @ self.slopes
        return np.concatenate([own.ravel(), shared])

    def point(self, coefficients: Coefficients) -> Floats:
        affine = coefficients.affine + self.overlap @ coefficients.slopes
        own = np.einsum("cab,cb->ca", np.linalg.pinv(self.affine), affine)
        return np.concatenate([own.ravel(), np.linalg.pinv(self.slopes) @ coefficients.slopes])

    def least_squares(self) -> Floats:
        """The point of least overall squared error, ridge included: one Newton step."""
        with_error, weights = self.moments.products[:, ERROR], self.moments.weights
        slope = self.gradient(
            self.moments.by_cell(with_error[:, AFFINE]), with_error[:, FEATURES].sum(axis=0)
        )
        own = np.repeat(self.moments.by_cell(weights), 2)
        curvature = np.append(own, np.full(len(self.slopes), weights.sum())) * self.unit**2
        return np.asarray(-slope / np.where(curvature > 0, curvature, 1))
