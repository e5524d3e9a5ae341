"""The population stability index of the score: Σ (new - old) ln(new / old) over its bins' shares.

The bins are the earlier rows' tenths, and one more for rows with no score. Every group is measured
on those same bins. The index is nearly a squared distance, so its root differs from the true one's
by at most the root of the index of the sampling error alone. That gives the interval.
"""

from functools import partial

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.binding import Formula
from fairpost.metrics.groups import Grouping, everyone
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.terms import Undefined
from fairpost.metrics.verdicts import Figure
from fairpost.names import canonical
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.quantiles import quantiles
from fairpost.tables.roles import ScoredRoles
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source

TENTH = " tenth of the earlier scores"  # the axis
_BINS = 11
_MOST_GROUPS = 500  # that get an interval


def tenths(source: Source, roles: ScoredRoles) -> Floats:
    """The nine cuts. It takes a second pass where there are many different scores."""
    return quantiles(source, partial(_scored, roles), [n / 10 for n in range(1, 10)])


def tenth_of(scores: Scores, cuts: Floats, batch: Batch) -> Categories:
    values = _values(scores, batch)
    codes = sum((values > cut for cut in cuts), np.zeros(len(values), np.int8))
    codes[np.isnan(values)] = _BINS - 1
    return Categories.numbered(codes, _BINS)


def _values(scores: Scores, batch: Batch) -> Floats:
    """At single precision, so that a float32 and its spelling in a CSV fall on the same side."""
    one = scores.width == 1
    values = batch.numbers(scores.columns[0], optional=True) if one else scores.ranking(batch)
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(float)


def _scored(roles: ScoredRoles, batch: Batch) -> tuple[Floats, Floats | None]:
    values, weights = _values(roles.scores, batch), roles.weights(batch)
    known = ~np.isnan(values)
    return values[known], None if weights is None else weights[known]


@frozen
class BinShares:
    """How the rows of one period, or each of their groups, fall into the bins."""

    shares: Floats  # [parts, bins]
    floor: Floats  # [parts, 1]: half a row, which an empty bin is given
    errors: Floats | None  # [parts, bins, draws]

    @classmethod
    def of(
        cls, tallied: LabelledTally, groups: Grouping | None, intervals: Intervals
    ) -> "BinShares":
        tally, scope = tallied.tally, groups.scope if groups else everyone(tallied)
        inside = [1.0 * (tally.codes(TENTH) == code) for code in range(_BINS)]
        masses = np.stack([scope.total(tally.mass * each) for each in inside], axis=1)
        axes = frozenset([TENTH, *map(canonical, groups.columns if groups else ())])
        draws = errors = None
        if len(scope) <= _MOST_GROUPS:
            draws = intervals.draws(Formula(Undefined("", len(scope)), tallied, axes))
        with np.errstate(all="ignore"):
            shares = masses / masses.sum(axis=1, keepdims=True)
            if draws:
                drawn = np.stack([draws.sums(scope, each) for each in inside], axis=1)
                errors = drawn / drawn.sum(axis=1, keepdims=True) - shares[..., None]
        rows = groups.rows if groups else np.array([tallied.rows])
        return cls(shares, 0.5 / rows.clip(1)[:, None], errors)

    def index(self, part: int, old: "BinShares", old_part: int, confidence: float) -> Figure:
        now, then = self.shares[part], old.shares[old_part]
        if np.isnan(now + then).any():
            return Figure(None, reason="no rows of weight above 0")
        used = (now > 0) | (then > 0)
        now = np.where(now > 0, now, self.floor[part])[used]
        then = np.where(then > 0, then, old.floor[old_part])[used]
        value = float(((now - then) * np.log(now / then)).sum())
        if self.errors is None or old.errors is None:
            return Figure(value)
        count = min(self.errors.shape[-1], old.errors.shape[-1])
        # In reverse, since both periods are drawn from one seed.
        own, theirs = self.errors[part, used, :count], old.errors[old_part, used, :count][:, ::-1]
        noise = own * own / now[:, None] + theirs * theirs / then[:, None]
        noise -= 2 * own * theirs / np.sqrt(now * then)[:, None]
        reach = np.sqrt(np.quantile(noise.sum(axis=0).clip(0), confidence))
        if not np.isfinite(reach):
            return Figure(value)
        return Figure(
            value, float(max(value**0.5 - reach, 0) ** 2), float((value**0.5 + reach) ** 2)
        )
