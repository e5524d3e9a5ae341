"""The pass that sums the moments of the linear method, and the policy made from its cells."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.methods.regress.gather.buckets import in_buckets
from fairpost.methods.regress.gather.held_out import Folding
from fairpost.methods.regress.gather.task import RegressTask
from fairpost.methods.regress.solver.moments import (
    AFFINE,
    Coefficients,
    Moments,
    summed_products,
    terms_of,
)
from fairpost.methods.regress.solver.optimism import PULLS, TERMS
from fairpost.methods.regress.solver.problem import LinearProblem, labelled_rows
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
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.roles import ScoredRoles, require_score
from fairpost.tables.scan import attempt, scan

MAX_PRODUCTS = 1 << 22
_PRODUCTS = "products"


@frozen
class CellMoments:
    task: RegressTask
    problem: LinearProblem  # of least squares
    cells: Sequence[tuple[str, ...]]
    rare: Rare | None  # the cells that get no line of their own
    products: "_Products"
    axes: Sequence[str]  # of the entries of the moments

    def policy(self, coefficients: Coefficients) -> PolicyDefinition:
        ridge = float(f"{self.problem.ridge:.6g}") if self.task.features else None
        return self.task.policy(self._rules(coefficients), ridge=ridge)

    def _rules(self, coefficients: Coefficients) -> Linear:
        def line(cell: tuple[str, ...], affine: Floats) -> Line:
            shift, stretch = affine.tolist()
            return Line(cell, shift - stretch * self.products.centre, 1 + stretch)

        task, moments = self.task, self.problem.moments
        lines = list(map(line, self.cells, coefficients.affine))
        pooled = moments.pooled(coefficients.slopes)
        if self.rare:
            lines = list(compress(lines, moments.free))
            pooled = coefficients.affine[~moments.free][0]
        weights = tuple(coefficients.slopes.tolist())
        return Linear(tuple(lines), line((), pooled), task.features, weights, task.clip, self.rare)

    def around(self, coefficients: Coefficients) -> Moments:
        """The moments in which the rows that a correction clips are held still. Takes a pass."""
        products = replace(self.products, around=self._unclipped(coefficients))
        tally = scan(self.task.run.source, products).normalized()
        return replace(self.problem.moments, products=_squared_up(tally))

    def in_buckets(self, coefficients: Coefficients) -> tuple[LabelledTally, Ints]:
        """A correction's errors by bucket, and each entry's entry of the moments. Takes a pass."""
        predict = partial(_with_terms, self.products, self._unclipped(coefficients), self.task.clip)
        entries, terms, _ = self.problem.moments.products.shape
        tallied = in_buckets(self.task, predict, 2 * entries * terms)
        return tallied, tallied.tally.groups(self.axes)[0]

    def _unclipped(self, coefficients: Coefficients) -> Callable[[Batch], Floats]:
        return partial(self._rules(coefficients).unclipped, policy=self.policy(coefficients))


def gather_moments(task: RegressTask, without: int | None = None) -> CellMoments:
    """Takes one pass, which leaves out the fold `without`."""
    source, roles = task.run.source, require_score(task.run.source, task.plan.roles)
    first = attempt(roles.scores.raw, source.head(*roles.scores.columns))[1]
    plan = task.plan if without is None else replace(task.plan, others={})
    products = _Products(plan, roles, task.features, float(np.median(first)) if len(first) else 0.0)
    counted, tally = scan(source, partial(_count, products, without))
    tallied, tally = plan.finish(counted), tally.normalized()
    require_rows(task.run, tallied)
    if not np.isfinite(tally.sums[_PRODUCTS]).all():
        raise FairpostError(f"{source.name}: the squared errors overflow. Use smaller units.")
    entries, examples = tallied.tally.groups(tally.axes)
    cell, cells = cells_of(tally, task.using)
    rows = np.bincount(cell[entries], labelled_rows(tallied)) * 1.0
    moments = Moments(_squared_up(tally), cell, rows)
    problem = LinearProblem.least_squares(tallied, examples, moments, task.run.options.ridge)
    return CellMoments(task, problem, cells, split_rare(cells, rows)[1], products, list(tally.axes))


def _squared_up(tally: Tally) -> Floats:
    """[entries, terms, terms]"""
    width = round(tally.sums[_PRODUCTS].shape[1] ** 0.5)
    return tally.sums[_PRODUCTS].reshape(-1, width, width)


@frozen
class _Products:
    """Called on a batch, it sums the products of the terms for each combination of groups."""

    plan: TallyPlan
    roles: ScoredRoles
    features: Sequence[Feature]
    centre: float  # subtracted from the score
    around: Callable[[Batch], Floats] | None = None  # a correction's `unclipped`

    def __call__(self, batch: Batch) -> Tally:
        roles = self.roles
        scores, axes = roles.scores.raw(batch), self.plan.group_axes(batch)
        labels, weights = roles.amounts(batch), roles.weights(batch)
        inputs = feature_matrix(self.features, batch)
        unclipped = self.around(batch) if self.around else None
        terms = terms_of(scores, self.centre, inputs, labels, weights, unclipped)
        entries, examples = group_by(list(axes.values()), len(batch))
        if len(examples) * len(terms) ** 2 > MAX_PRODUCTS:
            raise FairpostError(
                f"{len(examples):,} combinations of groups and {inputs.shape[1]:,} feature "
                "inputs are too many for --method linear. Use fewer of either, or a network."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            products = summed_products(terms, entries, len(examples))
        named = {name: axis[examples] for name, axis in axes.items()}
        return Tally(named, np.bincount(entries), {_PRODUCTS: products})


def _with_terms(
    products: _Products, unclipped: Callable[[Batch], Floats], clip: bool, batch: Batch
) -> tuple[Floats, dict[str, Floats]]:
    roles, predictions = products.roles, unclipped(batch)
    labels, inputs = roles.amounts(batch), feature_matrix(products.features, batch)
    around = predictions if clip else None
    terms = terms_of(roles.scores.raw(batch), products.centre, inputs, labels, None, around)
    predictions = predictions.clip(0, 1) if clip else predictions
    terms = terms[AFFINE.start :]
    return predictions, {TERMS: terms.T, PULLS: (terms * np.nan_to_num(predictions - labels)).T}


def _count(products: _Products, without: int | None, batch: Batch) -> tuple[Counted, Tally]:
    if without is not None:
        batch = batch.only(Folding(products.plan, products.features).of(batch) != without)
    tally = products(batch)
    return products.plan.count(batch, {BEFORE: products.roles.scores.raw(batch)}), tally
