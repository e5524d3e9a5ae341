"""A constrained choice among rungs, and what a solution to it is."""

from __future__ import annotations

from collections import deque
from dataclasses import field, replace

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.program import Program, ProgramBuilder
from fairpost.methods.constrain.solver.strata import Ladder, Mixture, Strata
from fairpost.methods.constrain.solver.sublevel import NotConvexError, Sublevel
from fairpost.methods.constrain.solver.terms import Affine, ShareTerm
from fairpost.methods.constrain.solver.unevenness import Unevenness
from fairpost.tables.arrays import Floats


@frozen
class Limit:
    excess: ShareTerm  # must be at most 0
    on_new_rows: bool = True  # whether it takes a margin for sampling error


@frozen
class Problem:
    strata: Strata
    ladders: list[Ladder]
    objective: ShareTerm  # to minimize
    requirements: tuple[Limit, ...]
    tiebreak: ShareTerm | None = None  # to minimize among the policies with the best objective
    confidence: float | None = None
    anchor: float | None = None  # see sublevel.py; None to search for it
    padding: Floats = field(default_factory=lambda: np.zeros(0))  # further margins, row by row
    may_settle: bool = False  # for less than the confidence, where the rows are too few
    unevenness: Unevenness = field(default_factory=Unevenness)
    drift: Floats | None = None  # [slots] how a fitted share changes on new rows, if measured
    held_out: bool = False  # the ladders count each row as decided by a fit that never saw it
    # The last programs of this problem and its variants, most of which differ only in padding.
    _built: deque[tuple[Problem, Program]] = field(default_factory=lambda: deque(maxlen=3))

    @property
    def takes_margins(self) -> bool:
        return bool(self.confidence) and any(limit.on_new_rows for limit in self.requirements)

    def conditions(
        self, term: ShareTerm, level: float = 0.0, near: Floats | None = None
    ) -> Sublevel:
        reference = self.strata.even if near is None else near
        conditions = Sublevel(self.strata, self.anchor or 0.0, reference)
        conditions.require(term, level)
        return conditions

    def program(self, near: Floats | None = None) -> Program:
        """The rows, with a quotient objective made linear around the policy `near`."""
        if near is not None and not terms.convex(self.objective):
            return self._build(near).tightened(self.padding)
        program = next((built for other, built in self._built if self._states_as(other)), None)
        if program is None:
            program = self._build(self.strata.even)
            self._built.append((replace(self, ladders=[], _built=deque()), program))
        return program.tightened(self.padding)

    def _states_as(self, other: Problem) -> bool:
        own, others = ((each.anchor, each.objective, each.requirements) for each in (self, other))
        return self.strata is other.strata and own == others

    def _build(self, near: Floats) -> Program:
        builder = ProgramBuilder(self.strata)
        for owner, requirement in enumerate(self.requirements):
            builder.require(self.conditions(requirement.excess), owner)
        return builder.minimize(self.conditions(self.objective, self.value(near), near))

    def padded(self, margins: Floats) -> Problem:
        """The same problem with these further margins on its first rows."""
        padding = np.zeros(max(len(margins), len(self.padding)))
        padding[: len(margins)] = margins
        padding[: len(self.padding)] += self.padding
        return replace(self, padding=padding)

    def unpadded(self) -> Problem:
        return replace(self, padding=np.zeros(0))

    def loosened(self, index: int, slack: float) -> Problem:
        limits = list(self.requirements)
        limits[index] = replace(
            limits[index], excess=terms.add(limits[index].excess, Affine(-slack))
        )
        return replace(self, requirements=tuple(limits))

    def anchors(self, term: ShareTerm, level: float | None = 0.0) -> float:
        """How many anchors `term <= level` needs: 0, 1, or infinity if no search can solve it.

        An objective has no level, and is tried at the one that even chances give it.
        """
        if level is None:
            level = terms.value(term, self.strata, self.strata.even)
        try:
            return len(self.conditions(term, level).anchored)
        except NotConvexError:
            return np.inf

    def value(self, share: Floats) -> float:
        return terms.value(self.objective, self.strata, share)

    def any_policy(self) -> Problem:
        """The same requirements with nothing to optimize."""
        return replace(self, objective=Affine(), tiebreak=None)


@frozen
class Solution:
    feasible: bool  # if not, the mixture is the one that comes nearest
    exact: bool  # nothing better exists; if not feasible, nothing exists
    mixture: Mixture
    share: Floats  # [slots]
    problem: Problem  # as solved: the anchor fixed, and the confidence turned into padding
    pull: Floats = field(default_factory=lambda: np.zeros(0))  # [slots] the Lagrangian's slope
    guide: Mixture | None = None  # the best on the smooth ladders: see steadying.py
    unpadded: Solution | None = None  # the best mixture with no margin, if this one has any
    confidence: float | None = None  # that the margins aim at
    settled: bool = False  # the margins fall short of it
    growth: float | None = None  # if so, how many times the rows would do, if any would
