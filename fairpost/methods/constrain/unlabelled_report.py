"""What a fit did about its blind spots, in words."""

from __future__ import annotations

import math

from fairpost.methods.constrain.family import Fit
from fairpost.methods.constrain.goal import Goal, direction
from fairpost.methods.constrain.new_rows import value_at
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.sublevel import NotConvexError
from fairpost.methods.constrain.survey import Survey
from fairpost.methods.constrain.unlabelled import Guarded, bounds
from fairpost.metrics.language import Expression
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Cell, Fact, Table
from fairpost.tables.arrays import Floats


def why_not(survey: Survey, guarded: Guarded | None) -> list[str]:
    """For a fit that found no policy."""
    if not (guarded and guarded.unguarded.feasible):
        return []
    return [
        f"{_opening(survey)} A requirement must hold whatever those labels are; were the rows "
        "passed over, there would be a policy. Label a sample of them, or fit without them."
    ]


def cost_report(
    goal: Goal, survey: Survey, guarded: Guarded | None, fit: Fit, share: Floats
) -> tuple[list[str], list[Table], list[Fact]]:
    if guarded is None:
        return [], [], []
    classes, blind_rows = survey.tallied.classes, survey.tallied.tally.rows * survey.blind
    assert classes
    positive = round(float(blind_rows @ share))
    words = (
        f"{_opening(survey)} The policy decides {positive:,} of them {classes.names[1]} and "
        f"{blind_rows.sum() - positive:,} {classes.names[0]}."
    )
    if goal.stated:
        words += " The requirements hold whatever those labels are."
    kept, free = (value_at(goal.objective, survey, x.share) for x in (fit.mixed, guarded.unguarded))
    cost = None
    if kept is not None and free is not None and guarded.unguarded.feasible:
        cost = round(max(0.0, (free - kept) * (1 if goal.maximize else -1)), 8)
        words += (
            f" That costs {number(cost)} of {goal.objective.text}: {number(kept)} against "
            f"{number(free)} if those rows carried no risk."
            if cost
            else f" That costs nothing in {goal.objective.text}."
        )
    figures = [
        (goal.objective.text, goal.objective, not goal.maximize),
        *((r.text, r.left, direction(r) > 0) for r in goal.stated),
    ]
    rows: list[list[Cell]] = [
        [text, value_at(expression, survey, share), _worst(expression, high, survey, share)]
        for text, expression, high in figures
    ]
    columns = ["figure", "on the labelled rows", "at worst"]
    table = Table("unlabelled", "Whatever the missing labels are", columns, rows)
    facts = [Fact("rows_in_blind_spots", int(blind_rows.sum())), Fact("unlabelled_cost", cost)]
    return [words], [table], facts


def _opening(survey: Survey) -> str:
    rows = plural(int(survey.tallied.tally.rows @ survey.blind), "unlabelled row")
    return f"No labelled row speaks for {rows}, in a cell or a run of values with no labels."


def _worst(expression: Expression, high: bool, survey: Survey, share: Floats) -> float | None:
    try:
        ends = bounds(expression, survey)
    except NotConvexError:
        return None
    value = terms.value(ends.high if high else ends.low, survey.strata, share)
    return None if math.isnan(value) else round(value, 8) + 0.0
