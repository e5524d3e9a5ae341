"""The median score, at which `--impact` cuts rows that have no decisions."""

from functools import partial

from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.quantiles import ROUNDING, quantiles
from fairpost.tables.roles import ScoredRoles
from fairpost.tables.source import Source

# The second is past any rounding, so it finds the upper of two middle values.
_MIDDLES = (0.5, 0.5 + 3 * ROUNDING)


def median_score(source: Source, roles: ScoredRoles) -> float:
    """With weights, this is the median of the rows written that many times."""
    middles = quantiles(source, partial(_scores, roles), _MIDDLES)
    return float(middles.mean()) if len(middles) else 0.0


def _scores(roles: ScoredRoles, batch: Batch) -> tuple[Floats, Floats | None]:
    return roles.scores.raw(batch), roles.weights(batch)
