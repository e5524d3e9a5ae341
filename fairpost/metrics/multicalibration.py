"""Each group's calibration error, without the part that its sampling noise explains.

Noise raises the worst group's error twice. Within a group it adds to every absolute gap; that is
subtracted. Among groups it makes some small one look worst; so a group counts by itself only if its
gaps are beyond chance, allowing for the number of groups. The others get the error of all the
groups together, which the worst one's cannot be below.
"""

from statistics import NormalDist

import numpy as np

from fairpost.metrics.buckets import sum_by_part, variance
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.terms import Denoised, Rate, Term, absolute_gaps
from fairpost.tables.arrays import Floats, Ints, Mask

_FALSE_ALARMS = 0.05  # the chance that any group of a calibrated model counts by itself


def denoised(error: Term, owner: Ints, tallied: LabelledTally) -> Term:
    """For the term of `calibration_error` by group, and the part that each group lies in."""
    gaps = absolute_gaps(error)
    if not (gaps and len(owner)):
        return error
    mass = tallied.tally.mass
    whole = gaps[0].scope.total(gaps[0].denominator * mass)
    sums = np.array([gap.scope.total(gap.numerator * mass) for gap in gaps])
    variances = np.array([_variance(gap, tallied) for gap in gaps])

    def pooled(values: Floats) -> Floats:
        return np.array([np.bincount(owner, row)[owner] for row in np.atleast_2d(values)])

    with np.errstate(all="ignore"):
        alone = _beyond_chance(sums, variances, np.bincount(owner)[owner])
        together = _absolute_sum(pooled(sums), pooled(variances)) / pooled(whole)[0]
        own = _absolute_sum(sums, variances) / whole
    values = np.where(alone, np.maximum(own, together), together)
    return Denoised(error, np.where(whole > 0, values.clip(0, 1), np.nan), alone)


def _variance(gap: Rate, tallied: LabelledTally) -> Floats:
    """[groups]: of a bin's summed gap, as seen or as the scores foretell, whichever is more."""
    tally, size = tallied.tally, np.abs(gap.numerator)
    squared = gap.scope.reweighted(gap.scope.weights**2)
    seen, foretold = (squared.total(size * x * tally.squares) for x in (size, 1 - size))
    by_row = np.maximum(seen, foretold)
    if not (tallied.repeated and tally.buckets):
        return by_row
    by_person = variance(sum_by_part(gap.scope, gap.numerator, tally.buckets.mass))
    return np.maximum(by_row * by_person / np.where(seen > 0, seen, 1), by_row)


def _absolute_sum(sums: Floats, variances: Floats) -> Floats:
    """[groups]. For a normal sum, each bin's bias is within a quarter of its deviation."""
    noise = np.sqrt(variances) * np.exp(-sums * sums / variances)
    return np.asarray((np.abs(sums) - np.nan_to_num(noise)).sum(axis=0))


def _beyond_chance(sums: Floats, variances: Floats, groups: Ints) -> Mask:
    """[groups]: whether the bins' gaps are too large, or lean too far one way.

    The first test is chi-squared, by Wilson and Hilferty's cube root. The two share Bonferroni's
    level.
    """
    bins = (variances > 0).sum(axis=0)
    mean_square, spread = np.nansum(sums * sums / variances, axis=0) / bins, 2 / (9 * bins)
    large = (np.cbrt(mean_square) - 1 + spread) / np.sqrt(spread)
    leaning = np.abs(sums.sum(axis=0)) / np.sqrt(variances.sum(axis=0))
    needed = [NormalDist().inv_cdf(1 - _FALSE_ALARMS / 3 / count) for count in groups.tolist()]
    return np.asarray(np.maximum(large, leaning) > needed)
