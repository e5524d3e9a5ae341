"""What a fit achieved, in words."""

from fairpost.methods.constrain.family import Fit
from fairpost.methods.constrain.goal import Goal
from fairpost.methods.constrain.new_rows import value_at
from fairpost.methods.constrain.solver.problem import best_pure
from fairpost.methods.constrain.survey import Survey
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Fact
from fairpost.tables.arrays import Floats

_NEARLY_ALL = 0.01


def plain_words(survey: Survey) -> str:
    scores, cut = survey.plain.scores, survey.plain.cut
    return f"{scores.name} {f'< {-cut:g}' if scores.lower_is_positive else f'> {cut:g}'}"


def alike(survey: Survey, share: Floats) -> list[str]:
    mass, classes = survey.tallied.tally.mass, survey.tallied.classes
    assert classes
    positive, began = (float(x @ mass / mass.sum()) for x in (share, survey.plain_share()))
    others, name = min(positive, 1 - positive), classes.names[positive > 0.5]
    if others < 1e-12:
        return [f'This policy decides everyone alike: every row gets "{name}".']
    if others < _NEARLY_ALL and 5 * others < min(began, 1 - began):
        return [f'This policy decides nearly everyone alike: {1 - others:.2%} get "{name}".']
    return []


def summary(goal: Goal, survey: Survey, share: Floats) -> str:
    after, before = (value_at(goal.objective, survey, x) for x in (share, survey.plain_share()))
    count = len(goal.requirements)
    which = "the requirement" if count == 1 else f"the {count:,} requirements"
    met = f"meet {which}, with" if count else "have"
    words = f"The decisions {met} {goal.objective.text} {_shown(after)}"
    return f"{words}; {plain_words(survey)} gives {_shown(before)}."


def _shown(value: float | None) -> str:
    return "no value" if value is None else number(value)


def optima(goal: Goal, survey: Survey, fit: Fit, *, features: bool) -> list[Fact]:
    """The optimum with a lottery and, where it was looked for, without."""
    name, mixed = goal.objective.text, value_at(goal.objective, survey, fit.mixed.share)
    members = f" of {plural(len(fit.mixed.mixture.rung), 'iterate')}" if features else ""
    how = "The best mixture" if fit.lottery else "With --key, the best mixture"
    facts = [Fact("optimum", mixed, f"{how}{members} has an expected {name} of {_shown(mixed)}.")]
    if fit.lottery and not features:
        return facts
    pure = best_pure(fit.mixed) if fit.lottery else fit.chosen
    value = value_at(goal.objective, survey, pure.share) if pure.feasible else None
    what = "single iterate" if features else "policy without a lottery"
    found = "" if pure.exact else " that was found"
    words = (
        f"The best {what}{found} has {_shown(value)}."
        if pure.feasible
        else f"No {what} was found that meets the requirements."
    )
    return [*facts, Fact("lottery_free", value, words), Fact("lottery_free_proven", pure.exact)]
