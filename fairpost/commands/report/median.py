"""The exact median score in bounded memory: narrow it down to a bin, then look inside."""

from functools import partial

import numpy as np

from fairpost.metrics.tally import Tally
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.grid import Distinct, Grid
from fairpost.tables.roles import ScoredRoles
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

_BINS = 1 << 12


def median_score(source: Source, roles: ScoredRoles) -> float:
    """Three passes. With weights, the median of the rows written that many times."""
    grid = scan(source, partial(_distinct, roles)).grid()
    masses = np.cumsum(scan(source, partial(_masses, roles, grid)))
    if not masses[-1]:
        return 0.0
    first, last = _middle(masses, masses[-1] / 2)
    inside = scan(source, partial(_inside, roles, grid, first, last)).normalized()
    below = masses[first - 1] if first else 0
    scores = np.array(inside.axes["score"].levels)[inside.codes("score")]
    return float(scores[_middle(below + np.cumsum(inside.mass), masses[-1] / 2)].mean())


def _middle(cumulative: Floats, half: float) -> list[int]:
    """The places of the lower and the upper middle value."""
    ends = (half * (1 - 1e-12), half * (1 + 1e-12))
    return np.searchsorted(cumulative, ends).clip(max=len(cumulative) - 1).tolist()


def _distinct(roles: ScoredRoles, batch: Batch) -> Distinct:
    return Distinct.of(roles.scores.raw(batch), _BINS)


def _masses(roles: ScoredRoles, grid: Grid, batch: Batch) -> Floats:
    return np.bincount(grid.bins(roles.scores.raw(batch)), roles.weights(batch), len(grid)) * 1.0


def _inside(roles: ScoredRoles, grid: Grid, first: int, last: int, batch: Batch) -> Tally:
    scores, weights = roles.scores.raw(batch), roles.weights(batch)
    bins = grid.bins(scores)
    rows = (bins >= first) & (bins <= last)
    values, codes = np.unique(scores[rows], return_inverse=True)
    axes = {"score": Categories(codes, values.tolist())}
    return Tally.of(axes, len(codes), weights=None if weights is None else weights[rows])
