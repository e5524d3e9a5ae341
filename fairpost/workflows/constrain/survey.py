"""The rows, counted by stratum and score bin."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fairpost.methods.constrain.bins import ScoreBins
from fairpost.methods.constrain.strata import Strata
from fairpost.metrics.census import Census
from fairpost.metrics.evidence import DECISION, LABEL, Evidence, other_axis
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import SCORE_BIN
from fairpost.tables.arrays import Floats, Ints, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Scores
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.grid import Distinct
from fairpost.tables.keys import fingerprints, folds
from fairpost.tables.scan import scan
from fairpost.workflows.blind_spots import BLIND, find_blind_spots
from fairpost.workflows.fitting import require_rows
from fairpost.workflows.run import Run
from fairpost.workflows.threshold import require_on_scale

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
    census: Census
    bins: ScoreBins
    tally: Tally  # by stratum, score bin and, in a small file with a key, fold
    stratum: Ints  # [entries]
    evidence: Evidence  # one entry for each stratum
    plain: PlainThreshold

    @property
    def score_bin(self) -> Ints:
        return self.tally.codes(SCORE_BIN)

    @property
    def blind(self) -> Mask:
        """[strata]: those that count, and whose labels could be anything."""
        tally = self.evidence.tally
        return (tally.mass > 0) & (tally.codes(BLIND) == 1 if BLIND in tally.axes else False)

    @cached_property
    def strata(self) -> Strata:
        mass, squares = self.evidence.tally.mass, self.evidence.tally.squares
        # No statistic reads a stratum whose rows all have weight 0.
        mass, squares = (np.where(mass > 0, x, 1.0) for x in (mass, squares))
        return Strata(mass, mass * mass / squares)

    @cached_property
    def crossed(self) -> Evidence:
        """Each stratum twice, decided negative and positive: see `masses`."""
        tally = self.evidence.tally.crossed(DECISION, 2)
        return replace(self.evidence, tally=tally, min_group_size=2 * self.evidence.min_group_size)

    def masses(self, share: Floats) -> Floats:
        """[2 * strata]: the masses of `crossed` under a policy."""
        share = share.clip(0, 1)
        return (self.evidence.tally.mass[:, None] * np.column_stack([1 - share, share])).ravel()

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


def stratum_axes(census: Census, batch: Batch) -> dict[str, Categories]:
    classes = census.roles.classes
    assert classes
    outcomes = {LABEL: census.roles.labels(batch)} | {
        other_axis(column): classes.codes(batch, column, synonyms=synonyms)
        for column, synonyms in census.others.items()
    }
    numbered = {axis: Categories.numbered(codes, 3) for axis, codes in outcomes.items()}
    return census.group_axes(batch) | numbered


def take_survey(
    run: Run,
    census: Census,
    features: Sequence[Feature],
    threshold: float | None,
    *,
    using: Sequence[str],
    reads_labels: bool,
) -> Survey:
    """Two passes: one places the score bins, one counts. Missing labels can take two more."""
    scores = census.roles.scores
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
    by_key = bool(census.roles.key) and rows <= LARGE

    def count(census: Census) -> Evidence:
        return census.evidence((scan(run.source, partial(_count, census, features, bins, by_key)),))

    counted = count(census)
    require_rows(run, counted, labelled=False)
    lacking = reads_labels and not counted.labelled.all()
    if lacking and (spots := find_blind_spots(run.source, census, bins.grid, using, features)):
        census = spots.marked(census)
        counted = count(census)
    tally = counted.tally
    axes = [axis for axis in tally.axes if axis not in (SCORE_BIN, FOLD)]
    evidence = replace(counted, tally=tally.marginal(axes))
    plain = PlainThreshold(scores, _most_accurate(tally, bins) if cut is None else cut)
    return Survey(census, bins, tally, tally.groups(axes)[0], evidence, plain)


def _distinct_scores(scores: Scores, batch: Batch) -> tuple[Distinct, int]:
    return Distinct.of(scores.ranking(batch), FINE_BINS), len(batch)


def _count(
    census: Census, features: Sequence[Feature], bins: ScoreBins, by_key: bool, batch: Batch
) -> Tally:
    roles, axes = census.roles, stratum_axes(census, batch)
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
