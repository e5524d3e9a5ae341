"""Policies made of corrections to the score, trained on a sample of the --feature columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from fairpost.methods.constrain.family import Choices, Realized
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.pooling import Pooling
from fairpost.methods.constrain.solver import proxy
from fairpost.methods.constrain.solver.problem import Problem, best_mixture, best_pure
from fairpost.methods.constrain.solver.program import Program
from fairpost.methods.constrain.solver.strata import Mixture
from fairpost.methods.constrain.survey import FOLDS, Survey, stratum_axes
from fairpost.metrics.labelled_tally import DECISION
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.pipeline.fitting import new_policy
from fairpost.pipeline.run import Run
from fairpost.policies.kinds.corrections import Corrections, Member, standardized
from fairpost.policies.policy import PolicyDefinition
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.features import Feature, feature_matrix, feature_names
from fairpost.tables.sample import Sample
from fairpost.tables.scan import scan

SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 4_000_000
SCORE, FEATURES, WEIGHT = " score", " features", " weight"
_EVERY = 10  # one iterate in so many is also counted on all the rows of a large file
_FAR = 1e30  # a cut that no standardized score reaches


@dataclass(frozen=True)
class _Encoder:
    """Rows as the game sees them."""

    plan: TallyPlan
    strata: Tally
    cell: Ints  # [strata]
    rules: Corrections

    def sample(self, columns: Mapping[str, Any]) -> proxy.Sample:
        stratum, rules = self.strata.twins(columns), self.rules
        inputs = np.hstack(
            [columns[FEATURES], self.cell[stratum, None] == np.arange(len(rules.cells))]
        )
        score = standardized(columns[SCORE], rules.mean, rules.scale)
        return proxy.Sample(score, inputs, stratum, columns[WEIGHT])

    def positive(self, iterates: proxy.Iterates, batch: Batch) -> Floats:
        rows = self.sample(_columns(self.plan, self.rules.features, batch))
        return iterates.positive(rows, len(self.strata))


class Corrected:
    attempts = 12
    settles = False
    exact = False

    def __init__(
        self,
        run: Run[ConstrainOptions],
        survey: Survey,
        using: Sequence[str],
        features: Sequence[Feature],
    ) -> None:
        self._run, self._survey, self._using = run, survey, using
        pooling = Pooling.of(survey.tallied.tally, using)
        cell, cells = pooling.cell, tuple(pooling.named) if using else ()
        limit = min(SAMPLE_ROWS, SAMPLE_CELLS // (len(feature_names(features)) + len(cells) + 1))
        sample = scan(run.source, partial(_sample, survey.plan, features, limit)).spread()
        self._rules = Corrections(
            *_mean_and_scale(sample), tuple(features), cells, (), pooling.rare
        )
        self._encoder = _Encoder(survey.plan, survey.tallied.tally, cell, self._rules)
        self._sample, self._fold = self._encoder.sample(sample.columns), sample.folds(FOLDS)
        self.stratum, self.mass = self._sample.stratum, self._sample.mass
        self.coverage = len(sample) / sample.population

    def held_out(self) -> Iterator[Floats]:
        return (self.mass * (self._fold == each) for each in range(FOLDS))

    def choices(self, problem: Problem, mass: Floats) -> Choices:
        sample, size = replace(self._sample, mass=mass), len(problem.strata)
        iterates = _train(problem, sample)
        ladder = proxy.ladder(iterates.positive(sample, size))
        if self.coverage < 1 and mass is self.mass:
            # The mixing is done on all the rows, among the iterates that the sample favours.
            mixed = best_mixture(replace(problem, ladders=[ladder]))
            favoured = iterates.iterate[
                np.append(mixed.mixture.rung, best_pure(mixed).mixture.rung)
            ]
            iterates = iterates.only(np.union1d(favoured, range(0, len(iterates.weights), _EVERY)))
            ladder = proxy.ladder(scan(self._run.source, partial(self._encoder.positive, iterates)))
        return Choices(
            [ladder], partial(iterates.chances, sample), partial(self._realize, iterates)
        )

    def _realize(self, iterates: proxy.Iterates, mixture: Mixture, program: Program) -> Realized:
        members = tuple(
            Member(
                round(float(share), 9),
                float(np.clip(iterates.cut[rung], -_FAR, _FAR)),
                tuple(iterates.weights[iterates.iterate[rung]].tolist()),
            )
            for rung, share in zip(mixture.rung, mixture.weight, strict=True)
        )
        rules, survey = msgspec.structs.replace(self._rules, members=members), self._survey
        policy = new_policy(self._run, survey.plan.roles, rules, using=self._using, lottery=True)
        tally = scan(self._run.source, partial(_decide, survey.plan, policy))
        positive = np.bincount(
            survey.tallied.tally.twins(tally.axes), tally.mass * tally.codes(DECISION)
        )
        return Realized(rules, positive / survey.strata.mass)


def _train(problem: Problem, sample: proxy.Sample) -> proxy.Iterates:
    """The game starts from the threshold that is best for the objective alone."""
    plain = proxy.uncorrected(sample)
    ladder = proxy.ladder(plain.positive(sample, len(problem.strata)))
    problem = replace(problem, ladders=[ladder], tiebreak=None)
    alone = best_mixture(replace(problem, requirements=(), confidence=None))
    start = np.clip(plain.cut[alone.mixture.centres()[0]], *np.quantile(sample.score, [0.05, 0.95]))
    # On the score alone the solution is poor, but it sets the margins and a quotient's level.
    guide = best_mixture(problem)
    usable = guide.feasible and not np.isnan(problem.value(guide.share))
    return proxy.train(guide.problem.program(guide.share if usable else None), sample, float(start))


def _mean_and_scale(sample: Sample) -> tuple[float, float]:
    """Rounded, so that the order in which rows were added up leaves no trace."""
    scores = standardized(sample[SCORE], 0.0, 1.0)
    mean = np.average(scores, weights=sample[WEIGHT])
    scale = np.average((scores - mean) ** 2, weights=sample[WEIGHT]) ** 0.5
    return float(f"{mean:.7g}"), float(f"{scale:.7g}") or 1.0


def _columns(plan: TallyPlan, features: Sequence[Feature], batch: Batch) -> dict[str, Any]:
    roles, weights = plan.roles, plan.roles.weights(batch)
    assert roles.scores
    return {
        SCORE: roles.scores.ranking(batch),
        FEATURES: feature_matrix(features, batch),
        WEIGHT: np.ones(len(batch)) if weights is None else weights,
        **stratum_axes(plan, batch),
    }


def _sample(plan: TallyPlan, features: Sequence[Feature], limit: int, batch: Batch) -> Sample:
    return Sample.of(_columns(plan, features, batch), limit, batch, plan.roles.key)


def _decide(plan: TallyPlan, policy: PolicyDefinition, batch: Batch) -> Tally:
    decided = {DECISION: Categories.numbered(policy.decide(batch).decisions, 2)}
    return Tally.of(
        stratum_axes(plan, batch) | decided, len(batch), weights=plan.roles.weights(batch)
    )
