"""Confidence intervals for any formula, from the tally alone (docs/intervals.md).

Each entry's mass is redrawn from a gamma distribution with its effective number of rows. Every
term carries a pessimistic and an optimistic value per draw:

- A rate gets one more row, placed where it lowers the rate and where it raises it. For plain
  counts the quantiles of these two are the Clopper-Pearson limits.
- A maximum of noisy members is biased upward. Its pessimistic value moves every member by as
  many standard deviations as the one that fell furthest: a simultaneous bound, so the interval
  of a gap between equal groups reaches 0.
- Arithmetic is interval arithmetic within each draw, which keeps the terms' correlation.
"""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from fairpost.metrics.binding import Formula
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.membership import Scope
from fairpost.metrics.scopes import published_clusters
from fairpost.metrics.terms import (
    OPERATORS,
    REDUCTIONS,
    Across,
    Apply,
    Ranked,
    Rate,
    Term,
    Total,
    evaluate,
    ranked_parts,
)
from fairpost.tables.arrays import Floats, Ints

Ends = tuple[Floats, Floats]  # pessimistic and optimistic: each [parts, draws]

_DRAWS, _FEWEST_DRAWS = 2_000, 400
_USUAL_WORK, _MOST_WORK = 2_000_000, 40_000_000
_FEWEST_ROWS = 10  # to say anything of the range of an error
_RANK_BINS = 100
_PARTS_AT_ONCE = 64


class Intervals:
    """Formulas that read the same axes of one tally share their draws."""

    def __init__(self, confidence: float) -> None:
        self.confidence = confidence
        self._latest: tuple[tuple[LabelledTally, frozenset[str]], _Draws | None] | None = None

    def of(self, formula: Formula) -> Floats:
        """[2, parts]: the lower and upper limits; NaN where there are none."""
        values, key = formula.values(), (formula.tallied, formula.axes)
        if self._latest is None or self._latest[0] != key or formula.tallied.published:
            self._latest = (key, _draw(formula, self.confidence))
        draws = self._latest[1]
        if draws is None or np.isnan(values).all():
            return np.full((2, len(values)), np.nan)
        with np.errstate(all="ignore"):
            low, high = draws.ends(formula.term)
        tail = max(int((draws.count + 1) * (1 - self.confidence) / 2 + 1e-9) - 1, 0)
        lowest = np.partition(np.where(np.isnan(low), -np.inf, low), tail)[:, tail]
        highest = np.partition(np.where(np.isnan(high), np.inf, high), -1 - tail)[:, -1 - tail]
        return np.stack([np.minimum(lowest, values), np.maximum(highest, values)])


def _clusters(formula: Formula) -> tuple[Ints, Ints]:
    return formula.tallied.tally.groups(sorted(formula.axes))


def _draw(formula: Formula, confidence: float) -> "_Draws | None":
    tally = formula.tallied.tally
    clusters = published_clusters if formula.tallied.published else _clusters
    if (found := clusters(formula)) is None:
        return None
    cluster, examples = found
    size, finer = max(len(examples), 1), max(1.0, 0.05 / (1 - confidence))
    count = round(finer * min(_DRAWS, max(_FEWEST_DRAWS, _USUAL_WORK // size)))
    if count * size > _MOST_WORK:
        return None
    random = np.random.default_rng(0)
    mass, squares = (
        np.bincount(cluster, x, len(examples)) * 1.0 for x in (tally.mass, tally.squares)
    )
    factors = _factors(random, mass, squares, count)
    return _Draws(tally.mass, tally.squares, cluster, examples, factors, mass @ factors, count)


def _factors(random: np.random.Generator, mass: Floats, squares: Floats, count: int) -> Floats:
    """[..., draws]: multipliers with mean 1 and the variance of each mass's effective rows."""
    rows = np.where(squares > 0, mass * mass / np.where(squares > 0, squares, 1), 1)[..., None]
    return random.standard_gamma(rows, (*mass.shape, count)) / rows


@dataclass(frozen=True)
class _Draws:
    mass: Floats  # [entries]
    squares: Floats  # [entries]
    cluster: Ints  # [entries]: entries that the formula cannot tell apart are drawn as one
    examples: Ints  # [clusters]
    factors: Floats  # [clusters, draws]
    totals: Floats  # [draws]: of all the mass
    count: int
    _extra_rows: dict[int, Floats] = field(default_factory=dict)

    def ends(self, term: Term) -> Ends:
        match term:
            case Total():
                return self._total(term)
            case Rate():
                return self._rate(term)
            case Ranked():
                return self._ranked(term)
            case Apply(operator, operands):
                return _apply(operator, [self.ends(operand) for operand in operands])
            case Across():
                return self._across(term)
        fixed = np.repeat(evaluate(term, self.mass)[:, None], self.count, axis=1)
        return fixed, fixed

    def _sums(self, scope: Scope, amount: Floats) -> Floats:
        """[parts, draws]"""
        totals = np.bincount(self.cluster, amount * self.mass, len(self.examples))
        clusters = scope.take(self.examples).where(totals != 0)
        sums = np.zeros((len(scope), self.count))
        for start in range(0, len(scope), _PARTS_AT_ONCE):
            block = np.arange(start, min(start + _PARTS_AT_ONCE, len(scope)))
            triples = np.flatnonzero((clusters.parts >= start) & (clusters.parts <= block[-1]))
            inside, weights = clusters.entries[triples], clusters.weights[triples]
            spread = (clusters.parts[triples] == block[:, None]) * (weights * totals[inside])
            sums[block] = spread @ self.factors[inside]
        return sums

    def _extra(self, scope: Scope, amount: Floats) -> Floats:
        """[parts, draws]: the mass of one more row like those that `amount` counts."""
        if len(scope) not in self._extra_rows:
            shape = (len(scope), self.count)
            self._extra_rows[len(scope)] = np.random.default_rng(1).standard_exponential(shape)
        squares = scope.reweighted(scope.weights**2).total(1.0 * amount * amount * self.squares)
        size = squares / scope.total(amount * self.mass)
        return self._extra_rows[len(scope)] * size[:, None]

    def _total(self, term: Total) -> Ends:
        """A share of all the rows, whose number is known and not sampled."""
        sums = self._sums(term.scope, term.amount)
        extra = np.nan_to_num(self._extra(term.scope, np.ones(len(self.mass))))
        whole = self.mass.sum() / (self.totals + extra)
        everything = term.scope.total(term.amount * self.mass)[:, None] == self.mass.sum()
        return (sums + extra * everything) * whole, (sums + extra) * whole

    def _rate(self, term: Rate) -> Ends:
        top, bottom = (self._sums(term.scope, x) for x in (term.numerator, term.denominator))
        extra = self._extra(term.scope, term.denominator)
        least, most = term.span or self._span(term)
        bottom += extra
        return (top + extra * least) / bottom, (top + extra * most) / bottom

    def _span(self, term: Rate) -> Ends:
        """For a mean with no known range: twice as far from it as the part's own rows go."""
        top, bottom = (
            np.bincount(self.cluster, x * self.mass) for x in (term.numerator, term.denominator)
        )
        scope, mean = term.scope, evaluate(term, self.mass)
        clusters = scope.take(self.examples).where(bottom > 0)
        mass = scope.total(self.mass * term.denominator)
        squares = scope.reweighted(scope.weights**2).total(self.squares * term.denominator)
        enough = mass * mass >= _FEWEST_ROWS * squares * (1 - 1e-9)
        least = np.where(enough, -2 * clusters.largest(-top / bottom) - mean, -np.inf)[:, None]
        most = np.where(enough, 2 * clusters.largest(top / bottom) - mean, np.inf)[:, None]
        return (least.clip(0) if (term.numerator >= 0).all() else least), most

    def _ranked(self, term: Ranked) -> Ends:
        random, ends = np.random.default_rng(2), np.full((2, len(term.scope), self.count), np.nan)
        for part, (mass, squares) in enumerate(ranked_parts(term)):
            exact = term.function(mass[:, 1], mass[:, 0])
            if np.isnan(exact):
                continue
            # Fewer bins, and an empty one at each end for the extra rows.
            shares = np.cumsum(mass, axis=0) / np.maximum(mass.sum(axis=0), 1e-300)
            coarse = 1 + (shares.mean(axis=1) * (_RANK_BINS - 1e-6)).astype(int)
            few, few_squares = np.zeros((2, _RANK_BINS + 2, 2))
            np.add.at(few, coarse, mass)
            np.add.at(few_squares, coarse, squares)
            drawn = few[..., None] * _factors(random, few, few_squares, self.count)
            size = np.nan_to_num(squares.sum(axis=0) / mass.sum(axis=0))
            extra = random.standard_exponential((2, self.count)) * size[:, None]
            for side, (miss, hit) in enumerate(((-1, 0), (0, -1))):
                placed = drawn.copy()
                placed[miss, 0], placed[hit, 1] = extra
                ends[side, part] = term.function(placed[:, 1], placed[:, 0])
            ends[:, part] += exact - term.function(few[:, 1], few[:, 0])
        return ends[0].clip(0, 1), ends[1].clip(0, 1)

    def _across(self, term: Across) -> Ends:
        low, high = self.ends(term.inner)
        ends = np.full((2, term.parts, self.count), np.nan)
        for part, members in enumerate(term.members()):
            if members.stop - members.start >= term.fewest:
                ends[:, part] = _compare(term.operator, low[members], high[members])
        return ends[0], ends[1]


def _largest(low: Floats, high: Floats) -> Ends:
    """Over the members on the first axis."""
    least, most = low.min(), low.max()
    if not (0 <= least <= most <= 1 or -1 <= least <= most <= 0):
        return _simultaneous(low), high.max(axis=0)
    # Rates are skewed near 0 and 1. As angles they are close to normal, far into the tails.
    offset = float(least < 0)
    angles = _simultaneous(np.arcsin(np.sqrt(low + offset))).clip(0, np.pi / 2)
    return np.sin(angles) ** 2 - offset, high.max(axis=0)


def _simultaneous(low: Floats) -> Floats:
    centre, spread = low.mean(axis=-1, keepdims=True), low.std(axis=-1, keepdims=True)
    moves = spread > 1e-12 * np.abs(centre)
    fall = np.where(moves, (centre - low) / spread, -np.inf).max(axis=0)
    return np.where(moves, centre - fall * spread, low.min(axis=-1, keepdims=True)).max(axis=0)


def _smallest(low: Floats, high: Floats) -> Ends:
    lowest, highest = _largest(-high, -low)
    return -highest, -lowest


def _compare(operator: str, low: Floats, high: Floats) -> Ends:
    if operator in ("mean", "geomean"):
        floor = 0 if operator == "geomean" else -np.inf
        return REDUCTIONS[operator](low.clip(floor)), REDUCTIONS[operator](high)
    largest, smallest = _largest(low, high), _smallest(low, high)
    if operator == "gap":
        return (largest[0] - smallest[1]).clip(0), largest[1] - smallest[0]
    if operator == "ratio":
        lowest, highest = smallest[0] / largest[1], smallest[1] / largest[0].clip(1e-300)
        return lowest.clip(0, 1), highest.clip(0, 1)
    return largest if operator == "max" else smallest


def _product(left: Ends, right: Ends) -> Ends:
    corners = [a * b for a in left for b in right]
    return reduce(np.fmin, corners), reduce(np.fmax, corners)


def _quotient(top: Ends, bottom: Ends) -> Ends:
    crosses = (bottom[0] < 0) & (bottom[1] >= 0)
    low, high = _product(top, (1 / bottom[1], 1 / (bottom[0] + 0.0)))
    return np.where(crosses, -np.inf, low), np.where(crosses, np.inf, high)


def _absolute(low: Floats, high: Floats) -> Ends:
    lowest, highest = _largest(np.stack([low, -high]), np.stack([high, -low]))
    return lowest.clip(0), highest


def _power(base: Ends, exponent: float) -> Ends:
    if exponent < 0:
        return _quotient((np.ones(1), np.ones(1)), _power(base, -exponent))
    if exponent % 2 == 0:
        base = _absolute(*base)
    elif exponent % 1:
        base = base[0].clip(0), base[1].clip(0)
    return base[0] ** exponent, base[1] ** exponent


def _apply(operator: str, operands: list[Ends]) -> Ends:
    lows, highs = zip(*operands, strict=True)
    match operator:
        case "-":
            return lows[0] - highs[1], highs[0] - lows[1]
        case "*":
            return _product(*operands)
        case "/":
            return _quotient(*operands)
        case "**":
            return _power(operands[0], float(lows[1].flat[0]))
        case "abs":
            return _absolute(*operands[0])
        case "variance":
            square = _power(operands[1], 2)
            return (lows[0] - square[1]).clip(0), highs[0] - square[0]
        case "+":
            return OPERATORS["+"](*lows), OPERATORS["+"](*highs)
    return _compare(operator, np.stack(lows), np.stack(highs))
