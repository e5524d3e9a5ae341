"""Cross-validation: every row is predicted by a policy that was fitted without its fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from fairpost.methods.regress.gather.task import RegressTask
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.policies.policy import PolicyDefinition
from fairpost.tables.arrays import Ints
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.folds import folds, key_units
from fairpost.tables.keys import group_fingerprints
from fairpost.tables.sample import row_identity
from fairpost.tables.scan import scan

FOLDS = 4
Setting = TypeVar("Setting")


@dataclass(frozen=True)
class Folding:
    """With no key, equal rows share a fold, so that a sample and a pass agree on each row's."""

    plan: TallyPlan
    features: Sequence[Feature]

    def of(self, batch: Batch) -> Ints:
        """[rows]. Every cell that a fit reads is checked here, on the whole batch."""
        self.plan.group_axes(batch)
        roles = self.plan.roles
        scores = roles.scores.raw(batch) if roles.scores else None
        identity = row_identity(
            np.nan_to_num(roles.amounts(batch), nan=np.inf),
            feature_matrix(self.features, batch),
            group_fingerprints(batch, self.plan.columns),
            *(column for column in (scores, roles.weights(batch)) if column is not None),
        )
        return folds(key_units(batch, roles.key) if roles.key else identity, FOLDS)


def held_out(
    task: RegressTask, candidates: Mapping[Setting, Sequence[PolicyDefinition]]
) -> dict[Setting, LabelledTally]:
    """Takes one pass. Each candidate is a policy for each fold."""
    count = partial(_count, Folding(task.plan, task.features), list(candidates.values()))
    return dict(zip(candidates, map(task.plan.finish, scan(task.run.source, count)), strict=True))


def _count(
    folding: Folding, candidates: Sequence[Sequence[PolicyDefinition]], batch: Batch
) -> tuple[Counted, ...]:
    fold = folding.of(batch)
    parts = [(fold == number, batch.only(fold == number)) for number in range(FOLDS)]
    counted = []
    for policies in candidates:
        predictions = np.empty(len(batch))
        for (inside, part), policy in zip(parts, policies, strict=True):
            predictions[inside] = policy.decide(part, unseen="pooled").decisions
        counted.append(folding.plan.count(batch, {DECISION: predictions}))
    return tuple(counted)
