"""The pass that splits the score bins in which a rare label would be lost among the others."""

from functools import partial

import numpy as np

from fairpost.methods.constrain.solver.bins import ScoreBins
from fairpost.metrics.labelled_tally import LABEL
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import SCORE_BIN
from fairpost.tables.arrays import Mask
from fairpost.tables.batch import Batch
from fairpost.tables.grid import Distinct
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

_NOTICEABLE = 0.005  # of the rarer label's mass, decided wrongly in one bin whichever way it goes
_MOST_SCORES = 1_000


def refined_bins(
    source: Source, roles: ClassifierRoles, bins: ScoreBins, tally: Tally
) -> ScoreBins:
    """`bins` themselves, with no pass, unless one of them mixes much of a label with the other."""
    if bins.exact:
        return bins
    place = tally.codes(SCORE_BIN).astype(np.intp)
    mass = np.array(
        [
            np.bincount(place, tally.mass * (tally.codes(LABEL) == code), len(bins))
            for code in (0, 1)
        ]
    )
    rarer = int(mass.sum(axis=1).argmin())
    mixed = mass.min(axis=0) > _NOTICEABLE * mass[rarer].sum()
    if not mixed.any():
        return bins
    return bins.parting(scan(source, partial(_scores_of, roles, rarer, bins, mixed)))


def _scores_of(
    roles: ClassifierRoles, label: int, bins: ScoreBins, mixed: Mask, batch: Batch
) -> Distinct:
    scores = roles.scores.ranking(batch)[roles.labels(batch) == label]
    return Distinct.of(scores[mixed[bins.grid.bins(scores)]], _MOST_SCORES)
