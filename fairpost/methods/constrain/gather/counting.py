"""The passes that count the rows by stratum and score bin."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairpost.methods.blind_spots import find_blind_spots
from fairpost.methods.constrain.gather.coarsening import Coarsened
from fairpost.methods.constrain.gather.refining import refined_bins
from fairpost.methods.constrain.gather.score_tally import LIKELIEST, PlainThreshold, ScoreTally
from fairpost.methods.constrain.gather.unevenness import count_people, unevenness
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.solver.bins import BinnedRows, ScoreBins
from fairpost.methods.constrain.solver.strata import FOLDS
from fairpost.metrics.knots import KNOTS, Knots
from fairpost.metrics.labelled_tally import LABEL, LabelledTally
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import SCORE_BIN
from fairpost.pipeline.fitting import require_rows
from fairpost.pipeline.run import Run
from fairpost.pipeline.threshold import require_on_scale
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.folds import folds, key_units
from fairpost.tables.grid import Distinct
from fairpost.tables.keys import fingerprints
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.scan import scan
from fairpost.tables.scores import Scores

FOLD = " fold"
LARGE = 250_000  # rows, past which the tally is kept coarse
FINE_BINS, COARSE_BINS = 15_000, 1_024
CONFIDENCE_BINS = 64  # for each of many classes


def stratum_axes(plan: TallyPlan, roles: ClassifierRoles, batch: Batch) -> dict[str, Categories]:
    """What tells rows apart for the solver: their groups, label and other decisions."""
    return plan.group_axes(batch) | plan.class_axes(batch, {}, roles.classes)


def tally_scores(
    run: Run[ConstrainOptions],
    plan: TallyPlan,
    roles: ClassifierRoles,
    features: Sequence[Feature],
    using: Sequence[str],
    *,
    reads_labels: bool,
) -> ScoreTally:
    """Two passes: one places the score bins, one counts. Amounts, rare or no labels take more."""
    scores = roles.scores
    if scores.width > 2:
        # These bins only tell the likeliest class, and where labels are missing.
        edges = np.arange(1, scores.width * CONFIDENCE_BINS) / CONFIDENCE_BINS
        bins = ScoreBins(edges, np.nextafter(edges, np.inf), 0.0, exact=False)
        cut: float | None = np.inf
        by_key = False
        if roles.label is None:
            plan = replace(plan, marks={**plan.marks, LIKELIEST: partial(_likeliest, scores)})
    else:
        bins, cut, rows = _place_bins(run, scores)
        by_key = bool(roles.key) and rows <= LARGE
    of_people = bool(roles.key and run.options.require)
    knots = Knots.of(run.source, plan.amounts.amounts, roles.classes.decisions)

    def at_knots(plan: TallyPlan) -> TallyPlan:
        return replace(plan, marks={**plan.marks, KNOTS: knots}) if knots else plan

    # A lottery can mix the thresholds on either side of the one that coarser bins lack.
    may_coarsen = bool(roles.key) and scores.width <= 2 and not (by_key or bins.exact)

    def count(plan: TallyPlan, bins: ScoreBins) -> tuple[LabelledTally, Tally | None, ScoreBins]:
        work = partial(_count, at_knots(plan), roles, features, bins, by_key, of_people)
        if may_coarsen:
            edge = 0 if cut is None else int(np.searchsorted(bins.lowest, cut, "right")) % len(bins)
            coarsened, *by_person = scan(run.source, partial(_coarsening, work, edge))
            tally, bins = coarsened.tally, coarsened.bins(bins)
        else:
            tally, *by_person = scan(run.source, work)
        finished = replace(plan.finish((tally,)), knots=knots.values() if knots else {})
        return finished, by_person[0] if by_person else None, bins

    counted, by_person, counted_in = count(plan, bins)
    require_rows(run, counted, labelled=False)
    refines, bins = reads_labels and scores.width <= 2 and counted_in is bins, counted_in
    if refines and (finer := refined_bins(run.source, roles, bins, counted.tally)) is not bins:
        counted, by_person, bins = count(plan, finer)
    lacking = reads_labels and not counted.labelled.all()
    if lacking and (spots := find_blind_spots(run.source, plan, bins.grid, using, features)):
        plan = spots.marked(plan)
        counted, by_person, bins = count(plan, bins)
    tally = counted.tally
    axes = [axis for axis in tally.axes if axis not in (SCORE_BIN, FOLD)]
    tallied = replace(counted, tally=tally.marginal(axes))
    stratum, fold = tally.groups(axes)[0], tally.codes(FOLD) if by_key else None
    binned = BinnedRows(bins, tally.codes(SCORE_BIN), stratum, tally.rows, tally.mass)
    cut = binned.most_accurate(tally.codes(LABEL)) if cut is None else cut
    plain = PlainThreshold(scores, cut, roles.classes)
    uneven = unevenness(tally, stratum, tallied.tally, by_person, weighted=bool(roles.weight))
    return ScoreTally(
        at_knots(plan), roles, using, binned, fold, tally.units, tallied, plain, uneven
    )


def _place_bins(run: Run[ConstrainOptions], scores: Scores) -> tuple[ScoreBins, float | None, int]:
    """The bins, the plain threshold if it needs no labels, and the number of rows."""
    threshold = run.options.threshold
    require_on_scale(run.source, [scores], threshold)
    distinct, rows = scan(run.source, partial(_distinct_scores, scores))
    sign = -1 if scores.lower_is_positive else 1
    in_unit = all(0 <= sign * end <= 1 for end in (distinct.low, distinct.high))
    if threshold is None and (in_unit or scores.logits):
        threshold = scores.even
    cut = None
    if threshold is not None:
        cut = sign * float(run.source.empty().as_stored(scores.columns[-1], threshold))
    return ScoreBins.of(distinct, FINE_BINS if rows <= LARGE else COARSE_BINS, cut), cut, rows


def _likeliest(scores: Scores, batch: Batch) -> Categories:
    return Categories.numbered(scores.likeliest(batch), scores.width)


def _distinct_scores(scores: Scores, batch: Batch) -> tuple[Distinct, int]:
    return Distinct.of(scores.ranking(batch), FINE_BINS), len(batch)


def _coarsening(
    count: Callable[[Batch], tuple[Tally, ...]], edge: int, batch: Batch
) -> tuple[Any, ...]:
    tally, *others = count(batch)
    return Coarsened(tally, np.arange(len(tally.axes[SCORE_BIN].levels)), edge), *others


def _count(
    plan: TallyPlan,
    roles: ClassifierRoles,
    features: Sequence[Feature],
    bins: ScoreBins,
    by_key: bool,
    of_people: bool,
    batch: Batch,
) -> tuple[Tally, ...]:
    axes = stratum_axes(plan, roles, batch)
    axes[SCORE_BIN] = Categories.numbered(bins.grid.bins(roles.scores.ranking(batch)), len(bins))
    if by_key:
        fold = folds(key_units(batch, roles.key), FOLDS)
        axes[FOLD] = Categories.numbered(fold.astype(np.int8), FOLDS)
    if batch.reading.skip_invalid:
        # Reading these leaves out the rows that will go undecided for a fault in them.
        feature_matrix(features, batch)
        if roles.key:
            fingerprints(batch, roles.key)
    tally = Tally.of(axes, len(batch), weights=roles.weights(batch), skipped=batch.skipped)
    if not of_people:
        return (tally,)
    axes.pop(FOLD, None)
    return tally, count_people(axes, len(bins), roles, batch)
