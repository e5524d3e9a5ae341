"""The ends of a sum of absolute gaps, which noise can only make look larger.

With true gaps g and errors e, the sum is too high by Σ |g + e| - |g|. That is largest where g is 0,
and never less than Σ sign(g) e. So the lower end takes each gap as near to 0 as its noise allows,
and the upper end takes the signs as they are.
"""

from collections.abc import Sequence

import numpy as np

from fairpost.metrics.intervals.comparisons import Ends
from fairpost.tables.arrays import Floats

_DOUBT = 2.5  # standard deviations by which a gap is moved towards 0


def absolute_sum_ends(gaps: Floats, ends: Sequence[Ends]) -> Ends:
    """From the observed gaps [bins, parts] and the ends of each bin's."""
    random, size = np.random.default_rng(3), np.abs(gaps)
    # A bin that has rows gets its extra one on a random side, so that ten do not add up.
    gets_extra = (size > 0) | (np.arange(len(gaps))[:, None] == size.argmax(axis=0))
    lowest = highest = size.sum(axis=0)[:, None]
    for gap, extra, (low, high) in zip(gaps[..., None], gets_extra, ends, strict=True):
        side = np.where(extra[:, None], random.integers(2, size=low.shape[1]), 0.5)
        move = low + side * (high - low) - gap
        sign = np.where(gap < 0, -1, 1)
        nearer = sign * (np.abs(gap) - _DOUBT * move.std(axis=1, keepdims=True)).clip(0)
        lowest = lowest - (np.abs(nearer - move) - np.abs(nearer))
        highest = highest + sign * move
    return lowest, highest
