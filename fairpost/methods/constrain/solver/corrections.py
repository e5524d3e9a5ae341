"""Policies made of corrections to the score, trained on a sample of the --feature columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np

from fairpost.methods.constrain.solver.family import Choices, Realized
from fairpost.methods.constrain.solver.lagrangian import (
    Iterates,
    TrainingRows,
    ladder_of,
    train,
    uncorrected,
)
from fairpost.methods.constrain.solver.optimize import best_mixture, best_pure
from fairpost.methods.constrain.solver.problem import Problem
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.strata import FOLDS, Mixture
from fairpost.policies.kinds.corrections import Corrections, Member
from fairpost.tables.arrays import Floats, Ints

_EVERY = 10  # one iterate in so many is also counted on all the rows of a large file
_FAR = 1e30  # a cut that no standardized score reaches


@dataclass
class CorrectionFamily:
    rules: Corrections  # with no members yet
    sample: TrainingRows
    fold: Ints  # [sample rows]
    coverage: float
    count_rungs: Callable[[Iterates], Floats]  # a pass: `Iterates.positive` on all the rows
    count_decided: Callable[[Corrections], Floats]  # a pass: the share [strata] decided positive

    attempts = 12
    repairs = False
    exact = False

    def __post_init__(self) -> None:
        self.stratum, self.mass = self.sample.stratum, self.sample.mass

    def folds(self) -> Iterator[Floats]:
        return (self.mass * (self.fold == each) for each in range(FOLDS))

    def choices(self, problem: Problem, mass: Floats) -> Choices:
        sample, size = replace(self.sample, mass=mass), len(problem.strata)
        iterates = _train(problem, sample)
        ladder = ladder_of(iterates.positive(sample, size))
        if self.coverage < 1 and mass is self.mass:
            # The mixing is done on all the rows, among the iterates that the sample favours.
            mixed = best_mixture(replace(problem, ladders=[ladder]))
            favoured = iterates.iterate[
                np.append(mixed.mixture.rung, best_pure(mixed).mixture.rung)
            ]
            iterates = iterates.only(np.union1d(favoured, range(0, len(iterates.weights), _EVERY)))
            ladder = ladder_of(self.count_rungs(iterates))
        return Choices(
            [ladder], partial(iterates.chances, sample), partial(self._realize, iterates)
        )

    def _realize(self, iterates: Iterates, mixture: Mixture, program: Program) -> Realized:
        members = tuple(
            Member(
                round(float(share), 9),
                float(np.clip(iterates.cut[rung], -_FAR, _FAR)),
                tuple(iterates.weights[iterates.iterate[rung]].tolist()),
            )
            for rung, share in zip(mixture.rung, mixture.weight, strict=True)
        )
        rules = msgspec.structs.replace(self.rules, members=members)
        return Realized(rules, self.count_decided(rules))


def _train(problem: Problem, sample: TrainingRows) -> Iterates:
    """The game starts from the threshold that is best for the objective alone."""
    plain = uncorrected(sample)
    ladder = ladder_of(plain.positive(sample, len(problem.strata)))
    problem = replace(problem, ladders=[ladder], tiebreak=None)
    alone = best_mixture(replace(problem, requirements=(), confidence=None))
    start = np.clip(plain.cut[alone.mixture.centres()[0]], *np.quantile(sample.score, [0.05, 0.95]))
    # On the score alone the solution is poor, but it sets the margins and a quotient's level.
    guide = best_mixture(problem)
    usable = guide.feasible and not np.isnan(problem.value(guide.share))
    return train(guide.problem.program(guide.share if usable else None), sample, float(start))


def mean_and_scale(scores: Floats, weights: Floats) -> tuple[float, float]:
    """Both are rounded, so that the order in which rows were added up leaves no trace."""
    scores = scores.astype(np.float32).astype(np.float64)
    mean = np.average(scores, weights=weights)
    scale = np.average((scores - mean) ** 2, weights=weights) ** 0.5
    return float(f"{mean:.7g}"), float(f"{scale:.7g}") or 1.0
