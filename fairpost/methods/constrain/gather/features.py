"""The passes for a correction: a sample to train it on, and its counts on all the rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.gather.counting import stratum_axes
from fairpost.methods.constrain.gather.decided import decided_share
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.solver.corrections import CorrectionFamily
from fairpost.methods.constrain.solver.iterates import Iterates, TrainingRows
from fairpost.methods.constrain.solver.strata import FOLDS
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.pipeline.run import Run
from fairpost.policies.kinds.corrections import Corrections, base_score
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.features import Feature, feature_matrix, feature_names, without_outliers
from fairpost.tables.read.parts import BATCH_ROWS
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.sample import Sample, Sampler
from fairpost.tables.scan import scan
from fairpost.tables.shares import unfolded

SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 4_000_000
SCORE, WEIGHT, FEATURE = " score", " weight", " feature "


@frozen
class _FeatureReader:
    plan: TallyPlan
    roles: ClassifierRoles
    strata: Tally
    cell: Ints  # [strata] a place among the rules' cells, or the one past them
    rules: Corrections  # with no members
    pieces: float  # of a row, on average

    def columns(self, batch: Batch) -> dict[str, Any]:
        """A numeric feature is left as it is, since the sample decides how to encode it."""
        features = {
            FEATURE + feature.column: feature.numbers(batch)
            if feature.values is None
            else feature_matrix([feature], batch)
            for feature in self.rules.features
        }
        return {
            SCORE: self.roles.scores.raw(batch),
            WEIGHT: self.roles.masses(batch),
            **features,
            **stratum_axes(self.plan, self.roles, batch),
        }

    def encoded(self, columns: Mapping[str, Any]) -> TrainingRows:
        """A row that is in several groups gives one for each of its pieces."""
        axes = {name: x for name, x in columns.items() if isinstance(x, Categories)}
        length = len(columns[SCORE])
        row, axes, share = unfolded(axes, length)
        rules, stratum = self.rules, self.strata.match_entries(axes)
        cell = np.zeros(length, np.intp)
        cell[row] = self.cell[stratum]
        features = (
            f.encode(columns[FEATURE + f.column])
            if f.values is None
            else columns[FEATURE + f.column].T
            for f in rules.features
        )
        cells = np.arange(len(rules.cells))[:, None] == cell
        inputs = np.vstack([*features, cells, np.ones(length)])
        score = base_score(self.roles.scores, columns[SCORE], log_odds=rules.log_odds)
        whole = None if np.array_equal(row, np.arange(length)) else row
        mass = columns[WEIGHT][row] * share
        return TrainingRows(score[row], inputs, stratum, mass, rules.max_shift, whole)

    def sample(self, sampler: Sampler, batch: Batch) -> tuple[Sample, int]:
        """Also counts the scores that are no probabilities."""
        columns = self.columns(batch)
        outside = np.count_nonzero((columns[SCORE] < 0) | (columns[SCORE] > 1))
        return sampler.draw(batch, columns), int(outside)

    def rungs(self, iterates: Iterates, batch: Batch) -> Floats:
        columns, step = self.columns(batch), max(int(4 * BATCH_ROWS / self.pieces), 1)
        runs = np.array_split(np.arange(len(batch)), max(-(-len(batch) // step), 1))
        encoded = (self.encoded({name: x[run] for name, x in columns.items()}) for run in runs)
        return np.sum([iterates.positive(rows, len(self.strata)) for rows in encoded], axis=0)


def sample_features(
    run: Run[ConstrainOptions], counted: ScoreTally, features: Sequence[Feature]
) -> CorrectionFamily:
    """One pass. The family makes more when it counts on all the rows."""
    source, roles, pooling = run.source, counted.roles, counted.pooling
    cells = tuple(pooling.named) if counted.using else ()
    blank = Corrections(tuple(features), cells, (), pooling.rare, max_shift=run.options.max_shift)
    strata = counted.tallied.tally
    pieces = math.prod(p.per_row(strata) for p in counted.tallied.pieces.values())
    reader = _FeatureReader(counted.plan, roles, strata, pooling.cell, blank, pieces)
    limit = min(
        SAMPLE_ROWS,
        int(SAMPLE_CELLS / pieces**0.5) // (len(feature_names(features)) + len(cells) + 1),
    )
    drawn, outside = scan(source, partial(reader.sample, Sampler(limit, roles.key)))
    sample = drawn.spread()
    counts = sample[WEIGHT] > 0
    fenced = tuple(
        without_outliers(f, sample[FEATURE + f.column][counts]) if f.values is None else f
        for f in features
    )
    log_odds = not (outside or roles.scores.logits)
    reader = replace(
        reader, rules=msgspec.structs.replace(blank, features=fenced, log_odds=log_odds)
    )

    rows = reader.encoded(sample.columns)
    return CorrectionFamily(
        reader.rules,
        rows,
        sample.folds(FOLDS)[slice(None) if rows.whole is None else rows.whole],
        len(sample) / sample.population,
        lambda iterates: scan(source, partial(reader.rungs, iterates)),
        partial(decided_share, run, counted),
    )
