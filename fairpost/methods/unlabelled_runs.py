"""Runs of unlabelled rows that are too long for chance.

Put n rows in order, m of them labelled. If labels go missing at random, every arrangement is
equally likely, and the chance that a given one of the m + 1 gaps holds at least L rows is
C(n - L, m) / C(n, m). That is at most (1 - m / n) ** L, and at most (1 - L / n) ** m.
"""

import numpy as np

from fairpost.tables.arrays import Floats, Ints, Mask

FALSE_ALARM = 1e-3  # the chance of finding any run where labels are missing at random


def unlabelled_runs(series: Ints, labelled: Floats, unlabelled: Floats, level: float) -> Mask:
    """[bins]: those that such a run reaches into, at a false-alarm `level` for all the series.

    The arguments are [bins]: each bin's series (rising, with its bins in order) and its rows. A
    series with no label at all is measured against the rows of all the series.
    """
    begins = np.append(True, series[1:] != series[:-1])
    owner, empty = begins.cumsum() - 1, labelled == 0
    starts = empty & (begins | np.append(True, ~empty[:-1]))
    run = starts.cumsum() - 1
    length, home = np.bincount(run[empty], unlabelled[empty]), owner[starts]
    own_labels = np.bincount(owner, labelled)
    bare = own_labels[home] == 0
    labels = np.where(bare, labelled.sum(), own_labels[home])
    gaps = labelled.sum() + len(own_labels)
    found = np.zeros(len(length), bool)
    # A long run makes labels look scarce, and so hides shorter ones until it is set aside.
    while True:
        left = np.bincount(owner, unlabelled) - np.bincount(home, length * found, len(own_labels))
        rows = labels + np.where(bare, left.sum(), left[home])
        with np.errstate(divide="ignore", invalid="ignore"):
            chance = np.minimum(
                length * np.log1p(-labels / rows), labels * np.log1p(-length / rows)
            )
        more = ~found & (chance < np.log(level / gaps))
        if not more.any():
            break
        found |= more
    inside = empty & np.append(found, False)[run]
    # The bin at each end holds a label, and may hold the run's first or last rows too.
    after, before = (
        np.append(False, inside[:-1]) & ~begins,
        np.append(inside[1:] & ~begins[1:], False),
    )
    return inside | after | before
