"""Counting how unequal the rows are as evidence."""

from collections.abc import Mapping

import numpy as np

from fairpost.methods.constrain.solver.unevenness import People, RankedEntries, Unevenness
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import SCORE_BIN
from fairpost.tables.arrays import Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.keys import people
from fairpost.tables.roles import ClassifierRoles

COARSE_BINS = 16  # so that each entry can keep many buckets of people


def count_people(
    axes: Mapping[str, Categories], bins: int, roles: ClassifierRoles, batch: Batch
) -> Tally:
    """The rows by stratum, coarse score bin and bucket of people."""
    coarse = (np.arange(bins) * COARSE_BINS // bins).astype(np.int8)[axes[SCORE_BIN].codes]
    return Tally.of(
        {**axes, SCORE_BIN: Categories.numbered(coarse, COARSE_BINS)},
        len(batch),
        weights=roles.weights(batch),
        people=people(batch, roles.key),
    )


def unevenness(
    tally: Tally, stratum: Ints, strata: Tally, by_person: Tally | None, *, weighted: bool
) -> Unevenness:
    """`tally` is by score bin, and its entries lie in `stratum` of `strata`."""
    repeated = None
    if by_person and by_person.buckets and by_person.buckets.has_repeats(by_person.squares):
        entries, order = _ranked(by_person, strata.match_entries(by_person.axes))
        repeated = People(entries, by_person.buckets.mass[order])
    return Unevenness(_ranked(tally, stratum)[0] if weighted else None, repeated)


def _ranked(tally: Tally, stratum: Ints) -> tuple[RankedEntries, Ints]:
    order = np.lexsort((-tally.codes(SCORE_BIN).astype(np.intp), stratum))
    return RankedEntries(stratum[order], tally.mass[order], tally.squares[order]), order
