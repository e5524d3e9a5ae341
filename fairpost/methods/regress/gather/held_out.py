"""Cross-validation: every row is predicted by a policy that was fitted without its fold."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.policies.policy import PolicyDefinition
from fairpost.tables.arrays import Floats, Hashes, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.folds import folds, key_units
from fairpost.tables.keys import group_fingerprints
from fairpost.tables.sample import row_identity
from fairpost.tables.scan import scan

FOLDS = 4
Setting = TypeVar("Setting")


@frozen
class Folding:
    """With no key, equal rows share a fold, so that a sample and a pass agree on each row's."""

    plan: TallyPlan
    features: Sequence[Feature]

    def of(self, batch: Batch) -> Ints:
        """[rows]"""
        identity, key = self.identity(batch), self.plan.roles.key
        return folds(key_units(batch, key) if key else identity, FOLDS)

    def identity(self, batch: Batch) -> Hashes:
        """[rows]. Every cell that a fit reads is checked here, on the whole batch."""
        self.plan.group_axes(batch)
        roles = self.plan.roles
        scores = roles.scores.raw(batch) if roles.scores else None
        groups = group_fingerprints(batch, self.plan.columns) if self.plan.columns else None
        return row_identity(
            np.nan_to_num(roles.amounts(batch), nan=np.inf),
            feature_matrix(self.features, batch),
            *(column for column in (groups, scores, roles.weights(batch)) if column is not None),
        )

    def predictions(self, policies: Sequence[PolicyDefinition], batch: Batch) -> Floats:
        """[rows]: each by the policy of its fold."""
        fold, predictions = self.of(batch), np.empty(len(batch))
        for number, policy in enumerate(policies):
            inside = fold == number
            predictions[inside] = policy.decide(batch.only(inside), unseen="pooled").decisions
        return predictions


def held_out(
    task: RegressTask, candidates: Mapping[Setting, Sequence[PolicyDefinition]]
) -> dict[Setting, LabelledTally]:
    """Takes one pass. Each candidate is a policy for each fold."""
    count = partial(_count, Folding(task.plan, task.features), list(candidates.values()))
    return dict(zip(candidates, map(task.plan.finish, scan(task.run.source, count)), strict=True))


def _count(
    folding: Folding, candidates: Sequence[Sequence[PolicyDefinition]], batch: Batch
) -> tuple[Counted, ...]:
    predictions = (folding.predictions(policies, batch) for policies in candidates)
    return tuple(folding.plan.count(batch, {DECISION: each}) for each in predictions)
