"""Candidates fitted to a sample of the rows, so that no model is too far off for them to reach."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from fairpost.methods.prepend.gather.losses import GroupFamilies
from fairpost.methods.prepend.gather.task import PredictionTask
from fairpost.methods.prepend.solver.groups import find_groups
from fairpost.methods.prepend.solver.lines import (
    LineRows,
    ScoreLine,
    group_lines,
    overall_line,
    short,
)
from fairpost.names import canonical
from fairpost.policies.candidates import (
    MAX_CANDIDATES,
    SUREST,
    Above,
    Candidate,
    Likeliest,
    Probability,
    Rescaled,
)
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories, group_by
from fairpost.tables.features import MIN_ROWS
from fairpost.tables.odds import logit
from fairpost.tables.sample import Sample, Sampler
from fairpost.tables.scan import scan
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source

_SAMPLE_ROWS = 50_000
_LOG_ODDS_SCALES = (1.0, 0.7, 1.5, 0.4, 2.5)
_LOG_ODDS_SHIFTS = (0.0, *(sign * size for size in (0.3, 0.6, 1.0, 1.5, 2.2) for sign in (1, -1)))


def with_fitted(source: Source, task: PredictionTask, families: GroupFamilies) -> PredictionTask:
    """One more pass, for a task whose candidates are made from a probability or an amount."""
    if not task.fits_lines:
        return task
    scores = task.frame.required_scores()
    sample = scan(source, partial(_draw, task, families, Sampler(_SAMPLE_ROWS))).spread()
    if len(sample) < MIN_ROWS:
        return task
    with np.errstate(all="ignore"):
        more = _candidates(task, scores, sample, families)
    candidates = list(dict.fromkeys([*task.candidates, *more]))
    return replace(task, candidates=candidates[:MAX_CANDIDATES])


def _draw(task: PredictionTask, families: GroupFamilies, sampler: Sampler, batch: Batch) -> Sample:
    scores, weights = task.frame.required_scores(), task.roles.weights(batch)
    label, counted = task.labels(batch)
    score = scores.chances(batch).T if task.roles.classes else scores.raw(batch)
    columns = {"score": score, "label": label, **families.axes(batch)}
    if weights is None:
        return sampler.draw(batch, columns, among=counted)
    return sampler.draw(batch, columns | {"weight": weights}, among=counted & (weights > 0))


def _candidates(
    task: PredictionTask, scores: Scores, sample: Sample, families: GroupFamilies
) -> Sequence[Candidate]:
    score, label, classes = sample["score"], sample["label"], task.roles.classes
    weight = sample.columns.get("weight", np.ones(len(sample)))
    weight = weight / weight.max()
    weight = weight * weight.sum() / (weight @ weight)
    if classes is None:
        points = LineRows(score, label, weight)
        measurable = 0 < points.error(ScoreLine()) < np.inf and np.isfinite(points.spread)
        lines = _lines(points.as_amounts(), sample, families) if measurable else []
        return [Rescaled(scale=line.scale, shift=line.shift) for line in lines]
    log_odds = logit(score, SUREST)
    if len(classes) > 2:
        each = (LineRows(x, 1.0 * (label == code), weight) for code, x in enumerate(log_odds.T))
        shifts = zip(classes.names, (overall_line(x, tilts=False).shift for x in each), strict=True)
        return [Likeliest(boosted=n, factor=float(f"{math.exp(x):.2g}")) for n, x in shifts if x]
    overall, *others = _lines(LineRows(log_odds, 1.0 * label, weight), sample, families)
    if task.loss == "zero-one":
        rising = (line for line in (overall, *others) if line.scale > 0 and line != ScoreLine())
        return [Above(threshold=_cutoff(line, scores)) for line in rising]
    around = [
        ScoreLine(
            round(scale * overall.scale, 4) + 0.0, round(scale * overall.shift + shift, 4) + 0.0
        )
        for scale, shift in product(_LOG_ODDS_SCALES, _LOG_ODDS_SHIFTS)
    ]
    return [Probability(scale=line.scale, shift=line.shift) for line in (*around, *others)]


def _lines(points: LineRows, sample: Sample, families: GroupFamilies) -> list[ScoreLine]:
    """The overall line, then those of groups."""
    axes = [_merged(axis) for axis in sample.columns.values() if isinstance(axis, Categories)]
    cell, example = group_by(axes, len(sample))
    cells, split = [axis[example] for axis in axes], len(families.using)
    groups = find_groups(cells[:split], cells[split:], 1.0 * np.bincount(cell), families.depth)
    overall = overall_line(points)
    return [overall, *group_lines(points, overall, groups, cell)]


def _merged(axis: Categories) -> Categories:
    """One level for all the spellings of a value, in an order that the rows' does not touch."""
    if isinstance(axis.levels, range):
        return axis
    levels = sorted(set(map(canonical, axis.levels)))
    return Categories(axis.lookup(levels), levels)


def _cutoff(line: ScoreLine, scores: Scores) -> float:
    """The score, as it is written, at which the line gives even odds."""
    margin = min(max(-line.shift / line.scale, -30), 30) * (-1 if scores.lower_is_positive else 1)
    if scores.logits:
        return short(margin, 0.1)
    chance = 1 / (1 + math.exp(-margin))
    return short(chance, chance * (1 - chance) / 2)
