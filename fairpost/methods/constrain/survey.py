"""The rows, counted by stratum and score bin."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairpost.methods.blind_spots import BLIND, find_blind_spots
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.solver.bins import ScoreBins
from fairpost.methods.constrain.solver.strata import Strata
from fairpost.metrics.labelled_tally import DECISION, LABEL, LabelledTally, other_axis
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import SCORE_BIN
from fairpost.pipeline.fitting import require_rows
from fairpost.pipeline.run import Run
from fairpost.pipeline.threshold import require_on_scale
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Scores
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.grid import Distinct
from fairpost.tables.keys import fingerprints, folds
from fairpost.tables.scan import scan

FOLDS = 5
FOLD = " fold"
LARGE = 250_000  # rows, past which the tally is kept coarse
FINE_BINS, COARSE_BINS = 15_000, 1_024


@dataclass(frozen=True)
class PlainThreshold:
    """The decisions that a policy is compared with."""

    scores: Scores
    cut: float  # on the scale of `Scores.ranking`

    def __call__(self, batch: Batch) -> Ints:
        return (self.scores.ranking(batch) > self.cut).view(np.int8)


@dataclass(frozen=True)
class Survey:
    plan: TallyPlan
    bins: ScoreBins
    tally: Tally  # by stratum, score bin and, in a small file with a key, fold
    stratum: Ints  # [entries]
    tallied: LabelledTally  # one entry for each stratum
    plain: PlainThreshold

    @property
    def score_bin(self) -> Ints:
        return self.tally.codes(SCORE_BIN)

    @property
    def blind(self) -> Mask:
        """[strata]: those that count, and whose labels could be anything."""
        tally = self.tallied.tally
        return (tally.mass > 0) & (tally.codes(BLIND) == 1 if BLIND in tally.axes else False)

    @cached_property
    def strata(self) -> Strata:
        mass, squares = self.tallied.tally.mass, self.tallied.tally.squares
        # No statistic reads a stratum whose rows all have weight 0.
        mass, squares = (np.where(mass > 0, x, 1.0) for x in (mass, squares))
        return Strata(mass, mass * mass / squares)

    @cached_property
    def crossed(self) -> LabelledTally:
        """Each stratum twice, decided negative and positive: see `masses`."""
        tally = self.tallied.tally.crossed(DECISION, 2)
        return replace(self.tallied, tally=tally, min_group_size=2 * self.tallied.min_group_size)

    def masses(self, share: Floats) -> Floats:
        """[2 * strata]: the masses of `crossed` under a policy."""
        share = share.clip(0, 1)
        return (self.tallied.tally.mass[:, None] * np.column_stack([1 - share, share])).ravel()

    def plain_share(self) -> Floats:
        above = self.bins.lowest > self.plain.cut
        positive = self.tally.mass * above[self.score_bin]
        return np.bincount(self.stratum, positive) / self.strata.mass

    def held_out(self) -> Iterator[Floats]:
        """For each fold, the mass [entries] that lies in it."""
        tally = self.tally
        if FOLD in tally.axes:
            yield from (tally.mass * (tally.codes(FOLD) == fold) for fold in range(FOLDS))
            return
        random, left = np.random.default_rng(0), tally.rows
        for remaining in range(FOLDS, 0, -1):
            rows = random.binomial(left, 1 / remaining)
            left = left - rows
            yield tally.mass * (rows / tally.rows)


def stratum_axes(plan: TallyPlan, batch: Batch) -> dict[str, Categories]:
    classes = plan.roles.classes
    assert classes
    outcomes = {LABEL: plan.roles.labels(batch)} | {
        other_axis(column): classes.codes(batch, column, synonyms=synonyms)
        for column, synonyms in plan.others.items()
    }
    numbered = {axis: Categories.numbered(codes, 3) for axis, codes in outcomes.items()}
    return plan.group_axes(batch) | numbered


def take_survey(
    run: Run[ConstrainOptions],
    plan: TallyPlan,
    features: Sequence[Feature],
    threshold: float | None,
    *,
    using: Sequence[str],
    reads_labels: bool,
) -> Survey:
    """Two passes: one places the score bins, one counts. Missing labels can take two more."""
    scores = plan.roles.scores
    assert scores
    require_on_scale(run.source, [scores], threshold)
    distinct, rows = scan(run.source, partial(_distinct_scores, scores))
    sign = -1 if scores.lower_is_positive else 1
    in_unit = all(0 <= sign * end <= 1 for end in (distinct.low, distinct.high))
    if threshold is None and (in_unit or scores.logits):
        threshold = scores.even
    cut = None
    if threshold is not None:
        cut = sign * float(run.source.empty().as_stored(scores.columns[-1], threshold))
    bins = ScoreBins.of(distinct, FINE_BINS if rows <= LARGE else COARSE_BINS, cut)
    by_key = bool(plan.roles.key) and rows <= LARGE

    def count(plan: TallyPlan) -> LabelledTally:
        return plan.finish((scan(run.source, partial(_count, plan, features, bins, by_key)),))

    counted = count(plan)
    require_rows(run, counted, labelled=False)
    lacking = reads_labels and not counted.labelled.all()
    if lacking and (spots := find_blind_spots(run.source, plan, bins.grid, using, features)):
        plan = spots.marked(plan)
        counted = count(plan)
    tally = counted.tally
    axes = [axis for axis in tally.axes if axis not in (SCORE_BIN, FOLD)]
    tallied = replace(counted, tally=tally.marginal(axes))
    plain = PlainThreshold(scores, _most_accurate(tally, bins) if cut is None else cut)
    return Survey(plan, bins, tally, tally.groups(axes)[0], tallied, plain)


def _distinct_scores(scores: Scores, batch: Batch) -> tuple[Distinct, int]:
    return Distinct.of(scores.ranking(batch), FINE_BINS), len(batch)


def _count(
    plan: TallyPlan, features: Sequence[Feature], bins: ScoreBins, by_key: bool, batch: Batch
) -> Tally:
    roles, axes = plan.roles, stratum_axes(plan, batch)
    assert roles.scores
    axes[SCORE_BIN] = Categories.numbered(bins.grid.bins(roles.scores.ranking(batch)), len(bins))
    if by_key:
        axes[FOLD] = Categories.numbered(folds(batch, roles.key, FOLDS).astype(np.int8), FOLDS)
    if batch.reading.skip_invalid:
        # Reading these leaves out the rows that will go undecided for a fault in them.
        feature_matrix(features, batch)
        if roles.key:
            fingerprints(batch, roles.key)
    return Tally.of(axes, len(batch), weights=roles.weights(batch), skipped=batch.skipped)


def _most_accurate(tally: Tally, bins: ScoreBins) -> float:
    """The best single threshold or, with no labels, the median."""
    if len(bins) == 1:
        return np.inf
    label, score_bin = tally.codes(LABEL), tally.codes(SCORE_BIN)
    if (label < 2).any():
        gain = tally.mass * np.array([1, -1, 0])[label]
        last = int(np.bincount(score_bin, gain, len(bins)).cumsum()[:-1].argmax())
    else:
        reached = np.bincount(score_bin, tally.mass, len(bins)).cumsum()
        last = int(np.abs(reached[:-1] - reached[-1] / 2).argmin())
    return bins.threshold(last, last + 1)
