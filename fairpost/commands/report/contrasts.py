"""Each group against a reference group: a ratio's interval, and the scores' difference."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fairpost.errors import FairpostError
from fairpost.metrics.amounts import Amount
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.groups import Grouping
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.intervals.arithmetic import calculate
from fairpost.metrics.intervals.comparisons import Ends, upper_limit
from fairpost.metrics.intervals.ends import ends_of
from fairpost.metrics.labelled_tally import LabelledTally
from fairpost.metrics.language import Expression, Metric, Operation
from fairpost.metrics.terms import Rate
from fairpost.metrics.verdicts import Figure
from fairpost.tables.arrays import Floats
from fairpost.tables.scan import attempt
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source


def score_amount(source: Source, scores: Scores | None) -> Amount | None:
    """The score as an amount, if it is one column of numbers."""
    if scores is None or scores.width > 1:
        return None
    score = Amount(scores.columns[0], scores.columns[0])
    if score.columns:
        with suppress(FairpostError):
            attempt(score.values, source.head(*score.columns))
            return score
    return None


def moments(score: Amount) -> Expression:
    """What a tally must be able to give for `score_differences`."""
    both = (Metric("average", amount=score), Metric("std", amount=score))
    return Expression(score.text, Operation("/", both))


def ratio_limits(rates: Formula, reference: int, intervals: Intervals) -> list[list[float | None]]:
    """For each group, the limits of its rate over the reference's."""
    values, limits = rates.values(), np.full((2, len(rates.values())), np.nan)
    if draws := intervals.draws(rates):
        with np.errstate(all="ignore"):
            ends = _against("/", ends_of(rates.term, draws), reference)
            limits = _limits(ends, values / values[reference], intervals).clip(0)
    return [list(map(_finite, pair)) for pair in limits.T]


def score_differences(
    score: Amount, tallied: LabelledTally, groups: Grouping, reference: int, intervals: Intervals
) -> list[Figure | None]:
    """For each group, its mean score less the reference's, in standard deviations of all rows."""
    means = bind(Expression(score.text, Metric("average", amount=score)), tallied, by=groups)
    spread = bind(Expression(score.text, Metric("std", amount=score)), tallied)
    with np.errstate(all="ignore"):
        values = (means.values() - means.values()[reference]) / spread.value()
        limits = np.full((2, len(values)), np.nan)
        if draws := intervals.draws(bind(moments(score), tallied, by=groups)):
            apart = _against("-", ends_of(means.term, draws), reference)
            ends = calculate("/", [apart, ends_of(spread.term, draws)])
            limits = _limits(ends, values, intervals)
    hidden = tallied.hidden(means.term.scope if isinstance(means.term, Rate) else groups.scope)
    why = "a group has no scores" if spread.value() > 0 else "the scores do not vary"
    figures = (Figure(*map(_finite, each)) for each in zip(values, *limits, strict=True))  # type: ignore[arg-type]
    return [
        None if hide else replace(found, reason=why if found.value is None else None)
        for found, hide in zip(figures, hidden | hidden[reference], strict=True)
    ]


def _against(operator: str, ends: Ends, reference: int) -> Ends:
    return calculate(operator, [ends, (ends[0][[reference]], ends[1][[reference]])])


def _limits(ends: Ends, values: Floats, intervals: Intervals) -> Floats:
    """[2, groups]"""
    low, high = (upper_limit(x, intervals.confidence) for x in (-ends[0], ends[1]))
    return np.stack([np.minimum(-low, values), np.maximum(high, values)])


def _finite(value: float) -> float | None:
    return float(value) + 0.0 if np.isfinite(value) else None
