"""The ends of a ranking metric, from redrawn masses in coarse score bins.

One more positive and one more negative stand at the ends of the ranking, since a perfect ranking of
few rows is not certain.
"""

from collections.abc import Iterator

import numpy as np

from fairpost.metrics.buckets import variance
from fairpost.metrics.intervals.comparisons import Ends
from fairpost.metrics.intervals.draws import BucketDraws, Draws, gamma_factors
from fairpost.metrics.membership import Scope
from fairpost.metrics.terms import HIT, SCORE_BIN, Ranked, ranked_parts, ranked_values
from fairpost.tables.arrays import Floats

_RANK_BINS = 100

# A part's masses [bins, miss or hit], their draws [bins, 2, draws], and the mass of a unit [2].
_Redrawn = tuple[Floats, Floats, Floats]


def ranked_ends(term: Ranked, draws: Draws) -> Ends:
    random, ends = np.random.default_rng(2), np.full((2, len(term.scope), draws.count), np.nan)
    if isinstance(draws, BucketDraws) and term.coarse:
        redrawn = _by_bucket(term.coarse, draws)
    else:
        redrawn = _by_row(term, random, draws.count)
    for part, (exact, (mass, drawn, unit)) in enumerate(
        zip(ranked_values(term), redrawn, strict=True)
    ):
        if np.isnan(exact):
            continue
        extra = random.standard_exponential((2, draws.count)) * np.nan_to_num(unit)[:, None]
        for side, (miss, hit) in enumerate(((-1, 0), (0, -1))):
            placed = np.pad(drawn, ((1, 1), (0, 0), (0, 0)))
            placed[miss, 0], placed[hit, 1] = extra
            ends[side, part] = term.function(placed[:, 1], placed[:, 0])
        ends[:, part] += exact - term.function(mass[:, 1], mass[:, 0])
    low, high = draws.softened(ends[0], ends[1], term.score)
    return low.clip(0, 1), high.clip(0, 1)


def _by_row(term: Ranked, random: np.random.Generator, count: int) -> Iterator[_Redrawn]:
    for mass, squares in ranked_parts(term):
        shares = np.cumsum(mass, axis=0) / np.maximum(mass.sum(axis=0), 1e-300)
        coarse = (shares.mean(axis=1) * _RANK_BINS).astype(int).clip(0, _RANK_BINS - 1)
        few, few_squares = np.zeros((2, _RANK_BINS, 2))
        np.add.at(few, coarse, mass)
        np.add.at(few_squares, coarse, squares)
        drawn = few[..., None] * gamma_factors(random, few, few_squares, count)
        yield few, drawn, squares.sum(axis=0) / mass.sum(axis=0)


def _by_bucket(term: Ranked, draws: BucketDraws) -> Iterator[_Redrawn]:
    tally, count = term.tally, draws.buckets.count
    masses = tally.buckets.at_most(count).mass if tally.buckets else np.zeros((0, count))
    slot = 2 * tally.codes(SCORE_BIN) + tally.codes(HIT)

    def spreads(scope: Scope) -> Iterator[Floats]:
        """For each part, [bins, miss or hit, buckets]."""
        for entries, weights in scope.members():
            spread = np.zeros((2 * len(tally.axes[SCORE_BIN].levels), count))
            np.add.at(spread, slot[entries], masses[entries] * weights[:, None])
            yield spread.reshape(-1, 2, count)

    background = term.background
    around = list(spreads(background.scope)) if background else []
    for part, spread in enumerate(spreads(term.scope)):
        if background:
            side = int(background.hits)
            spread[:, side] = around[background.owner[part]][:, side] - spread[:, side]
        mass, drawn = spread.sum(axis=2), spread.reshape(-1, count) @ draws.factors
        yield mass, drawn.reshape(-1, 2, draws.count), variance(spread.sum(axis=0)) / mass.sum(0)
