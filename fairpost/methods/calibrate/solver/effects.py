"""Each column's own effect on the log odds, shrunk by as much as the rows say it should be.

Trees learn many small effects slowly and overfit them, so these come first. They are a logistic
regression with random effects: independent for a category's values, and a random walk along a
number's bins. Each sweep takes a Newton step in every column, then sets that column's penalty to
its degrees of freedom over its roughness (MacKay, 1992). A column with no effect fades out.
"""

from collections.abc import Sequence

import numpy as np

from fairpost.methods.calibrate.solver.rows import Binned
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.odds import sigmoid

_SWEEPS = 6
_LONGEST_STEP = 1.5
# The size that an effect is expected to have, and how many values that belief counts for.
_USUAL, _FIRMNESS = 0.2, 0.5


def fit_effects(
    columns: Sequence[Binned], hit: Mask, weight: Floats, start: Floats, rows: Ints
) -> list[Floats]:
    """What to add to the log odds `start` for each code [size] of each column, fitted on `rows`."""
    hit, weight, log_odds = hit[rows], weight[rows], start[rows]
    effects: list[Floats] = [np.zeros(column.size) for column in columns]
    penalties, level = np.full(len(columns), _USUAL**-2), 0.0
    for _ in range(_SWEEPS):
        chance = sigmoid(log_odds)
        slope, bend = weight * (hit - chance), weight * chance * (1 - chance)
        shift = np.clip(slope.sum() / (bend.sum() + 1), -_LONGEST_STEP, _LONGEST_STEP)
        level, log_odds, slope = level + shift, log_odds + shift, slope - bend * shift
        for place, (column, effect) in enumerate(zip(columns, effects, strict=True)):
            codes = column.codes[rows].astype(np.intp)
            firmness = np.bincount(codes, bend, column.size).astype(float)
            target = np.bincount(codes, slope, column.size) + firmness * effect
            smooth = _along_bins if column.ordered else _by_value
            for _ in range(3):
                found, freedom, roughness = smooth(firmness, target, penalties[place])
                penalties[place] = (freedom + _FIRMNESS) / (roughness + _FIRMNESS * _USUAL**2)
            step = (found - effect).clip(-_LONGEST_STEP, _LONGEST_STEP)
            effect += step
            moved = step.take(codes)
            log_odds += moved
            slope -= bend * moved
    effects[0] += level
    return effects


def _by_value(firmness: Floats, target: Floats, penalty: float) -> tuple[Floats, float, float]:
    """The effects, their degrees of freedom and their roughness."""
    effect = target / (firmness + penalty)
    return effect, (firmness / (firmness + penalty)).sum(), np.square(effect).sum()


def _along_bins(firmness: Floats, target: Floats, penalty: float) -> tuple[Floats, float, float]:
    """As `_by_value`. The last code, for an empty cell, is a value apart."""
    bins = len(firmness) - 1
    steps = np.diff(np.eye(bins + 1)[:-1], axis=0)
    # The walk's variance from end to end is that of a few values, whatever the number of bins.
    rough = bins / 4 * steps.T @ steps + np.diag([1 / bins] * bins + [0.25])
    inverse = np.linalg.inv(np.diag(firmness) + penalty * rough)
    effect = inverse @ target
    return effect, (np.diag(inverse) * firmness).sum(), float(effect @ rough @ effect)
