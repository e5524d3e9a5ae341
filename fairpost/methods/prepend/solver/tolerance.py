"""epsilon(g): how far a list may stay behind a group's best candidate."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairpost.methods.prepend.solver.contest import Contest
from fairpost.methods.prepend.solver.groups import EVERYONE
from fairpost.methods.prepend.solver.spread import Spread
from fairpost.tables.arrays import Floats

RISK = 0.05  # the chance that the guarantee of `theoretical` fails


class Tolerance(Protocol):
    @property
    def epsilon(self) -> Floats:
        """[groups]"""

    def after(self, group: int, candidate: int) -> "Tolerance":
        """The tolerance once this rule is at the front."""


@dataclass(frozen=True)
class Fixed:
    epsilon: Floats

    def after(self, group: int, candidate: int) -> "Fixed":
        return self


@dataclass(frozen=True)
class Adaptive:
    """A multiple of Bernstein's bound on how far chance can put the best of all pairs ahead.

    epsilon = constant * (sqrt(2 E[d^2] L / n) + b L / 3n), where L = log(|G||H|) and b is the
    usual size of the loss difference d. E[d^2] is the variance of d if neither side is better.
    """

    constant: float
    spread: Spread

    @property
    def epsilon(self) -> Floats:
        contest = self.spread.contest
        variance, usual = self.spread.moments()
        price = contest.log_pairs / contest.by_group.size
        return self.constant * (np.sqrt(2 * variance * price) + usual * price / 3)

    def after(self, group: int, candidate: int) -> "Adaptive":
        return Adaptive(self.constant, self.spread.after(group, candidate))


def theoretical(contest: Contest, largest_loss: float) -> Fixed:
    """The paper's (log(|G||H|) / (gamma n))^(1/3); docs/prepend.md derives the constant."""
    weight = contest.by_group.weight
    gamma = weight[contest.large].min() / weight[EVERYONE]
    price = (contest.log_pairs + np.log(2 / RISK)) / contest.by_group.size
    return Fixed(largest_loss * np.cbrt(2 * price / gamma))
