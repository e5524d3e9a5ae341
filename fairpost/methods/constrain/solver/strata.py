"""What a two-class policy can change, and the statistics that are linear in it.

A stratum is a set of rows that no expression can tell apart except by their decisions: same cell,
groups and label. Every count and most rates are linear in `share`, the share of each stratum's
mass that is decided positive, so that short vector stands for a policy in all that follows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairpost.tables.arrays import Floats, Ints

FOLDS = 5


@dataclass(frozen=True)
class Strata:
    """The size of each stratum. Every mass is positive."""

    mass: Floats  # [strata] sum of weights
    rows: Floats  # [strata] effective number of rows: mass squared over the sum of squared weights

    def __len__(self) -> int:
        return len(self.mass)


@dataclass(frozen=True, eq=False)
class Statistic:
    """sum(numerator * mass) / sum(denominator * mass), where no decision moves the denominator."""

    strata: Ints  # [k] the strata that it reads
    numerator: Floats  # [2, k] what a unit of mass adds when decided negative, and positive
    denominator: Floats | None  # [k]; None for a total
    group: str = ""  # the rows that it describes, in words

    def divisor(self, strata: Strata) -> float:
        if self.denominator is None:
            return 1.0
        return float(self.denominator @ strata.mass[self.strata])

    def line(self, strata: Strata) -> tuple[float, Floats]:
        """The offset and the gains [k] for which value = offset + gains @ share[self.strata]."""
        mass = strata.mass[self.strata] / self.divisor(strata)
        negative, positive = self.numerator
        return float(negative @ mass), (positive - negative) * mass

    def value(self, strata: Strata, share: Floats) -> float:
        offset, gains = self.line(strata)
        return offset + float(gains @ share[self.strata])


@dataclass(frozen=True)
class Ladder:
    """Choices, such as a cell's thresholds, of which a policy takes one or a mixture."""

    strata: Ints  # [k] the strata that the choice affects
    shares: Floats  # [rungs, k] what each rung adds to their share
    costs: Floats  # [rungs] what each rung adds to the objective

    def __len__(self) -> int:
        return len(self.shares)


@dataclass(frozen=True)
class Mixture:
    """Weights on rungs, sorted by ladder and rung. Those of one ladder sum to 1."""

    ladder: Ints  # [members]
    rung: Ints  # [members]
    weight: Floats  # [members]

    @classmethod
    def pure(cls, rungs: Ints) -> Mixture:
        return cls(np.arange(len(rungs)), rungs, np.ones(len(rungs)))

    def of(self, ladder: int) -> tuple[Ints, Floats]:
        """The rungs of one ladder, and their weights."""
        start, stop = np.searchsorted(self.ladder, [ladder, ladder + 1])
        return self.rung[start:stop], self.weight[start:stop]

    def centres(self) -> Ints:
        """The rung at or just before each ladder's mean."""
        return (np.bincount(self.ladder, self.weight * self.rung) + 1e-9).astype(np.intp)

    def share(self, ladders: list[Ladder], size: int) -> Floats:
        share = np.zeros(size)
        for index, rung, weight in zip(self.ladder, self.rung, self.weight, strict=True):
            share[ladders[index].strata] += weight * ladders[index].shares[rung]
        return share
