"""Who pays for the requirements, and how much."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from fairpost.methods.constrain.family import Fit
from fairpost.methods.constrain.goal import Goal, benefit, fixed_limit
from fairpost.methods.constrain.solver.conflicts import keeping, loosened
from fairpost.methods.constrain.solver.problem import Problem, best_mixture
from fairpost.methods.constrain.survey import Survey
from fairpost.metrics.binding import bind, grouping
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LABEL, LabelledTally
from fairpost.metrics.language import ByGroup, Expression, Requirement, walk
from fairpost.reports.audit import listed_sets
from fairpost.reports.cells import number
from fairpost.reports.model import Cell, Chart, Series, Table
from fairpost.tables.arrays import Floats

_MOST_PRICES = 12
_MOST_CURVES, _CURVE_POINTS = 6, 120
_NOTICEABLE = 1e-3


def nudge(requirement: Requirement) -> float:
    """A small step of its limit: a point of a rate, or a hundredth of anything larger."""
    return 0.01 * max(1.0, abs(fixed_limit(requirement) or 0))


def prices(goal: Goal, fit: Fit) -> list[Table]:
    """What the objective would gain from loosening each binding requirement, or dropping it."""
    solution, problem = fit.mixed, fit.problem
    program = solution.problem.program()
    rows = program.evaluate(solution.share)[0]
    tight = (rows > -1e-7 * program.sizes) & (program.defines < 0) & (program.owner >= 0)

    def gain(other: Problem) -> float:
        return max(
            problem.value(solution.share)
            - problem.value(best_mixture(other, solution.mixture).share),
            0.0,
        )

    table: list[list[Cell]] = []
    for index in np.unique(program.owner[tight])[:_MOST_PRICES].tolist():
        requirement, others = (
            goal.requirements[index],
            set(range(len(problem.requirements))) - {index},
        )
        step = nudge(requirement)
        gains = gain(loosened(problem, index, step)), gain(keeping(problem, sorted(others)))
        table.append([requirement.text, step, *(round(value, 8) for value in gains)])
    columns = ["requirement", "loosened by", "gains", "dropped, gains"]
    return [
        Table(
            "prices",
            f"The price in {goal.objective.text} of each binding requirement",
            columns,
            table,
        )
    ] * bool(table)


def who_pays(tallied: LabelledTally, groups: Sequence[str], plain: str) -> Table:
    tally = tallied.tally
    assert tallied.classes
    favorable = tallied.classes.favorable_text
    now, then = (np.isin(tally.codes(a), tallied.classes.favored) for a in (DECISION, BEFORE))
    change = now * 1 - then
    rows: list[list[Cell]] = []
    for columns in [(), *listed_sets(groups, tallied)]:
        found = grouping(tallied, columns)
        counts = [found.scope.total(tally.rows * (change == way)) for way in (1, -1)]
        for name, *figures in zip(found.scope.names, found.rows, *counts, strict=True):
            rows.append([name or "all rows", *map(int, figures)])
    title = f"Who gained and lost the favorable decision ({favorable}), against {plain}"
    return Table("who_pays", title, ["group", "rows", "gained", "lost"], rows)


def levelling_down(goal: Goal, tallied: LabelledTally) -> Iterator[str]:
    """A sentence for each gap that narrowed with one group worse off and none better."""
    asked = [goal.objective, *(requirement.difference for requirement in goal.stated)]
    nodes = (node for expression in asked for node in walk(expression.node))
    compared = {
        (n.inner, n.columns): n
        for n in nodes
        if isinstance(n, ByGroup) and n.operator in ("gap", "ratio")
    }
    for node in compared.values():
        found, metric = grouping(tallied, node.columns), Expression(node.text, node.inner)
        before, after = (
            bind(metric, tallied, decision=axis, by=found).values()[found.compared]
            for axis in (BEFORE, DECISION)
        )
        gain = (after - before) * (benefit(node.inner, tallied.classes) or 0)
        if gain.max() < _NOTICEABLE < -gain.min() and np.ptp(after) < np.ptp(before):
            worst = int(gain.argmin())
            name = found.scope.names[np.flatnonzero(found.compared)[worst]]
            yield (
                f"Levelling down: the gap in {node.text} closed with no group better off. Where "
                f"{name} it went from {number(before[worst])} to {number(after[worst])}. "
                f"--no-harm '{node.text}' forbids that."
            )


def roc_chart(survey: Survey, share: Floats, columns: Sequence[str]) -> list[Chart]:
    """The largest groups' curves, and the points that the policy reaches."""
    strata, tally = survey.tallied.tally, survey.tally
    found, label = grouping(survey.tallied, columns), strata.codes(LABEL)
    series = []
    for group in np.argsort(-found.rows, kind="stable")[:_MOST_CURVES]:
        sides = [(found.scope.part == group) & (label == side) for side in (0, 1)]
        if not all(strata.mass @ side for side in sides):
            continue
        curve, point = [], []
        for side in sides:
            own = np.flatnonzero(side[survey.stratum])
            mass = np.bincount(survey.score_bin[own], tally.mass[own], len(survey.bins))
            curve.append(np.append(0, mass[::-1].cumsum()) / mass.sum())
            point.append([float((share * strata.mass) @ side / mass.sum())])
        along = curve[0] + curve[1]
        shown = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS)))
        name = found.scope.names[group] or "all rows"
        series.append(Series(name, curve[0][shown].tolist(), curve[1][shown].tolist()))
        series.append(Series(name, point[0], point[1], "points"))
    return [Chart("ROC curves and the chosen points", "fpr", "tpr", series)] * bool(series)
