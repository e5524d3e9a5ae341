"""The passes for rules among many decisions: the rows to make them on, and their real counts."""

from functools import partial
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.constrain.gather.counting import stratum_axes
from fairpost.methods.constrain.gather.decided import decided_share
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.solver.generated import GeneratedFamily, SampledScores
from fairpost.methods.constrain.solver.strata import FOLDS
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.pipeline.run import Run
from fairpost.policies import lottery
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.grid import Grid
from fairpost.tables.keys import fingerprints
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.sample import Sample, Sampler
from fairpost.tables.scan import scan
from fairpost.tables.shares import unfolded

ONE_SCORE_ROWS, MANY_SCORE_ROWS = 100_000, 30_000  # in each tier
GROWTH = 16  # from the rows in one tier to those in the next
SCORES, WEIGHT, DRAW, BIN = " scores", " weight", " draw", " bin"


@frozen
class _ScoreReader:
    plan: TallyPlan
    roles: ClassifierRoles
    strata: Tally
    grid: Grid  # of the score
    seed: int

    def sample(self, tier: Ints, samplers: list[Sampler], batch: Batch) -> tuple[Sample, ...]:
        roles, weights = self.roles, self.roles.masses(batch)
        axes = stratum_axes(self.plan, roles, batch)
        if roles.scores.width == 1:
            scores = roles.scores.raw(batch)[:, None]
        else:
            scores = roles.scores.probabilities(batch).astype(np.float32).T
        columns: dict[str, Any] = {SCORES: scores, WEIGHT: weights}
        if roles.scores.width == 1:
            # The sample holds equal rows once, and compares their numbers at single precision.
            columns[BIN] = self.grid.bins(roles.scores.ranking(batch))
        if roles.key:
            columns[DRAW] = lottery.draws(fingerprints(batch, roles.key), self.seed)
        columns |= axes
        own = np.zeros(len(batch), np.intp)
        if samplers[1:] and len(batch):
            # A row that is in several groups goes with the smallest of its strata.
            row, pieces, _ = unfolded(axes, len(batch))
            own += len(samplers)
            np.minimum.at(own, row, tier[self.strata.match_entries(pieces)])
        return tuple(s.draw(batch, columns, among=own == t) for t, s in enumerate(samplers))

    def rows(self, sample: Sample) -> tuple[Floats, Ints, Floats, Ints, Floats]:
        """The fields of `SampledScores`, with a row for each piece of one in several groups."""
        row, columns, share = unfolded(sample.columns, len(sample))
        mass = columns[WEIGHT] * share * sample.population / len(sample)
        stratum, draws = self.strata.match_entries(columns), columns.get(DRAW, np.zeros(len(row)))
        return columns[SCORES].astype(np.float64), stratum, mass, sample.folds(FOLDS)[row], draws


def sample_rows(run: Run[ConstrainOptions], counted: ScoreTally) -> GeneratedFamily:
    """One pass. The family makes more when it counts on all the rows."""
    roles, strata, tally = counted.roles, counted.strata, counted.tallied.tally
    reader = _ScoreReader(counted.plan, roles, tally, counted.binned.bins.grid, run.options.seed)
    limit = ONE_SCORE_ROWS if roles.scores.width == 1 else MANY_SCORE_ROWS
    tier = _tiers(tally.rows, limit)
    samplers = [Sampler(limit, roles.key) for _ in range(tier.max() + 1)]
    samples = [s.spread() for s in scan(run.source, partial(reader.sample, tier, samplers))]
    fields = zip(*(reader.rows(sample) for sample in samples if len(sample)), strict=True)
    scores, stratum, mass, fold, draws = map(np.concatenate, fields)
    if roles.scores.width > 1:
        # The search for points feels the order of the rows, which a key must not change.
        order = np.lexsort((mass, stratum, *scores.T[:2]))
        scores, stratum, mass, fold, draws = (
            x[order] for x in (scores, stratum, mass, fold, draws)
        )
    coverage = sum(map(len, samples)) / sum(sample.population for sample in samples)
    rows = SampledScores(scores, stratum, mass, fold, draws, coverage)

    label, count_decided = counted.likely_class, partial(decided_share, run, counted)
    return GeneratedFamily(rows, strata, label, roles.classes, counted.pooling, count_decided)


def _tiers(rows: Floats | Ints, limit: int) -> Ints:
    """[strata]. Each tier is sampled apart, so that a large file's small strata are kept whole."""
    order = np.argsort(rows, kind="stable")
    reached = np.empty(len(rows))
    reached[order] = rows[order].cumsum()
    tier = np.ceil(np.log(np.maximum(reached / limit, 1)) / np.log(GROWTH))
    return np.unique(tier, return_inverse=True)[1]
