"""A fit on rows with blind spots: the problem at its worst, and what that costs."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.methods.blind_spots import selects_by_label
from fairpost.methods.constrain.family import Family, Fit
from fairpost.methods.constrain.goal import Goal, excess_of
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.problem import Limit, Problem, Solution
from fairpost.methods.constrain.solver.strata import Statistic
from fairpost.methods.constrain.solver.sublevel import NotConvexError
from fairpost.methods.constrain.solver.terms import Affine, Largest, Term
from fairpost.methods.constrain.solver.translate import Translator
from fairpost.methods.constrain.solver.worst_case import Bounds, WorstCase
from fairpost.methods.constrain.survey import Survey
from fairpost.metrics.binding import bind
from fairpost.metrics.labelled_tally import LABEL
from fairpost.metrics.language import Expression, Requirement
from fairpost.tables.arrays import Floats
from fairpost.tables.categories import Categories

_MOST_SHARES = 6  # of the blind rows that are each held near the plain threshold, in a tie
_SLIGHT = 0.01


@dataclass(frozen=True)
class Guarded:
    problem: Problem  # whose requirements hold whatever the blind rows' labels are
    unguarded: Solution  # the best with a lottery, were those rows passed over

    @classmethod
    def of(cls, goal: Goal, survey: Survey, family: Family, problem: Problem) -> Guarded:
        for expression in goal.expressions():
            if selects_by_label(expression, survey.plan):
                raise FairpostError(
                    f"in {quote(expression.text)}: some rows have no label, so the label cannot "
                    "pick out rows. Use a metric that reads it, such as tpr or fpr."
                )
        unguarded = Fit.of(family, problem, lottery=True).mixed
        stated = zip(goal.requirements, problem.requirements, strict=True)
        limits = tuple(_limit(*pair, survey, problem, unguarded.share) for pair in stated)
        guarded = replace(
            problem,
            objective=_objective(goal, survey, problem, unguarded.share),
            requirements=limits,
            tiebreak=terms.add(problem.tiebreak or Affine(), _departure(survey)),
        )
        return cls(guarded, unguarded)


def bounds(expression: Expression, survey: Survey, reference: Floats | None = None) -> Bounds:
    """Over all the labels that the blind rows could have."""
    crossed, blind = survey.crossed, np.repeat(survey.blind, 2)
    versions = [crossed]
    for label in (0, 1):
        labels = Categories.numbered(np.where(blind, label, crossed.tally.codes(LABEL)), 3)
        tally = replace(crossed.tally, axes={**crossed.tally.axes, LABEL: labels})
        versions.append(replace(crossed, tally=tally))
    worst = WorstCase(Translator(survey.strata, survey.tallied.tally.mass), blind, reference)
    return worst.parts([bind(expression, version).term for version in versions])[0]


def _limit(
    requirement: Requirement, limit: Limit, survey: Survey, problem: Problem, near: Floats
) -> Limit:
    for reference in (None, near):
        with suppress(NotConvexError):
            ends = bounds(requirement.difference, survey, reference)
            excess = excess_of(requirement, ends.low, ends.high)
            if not limit.on_new_rows:
                # A floor of --no-harm compares the policy's worst case with the plain threshold's.
                began = terms.value(excess, survey.strata, survey.plain_share())
                excess = Largest((limit.excess, terms.add(excess, Affine(-max(0, began)))))
            if bool(problem.conditions(excess).anchored) <= problem.needs_anchor(limit):
                return replace(limit, excess=excess)
    raise FairpostError(
        f"in {quote(requirement.text)}: some rows have no label, and no linear program expresses "
        "this for every label that they could have. Require its rates one by one, or fit on the "
        "labelled rows alone."
    )


def _objective(goal: Goal, survey: Survey, problem: Problem, near: Floats) -> Term:
    """Its worst case, where that can be solved for."""
    for reference in (None, near):
        with suppress(NotConvexError):
            ends = bounds(goal.objective, survey, reference)
            worst = ends.scaled(-1.0 if goal.maximize else 1.0).high
            level = terms.value(worst, survey.strata, np.full(len(survey.strata), 0.5))
            if not problem.conditions(worst, level).anchored:
                return worst
    return problem.objective


def _departure(survey: Survey) -> Term:
    """How far the blind rows are decided from the plain threshold, which settles a tie."""
    blind, plain = np.flatnonzero(survey.blind), survey.plain_share()
    distances = []
    for own in np.array_split(blind, min(len(blind), _MOST_SHARES)):
        share = Statistic(own, np.array([np.zeros(len(own)), np.ones(len(own))]), np.ones(len(own)))
        moved = Affine(-share.value(survey.strata, plain), {share: 1.0}) * _SLIGHT
        distances.append(Largest((moved, moved * -1.0)))
    return terms.add(*distances)
