"""The ROC curves, and the trade-off that --sweep traces."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.fit.roles import has_many_decisions
from fairpost.metrics.groups import grouping
from fairpost.metrics.labelled_tally import LABEL
from fairpost.reports.model import Cell, Chart, Section, Series, Table

_MOST_CURVES = 6


def roc_chart(fit: ConstrainFit) -> list[Chart]:
    """The largest groups' curves, and the points that the policy reaches."""
    counted, series = fit.counted, []
    if has_many_decisions(counted.roles):
        return []
    strata = counted.tallied.tally
    found = grouping(counted.tallied, counted.using or counted.plan.columns[:1])
    for group in np.argsort(-found.rows, kind="stable")[:_MOST_CURVES]:
        member = found.scope.spread(np.arange(len(found.scope)) == group)
        sides = [member * (strata.codes(LABEL) == side) for side in (0, 1)]
        if all(strata.mass @ side for side in sides):
            name = found.scope.names[group] or "all rows"
            fpr, tpr = (float(np.average(fit.share, weights=strata.mass * side)) for side in sides)
            series.append(Series(name, *counted.binned.roc_curve(*sides).tolist()))
            series.append(Series(name, [fpr], [tpr], "points"))
    return [Chart("ROC curves and the chosen points", "fpr", "tpr", series)] if series else []


def trade_off(fit: ConstrainFit) -> Iterator[Section]:
    if not fit.sweep:
        return
    requirement, objective = fit.goal.stated[0], fit.goal.objective
    rows: list[list[Cell]] = []
    for point in fit.sweep:
        figures = [
            None if share is None else fit.counted.value(expression, share)
            for expression in (objective, requirement.left)
            for share in (point.fitted, point.held_out)
        ]
        rows.append([point.limit, *figures])
    columns = ["limit", "objective", "objective held out", "value", "value held out"]
    title = f"Trade-off: {objective.text} with {requirement.left.text} {requirement.sign} limit"
    gaps = any(row[1] is None for row in rows)
    notes = ["No policy was found where a row is empty."] if gaps else []
    yield Table("sweep", title, columns, rows, notes)
    curves = [_series("fitted", rows, 1), _series("held out", rows, 2)]
    if curves[0].x:
        yield Chart("Trade-off", f"limit on {requirement.left.text}", objective.text, curves)


def _series(name: str, rows: Sequence[Sequence[Cell]], column: int) -> Series:
    points = np.array([(row[0], row[column]) for row in rows], float)
    return Series(name, *points[~np.isnan(points[:, 1])].T.tolist())
