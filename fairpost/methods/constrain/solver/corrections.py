"""Policies made of corrections to the score, trained on a sample of the --feature columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np

from fairpost.methods.constrain.solver.cross_fitting import cross_fitted
from fairpost.methods.constrain.solver.evolution import evolve
from fairpost.methods.constrain.solver.family import Choices, Realized
from fairpost.methods.constrain.solver.iterates import (
    Iterates,
    TrainingRows,
    ladder_of,
    uncorrected,
)
from fairpost.methods.constrain.solver.lagrangian import GAMES, train
from fairpost.methods.constrain.solver.optimize import best_mixture
from fairpost.methods.constrain.solver.problem import Problem, Solution
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.strata import FOLDS, Mixture
from fairpost.policies.kinds.corrections import Corrections, Member
from fairpost.tables.arrays import Floats, Ints

_FAR = 1e30  # a cut that no score reaches
_COARSE = np.linspace(-0.3, 0.3, 41)  # cuts around an iterate's own, in spreads of the score
_FINE = 0.01 * np.sinh(np.linspace(-4, 4, 201))
# Of the best correction. Other rows, a margin or another limit call for a little more or less.
_MULTIPLES = 1 + np.array([0, *np.outer([0.015, 0.04, 0.08, 0.15, 0.3, 0.6], [1, -1]).ravel()])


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
        self.freedom = len(self.sample.inputs) if self.coverage < 1 else 0

    def folds(self) -> Iterator[Floats]:
        return (self.mass * (self.fold == each) for each in range(FOLDS))

    def choices(self, problem: Problem, mass: Floats) -> Choices:
        sample, size = replace(self.sample, mass=mass), len(problem.strata)
        plain = uncorrected(sample, size)
        if problem.takes_margins and not self.freedom:
            play = partial(_play, problem, plain=plain)
            iterates, ladder = cross_fitted(sample, self.fold, plain, play, size)
            chances, realize = partial(iterates.chances, sample), partial(self._realize, iterates)
            return Choices([ladder], chances, realize, held_out=True)
        played = _play(problem, sample, plain)
        iterates = Iterates.joined([plain, Iterates.around(sample, played, _COARSE)])
        positive = iterates.positive(sample, size)
        mixed = best_mixture(replace(problem, ladders=[ladder_of(positive)]))
        members = iterates.models(mixed.mixture.rung[mixed.mixture.rung >= len(plain.cut)])
        best = evolve(_program(mixed), sample, played, size)
        found = Iterates.around(sample, np.vstack([_multiples(sample, best), members]), _FINE)
        if self.coverage < 1 and mass is self.mass:
            # The choice is made on all the rows, among the iterates that the sample favours.
            last = Iterates.around(sample, played[-len(GAMES) :], _COARSE)
            iterates = Iterates.joined([plain, found, last])
            positive = self.count_rungs(iterates)
        else:
            iterates = Iterates.joined([iterates, found])
            positive = np.vstack([positive, found.positive(sample, size)])
        ladder = ladder_of(positive)
        return Choices(
            [ladder], partial(iterates.chances, sample), partial(self._realize, iterates)
        )

    def _realize(self, iterates: Iterates, mixture: Mixture, program: Program) -> Realized:
        models = iterates.models(mixture.rung)
        if self.sample.max_shift is None:
            # With no bound on the shift, its bias is as well said by the cut.
            models[:, -1], models[:, -2] = self.sample.rounded(models[:, -1] - models[:, -2]), 0.0
        members = tuple(
            Member(round(share, 9), min(max(cut, -_FAR), _FAR), tuple(weights), bias)
            for share, (*weights, bias, cut) in zip(
                mixture.weight.tolist(), models.tolist(), strict=True
            )
        )
        rules = msgspec.structs.replace(self.rules, members=members)
        return Realized(rules, self.count_decided(rules))


def _play(problem: Problem, sample: TrainingRows, plain: Iterates) -> Floats:
    """The game starts from the threshold that is best for the objective alone."""
    size = len(problem.strata)
    problem = replace(problem, ladders=[ladder_of(plain.positive(sample, size))], tiebreak=None)
    alone = best_mixture(replace(problem, requirements=(), confidence=None))
    start = np.clip(plain.cut[alone.mixture.centres()[0]], *np.quantile(sample.score, [0.05, 0.95]))
    # On the score alone the solution is poor, but it sets the margins and a quotient's level.
    return train(_program(best_mixture(problem)), sample, float(start), size)


def _program(guide: Solution) -> Program:
    """The rows with the guide's margins, and a quotient objective made linear around it."""
    usable = guide.feasible and not np.isnan(guide.problem.value(guide.share))
    return guide.problem.program(guide.share if usable else None)


def _multiples(sample: TrainingRows, model: Floats) -> Floats:
    """Stronger and weaker copies of a correction, each cut to select as many rows as it does."""
    weights = np.outer(_MULTIPLES, model[:-1])
    corrected = sample.score + sample.shifts(weights)
    negatives = min(int(np.sum(corrected[0] <= model[-1])), len(sample.score) - 1)
    cuts = np.partition(corrected, negatives)[:, negatives]
    return np.column_stack([weights, cuts - cuts[0] + model[-1]])
