"""What `constrain` found, and the further figures that only its report pays for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.fit.goal import Goal, direction
from fairpost.methods.constrain.fit.sweep import SweepPoint
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.methods.constrain.solver.corrections import CorrectionFamily
from fairpost.methods.constrain.solver.family import Optimum
from fairpost.methods.constrain.solver.new_rows import (
    chance_of_holding,
    held_out_share,
    thinnest_groups,
    values_of,
)
from fairpost.methods.constrain.solver.optimize import best_pure
from fairpost.methods.constrain.solver.problem import Solution
from fairpost.methods.constrain.solver.risk import Risk, UncertainRows
from fairpost.metrics.binding import bind
from fairpost.metrics.proxies import Proxy
from fairpost.pipeline.fitting import Fit
from fairpost.tables.arrays import Floats
from fairpost.tables.features import Feature

_CLOSE = 0.02  # bounds on a chance leave nothing for a bootstrap to find


@frozen(kw_only=True)
class ConstrainFit(Fit):
    goal: Goal
    counted: ScoreTally
    optimum: Optimum
    share: Floats  # [strata] decided positive by the policy or, with none, by the optimum
    sweep: Sequence[SweepPoint]
    unguarded: Solution | None  # with blind spots: the best mixture, were they passed over
    features: Sequence[Feature]
    aim: float | None  # the chance with which the requirements were to hold on new rows
    solution: Solution | None = None  # the policy's own, which may have given up the lottery
    proxies: Sequence[Proxy] = ()
    bent: bool = False  # there is no policy, since a handful of rows would steer it
    broken: Sequence[int] = ()  # there is no policy, since the draws break these requirements

    @cached_property
    def held_out(self) -> Floats:
        """[strata] the share to expect on new rows."""
        return held_out_share(self.optimum)

    @cached_property
    def risk(self) -> Risk | None:
        """That of the policy or, with none, of the optimum; None if no rate is limited."""
        solution = self.solution or self.optimum.chosen
        if (uncertain := UncertainRows.of(solution.problem)) is None:
            return None
        if not self.policy:
            return Risk.of(uncertain, self.optimum.mixed.unpadded or solution)
        # New rows have draws of their own, so a lottery is judged by its chances.
        if self.optimum.on_a_sample:
            solution = replace(solution, share=self.share)
        is_raw = solution.settled and not solution.guide
        if self.optimum.problem.takes_margins and not is_raw:
            return Risk.of(uncertain, solution)
        return Risk(uncertain, solution, self.held_out - self.optimum.chosen.share)

    @property
    def confident(self) -> bool:
        """Whether the requirements hold together on new rows with the chance that was aimed at."""
        problem = self.optimum.problem
        if problem.confidence is None or self.optimum.chosen.settled:
            return False
        return self.risk is None or self.risk.within(problem.confidence)

    @cached_property
    def unpadded(self) -> Solution:
        """The optimum with no margin."""
        if (exact := self.optimum.chosen.unpadded) is None:
            return self.optimum.chosen
        found = exact if self.optimum.lottery else best_pure(exact)
        return found if found.feasible else self.optimum.chosen

    def chance(self, index: int) -> float:
        """The chance that a stated requirement holds in the population that the rows sample."""
        counted, requirement = self.counted, self.goal.stated[index]

        def excess(mass: Floats) -> Floats:
            if self.unguarded:
                # The solver's own term already takes the missing labels at their worst.
                term = self.optimum.problem.requirements[index].excess
                return values_of(term, counted.strata, mass)
            values: Floats = bind(requirement.difference, counted.chances.even).values(mass)[0]
            return np.abs(values) if requirement.sign == "==" else direction(requirement) * values

        if not (self.risk and (own := self.risk.owned_by(index)).any()):
            return chance_of_holding(excess, counted.strata, counted.masses(self.held_out), 1.0)
        least, most = self.risk.chance_bounds(index)
        if most - least < _CLOSE:
            return least
        share = self.risk.solution.share + self.risk.drift
        repeats = self.risk.uncertain.influence.repeats(share)[own].max()
        chance = chance_of_holding(excess, counted.strata, counted.masses(share), repeats)
        return min(max(chance, least), most)

    def thinnest(self, index: int) -> list[tuple[str, int]]:
        """The groups that a requirement compares, with their rows, fewest first."""
        return thinnest_groups(self.optimum.problem.requirements[index].excess, self.counted.strata)

    @property
    def bounded(self) -> bool:
        """Whether --max-shift rules out a lottery."""
        family = self.optimum.family
        return isinstance(family, CorrectionFamily) and family.sample.max_shift is not None

    @cached_property
    def lottery_free(self) -> Solution:
        return best_pure(self.optimum.mixed) if self.optimum.lottery else self.optimum.chosen

    def objective(self, share: Floats) -> float | None:
        return self.counted.value(self.goal.objective, share)
