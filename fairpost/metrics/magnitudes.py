"""Bins for a number whose mean is wanted, from which an interval learns how the rows vary."""

import numpy as np

from fairpost.metrics.labelled_tally import NO_LABEL
from fairpost.tables.arrays import Floats
from fairpost.tables.categories import Categories, renumber


def magnitudes(values: Floats) -> Categories:
    """Bins by sign and half-octave. The sums stay exact."""
    with np.errstate(over="ignore"):
        bits = (values.astype(np.float32).view(np.uint32) >> 22).astype(np.intp)
    bits[np.isnan(values)] = 1 << 10
    codes, _ = renumber(bits, (1 << 10) + 1)
    levels = np.flatnonzero(np.bincount(bits))
    return Categories(codes, np.where(levels == 1 << 10, NO_LABEL, levels).tolist())
