"""What a policy may be made of, and the best policy of that make."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver.columns.pool import Pool
from fairpost.methods.constrain.solver.optimize import NODES, best_mixture, best_pure
from fairpost.methods.constrain.solver.problem import Problem, Solution
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.strata import Ladder, Mixture
from fairpost.policies.kinds.action_bands import ActionBands
from fairpost.policies.kinds.bands import Bands
from fairpost.policies.kinds.corrections import Corrections
from fairpost.policies.kinds.points import Points
from fairpost.tables.arrays import Floats, Ints


@frozen
class Realized:
    rules: Bands | Corrections | ActionBands | Points
    share: Floats  # [slots] of the real decisions
    solution: Solution | None = None  # that the rules were made from


@frozen
class Choices:
    ladders: list[Ladder]
    # [decisions - 1, units] of each decision but the first; [units] will do for two.
    chances: Callable[[Mixture], Floats]
    realize: Callable[[Mixture, Program], Realized]  # on the real rows, to meet the program
    held_out: bool = False  # see Problem


class Family(Protocol):
    """A kind of rules, fitted to units: a tally's entries, or a sample's rows."""

    attempts: int  # at making the real decisions meet the requirements
    repairs: bool  # it moves its cut-offs to suit the draws
    exact: bool  # its choices are all the policies of their kind
    freedom: int  # about how many numbers it fits to the rows' noise; 0 if its ladders are smooth
    coverage: float  # the share of the file's rows that are in its units
    stratum: Ints  # [units]
    mass: Floats  # [units]

    def folds(self) -> Iterator[Floats]:
        """For each fold, the mass [units] that lies in it."""

    def choices(self, problem: Problem, mass: Floats) -> Choices:
        """The rungs to choose from, were the units to have this mass."""


@frozen
class Optimum:
    family: Family
    choices: Choices
    problem: Problem  # as asked, with the choices' ladders
    mixed: Solution  # the best with a lottery
    chosen: Solution  # that, or the best without one
    lottery: bool

    @classmethod
    def of(cls, family: Family, problem: Problem, *, lottery: bool) -> Optimum:
        choices = family.choices(problem, family.mass)
        problem = replace(problem, ladders=choices.ladders, held_out=choices.held_out)
        mixed = best_mixture(problem)
        return cls(family, choices, problem, mixed, mixed if lottery else best_pure(mixed), lottery)

    def remixed(self) -> Optimum:
        """With the best mixture of all the rungs, where a search for single rules has made more."""
        if not isinstance(self.problem.ladders[0], Pool):
            return self
        again = best_mixture(self.mixed.problem, self.mixed.mixture)
        return replace(self, mixed=replace(self.mixed, mixture=again.mixture, share=again.share))

    @property
    def on_a_sample(self) -> bool:
        """Whether the shares are a sample's, and the rules are yet to be tuned to all rows."""
        return self.family.repairs and self.family.coverage < 1

    def solve(self, problem: Problem, nodes: int = NODES) -> Solution:
        """Another problem over ladders like these, with a lottery only if this one may hold one."""
        mixed = best_mixture(problem)
        return mixed if self.lottery else best_pure(mixed, nodes)
