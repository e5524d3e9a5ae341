"""The pass that samples the labelled rows, and the sample's columns as small numbers."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.methods.calibrate.solver.rows import FOLDS, Binned, OutcomeRows, cut_points
from fairpost.policies.kinds.calibration import Axis, Scale, score_levels, unbounded
from fairpost.policies.lowered.evaluation import compute, evaluate_all, given
from fairpost.policies.rare import split_rare
from fairpost.tables.arrays import Floats, Mask
from fairpost.tables.batch import ROUNDING, Batch
from fairpost.tables.categories import Categories, rows_by_value
from fairpost.tables.features import MIN_ROWS, Feature
from fairpost.tables.folds import HALF
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.sample import Sample, Sampler
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

# The sample has at most so many rows, and so many rows times columns times outcomes.
_MOST_ROWS, _MOST_CELLS = 250_000, 3_000_000
_FEWEST_ROWS = 2 * MIN_ROWS
_BINS = 32
_STRAYS = 0.01  # up to this share of scores outside 0 to 1 are faults, rather than another scale


@frozen
class CalibrationSample:
    rows: OutcomeRows
    scale: Scale
    population: int  # the labelled rows, of which `rows` may be a sample
    axes: Sequence[Axis]
    score_cuts: Sequence[Floats]  # for each outcome
    columns: Sequence[Sequence[Binned]]  # for each outcome: its score, then the axes


def gather(
    source: Source, roles: ClassifierRoles, categories: Sequence[str], numbers: Sequence[Feature]
) -> CalibrationSample:
    scores = roles.scores
    outcomes = scores.width if scores.width > 2 else 1
    limit = min(_MOST_ROWS, _MOST_CELLS // (outcomes * (len(categories) + len(numbers) + 3)))
    work = partial(_draw, Sampler(max(limit, _FEWEST_ROWS), roles.key), roles, categories, numbers)
    drawn, spellings = scan(source, work)
    pa.default_memory_pool().release_unused()  # the solver cannot use what Arrow keeps
    sample = drawn.spread()
    outside = np.abs(sample["level"][:, 0] - 0.5) > 0.5 + ROUNDING
    scale: Scale = "points" if outside.sum() > _STRAYS * len(sample) else "probability"
    if scores.logits:
        scale = "logits"
    # The pass that decides refuses the strays by their line, or skips them.
    kept = ~outside if scale == "probability" else np.ones(len(sample), bool)
    levels = sample["level"][kept].T
    rows = _rows(sample, kept, roles, scale)
    _require_enough(source, roles, rows)

    found = [
        _by_value(column, sample[f"value {column}"][kept], spelled)
        for column, spelled in zip(categories, spellings, strict=True)
    ]
    for feature in numbers:
        cuts, binned = _by_range(sample[f"number {feature.column}"][kept])
        found.append((Axis(feature.column, cuts=tuple(cuts.tolist())), binned))
    score_cuts, score_bins = zip(*map(_by_range, levels), strict=True)
    columns = [[own, *(binned for _, binned in found)] for own in score_bins]
    return CalibrationSample(
        rows, scale, sample.population, [axis for axis, _ in found], score_cuts, columns
    )


def _draw(
    sampler: Sampler,
    roles: ClassifierRoles,
    categories: Sequence[str],
    numbers: Sequence[Feature],
    batch: Batch,
) -> tuple[Sample, tuple[Counter[str], ...]]:
    levels = score_levels(roles.scores, "points")
    label, weight = roles.labels(batch), roles.masses(batch)
    values = {f"value {column}": batch.categories(column) for column in categories}
    columns = {
        "level": evaluate_all(levels, batch).T,
        "label": label.astype(np.int16),
        "weight": weight,
        **values,
        **{f"number {x.column}": x.numbers(batch).astype(np.float32) for x in numbers},
    }
    among = (label < len(roles.classes)) & (weight > 0)
    spellings = tuple(column.rows_by_spelling() for column in values.values())
    return sampler.draw(batch, columns, among=among), spellings


def _rows(sample: Sample, kept: Mask, roles: ClassifierRoles, scale: Scale) -> OutcomeRows:
    levels, label = sample["level"][kept].T, sample["label"][kept]
    # In single precision, as a weight in Parquet often is.
    weight = sample["weight"][kept] / sample["weight"].max(initial=0)
    weight = weight.astype(np.float32).astype(np.float64)
    units = sample.hashes[kept] >> HALF if sample.keyed else np.arange(len(label))
    return OutcomeRows(
        score=compute([unbounded(given(x), roles.scores, scale) for x in levels], len(label)),
        is_log_odds=scale != "points",
        hit=label == np.arange(len(roles.classes))[-len(levels) :, None],
        weight=weight * weight.sum() / (np.square(weight).sum() or 1),
        fold=sample.folds(FOLDS)[kept],
        unit=np.unique(units, return_inverse=True)[1],
    )


def _require_enough(source: Source, roles: ClassifierRoles, rows: OutcomeRows) -> None:
    count = len(rows.weight)
    if count < _FEWEST_ROWS:
        raise FairpostError(
            f"{source.name} has {count or 'no'} labelled rows to fit on, and calibrate needs "
            f"{_FEWEST_ROWS}. Give it more."
        )
    if (rows.hit == rows.hit[:, :1]).all():
        raise FairpostError(
            f"{source.name}, column {quote(roles.label)}: every row has the same label, so there "
            "is nothing to calibrate on. Check --label."
        )
    if rows.unit.max() + 1 < _FEWEST_ROWS:
        raise FairpostError(
            f"{source.name} has {rows.unit.max() + 1} different keys, which is too few to hold any "
            "out. Check --key."
        )


def _by_value(column: str, sampled: Categories, spellings: Counter[str]) -> tuple[Axis, Binned]:
    """The values of ten sampled rows or more, commonest first. The others share the last code."""
    seen = sorted(rows_by_value(spellings))
    rows = np.bincount(sampled.lookup(seen), minlength=len(seen))
    named, rare = split_rare([(value,) for value in seen], rows)
    values = tuple(seen[place] for place in np.argsort(-rows, kind="stable") if named[place])
    codes = (sampled.lookup(values) % (len(values) + 1)).astype(np.int16)
    return Axis(column, values, rare), Binned(codes, len(values) + 1, ordered=False)


def _by_range(numbers: Floats) -> tuple[Floats, Binned]:
    with np.errstate(over="ignore"):
        single = numbers.astype(np.float32)
    cuts = cut_points(single, _BINS, MIN_ROWS)
    codes = np.searchsorted(cuts.astype(np.float32), single, side="right") + np.isnan(single)
    return cuts, Binned(codes.astype(np.int16), len(cuts) + 2, ordered=True)
