"""What a policy may be made of, and fitting one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fairpost.methods.constrain.solver.problem import (
    NODES,
    Problem,
    Solution,
    best_mixture,
    best_pure,
    longest_sum,
)
from fairpost.methods.constrain.solver.program import NONE, Program
from fairpost.methods.constrain.solver.strata import Ladder, Mixture, Strata
from fairpost.methods.constrain.survey import FOLDS
from fairpost.policies.kinds.bands import Bands
from fairpost.policies.kinds.corrections import Corrections
from fairpost.tables.arrays import Floats, Ints

_UNLUCKY = 0.005
_NEAR = 0.02  # of the objective may be given up to do without a lottery that will not settle
_TRACE = 1e-6  # of a wholly held-out stratum stays in the fit, so that its rates are defined


@dataclass(frozen=True)
class Realized:
    rules: Bands | Corrections
    share: Floats  # [strata] of the real decisions


@dataclass(frozen=True)
class Choices:
    ladders: list[Ladder]
    chances: Callable[[Mixture], Floats]  # [units] of a positive decision
    realize: Callable[
        [Mixture, Program], Realized
    ]  # on the real rows, meeting the program if it can


class Family(Protocol):
    """Its units are a tally's entries, or a sample's rows."""

    attempts: int  # at making the real decisions meet the requirements
    settles: bool  # it moves its cut-offs to suit the draws
    exact: bool  # its choices are all the policies of their kind
    coverage: float  # the share of the file's rows that are in its units
    stratum: Ints  # [units]
    mass: Floats  # [units]

    def held_out(self) -> Iterator[Floats]:
        """For each fold, the mass [units] that lies in it."""

    def choices(self, problem: Problem, mass: Floats) -> Choices:
        """Fitted to units of this mass."""


@dataclass(frozen=True)
class Fit:
    family: Family
    choices: Choices
    problem: Problem  # as asked, with the choices' ladders
    mixed: Solution  # the best with a lottery
    chosen: Solution  # that, or the best without one
    lottery: bool

    @classmethod
    def of(cls, family: Family, problem: Problem, *, lottery: bool) -> Fit:
        choices = family.choices(problem, family.mass)
        problem = replace(problem, ladders=choices.ladders)
        mixed = best_mixture(problem)
        return cls(family, choices, problem, mixed, mixed if lottery else best_pure(mixed), lottery)

    def solve(self, problem: Problem, nodes: int = NODES) -> Solution:
        """Another problem over ladders like these, with a lottery only if this fit may hold one."""
        mixed = best_mixture(problem)
        return mixed if self.lottery else best_pure(mixed, nodes)

    def realize(self) -> tuple[Realized, list[int]]:
        """Rules whose real decisions meet the requirements, or else which of them stay broken."""
        solution = self.chosen
        program = replace(solution.problem.any_policy(), padding=np.zeros(0)).program()
        steps = (np.abs(program.gains) / solution.problem.strata.rows).max(axis=1)
        for attempt in range(1, self.family.attempts + 1):
            realized = self.choices.realize(solution.mixture, program)
            rows = program.evaluate(realized.share)[0]
            broken = program.broken(rows)
            if not broken.size or attempt == self.family.attempts:
                break
            # Aim further inside: by half a row's worth and, with no cut-offs to move, by the miss.
            more = np.isin(program.owner, program.owner[broken]) * steps / 2
            if not self.family.settles:
                planned = solution.problem.program().evaluate(solution.share)[0]
                more[broken] += rows[broken] - np.minimum(planned[broken], 0)
            more = np.trim_zeros(more * (program.owner != NONE), "b")
            padding = longest_sum(solution.problem.padding, more)
            solution = self.solve(replace(solution.problem, padding=padding))
            if not solution.feasible:
                break
        # In a small file the draws can cost more than the lottery gains.
        optimum, value = self.problem.value(self.mixed.share), self.problem.value(realized.share)
        unlucky = self.family.settles and value - optimum > _UNLUCKY * max(1, abs(optimum))
        if self.lottery and (broken.size or unlucky):
            pure = best_pure(self.mixed)
            if (
                self._near(pure)
                if broken.size
                else pure.feasible and self.problem.value(pure.share) < value
            ):
                return replace(self, chosen=pure, lottery=False).realize()
        return realized, sorted(set(program.owner[broken].tolist()))

    def _near(self, solution: Solution) -> bool:
        optimum, value = (self.problem.value(each.share) for each in (self.mixed, solution))
        return solution.feasible and value - optimum <= _NEAR * max(1, abs(optimum))

    def held_out(self) -> Floats:
        """[strata] the share when each fold is decided by the same fit on the other folds."""
        family, strata = self.family, self.problem.strata
        whole = np.bincount(family.stratum, family.mass, len(strata))
        positive, counted = np.zeros(len(strata)), whole > 0
        for held in family.held_out():
            mass = family.mass - held
            mass += _TRACE * held * (np.bincount(family.stratum, mass) == 0)[family.stratum]
            kept = np.full(len(strata), 1 - 1 / FOLDS)
            np.divide(
                np.bincount(family.stratum, mass, len(strata)), whole, out=kept, where=counted
            )
            # Masses keep their total, so that a limit on a count means the same.
            fewer = Strata(
                strata.mass * kept * whole.sum() / mass.sum(), np.maximum(strata.rows * kept, 1)
            )
            problem = replace(self.problem, strata=fewer, anchor=self.mixed.problem.anchor)
            choices = family.choices(problem, mass)
            solution = self.solve(replace(problem, ladders=choices.ladders), NODES // FOLDS)
            decided = held * choices.chances(solution.mixture)
            positive += np.bincount(family.stratum, decided, len(strata))
        share = np.divide(positive, whole, out=self.chosen.share.copy(), where=counted)
        # Rows outside a training sample are as good as held out already.
        return family.coverage * share + (1 - family.coverage) * self.chosen.share
