"""Cross-validation: every row is predicted by a policy that was fitted without its fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairpost.methods.regress.job import R2, Job, mse_across
from fairpost.metrics.binding import bind
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.metrics.verdicts import figure
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.model import Cell, Chart, Section, Series, Table
from fairpost.tables.arrays import Hashes
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.keys import folds, group_fingerprints
from fairpost.tables.sample import row_identity
from fairpost.tables.scan import scan

FOLDS = 4


@dataclass(frozen=True)
class Rows:
    """Tells rows apart by what they hold, so that their order in the file does not matter."""

    plan: TallyPlan
    features: Sequence[Feature]

    def identity(self, batch: Batch) -> Hashes:
        roles = self.plan.roles
        weights = roles.weights(batch)
        return row_identity(
            np.nan_to_num(roles.amounts(batch), nan=np.inf),
            feature_matrix(self.features, batch),
            group_fingerprints(batch, self.plan.columns),
            *([roles.scores.raw(batch)] if roles.scores else []),
            *([] if weights is None else [weights]),
        )

    def fold(self, batch: Batch) -> Hashes:
        """[rows]. Every cell that a fit reads is checked here, on the whole batch."""
        self.plan.group_axes(batch)
        identity, key = self.identity(batch), self.plan.roles.key
        return folds(batch, key, FOLDS) if key else identity % np.uint64(FOLDS)


def held_out(job: Job, candidates: Sequence[Sequence[PolicyDefinition]]) -> list[LabelledTally]:
    """One pass. Each candidate is a policy for each fold."""
    counted = scan(job.run.source, partial(_count, Rows(job.plan, job.features), candidates))
    return [job.plan.finish(one) for one in counted]


def _count(
    rows: Rows, candidates: Sequence[Sequence[PolicyDefinition]], batch: Batch
) -> tuple[Counted, ...]:
    fold = rows.fold(batch)
    parts = [(fold == number, batch.only(fold == number)) for number in range(FOLDS)]
    counted = []
    for policies in candidates:
        predictions = np.empty(len(batch))
        for (inside, part), policy in zip(parts, policies, strict=True):
            predictions[inside] = policy.decide(part, unseen="pooled").decisions
        counted.append(rows.plan.count(batch, {DECISION: predictions}))
    return tuple(counted)


def sweep_sections(
    job: Job, setting: str, values: Sequence[Cell], found: Sequence[LabelledTally], note: str
) -> list[Section]:
    """R² against the gap, for each value of a setting."""
    intervals = Intervals(job.options.level)
    gap, highest, lowest = (mse_across(name, job.groups) for name in ("gap", "max", "min"))
    fits, gaps = ([figure(bind(e, one), intervals) for one in found] for e in (R2, gap))
    rows: list[list[Cell]] = [
        [value, fit, apart, *(figure(bind(e, one)) for e in (highest, lowest))]
        for value, fit, apart, one in zip(values, fits, gaps, found, strict=True)
    ]
    columns = [setting, "r2", "gap in mse", "highest mse", "lowest mse"]
    notes = [f"Each row is predicted by a fit to the other {FOLDS - 1} of {FOLDS} folds. {note}"]
    title = "R² against the gap, held out"
    points = [(g.value, f.value) for g, f in zip(gaps, fits, strict=True)]
    x, y = np.array([point for point in points if None not in point]).reshape(-1, 2).T.tolist()
    return [
        Table("sweep", title, columns, rows, notes),
        Chart(
            title, gap.text, "r2", [Series(job.options.method, x, y, s) for s in ("line", "points")]
        ),
    ]
