"""How much less the rows are worth, for a test, where people have several of them."""

import numpy as np

from fairpost.metrics.buckets import variance
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.membership import Scope
from fairpost.tables.arrays import Floats


def design_effect(tallied: LabelledTally, influence: Floats) -> float:
    """The variance of Σ influence * mass by person, over that by row; never under 1.

    Counts divided by it can stand in a test for independent rows (Rao and Scott).
    """
    tally = tallied.tally
    by_row = influence**2 @ tally.squares
    if not (tallied.repeated and tally.buckets and by_row):
        return 1.0
    return max(float(variance(influence @ tally.buckets.mass) / by_row), 1.0)


def rows_per_person(tallied: LabelledTally) -> float:
    """The design effect of any figure at its worst: where all of a person's rows agree."""
    return design_effect(tallied, np.ones(len(tallied.tally)))


def impact_effect(tallied: LabelledTally, groups: Scope, pair: list[int]) -> float:
    """The design effect of the difference between two groups' favorable rates."""
    tally, classes = tallied.tally, tallied.classes
    if not (tallied.repeated and classes):
        return 1.0
    favored, decided = np.isin(tally.codes(DECISION), classes.favored), ~tallied.undecided(DECISION)
    sizes, weights = groups.total(decided * tally.mass)[pair], np.zeros(len(groups))
    weights[pair] = np.array([1, -1]) / sizes
    pooled = groups.total(favored * tally.mass)[pair].sum() / sizes.sum()
    return design_effect(tallied, groups.spread(weights) * (favored - pooled) * decided)
