"""Who pays for the requirements, and how much."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from fairpost.methods.constrain.fit.goal import limit_step
from fairpost.methods.constrain.fit.no_harm import benefit
from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.gather.score_tally import rounded
from fairpost.methods.constrain.report.summary import plain_words
from fairpost.methods.constrain.solver import conflicts
from fairpost.metrics.binding import bind
from fairpost.metrics.groups import grouping
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LABEL, LabelledTally
from fairpost.metrics.language import ByGroup, Expression, walk
from fairpost.metrics.shorthands import for_task
from fairpost.reports.audit import listed_sets
from fairpost.reports.cells import number
from fairpost.reports.model import Cell, Table
from fairpost.tables.arrays import Mask
from fairpost.tables.classes import Classes

_MOST_PRICES = 12
_NOTICEABLE = 1e-3


def prices(fit: ConstrainFit) -> list[Table]:
    """What the objective would gain from loosening each binding requirement, or dropping it."""
    rows: list[list[Cell]] = []
    for index in conflicts.binding(fit.optimum.mixed)[:_MOST_PRICES]:
        requirement = fit.goal.requirements[index]
        step = limit_step(requirement)
        gains = conflicts.prices(fit.optimum, index, step)
        rows.append([requirement.text, step, *map(rounded, gains)])
    title = f"The price in {fit.goal.objective.text} of each binding requirement"
    columns = ["requirement", "loosened by", "gains", "dropped, gains"]
    headings = {
        "loosened by": "if loosened by",
        "gains": "gain",
        "dropped, gains": "gain if dropped",
    }
    return [Table("prices", title, columns, rows, headings=headings)] if rows else []


def _changes(tallied: LabelledTally, classes: Classes) -> tuple[str, dict[str, Mask]]:
    """A title, and by a column's name the entries that it counts."""
    now, then = tallied.tally.codes(DECISION), tallied.tally.codes(BEFORE)
    if classes.favored:
        has, had = np.isin(now, classes.favored), np.isin(then, classes.favored)
        title = f"Who gained and lost the favorable decision ({classes.favorable_text})"
        return title, {"gained": has & ~had, "lost": had & ~has}
    changes = {"changed": now != then}
    if classes.predicts and tallied.labelled.any():
        has, had = (classes.class_codes[x] == tallied.tally.codes(LABEL) for x in (now, then))
        changes |= {"made right": has & ~had, "made wrong": had & ~has}
    return "Whose decision changed", changes


def who_pays(fit: ConstrainFit) -> Table:
    tallied, classes, plain = fit.tallied, fit.counted.roles.classes, plain_words(fit.counted)
    tally, (title, changes) = tallied.tally, _changes(tallied, classes)
    rows: list[list[Cell]] = []
    for columns in [(), *listed_sets(fit.groups, tallied)]:
        found = grouping(tallied, columns)
        counts = [found.scope.total(tally.rows * change) for change in changes.values()]
        for name, *figures in zip(found.scope.names, found.rows, *counts, strict=True):
            rows.append([name or "all rows", *map(round, figures)])
    header, title = ["group", "rows", *changes], f"{title}, against {plain}"
    # A short screen keeps the total, and the groups in which the most rows lost.
    losers = sorted(range(1, len(rows)), key=lambda row: -cast(int, rows[row][-1]))
    return Table("who_pays", title, header, rows, detail=1, notable=[0, *losers])


def levelling_down(fit: ConstrainFit) -> Iterator[str]:
    """A sentence for each gap that narrowed with one group worse off and none better."""
    goal, tallied = fit.goal, fit.tallied
    asked = [goal.objective, *(requirement.difference for requirement in goal.stated)]
    nodes = (node for each in asked for node in walk(for_task(each, tallied.classes).node))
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
        gain = (after - before) * (benefit(node.inner, fit.counted.roles.classes) or 0)
        if gain.max() < _NOTICEABLE < -gain.min() and np.ptp(after) < np.ptp(before):
            worst = int(gain.argmin())
            name = found.scope.names[np.flatnonzero(found.compared)[worst]]
            yield (
                f"Levelling down: the gap in {node.text} closed with no group better off. Where "
                f"{name} it went from {number(before[worst])} to {number(after[worst])}. "
                f"--no-harm '{node.text}' forbids that."
            )
