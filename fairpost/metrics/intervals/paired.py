"""Differences between formulas on several tallies of the same rows, with the same buckets.

Every tally is redrawn with the same multipliers, so what two of them share cancels. An interval is
the difference, give or take a multiple of its root mean square error over the draws. For intervals
that all hold at once, the multiple is a quantile of the largest error in each draw (max-t).
"""

from collections.abc import Sequence

import numpy as np

from fairpost.metrics.binding import Formula
from fairpost.metrics.intervals.draws import BucketDraws, bucket_limit
from fairpost.metrics.intervals.ends import ends_of
from fairpost.metrics.levels import standard_errors
from fairpost.metrics.terms import OPERATORS, REDUCTIONS, Across, Apply, Denoised, Term
from fairpost.tables.arrays import Floats

_DRAWS = 2_000
_MOST_CELLS = 40_000_000


def paired_errors(formulas: Sequence[Formula], confidence: float) -> Floats:
    """[formulas, draws]: how far each is from its own value. NaN where that cannot be told."""
    draws = round(_DRAWS * max(1.0, 0.05 / (1 - confidence)) ** 0.5)
    kept = [formula.tallied.tally.buckets for formula in formulas]
    fewest = min(*(b.count if b else 0 for b in kept), *map(bucket_limit, formulas))
    errors = np.full((len(formulas), draws), np.nan)
    for place, (formula, buckets) in enumerate(zip(formulas, kept, strict=True)):
        tally = formula.tallied.tally
        cluster, examples = tally.groups(sorted(formula.axes))
        if buckets and fewest and len(examples) * draws <= _MOST_CELLS:
            redrawn = BucketDraws(
                tally, cluster, examples, draws, confidence, buckets.at_most(fewest)
            )
            with np.errstate(all="ignore"):
                values = _drawn(formula.term, redrawn, np.random.default_rng([5, place]))
            errors[place] = values[0] - formula.value()
    return errors


def margins(errors: Floats, confidence: float) -> Floats:
    """[2, differences]: half of each one's own interval, and of those that all hold at once."""
    spread = np.sqrt((errors * errors).mean(axis=1))
    moving = np.isfinite(spread) & (spread > 0)
    alone = together = standard_errors(confidence)
    if moving.sum() > 1:
        largest = (np.abs(errors[moving]) / spread[moving, None]).max(axis=0)
        together = max(alone, float(np.quantile(largest, confidence)))
    return np.outer([alone, together], spread)


def _drawn(term: Term, draws: BucketDraws, random: np.random.Generator) -> Floats:
    """[parts, draws]. Each rate's extra unit falls on a random side, as in `Draws.softened`.

    Without it, two models that decide a few rows alike would be known to be the same.
    """
    match term:
        case Apply(operator, operands):
            values: Floats = OPERATORS[operator](*(_drawn(x, draws, random) for x in operands))
            return values
        case Denoised(inner):
            return _drawn(inner, draws, random)
        case Across(operator, inner):
            groups, values = (
                _drawn(inner, draws, random),
                np.full((term.parts, draws.count), np.nan),
            )
            for part, members in enumerate(term.members()):
                if len(groups[members]) >= term.fewest:
                    values[part] = REDUCTIONS[operator](groups[members])
            return values
    low, high = ends_of(term, draws)
    return low + (high - low) * random.choice([0.15, 0.85], low.shape)
