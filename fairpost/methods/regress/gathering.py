"""The pass that gathers the moments of the linear method, and the rules made from its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from fairpost.errors import FairpostError
from fairpost.methods.regress.held_out import Rows
from fairpost.methods.regress.job import Job
from fairpost.methods.regress.solver.moments import (
    AFFINE,
    ERROR,
    FEATURES,
    ONE,
    Coefficients,
    Coordinates,
    Moments,
    summed_products,
)
from fairpost.metrics.labelled_tally import BEFORE, LabelledTally
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.pipeline.fitting import require_rows
from fairpost.policies.kinds.linear import Line, Linear
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.rare import Rare, split_rare
from fairpost.policies.rules import cells_of
from fairpost.tables.arrays import Floats, Ints
from fairpost.tables.batch import Batch
from fairpost.tables.categories import group_by
from fairpost.tables.features import MIN_ROWS, Feature, feature_matrix
from fairpost.tables.scan import attempt, scan

MAX_PRODUCTS = 1 << 22
_PRODUCTS = "products"


@dataclass(frozen=True)
class Gathered:
    job: Job
    tallied: LabelledTally  # of the score as it is, on the axis BEFORE
    moments: Moments
    entries: Ints  # [tally entries]: the entry of the moments that each lies in
    cells: Sequence[tuple[str, ...]]
    centre: float  # subtracted from the score in the moments
    rare: Rare | None  # the cells that are not free
    pools: bool = True  # whether those get the line fitted on all rows, or keep their scores

    @cached_property
    def ridge(self) -> float:
        """By default, the prior that the features together explain as much as the noise."""
        if self.job.options.ridge is not None:
            return self.job.options.ridge
        tally, labelled = self.tallied.tally, self.tallied.labelled
        effective_rows = tally.mass[labelled].sum() ** 2 / tally.squares[labelled].sum()
        return float(len(self.moments.products[0, FEATURES]) / effective_rows)

    @cached_property
    def pooled(self) -> Floats:
        """The shift and stretch [2] of the rare cells."""
        if not (self.rare and self.pools):
            return np.zeros(2)
        coordinates = Coordinates.of(self.moments, self.ridge, np.zeros(2))
        return self.moments.pooled(coordinates.coefficients(coordinates.least_squares()).slopes)

    def policy(self, coefficients: Coefficients) -> PolicyDefinition:
        def line(cell: tuple[str, ...], affine: Floats) -> Line:
            shift, stretch = affine.tolist()
            return Line(cell, shift - stretch * self.centre, 1 + stretch)

        job, free = self.job, self.moments.free
        lines, pooled = (
            list(map(line, self.cells, coefficients.affine)),
            self.moments.pooled(coefficients.slopes),
        )
        if self.rare:
            lines, pooled = list(compress(lines, free)), coefficients.affine[~free][0]
        rules = Linear(
            tuple(lines),
            line((), pooled),
            job.features,
            tuple(coefficients.slopes.tolist()),
            job.clip,
            self.rare,
        )
        return job.policy(rules, {"ridge": float(f"{self.ridge:.6g}")} if job.features else {})


def gather(
    job: Job, *, around: PolicyDefinition | None = None, without: int | None = None
) -> Gathered:
    """One pass. Rows that the policy `around` clips are held still; fold `without` is left out."""
    source, scores = job.run.source, job.roles.scores
    assert scores
    first = attempt(scores.raw, source.head(*scores.columns))[1]
    centre = float(np.median(first)) if len(first) else 0.0
    plan = job.plan if without is None else replace(job.plan, others={})
    counted, tally = scan(source, _Gather(plan, job.features, centre, around, without))
    tallied, tally = plan.finish(counted), tally.normalized()
    require_rows(job.run, tallied)
    products = tally.sums[_PRODUCTS]
    if not np.isfinite(products).all():
        raise FairpostError(f"{source.name}: the squared errors overflow. Use smaller units.")
    width = round(products.shape[1] ** 0.5)
    entries = tallied.tally.groups(tally.axes)[0]
    cell, cells = cells_of(tally, job.using)
    counts = tallied.tally.rows * (tallied.labelled & (tallied.tally.mass > 0))
    rows = np.bincount(cell[entries], counts)
    moments = Moments(products.reshape(-1, width, width), cell, rows >= MIN_ROWS)
    rare = split_rare(cells, rows)[1]
    return Gathered(job, tallied, moments, entries, cells, centre, rare, rows.sum() >= MIN_ROWS)


@dataclass(frozen=True)
class _Gather:
    plan: TallyPlan
    features: Sequence[Feature]
    centre: float
    around: PolicyDefinition | None
    without: int | None

    def __call__(self, batch: Batch) -> tuple[Counted, Tally]:
        if self.without is not None:
            batch = batch.only(Rows(self.plan, self.features).fold(batch) != self.without)
        assert self.plan.roles.scores
        scores, axes = self.plan.roles.scores.raw(batch), self.plan.group_axes(batch)
        terms = self._terms(batch, scores)
        entries, examples = group_by(list(axes.values()), len(batch))
        if len(examples) * len(terms) ** 2 > MAX_PRODUCTS:
            raise FairpostError(
                f"{len(examples):,} combinations of groups and {len(terms[FEATURES]):,} feature "
                "inputs are too many for --method linear. Use fewer of either, or a network."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            products = summed_products(terms, entries, len(examples))
        named = {name: axis[examples] for name, axis in axes.items()}
        tally = Tally(named, np.bincount(entries), {_PRODUCTS: products})
        return self.plan.count(batch, {BEFORE: scores}), tally

    def _terms(self, batch: Batch, scores: Floats) -> Floats:
        """[terms, rows], times the root of the weight; 0 for a row with no label."""
        roles = self.plan.roles
        labels, weights = roles.amounts(batch), roles.weights(batch)
        inputs = feature_matrix(self.features, batch).T
        terms = np.empty((FEATURES.start + len(inputs), len(batch)))
        terms[ONE], terms[ERROR], terms[FEATURES] = 1, scores - labels, inputs
        terms[AFFINE][0], terms[AFFINE][1] = 1, scores - self.centre
        if self.around:
            predictions = self.around.rules.unclipped(batch, self.around)[1]
            clipped = (predictions < 0) | (predictions > 1)
            terms[ERROR, clipped] = (predictions.clip(0, 1) - labels)[clipped]
            terms[AFFINE.start :, clipped] = 0
        terms[:, np.isnan(labels)] = 0
        return terms if weights is None else terms * np.sqrt(weights)
