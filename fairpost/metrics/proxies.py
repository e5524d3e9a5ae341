"""How well features predict a group, for which they can then stand in.

For each of a column's largest groups, a ridge regression of membership on the features is fitted
on half of the rows, and its auc is taken on the other half.
"""

from collections.abc import Sequence

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.catalogue import auc_of_rows
from fairpost.metrics.tally import Tally
from fairpost.names import canonical
from fairpost.tables.arrays import Floats, Mask
from fairpost.tables.categories import Categories

_MOST_GROUPS = 8
_FEWEST_ROWS = 20


@frozen
class Proxy:
    """The value of a group column that the features predict best."""

    column: str
    value: str
    auc: float  # of all the features together
    feature: str  # the one that predicts it best alone
    feature_auc: float


def strongest_proxy(
    points: Floats, features: Sequence[str], column: str, values: Categories
) -> Proxy | None:
    """`points` is [rows, features]. There is no proxy where no group is large enough to tell."""
    members = {
        same[0].strip(): values.lookup(same[:1]) == 0
        for same in Tally.of({column: values}, len(points)).spellings(column)
        if canonical(same[0])
    }
    sized = [v for v, m in members.items() if _FEWEST_ROWS <= m.sum() <= len(m) - _FEWEST_ROWS]
    largest = sorted(sized, key=lambda value: -members[value].sum())[:_MOST_GROUPS]
    if not largest:
        return None
    together = {value: _held_out_auc(points, members[value]) for value in largest}
    value = max(largest, key=together.__getitem__)
    alone = [abs(_auc(feature, members[value]) - 0.5) + 0.5 for feature in points.T]
    best = int(np.argmax(alone))
    return Proxy(column, value, together[value], features[best], alone[best])


def _held_out_auc(points: Floats, member: Mask) -> float:
    # Alternate rows, since equal rows lie together in a sample and would all fall on one side.
    fitted = np.arange(len(points)) % 2 == 0
    centred = points[fitted] - points[fitted].mean(axis=0)
    ridge = np.eye(points.shape[1])
    weights = np.linalg.solve(centred.T @ centred + ridge, centred.T @ member[fitted])
    return _auc(points[~fitted] @ weights, member[~fitted])


def _auc(scores: Floats, member: Mask) -> float:
    return auc_of_rows(scores, member, ~member) if member.any() and not member.all() else 0.5
