"""From the pieces of rows that a shared axis holds to the groups' own sums (tables/shares.py).

With flags, a group's sum of x is Σ flag · x. With probabilities p, it is estimated in two ways:

    weighted         Σ p x
    least squares    diag(Σ p) (Σ p pᵀ)⁻¹ Σ p x

The second is each group's size times its coefficient in the regression of x on p. It is unbiased
if p tells nothing of x beyond the group, and the first if the group tells nothing of x beyond p.
See Elzayn and others, "Estimating and Implementing Conventional Fairness Metrics With
Probabilistic Protected Features", 2024. Each is a fixed mixture of the groups' pieces.
"""

from __future__ import annotations

import numpy as np

from fairpost.errors import listing
from fairpost.frozen import frozen
from fairpost.metrics.membership import Scope
from fairpost.metrics.tally import Tally
from fairpost.names import canonical
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.categories import Categories
from fairpost.tables.shares import NO_FLAG, PIECE, REST, GroupColumns

# The least share of the variance of any contrast of groups that the probabilities must explain.
_LEAST_EXPLAINED = 1e-3


@frozen(eq=False)
class Pieces:
    """How to read one shared axis of a finished tally."""

    grouping: GroupColumns
    is_group: Mask  # [levels], true also for the level of empty cells
    scale: Floats  # [levels]: what turns a level's pieces into whole rows
    mixture: Floats | None = None  # [levels, levels]: least squares' weight of a piece in a group
    fault: str = ""  # why there is no such estimate

    @classmethod
    def of(cls, grouping: GroupColumns, tally: Tally) -> Pieces:
        axis = canonical(grouping.name)
        levels = tally.axes[axis].levels
        is_group = np.array([level not in (REST, NO_FLAG) for level in levels], bool)
        scale = is_group * np.array([1 / PIECE if level else 1.0 for level in levels])
        if grouping.kind == "flags" or not (is_group & (scale > 1)).any():
            return cls(grouping, is_group, scale)
        level = Categories(np.arange(len(grouping.values)), grouping.values).lookup(levels)
        sizes = tally.grams[axis].sum(axis=1)
        is_group[level[sizes == 0]] = False
        level, gram = level[sizes > 0], tally.grams[axis][np.ix_(sizes > 0, sizes > 0)]
        sizes = sizes[sizes > 0]
        explained, contrasts = np.linalg.eigh(gram / np.sqrt(np.outer(sizes, sizes)))
        if (weak := explained < _LEAST_EXPLAINED).any():
            blame = (contrasts[:, weak] ** 2).sum(axis=1)
            alike = [levels[code] for code in level[blame > 0.01].tolist()]
            fault = (
                f"the probabilities of {grouping.name} cannot tell {listing(alike)} apart: they "
                "hardly vary from row to row, or only in step"
            )
            return cls(grouping, is_group, scale, fault=fault)
        mixture = np.diag(scale * is_group)
        mixture[np.ix_(level, level)] = np.linalg.solve(gram, np.diag(sizes)) / PIECE
        return cls(grouping, is_group, scale, mixture)

    @property
    def probable(self) -> bool:
        return self.grouping.kind == "probabilities"

    def per_row(self, tally: Tally) -> float:
        """How many pieces a row is in on average, the rest included."""
        if self.probable:
            return 1.0 + len(self.grouping.values)
        flagged = (self.scale > 1)[tally.codes(canonical(self.grouping.name))]
        return 1 + float(tally.rows[flagged].sum() / PIECE / max(tally.rows.sum(), 1))

    def weighted(self, scope: Scope, level: Ints) -> Scope:
        """Whole rows from a scope over pieces, whose levels [entries] are given."""
        scope = scope.where(self.is_group[level])
        return scope.reweighted(scope.weights * self.scale[level[scope.entries]])

    def least_squares(self, scope: Scope, level: Ints, alike: Ints) -> Scope:
        """As `weighted`. `alike` [entries] is the same for entries that differ only in level."""
        if self.mixture is None:
            return self.weighted(scope, level)
        width = len(self.mixture)
        entry = np.full((alike.max(initial=0) + 1, width), -1)
        entry[alike, level] = np.arange(len(level))
        entries = entry[alike[scope.entries]]  # [triples, levels]
        weights = scope.weights[:, None] * self.mixture.T[level[scope.entries]]
        kept = (entries >= 0) & (weights != 0)
        slots = (entries * len(scope) + scope.parts[:, None])[kept]
        slots, place = np.unique(slots, return_inverse=True)
        entries, parts = np.divmod(slots, max(len(scope), 1))
        summed = np.bincount(place, weights[kept], len(slots)).astype(float)
        return Scope(entries, parts, summed, scope.size, scope.names)
