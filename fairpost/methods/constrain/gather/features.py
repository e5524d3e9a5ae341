"""The passes for a correction: a sample to train it on, and its counts on all the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fairpost.methods.constrain.gather.counting import stratum_axes
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.solver.corrections import CorrectionFamily, mean_and_scale
from fairpost.methods.constrain.solver.lagrangian import Iterates, TrainingRows
from fairpost.methods.constrain.solver.strata import FOLDS
from fairpost.metrics.labelled_tally import DECISION
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.pipeline.fitting import new_policy
from fairpost.pipeline.run import Run
from fairpost.policies.kinds.corrections import Corrections
from fairpost.policies.policy import PolicyDefinition
from fairpost.tables.arrays import Floats, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.features import Feature, feature_matrix, feature_names
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.sample import Sample, Sampler
from fairpost.tables.scan import scan

SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 4_000_000
SCORE, FEATURES, WEIGHT = " score", " features", " weight"


@dataclass(frozen=True)
class _Reader:
    plan: TallyPlan
    roles: ClassifierRoles
    features: Sequence[Feature]
    strata: Tally
    one_hot: Mask  # [strata, named cells]

    def columns(self, batch: Batch) -> dict[str, Any]:
        weights = self.roles.weights(batch)
        return {
            SCORE: self.roles.scores.ranking(batch),
            FEATURES: feature_matrix(self.features, batch),
            WEIGHT: np.ones(len(batch)) if weights is None else weights,
            **stratum_axes(self.plan, self.roles, batch),
        }

    def encoded(self, rules: Corrections, columns: Mapping[str, Any]) -> TrainingRows:
        stratum = self.strata.match_entries(columns)
        inputs = np.hstack([columns[FEATURES], self.one_hot[stratum]])
        score = (columns[SCORE].astype(np.float32).astype(np.float64) - rules.mean) / rules.scale
        return TrainingRows(score, inputs, stratum, columns[WEIGHT])

    def sample(self, sampler: Sampler, batch: Batch) -> Sample:
        return sampler.draw(batch, self.columns(batch))

    def rungs(self, rules: Corrections, iterates: Iterates, batch: Batch) -> Floats:
        return iterates.positive(self.encoded(rules, self.columns(batch)), len(self.strata))

    def decided(self, policy: PolicyDefinition, batch: Batch) -> Tally:
        axes = stratum_axes(self.plan, self.roles, batch)
        axes[DECISION] = Categories.numbered(policy.decide(batch).decisions, 2)
        return Tally.of(axes, len(batch), weights=self.roles.weights(batch))


def sample_features(
    run: Run[ConstrainOptions], counted: ScoreTally, features: Sequence[Feature]
) -> CorrectionFamily:
    """One pass. The family makes more when it counts on all the rows."""
    source, roles, pooling = run.source, counted.roles, counted.pooling
    cells = tuple(pooling.named) if counted.using else ()
    one_hot = pooling.cell[:, None] == np.arange(len(cells))
    reader = _Reader(counted.plan, roles, features, counted.tallied.tally, one_hot)
    limit = min(SAMPLE_ROWS, SAMPLE_CELLS // (len(feature_names(features)) + len(cells) + 1))
    sample = scan(source, partial(reader.sample, Sampler(limit, roles.key))).spread()
    mean, scale = mean_and_scale(sample[SCORE], sample[WEIGHT])
    blank = Corrections(tuple(features), cells, (), pooling.rare, mean=mean, scale=scale)

    def count_decided(rules: Corrections) -> Floats:
        policy = new_policy(run, roles, rules, using=counted.using, lottery=True)
        tally = scan(source, partial(reader.decided, policy))
        positive = np.bincount(
            reader.strata.match_entries(tally.axes), tally.mass * tally.codes(DECISION)
        )
        return positive / counted.strata.mass

    return CorrectionFamily(
        blank,
        reader.encoded(blank, sample.columns),
        sample.folds(FOLDS),
        len(sample) / sample.population,
        lambda iterates: scan(source, partial(reader.rungs, blank, iterates)),
        count_decided,
    )
