"""The errors to expect of a linear correction on new rows, which it was not chosen to suit.

At the optimum, the Lagrangian is a sum over the rows of `a * error + b * error**2`, with a pair of
multipliers for each entry. Leaving a bucket of people out moves the coefficients by a Newton step,

    H^-1 * (the bucket's sum of (a / 2 + b * error) * terms),   H = sum of |b| * terms * terms'

and the bucket's errors are taken with those coefficients. This is leave-one-out without refitting.
"""

from dataclasses import replace

import numpy as np

from fairpost.methods.regress.solver.linear import LinearSolution
from fairpost.methods.regress.solver.moments import Coordinates
from fairpost.methods.regress.solver.problem import MEAN_PREDICTION
from fairpost.methods.regress.solver.risk import BUCKET
from fairpost.methods.regress.solver.smoothing import SIGNED, SQUARED
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.tables.arrays import Floats, Ints

# Sums of the terms that have coefficients, and of those times the error: [entries, 2 + features].
TERMS, PULLS = "terms", "terms times error"
_MOST_LEVERAGE = 0.5


def left_out(solution: LinearSolution, tallied: LabelledTally, entries: Ints) -> LabelledTally:
    """`tallied` is in buckets, and `entries` give the entry of the moments for each of its own."""
    problem, tally = solution.judge.problem, tallied.tally
    moments = problem.moments
    by_error, by_square = solution.multipliers
    size = np.maximum(np.abs(by_square), solution.judge.tie)
    weighed = replace(moments, products=moments.products * size[:, None, None])
    axes = Coordinates.of(weighed, problem.ridge, problem.pooled)
    cell, bucket = moments.cells[entries], tally.codes(BUCKET)
    in_cell = weighed.by_cell(weighed.weights)[cell]

    def whitened(sums: Floats) -> Floats:
        """[entries, coordinates of the cell and of the features], in which H is the identity."""
        own = np.einsum("eab,ea->eb", axes.affine[cell], sums[:, :2])
        shared = (
            sums[:, 2:] - np.einsum("eaf,ea->ef", axes.overlap[cell], sums[:, :2])
        ) @ axes.slopes
        own /= np.sqrt(np.where(in_cell > 0, in_cell, 1))[:, None]
        return np.asarray(np.hstack([own, shared / np.sqrt(weighed.weights.sum())]) / axes.unit)

    terms, pulls = whitened(tally.sums[TERMS]), whitened(tally.sums[PULLS])
    step = by_error[entries, None] / 2 * terms + by_square[entries, None] * pulls
    step[:, :2] = _shared_totals(step[:, :2], cell * (bucket.max() + 1) + bucket)
    step[:, 2:] = _shared_totals(step[:, 2:], bucket)
    leverage = 2 / moments.rows[cell].clip(1) + len(axes.slopes) / moments.rows.sum()
    step /= 1 - leverage.clip(max=_MOST_LEVERAGE)[:, None]
    shift, rise = (terms * step).sum(axis=1), 2 * (pulls * step).sum(axis=1)
    moves = {SIGNED: shift, MEAN_PREDICTION: shift, SQUARED: rise}
    sums = {name: x + moves[name] if name in moves else x for name, x in tally.sums.items()}
    sums[SQUARED] = sums[SQUARED].clip(0)
    return replace(tallied, tally=replace(tally, sums=sums))


def _shared_totals(values: Floats, owner: Ints) -> Floats:
    """For each row of `values`, the sum of those that have its owner."""
    owners, place = np.unique(owner, return_inverse=True)
    totals = np.zeros((len(owners), values.shape[1]))
    np.add.at(totals, place, values)
    return totals[place]
