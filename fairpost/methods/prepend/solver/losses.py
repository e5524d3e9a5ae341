"""What the rows say about each candidate on each group.

Mean losses are exact: they come from sums over every row. How widely the difference of two
losses spreads comes from a bounded sample, which in a small file is every row too.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.prepend.solver.groups import EVERYONE, OverlappingGroups
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.features import MIN_ROWS

_EVIDENCE = 5.0  # the log of the likelihood ratio that refutes a model, beyond the search's price
ROUNDING = 1e-11  # losses closer than this share of their size are equal


@frozen
class LossSums:
    """Sums over the rows of each cell, or of each group."""

    table: Floats  # [3 + candidates, n]: the rows, weights, squared weights, then losses

    @property
    def rows(self) -> Floats:
        return self.table[0, :]

    @property
    def weight(self) -> Floats:
        return self.table[1, :]

    @property
    def loss(self) -> Floats:
        """Weighted losses: [candidates, n]."""
        return self.table[3:]

    @cached_property
    def size(self) -> Floats:
        """Kish's effective number of rows, at least 1."""
        return np.maximum(divide(self.weight**2, self.table[2]), 1)


@frozen
class SampledRows:
    """Rows of the sample, each with its cell and every candidate's loss."""

    cell: Ints  # [rows]
    weight: Floats  # [rows]
    loss: Floats  # [candidates, rows], unweighted
    design_effect: float = 1.0  # by which people with several rows multiply a variance

    def take(self, kept: Mask) -> "SampledRows":
        loss = self.loss.compress(kept, axis=1)
        return SampledRows(self.cell[kept], self.weight[kept], loss, self.design_effect)

    def terms(self) -> Floats:
        """What each row adds to `LossSums.table`."""
        weight, squares = self.weight, self.design_effect * self.weight**2
        terms = np.vstack([np.ones_like(weight), weight, squares, self.loss])
        terms[3:] *= weight
        return terms


@frozen
class GroupLosses:
    """Every candidate's loss on every group: all that a fit knows of the rows."""

    groups: OverlappingGroups
    by_cell: LossSums
    by_group: LossSums
    sample: SampledRows
    own: int | None = None  # the candidate that is the user's one model
    grain: float = 0.0  # the multiple of L / n that the likelihood ratio allows; see tolerance.py

    @classmethod
    def of(cls, groups: OverlappingGroups, by_cell: LossSums, sample: SampledRows) -> "GroupLosses":
        return cls(groups, by_cell, LossSums(groups.total(by_cell.table)), sample)

    def without(self, held: Mask) -> "GroupLosses":
        """The losses as they would be had the `held` rows of the sample never been seen."""
        terms, cell = self.sample.take(held).terms(), self.sample.cell[held]
        by_cell = self.by_cell.table.copy()
        for total, term in zip(by_cell, terms, strict=True):
            np.subtract.at(total, cell, term)
        by_group = self.by_group.table - self.groups.total(terms, cell)
        rest = self.sample.take(~held)
        return replace(self, by_cell=LossSums(by_cell), by_group=LossSums(by_group), sample=rest)

    @cached_property
    def mean_loss(self) -> Floats:
        """loss(h | g): [candidates, groups]."""
        return divide(self.by_group.loss, self.by_group.weight)

    @cached_property
    def best(self) -> Ints:
        """Each group's best candidate, the earliest of equals: [groups]."""
        least = self.mean_loss.min(axis=0)
        return np.argmax(self.mean_loss <= least + ROUNDING * np.abs(least), axis=0)

    @cached_property
    def least_loss(self) -> Floats:
        """The loss of each group's best candidate: [groups]."""
        return self.mean_loss[self.best, np.arange(self.groups.count)]

    @cached_property
    def start(self) -> int:
        """The best candidate overall, or the user's one model unless that is beaten beyond luck."""
        best, own, sample = int(self.best[EVERYONE]), self.own, self.sample
        if own is None or own == best:
            return best
        size = np.abs(sample.loss[own] - sample.loss[best])
        first, second = (np.array([sample.weight @ x]) for x in (size, size * size))
        luck = self.refuting(
            divide(second, sample.weight.sum(keepdims=True)), divide(second, first)
        )
        gain = self.mean_loss[own, EVERYONE] - self.least_loss[EVERYONE]
        return best if gain > luck[EVERYONE] else own

    def luck(self, variance: Floats, usual: Floats) -> Floats:
        """How far ahead chance can put a group's best candidate (see tolerance.py): [groups]."""
        price = self.log_pairs / self.by_group.size
        return np.maximum(np.sqrt(2 * variance * price) + usual * price / 3, self._ratio_bound)

    def refuting(self, variance: Floats, usual: Floats) -> Floats:
        """The gain that shows the user's model to be wrong on a group: [groups]."""
        return self._ratio_bound if self.grain else self.luck(variance, usual)

    @cached_property
    def _ratio_bound(self) -> Floats:
        return self.grain * (self.log_pairs + _EVIDENCE) / self.by_group.size

    @cached_property
    def rounding(self) -> Floats:
        """[groups]: a running sum carries the rounding of the largest loss that it has held."""
        return ROUNDING * self.mean_loss[np.unique(self.best)].max(axis=0)

    @cached_property
    def large(self) -> Mask:
        """The groups that still have enough rows once some are held out: [groups]."""
        return self.by_group.rows >= MIN_ROWS

    @property
    def log_pairs(self) -> float:
        """log(|G||H|), the price of searching every pair of group and candidate."""
        return float(np.log(max(self.mean_loss.size, 2)))


def divide(numerator: Floats, denominator: Floats) -> Floats:
    """A mean that is 0 where nothing stands under it."""
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)
