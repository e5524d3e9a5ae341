"""A tally redrawn as other samples might have given it: by row, or by person."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import field
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.amounts import is_amount
from fairpost.metrics.binding import Formula
from fairpost.metrics.buckets import Buckets, bucket_count, multipliers, sum_by_part, variance
from fairpost.metrics.intervals.comparisons import Members
from fairpost.metrics.intervals.within import amount_draws
from fairpost.metrics.membership import Scope
from fairpost.metrics.published import published_clusters
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import Ranked, walk
from fairpost.tables.arrays import Floats, Ints

_DRAWS, _FEWEST_DRAWS = 2_000, 400
_USUAL_WORK, _MOST_WORK = 2_000_000, 40_000_000
_DRAWS_PER_ENTRY = 16  # the many draws of a high confidence lower the buckets, as entries do
_BUCKETS_OF_PIECES = 256  # every figure of a report reads them, so they are kept few
_PARTS_AT_ONCE = 16


def redraw(formula: Formula, confidence: float) -> Draws | None:
    """None where the formula reads too many entries, or would give a hidden one away."""
    tallied, tally = formula.tallied, formula.tallied.tally
    found = published_clusters(formula) if tallied.published else tally.groups(sorted(formula.axes))
    if found is None:
        return None
    cluster, examples = found
    size, finer = max(len(examples), 1), max(1.0, 0.05 / (1 - confidence))
    count = round(finer * min(_DRAWS, max(_FEWEST_DRAWS, _USUAL_WORK // size)))
    if count * size > _MOST_WORK:
        return None
    # Buckets keep a row's scores, and its pieces in several groups, together.
    together = any(formula.scores) or tallied.pieces.keys() & formula.axes
    if tally.buckets and (tallied.repeated or together):
        most = min(bucket_limit(formula), bucket_count(count // _DRAWS_PER_ENTRY))
        if not (tallied.repeated or any(formula.scores)):
            most = min(most, _BUCKETS_OF_PIECES)
        paired, buckets = len(formula.scores) > 1, tally.buckets.at_most(most)
        return BucketDraws(tally, cluster, examples, count, confidence, buckets, paired=paired)
    if any(formula.scores):  # without buckets, nothing tells how another score's rows vary
        return None
    return RowDraws(tally, cluster, examples, count, confidence, formula.amounts)


def bucket_limit(formula: Formula) -> int:
    """The fewest buckets of any ranking in the formula, whose terms must all share their draws."""
    coarse = (t.coarse.tally for t in walk(formula.term) if isinstance(t, Ranked) and t.coarse)
    return min((tally.buckets.count for tally in coarse if tally.buckets), default=bucket_count(1))


def gamma_factors(random: np.random.Generator, mass: Floats, squares: Floats, count: int) -> Floats:
    """[..., draws]: multipliers with mean 1 and the variance of each mass's effective rows."""
    rows = np.where(squares > 0, mass * mass / np.where(squares > 0, squares, 1), 1)[..., None]
    factors = random.standard_gamma(rows, (*mass.shape, count))
    factors /= rows
    return factors


@frozen
class Draws(ABC):
    """A unit is what is sampled: a row or, with a key, a person."""

    tally: Tally
    cluster: Ints  # [entries]: entries that the formula cannot tell apart share one
    examples: Ints  # [clusters]
    count: int
    confidence: float
    paired: bool = field(default=False, kw_only=True)  # the formula compares scores
    earlier: Draws | None = field(default=None, kw_only=True)  # of the rows that it also reads
    _exponentials: dict[int, Floats] = field(default_factory=dict, kw_only=True)
    # The groups of the latest comparison, which a gap and a ratio of one term share.
    compared: dict[object, list[Members]] = field(default_factory=dict, init=False)

    @abstractmethod
    def sums(self, scope: Scope, amount: Floats, summed: str = "") -> Floats:
        """[parts, draws]: Σ amount * mass, for an amount [entries].

        `summed` names the tally's sum, if any, whose mean the amount is wherever it is not 0.
        """

    def squares(self, scope: Scope, amount: Floats) -> Floats:
        """[parts]: the sum over the units of the square of each one's amount * mass."""
        return scope.reweighted(scope.weights**2).total(1.0 * amount * amount * self.tally.squares)

    def extra(self, scope: Scope, amount: Floats) -> Floats:
        """[parts, draws]: the mass of one more unit like those that `amount` counts."""
        if len(scope) not in self._exponentials:
            shape = (len(scope), self.count)
            self._exponentials[len(scope)] = np.random.default_rng(1).standard_exponential(shape)
        size = self.squares(scope, amount) / scope.total(amount * self.mass)
        return self._exponentials[len(scope)] * size[:, None]

    def softened(
        self, low: Floats, high: Floats, score: str, share: float = 0.5
    ) -> tuple[Floats, Floats]:
        """For one of several scores, the extra unit falls on a random side, for a `share` of it.

        At its worst for one score and its best for the other, it would outweigh their difference.
        """
        if not self.paired:
            return low, high
        side = 0.5 + share * np.random.default_rng([4, *score.encode()]).choice(
            [-0.5, 0.5], self.count
        )
        either = np.where(np.isfinite(high - low), low + side * (high - low), np.nan)
        return either, either

    @cached_property
    def mass(self) -> Floats:
        """[entries], as observed."""
        return self.tally.mass

    @cached_property
    def totals(self) -> Floats:
        """[draws]: of all the mass."""
        everyone = Scope.of_codes(np.zeros(len(self.tally), np.intp), [""])
        return self.sums(everyone, np.ones(len(self.tally)))[0]


@frozen
class RowDraws(Draws):
    """Each cluster's mass comes from a gamma distribution with its effective number of rows."""

    amounts: tuple[str, ...] = ()  # the sums that also vary within a cluster

    @cached_property
    def _amount_draws(self) -> dict[str, Floats]:
        return amount_draws(self.tally, self.cluster, self.factors, self.amounts)

    @cached_property
    def factors(self) -> Floats:
        """[clusters, draws]"""
        mass, squares = (
            np.bincount(self.cluster, x, len(self.examples)) * 1.0
            for x in (self.mass, self.tally.squares)
        )
        return gamma_factors(np.random.default_rng(0), mass, squares, self.count)

    def sums(self, scope: Scope, amount: Floats, summed: str = "") -> Floats:
        totals = np.bincount(self.cluster, amount * self.mass, len(self.examples))
        factors = self.factors
        if summed in self.amounts:
            totals, factors = np.ones_like(totals), self._amount_draws[summed]
        clusters = scope.take(self.examples).where(totals != 0)
        sums = np.zeros((len(scope), self.count))
        blocks, starts = clusters.parts // _PARTS_AT_ONCE, range(0, len(scope), _PARTS_AT_ONCE)
        ends = np.cumsum(np.bincount(blocks, minlength=len(starts)))
        by_block = np.split(np.argsort(blocks, kind="stable"), ends)
        for start, triples in zip(starts, by_block, strict=False):
            block = np.arange(start, min(start + _PARTS_AT_ONCE, len(scope)))
            inside, weights = clusters.entries[triples], clusters.weights[triples]
            spread = (clusters.parts[triples] == block[:, None]) * (weights * totals[inside])
            sums[block] = spread @ factors[inside]
        return sums


@frozen
class BucketDraws(Draws):
    """Each bucket of people gets one multiplier, which all its rows share."""

    buckets: Buckets

    @property
    def factors(self) -> Floats:
        """[buckets, draws]"""
        return multipliers(self.buckets.count, self.count, self.confidence)

    def sums(self, scope: Scope, amount: Floats, summed: str = "") -> Floats:
        return self._by_bucket(scope, amount, summed) @ self.factors

    def squares(self, scope: Scope, amount: Floats) -> Floats:
        return np.maximum(variance(self._by_bucket(scope, amount)), super().squares(scope, amount))

    def _by_bucket(self, scope: Scope, amount: Floats, summed: str = "") -> Floats:
        """[parts, buckets]"""
        if summed and summed in self.buckets.sums:
            # An entry whose amounts cancel still varies.
            counted = (amount != 0) | is_amount(summed)
            return sum_by_part(scope, counted, self.buckets.sums[summed])
        return sum_by_part(scope, amount, self.buckets.mass)
