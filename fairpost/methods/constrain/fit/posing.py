"""A goal as a problem for the solver, or why it cannot be one."""

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.methods.constrain.fit.goal import ACCURACY, Goal, direction, fixed_limit
from fairpost.methods.constrain.gather.score_tally import LIKELIEST, ScoreTally
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.problem import Limit, Problem
from fairpost.methods.constrain.solver.strata import Statistic
from fairpost.methods.constrain.solver.sublevel import NotConvexError
from fairpost.methods.constrain.solver.terms import Affine, Largest, ShareTerm
from fairpost.methods.constrain.solver.translate import Translator
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.contents import metrics_in
from fairpost.metrics.explain import reason, spoilt_by_some_groups
from fairpost.metrics.language import Expression, Requirement, has_strata
from fairpost.tables.arrays import Floats

_STRICTLY = 1e-7  # well above the solver's tolerance
_NEAREST = {
    "mcc": "gmean, balanced_accuracy or f1",
    "macro_f1": "f1, gmean or balanced_accuracy",
    "gmean": "a floor, such as min(gmean, by=sex) >= 0.7",
    **{name: f"a floor, such as min({name}, by=sex) >= 0.7" for name in ("precision", "npv", "f1")},
    **{
        name: f"a cap, such as max({name}, by=sex) <= 0.3"
        for name in ("fdr", "false_omission_rate")
    },
}


def pose(goal: Goal, counted: ScoreTally) -> Problem:
    """The problem has no ladders yet: a family supplies them."""
    objective = terms.scale(_term(goal.objective, counted), -1.0 if goal.maximize else 1.0)
    limits = []
    for requirement in goal.requirements:
        excesses = [excess_of(requirement, x, x) for x in _terms(requirement.difference, counted)]
        excess = Largest(tuple(excesses)) if excesses[1:] else excesses[0]
        is_rate = requirement in goal.stated and not _grows_with_the_rows(requirement, counted)
        limits.append(Limit(excess, on_new_rows=is_rate))
    tiebreak = None
    can_be_right = counted.tallied.labelled.any() and counted.roles.classes.predicts
    if goal.objective.node != ACCURACY.node and can_be_right:
        tiebreak = terms.scale(_term(ACCURACY, counted), -1.0)
    elif LIKELIEST in counted.tallied.tally.axes:
        tiebreak = _disagreement(counted)
    problem = Problem(
        counted.strata, [], objective, tuple(limits), tiebreak, unevenness=counted.unevenness
    )
    # The solver can search for one anchor, and only in a requirement.
    anchors = 0.0
    for requirement, limit in zip(goal.requirements, limits, strict=True):
        anchors += problem.anchors(limit.excess)
        if anchors > 1:
            raise _unsolvable(requirement.difference)
    if problem.anchors(objective, level=None):
        raise _unsolvable(goal.objective)
    return problem


def _disagreement(counted: ScoreTally) -> ShareTerm:
    """The share of rows that are not decided as the likeliest class."""
    strata, plain = counted.strata, counted.plain.of_classes[counted.likely_class]
    differs = 1.0 * (np.arange(strata.decisions)[:, None] != plain)
    return Affine(0.0, {Statistic(np.arange(len(strata)), differs, np.ones(len(strata))): 1.0})


def excess_of(requirement: Requirement, low: ShareTerm, high: ShareTerm) -> ShareTerm:
    """At most 0 where the requirement holds for any difference of its sides from low to high."""
    if requirement.sign == "==":
        return Largest((high, terms.scale(low, -1.0)))
    room = (
        0.0 if "=" in requirement.sign else _STRICTLY * max(1, abs(fixed_limit(requirement) or 0))
    )
    return terms.add(high if direction(requirement) > 0 else terms.scale(low, -1.0), Affine(room))


def _grows_with_the_rows(requirement: Requirement, counted: ScoreTally) -> bool:
    """Whether it limits a count or a total, which says nothing about a file of another size."""
    formula = bind(requirement.difference, counted.chances.even)
    mass = counted.masses(_uneven(formula, counted))
    once, twice = formula.value(mass), formula.value(2 * mass)
    return not np.isclose(once, twice, rtol=1e-9, atol=1e-12)


def _uneven(formula: Formula, counted: ScoreTally) -> Floats:
    """[slots] a policy under which no rate that can be defined lacks rows and no two coincide."""
    even = counted.strata.even
    uneven = np.random.default_rng(0).uniform(-0.5, 0.5, len(even)) / (counted.strata.decisions - 1)
    # Only a little, or least squares could magnify it into a negative rate.
    return even * (1 + uneven * (1e-3 if formula.weighted else 1))


def _term(expression: Expression, counted: ScoreTally) -> ShareTerm:
    return _terms(expression, counted)[0]


def _terms(expression: Expression, counted: ScoreTally) -> list[ShareTerm]:
    """The figure and then, where groups are known by probability, its weighted estimate."""
    formula = bind(expression, counted.chances.even)
    share = _uneven(formula, counted)
    mass = counted.masses(share)
    if np.isnan(formula.value(mass)):
        way_out = "Fit on other rows"
        if spoilt_by_some_groups(formula, mass):
            way_out = "Leave small groups out with --min-group-size"
        raise FairpostError(
            f"{quote(expression.text)} is undefined whatever the decisions: "
            f"{reason(formula, mass=mass)}. {way_out}, or use another metric."
        )
    if has_strata(expression.node):
        # Strata are weighted by the rows under a rate, so those must not move with the decisions.
        moved = bind(expression, counted.chances.under(counted.strata.chances(share))).value()
        if not np.isclose(moved, formula.value(mass), rtol=1e-9, atol=1e-12):
            raise FairpostError(
                f"in {quote(expression.text)}: the decisions would move the strata's weights, "
                "which no linear program expresses. Compare a rate such as tpr or selection_rate."
            )
    translator = Translator(counted.strata, counted.tallied.tally.mass)
    try:
        return [translator.parts(term)[0] for term in (formula.term, formula.weighted) if term]
    except NotConvexError:
        raise _unsolvable(expression) from None


def _unsolvable(expression: Expression) -> FairpostError:
    names = [metric.name for metric in metrics_in([expression])]
    nearest = next(
        (_NEAREST[name] for name in names if name in _NEAREST),
        "a cap on a gap, abs or max; a floor on a ratio or min; or sums of rates",
    )
    return FairpostError(
        f"in {quote(expression.text)}: no linear program expresses this, so its optimum is out of "
        f"reach. The nearest form that works is {nearest}."
    )
