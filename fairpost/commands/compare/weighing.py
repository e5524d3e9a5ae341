"""Each candidate against the incumbent and against the others, from their tallies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fairpost.commands.compare.gather import Cut
from fairpost.commands.compare.options import CompareOptions
from fairpost.frozen import frozen
from fairpost.metrics.binding import bind
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.intervals.paired import margins, paired_errors
from fairpost.metrics.language import Expression, Requirement, parse_expression
from fairpost.metrics.merit import Aim
from fairpost.metrics.verdicts import Figure, Verdict, figure, judge
from fairpost.pipeline.direction import favorable_doubt

FAVORABLE_RATE = parse_expression("favorable_rate")
_ROUNDING = 1e-12


@frozen
class Difference:
    """A candidate's figure less the incumbent's."""

    alone: Figure  # with the interval of this one comparison
    of_many: Figure  # with one that holds for all candidates and rates at once
    finding: str  # better or worse; higher or lower where neither is known to be; or none


@frozen
class Weighed:
    cut: Cut
    reached: float  # the favorable rate
    figures: Mapping[str, Figure]  # by the text as typed
    differences: Mapping[str, Difference]  # none for the incumbent
    verdicts: Sequence[Verdict]
    unbeaten: bool | None = None  # None where a figure is undefined, or none has an aim

    @property
    def meets(self) -> bool:
        return all(verdict.outcome == "pass" for verdict in self.verdicts)


def weigh(
    cuts: Sequence[Cut],
    aims: Mapping[Expression, Aim | None],
    requirements: Sequence[Requirement],
    options: CompareOptions,
) -> list[Weighed]:
    measured = {e.text: _measure(cuts, e, aim, options.level) for e, aim in aims.items()}
    by_interval = None
    if options.confidence:
        by_interval = Intervals(min(1 - (1 - options.confidence) / len(cuts), 0.9999))
    weighed = [
        Weighed(
            cut,
            bind(FAVORABLE_RATE, cut.decided).value(),
            {text: figures[place] for text, (figures, _) in measured.items()},
            {text: found[place] for text, (_, found) in measured.items() if place in found},
            [_verdict(each, cut, by_interval, options.max_excluded) for each in requirements],
        )
        for place, cut in enumerate(cuts)
    ]
    merits = np.array([[*_merits(each, aims)] for each in weighed])
    rates = np.array([cut.asked for cut in cuts])
    return [
        replace(each, unbeaten=_unbeaten(own, merits[rates == each.cut.asked]))
        for each, own in zip(weighed, merits, strict=True)
    ]


def _measure(
    cuts: Sequence[Cut], expression: Expression, aim: Aim | None, level: float
) -> tuple[list[Figure], dict[int, Difference]]:
    """The figure of every cut, and by place the differences of the candidates'."""
    # A figure that no cut-off moves has one tally for all rates.
    tallies = list(dict.fromkeys(cut.tally_for(expression) for cut in cuts))
    own = [tallies.index(cut.tally_for(expression)) for cut in cuts]
    incumbents = {cut.asked: own[place] for place, cut in enumerate(cuts) if cut.is_incumbent}
    pairs = {p: (own[p], incumbents[c.asked]) for p, c in enumerate(cuts) if not c.is_incumbent}
    formulas = [bind(expression, tallied) for tallied in tallies]
    figures = [figure(formula, Intervals(level)) for formula in formulas]
    errors = paired_errors(formulas, level)
    halves = margins(np.array([errors[a] - errors[b] for a, b in pairs.values()]), level)
    differences = {
        place: _difference(figures[a], figures[b], half, aim)
        for (place, (a, b)), half in zip(pairs.items(), halves.T.tolist(), strict=True)
    }
    return [figures[place] for place in own], differences


def _difference(
    own: Figure, incumbent: Figure, halves: Sequence[float], aim: Aim | None
) -> Difference:
    if own.value is None or incumbent.value is None:
        undefined = Figure(None, reason=own.reason or incumbent.reason)
        return Difference(undefined, undefined, "")
    change, weighted = own.value - incumbent.value, None
    if own.weighted is not None and incumbent.weighted is not None:
        weighted = own.weighted - incumbent.weighted
    alone, of_many = (
        Figure(change, change - half, change + half) if np.isfinite(half) else Figure(change)
        for half in halves
    )
    finding = ""
    # Where groups are known by probability, the two estimates must agree.
    if abs(change) > halves[1] + _ROUNDING and (weighted is None or weighted * change > 0):
        finding = "higher" if change > 0 else "lower"
        if aim and aim.sign_at(own.value) * aim.sign_at(incumbent.value) >= 0:
            finding = "better" if aim.merit(own.value) > aim.merit(incumbent.value) else "worse"
    return Difference(replace(alone, weighted=weighted), of_many, finding)


def _verdict(
    requirement: Requirement, cut: Cut, intervals: Intervals | None, max_excluded: float
) -> Verdict:
    tallied = cut.tally_for(requirement.difference)
    verdict = judge(
        requirement,
        tallied,
        intervals=intervals,
        by_interval=intervals is not None,
        max_excluded=max_excluded,
    )
    if verdict.outcome != "pass":
        return verdict
    doubt = "its scores run against the labels" if cut.is_reversed else None
    doubt = doubt or favorable_doubt(requirement, tallied)
    return replace(verdict, outcome="unsure", reason=doubt) if doubt else verdict


def _merits(weighed: Weighed, aims: Mapping[Expression, Aim | None]) -> list[float]:
    values = ((weighed.figures[e.text].value, aim) for e, aim in aims.items())
    return [np.nan if value is None else aim.merit(value) for value, aim in values if aim]


def _unbeaten(own: np.ndarray, rivals: np.ndarray) -> bool | None:
    """Whether no rival is as good on every figure and better on one."""
    if not len(own) or np.isnan(own).any():
        return None
    lead = rivals - own
    return not ((lead >= -_ROUNDING).all(axis=1) & (lead > _ROUNDING).any(axis=1)).any()
