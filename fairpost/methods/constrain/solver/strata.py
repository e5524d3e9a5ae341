"""What a policy can change, and the statistics that are linear in it.

A stratum is a set of rows that no expression can tell apart except by their decisions: same cell,
groups and label. Every count and most rates are linear in `share`, the share of each stratum's
mass that gets each decision, so that short vector stands for a policy in all that follows.

The first decision takes what the others leave, and has no slot in the vector. With two decisions,
then, the slots are the strata and the share is that decided positive.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.arrays import Floats, Ints

FOLDS = 5


@frozen
class Strata:
    """The size of each stratum. Every mass is positive."""

    mass: Floats  # [strata] sum of weights
    rows: Floats  # [strata] effective number of rows: mass squared over the sum of squared weights
    decisions: int = 2

    def __len__(self) -> int:
        return len(self.mass)

    @property
    def size(self) -> int:
        """The number of slots in a share."""
        return len(self) * (self.decisions - 1)

    @property
    def even(self) -> Floats:
        """The share under which all decisions are equally likely."""
        return np.full(self.size, 1 / self.decisions)

    @cached_property
    def lines(self) -> dict[Statistic, tuple[float, Ints, Floats]]:
        """What `Statistic.line` has found, as many rows of many programs read each statistic."""
        return {}

    def slots(self, strata: Ints) -> Ints:
        """[k * (decisions - 1)] the slots of k strata, one stratum after another."""
        later = self.decisions - 1
        return (strata[:, None] * later + np.arange(later)).ravel()

    def by_slot(self, values: Floats) -> Floats:
        """[slots] from one value for each stratum."""
        return np.repeat(values, self.decisions - 1)

    def chances(self, share: Floats) -> Floats:
        """[decisions, strata] from a share."""
        later = share.reshape(-1, self.decisions - 1).T
        return np.vstack([1 - later.sum(axis=0), later]).clip(0, 1)


def share_of(chances: Floats) -> Floats:
    """[slots] from [decisions, strata]."""
    return chances[1:].T.ravel()


@frozen(eq=False)
class Statistic:
    """sum(numerator * mass) / sum(denominator * mass), where no decision moves the denominator."""

    strata: Ints  # [k] the strata that it reads
    numerator: Floats  # [decisions, k] what a unit of mass adds under each decision
    denominator: Floats | None  # [k]; None for a total
    group: str = ""  # the rows that it describes, in words
    # It estimates a figure that is never negative, though least squares may weigh it below 0.
    taken_as_positive: bool = False
    under: Floats | None = None  # [decisions, k] the rows that the user's rate is a share of
    among: str = "rows"  # those, in words
    rate: str = "the figure"  # its name

    def divisor(self, strata: Strata) -> float:
        if self.denominator is None:
            return 1.0
        return float(self.denominator @ strata.mass[self.strata])

    def line(self, strata: Strata) -> tuple[float, Ints, Floats]:
        """The offset, slots and gains for which value = offset + gains @ share[slots]."""
        if self not in strata.lines:
            mass = strata.mass[self.strata] / self.divisor(strata)
            first = self.numerator[0]
            gains = share_of((self.numerator - first) * mass)
            strata.lines[self] = float(first @ mass), strata.slots(self.strata), gains
        return strata.lines[self]

    def value(self, strata: Strata, share: Floats) -> float:
        offset, slots, gains = self.line(strata)
        return offset + float(gains @ share[slots])


@dataclass(eq=False)
class Ladder:
    """Choices, such as a cell's thresholds, of which a policy takes one or a mixture."""

    strata: Ints  # [k] the slots of the share that the choice affects
    shares: Floats  # [rungs, k] what each rung adds to their share
    costs: Floats  # [rungs] what each rung adds to the objective
    # The same rungs without the rows' noise (smoothing.py). Its slots begin with these.
    smooth: Ladder | None = None

    def __len__(self) -> int:
        return len(self.shares)

    def grow(self, worth: Floats, *, needed: bool) -> None:
        """Add a rung that beats the others, at this worth [k] of each slot, if one can be made.

        It is `needed` while the rungs at hand cannot meet the program.
        """


@frozen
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
        members = list(zip(self.ladder.tolist(), self.rung.tolist(), strict=True))
        slots = [ladders[index].strata for index, _ in members]
        shares = np.concatenate([ladders[index].shares[rung] for index, rung in members])
        weights = np.repeat(self.weight, list(map(len, slots))) * shares
        return np.bincount(np.concatenate(slots), weights, size).astype(np.float64, copy=False)
