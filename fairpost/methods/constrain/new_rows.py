"""What to expect of a fit on rows that it has not seen, and at other limits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fairpost.methods.constrain.family import Fit
from fairpost.methods.constrain.goal import Goal, direction, fixed_limit
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.conflicts import loosened
from fairpost.methods.constrain.solver.problem import Limit
from fairpost.methods.constrain.solver.strata import Statistic, Strata
from fairpost.methods.constrain.survey import FOLDS, Survey
from fairpost.metrics.binding import bind
from fairpost.metrics.language import Expression, Requirement
from fairpost.reports.model import Cell, Chart, Section, Series, Table
from fairpost.tables.arrays import Floats

_DRAWS = 400
_LIKELY = 0.8


def value_at(expression: Expression, survey: Survey, share: Floats) -> float | None:
    value = bind(expression, survey.crossed).value(survey.masses(share))
    return None if np.isnan(value) else round(value, 8) + 0.0  # past the solver's tolerance


def rows_under(statistic: Statistic, strata: Strata) -> float:
    """The effective number of rows in its denominator."""
    counted = 1 if statistic.denominator is None else statistic.denominator > 0
    return float((strata.rows[statistic.strata] * counted).sum())


def thinnest(limit: Limit, strata: Strata) -> list[tuple[str, int]]:
    """The groups that a requirement compares, with the rows under their rates, fewest first."""
    fewest: dict[str, int] = {}
    for statistic in terms.statistics(limit.excess):
        rows = round(rows_under(statistic, strata))
        fewest[statistic.group] = min(rows, fewest.get(statistic.group, rows))
    return sorted(fewest.items(), key=lambda pair: pair[1])


def held_out_report(
    goal: Goal, survey: Survey, fit: Fit, fitted: Floats
) -> tuple[list[str], Table]:
    """A warning for each requirement that may well not hold, and the figures."""
    held, warnings = fit.held_out(), []

    def both(expression: Expression) -> list[Cell]:
        return [value_at(expression, survey, share) for share in (fitted, held)]

    rows: list[list[Cell]] = [[goal.objective.text, *both(goal.objective), None]]
    for requirement, limit in zip(goal.stated, fit.problem.requirements, strict=False):
        if survey.blind.any():
            chance = _chance_at_worst(limit, survey.strata, held)
        else:
            chance = _chance_of_holding(requirement, survey, held)
        rows.append([requirement.text, *both(requirement.left), chance])
        if chance < _LIKELY:
            warnings.append((chance, _warning(requirement, chance, thinnest(limit, survey.strata))))
    findings = [text for _, text in sorted(warnings)]
    if findings and fit.problem.confidence is None:
        findings[-1] += " Pass --confidence 0.95 to leave a margin."
    note = (
        f"Held out: each of {FOLDS} folds decided by a fit on the others. The chance is that of "
        "holding in the population that these rows sample."
    )
    if survey.blind.any():
        note += " It takes the missing labels at their worst; the figures pass over them."
    columns = ["figure", "fitted", "held out", "chance of holding"]
    return findings, Table("held_out", "On new rows", columns, rows, [note])


def _chance_of_holding(requirement: Requirement, survey: Survey, share: Floats) -> float:
    """By the Bayesian bootstrap, around the held-out figures."""
    mass = survey.masses(share)
    row_mass = np.repeat(survey.strata.mass / survey.strata.rows, 2)[:, None]
    drawn = np.random.default_rng(0).standard_gamma(mass[:, None] / row_mass, (len(mass), _DRAWS))
    drawn *= row_mass
    drawn *= mass.sum() / drawn.sum(axis=0)
    excess = direction(requirement) * bind(requirement.difference, survey.crossed).values(drawn)[0]
    return float(np.mean((np.abs(excess) if requirement.sign == "==" else excess) <= 1e-12))


def _chance_at_worst(limit: Limit, strata: Strata, share: Floats) -> float:
    """The same for a limit that already takes the missing labels at their worst."""
    rows = strata.rows * np.array([1 - share, share]).clip(0, 1)
    drawn = np.random.default_rng(0).standard_gamma(rows, (_DRAWS, *rows.shape))
    holding = 0
    for negative, positive in drawn * (strata.mass / strata.rows):
        mass = (negative + positive) * strata.mass.sum() / (negative + positive).sum()
        excess = terms.value(
            limit.excess, Strata(mass, strata.rows), positive / (negative + positive)
        )
        holding += excess <= 1e-12
    return holding / _DRAWS


def _warning(requirement: Requirement, chance: float, groups: Sequence[tuple[str, int]]) -> str:
    verdict = "is unlikely to hold" if chance < 0.5 else "may not hold"
    odds = f"about {round(chance * 20) * 5}%" if chance >= 0.025 else "under 5%"
    words = f"{requirement.text} {verdict} on new rows: its chance is {odds}."
    if groups and groups[0][0]:
        words += f" The smallest group is {groups[0][0]}, judged on {groups[0][1]:,} rows."
    return words


def sweep_report(goal: Goal, survey: Survey, fit: Fit, limits: Sequence[float]) -> list[Section]:
    """The same fit with the first requirement at each limit, from the same tally."""
    if not limits:
        return []
    requirement, objective = goal.stated[0], goal.objective.text
    rows: list[list[Cell]] = []
    for limit in limits:
        slack = direction(requirement) * (limit - (fixed_limit(requirement) or 0))
        problem = loosened(fit.problem, 0, slack)
        other = Fit.of(fit.family, problem, lottery=fit.lottery)
        figures: list[Cell] = [None] * 4
        if other.chosen.feasible:
            shares = other.chosen.share, other.held_out()
            shown = goal.objective, requirement.left
            figures = [value_at(e, survey, share) for e in shown for share in shares]
        rows.append([limit, *figures])
    columns = ["limit", "objective", "objective held out", "value", "value held out"]
    title = f"Trade-off: {objective} with {requirement.left.text} {requirement.sign} limit"
    notes = ["No policy was found where a row is empty."] * any(row[1] is None for row in rows)
    curves = [
        Series(name, *_points(rows, column)) for column, name in ((1, "fitted"), (2, "held out"))
    ]
    chart = Chart("Trade-off", f"limit on {requirement.left.text}", objective, curves)
    return [Table("sweep", title, columns, rows, notes), *[chart] * bool(curves[0].x)]


def _points(rows: Sequence[Sequence[Cell]], column: int) -> tuple[list[float], list[float]]:
    pairs = [
        (x, y)
        for x, y in ((r[0], r[column]) for r in rows)
        if isinstance(x, float) and isinstance(y, float)
    ]
    return [x for x, _ in pairs], [y for _, y in pairs]
