"""The sets of rows that a published figure and its interval speak of, for `--suppress`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairpost.metrics import language, terms
from fairpost.metrics.amounts import is_amount
from fairpost.metrics.binding import Formula, bind
from fairpost.metrics.labelled_tally import (
    CONFIDENCE_BIN,
    DECISION,
    LABEL,
    LOSS_BIN,
    LabelledTally,
    is_other_axis,
)
from fairpost.metrics.membership import Scope
from fairpost.metrics.shorthands import for_task
from fairpost.tables.arrays import Ints
from fairpost.tables.categories import group_by


def scopes_read(expression: language.Expression, tallied: LabelledTally) -> Iterator[Scope]:
    """Yields each set over the main tally's entries, even where a metric has a tally of its own."""
    counts = replace(expression, node=_counted(for_task(expression, tallied.classes).node))
    for term in terms.walk(bind(counts, tallied).term):
        if isinstance(term, terms.Across):
            yield term.groups
        elif isinstance(term, terms.Total):
            yield term.scope


def published_clusters(formula: Formula) -> tuple[Ints, Ints] | None:
    """Entries merged so that an interval's draws depend on no hidden count, as `group_by` does.

    The last digits of an interval would otherwise confirm a guess at them. None where the
    formula's sets overlap in a hidden one.
    """
    tallied, tally = formula.tallied, formula.tallied.tally
    leaves = (t for t in terms.walk(formula.term) if isinstance(t, terms.Rate | terms.Total))
    shown = [
        scope.choose(~tallied.hidden(scope))
        for scope in dict.fromkeys(leaf.scope for leaf in leaves)
        if len(scope) > 1 or not scope.covered.all()
    ]
    parts = [axis for scope in shown for axis in scope.axes()]
    joint, examples = group_by(parts, len(tally))
    inside = np.any([np.zeros(len(tally), bool), *(scope.covered for scope in shown)], axis=0)
    if tallied.hidden(Scope.of_codes(joint, [""] * len(examples)).where(inside)).any():
        return None
    outcomes = [
        tally.axes[axis]
        for axis in sorted(formula.axes)
        if axis in (LABEL, DECISION, LOSS_BIN, CONFIDENCE_BIN)
        or is_other_axis(axis)
        or is_amount(axis)
    ]
    return group_by([*parts, *outcomes], len(tally))


def _counted(node: language.Node) -> language.Node:
    """Puts `count` in the place of every metric."""
    match node:
        case language.Metric(amount=amount) if amount:
            return language.Metric("sum", amount=amount)  # which is of the rows that have it
        case language.Metric():
            return language.Metric("count")
        case language.Operation():
            return replace(node, operands=tuple(map(_counted, node.operands)))
        case language.ByGroup():
            return replace(node, inner=_counted(node.inner), within=())
        case language.Subset():
            return replace(node, inner=_counted(node.inner))
    return node
