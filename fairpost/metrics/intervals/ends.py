"""A pessimistic and an optimistic value of each kind of term, in every draw.

A rate gets one more unit, placed where it lowers the rate and where it raises it. For plain counts
the quantiles of these two are the Clopper-Pearson limits.
"""

from dataclasses import replace

import numpy as np

from fairpost.metrics.amounts import is_amount
from fairpost.metrics.intervals.arithmetic import calculate
from fairpost.metrics.intervals.calibration import absolute_sum_ends
from fairpost.metrics.intervals.comparisons import Ends, Members
from fairpost.metrics.intervals.draws import Draws
from fairpost.metrics.intervals.ranking import ranked_ends
from fairpost.metrics.terms import (
    Across,
    Apply,
    Constant,
    Denoised,
    Earlier,
    Ranked,
    Rate,
    Term,
    Total,
    absolute_gaps,
    evaluate,
    walk,
)
from fairpost.tables.arrays import Floats

_FEWEST_ROWS = 10  # to say anything of the range of an error


def ends_of(term: Term, draws: Draws, *, last: bool = False) -> Ends:
    """`last` says that the term will be combined with no other uncertain one, but by max or min."""
    match term:
        case Total():
            return _total(term, draws)
        case Rate():
            return _rate(term, draws)
        case Ranked():
            return ranked_ends(term, draws)
        case Apply("variance", (Rate() as square, Rate(span=tuple(reach)) as mean)):
            return _variance(square, mean, reach, draws)
        case Apply(span=span):
            low, high = _apply(term, draws, last)
            return (low.clip(*span), high.clip(*span)) if span else (low, high)
        case Denoised(inner, _, alone):
            low, high = ends_of(inner, draws)
            return low * alone[:, None], high
        case Earlier() if draws.earlier:
            return _earlier(term, draws.earlier, draws.count, last)
        case Across():
            return _across(term, draws, last)
    fixed = np.repeat(evaluate(term, draws.mass)[:, None], draws.count, axis=1)
    return fixed, fixed


def _earlier(term: Earlier, draws: Draws, count: int, last: bool) -> Ends:
    """Both tallies are drawn from one seed, so another order makes them independent."""
    order = np.resize(np.random.default_rng(6).permutation(draws.count), count)
    absent = np.full((1, draws.count), np.nan)
    low, high = (np.vstack([end, absent]) for end in ends_of(term.inner, draws, last=last))
    return low[term.place][:, order], high[term.place][:, order]


def _total(term: Total, draws: Draws) -> Ends:
    """A share of all the rows, whose number is known and not sampled."""
    sums, mass = draws.sums(term.scope, term.amount, term.summed), draws.mass
    extra = np.nan_to_num(draws.extra(term.scope, np.ones(len(mass))))
    whole = mass.sum() / (draws.totals + extra)
    if term.summed:
        least, most = term.span
        return _signed(term.span, (sums + extra * least) * whole, (sums + extra * most) * whole)
    everything = term.scope.total(term.amount * mass)[:, None] == mass.sum()
    return (sums + extra * everything) * whole, (sums + extra) * whole


def _rate(term: Rate, draws: Draws) -> Ends:
    top = draws.sums(term.scope, term.numerator, term.summed)
    extra = draws.extra(term.scope, term.denominator)
    bottom = draws.sums(term.scope, term.denominator)
    bottom += extra
    least, most = term.span or _span(term, draws)
    low, high = extra * least, extra * most
    for end in (low, high):  # in place, as thousands of groups make these large
        end += top
        end /= bottom
    if is_amount(term.summed):
        return _signed((least, most), low, high)
    # A span that is not known is set far out, so less of it counts.
    share = 0.5 if term.span else 0.2
    return draws.softened(low, high, term.summed, share) if term.summed else (low, high)


def _signed(span: Ends, low: Floats, high: Floats) -> Ends:
    """The normal noise of an amount must not take a figure past 0 where no row's amount is."""
    limits = np.where(span[0] >= 0, 0, -np.inf), np.where(span[1] <= 0, 0, np.inf)
    return low.clip(*limits), high.clip(*limits)


def _variance(square: Rate, mean: Rate, span: Ends, draws: Draws) -> Ends:
    """Of an amount. The extra unit lies at the mean, or as far from it as its `span` allows."""
    squares, sums = (draws.sums(x.scope, x.numerator, x.summed) for x in (square, mean))
    mass, extra = (f(mean.scope, mean.denominator) for f in (draws.sums, draws.extra))
    spread, centre = (squares - sums * sums / mass).clip(0), evaluate(mean, draws.mass)[:, None]
    far = np.maximum(centre - span[0], span[1] - centre)
    return spread / (mass + extra), (spread + extra * far * far) / (mass + extra)


def _span(term: Rate, draws: Draws) -> Ends:
    """For a mean with no known range: twice as far from it as the part's own rows go."""
    top, bottom = (
        np.bincount(draws.cluster, x * draws.mass) for x in (term.numerator, term.denominator)
    )
    scope, mean = term.scope, evaluate(term, draws.mass)
    clusters = scope.take(draws.examples).where(bottom > 0)
    mass = scope.total(draws.mass * term.denominator)
    enough = mass * mass >= _FEWEST_ROWS * draws.squares(scope, term.denominator) * (1 - 1e-9)
    least = np.where(enough, -2 * clusters.largest(-top / bottom) - mean, -np.inf)[:, None]
    most = np.where(enough, 2 * clusters.largest(top / bottom) - mean, np.inf)[:, None]
    if term.summed in draws.tally.peaks:  # another score's loss, which has no bins
        worst = scope.where(term.denominator).largest(draws.tally.peaks[term.summed])
        least, most = 0 * mean[:, None], np.where(enough, 2 * worst - mean, np.inf)[:, None]
    return (least.clip(0) if (term.numerator >= 0).all() else least), most


def _apply(term: Apply, draws: Draws, last: bool) -> Ends:
    if gaps := absolute_gaps(term):
        observed = np.array([evaluate(gap, draws.mass) for gap in gaps])
        alone = replace(draws, paired=False) if draws.paired else draws  # it softens its own
        return absolute_sum_ends(observed, [ends_of(gap, alone) for gap in gaps])
    if last and term.operator not in ("min", "max"):
        last = sum(map(_is_uncertain, term.operands)) == 1 and term.operator != "abs"
    operands = [ends_of(operand, draws, last=last) for operand in term.operands]
    return calculate(term.operator, operands, draws.confidence if last else None)


def _is_uncertain(term: Term) -> bool:
    return not all(isinstance(part, Constant | Apply) for part in walk(term))


def _across(term: Across, draws: Draws, last: bool) -> Ends:
    level = draws.confidence if last else None
    if (compared := draws.compared.pop((term.inner, level), None)) is None:
        draws.compared.clear()
        low, high = ends_of(term.inner, draws)
        compared = [Members(low[each], high[each], level) for each in term.members()]
        draws.compared[term.inner, level] = compared
    ends = np.full((2, term.parts, draws.count), np.nan)
    for part, members in enumerate(compared):
        if len(members.low) >= term.fewest:
            ends[:, part] = members.compare(term.operator)
    return ends[0], ends[1]
