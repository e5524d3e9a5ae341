"""The requirements that --no-harm stands for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.methods.constrain.fit.goal import Goal
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.metrics.binding import bind
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.groups import grouping
from fairpost.metrics.language import (
    Expression,
    Metric,
    Node,
    Number,
    Operation,
    Subset,
    parse_requirements,
)
from fairpost.metrics.syntax import column_text, value_text
from fairpost.tables.classes import Classes
from fairpost.tables.features import MIN_ROWS


def with_floors(goal: Goal, counted: ScoreTally, groups: Sequence[str]) -> Goal:
    rows = dict(pair for metric in goal.no_harm for pair in _floors(metric, counted, groups))
    private = frozenset(text for text in rows if rows[text] < MIN_ROWS)
    return replace(goal, floors=parse_requirements(rows), private=private)


def benefit(node: Node, classes: Classes) -> int | None:
    """1 if more is better for a group, -1 if worse, 0 if neither; None if unclear."""
    match node:
        case Number():
            return 0
        case Metric("selection_rate", of_class):
            if not (classes.favored and (name := of_class or classes.positive_decision)):
                return None
            return 1 if classes.decisions.index(name) in classes.favored else -1
        case Metric("sum" | "average" | "std"):
            return None
        case Metric(name):
            return CATALOGUE[name].better
        case Subset(inner):
            return benefit(inner, classes)
        case Operation("+" | "-" | "*" | "/" | "min" | "max" as operator, operands):
            signs = [benefit(operand, classes) for operand in operands]
            if None in signs:
                return None
            ways = [sign or 0 for sign in signs]
            if operator in "-/":
                ways[1] *= -1
            if operator in "*/" and any(isinstance(x, Number) and x.value < 0 for x in operands):
                ways = [-way for way in ways]
            return None if {1, -1} <= set(ways) else max(ways, key=abs)
    return None


def _floors(
    metric: Expression, counted: ScoreTally, groups: Sequence[str]
) -> Iterator[tuple[str, int]]:
    """Each as text, with the rows of its group."""
    if not groups:
        raise FairpostError("--no-harm needs groups to protect. Name their column with --group.")
    if not (way := benefit(metric.node, counted.roles.classes)):
        raise FairpostError(
            f"--no-harm {quote(metric.text)}: which way is harm? Name a plain metric, "
            "or state each group's limit with --require."
        )
    up = way > 0
    name = metric.text if metric.text.isidentifier() else f"({metric.text})"
    even, plain = counted.chances.even, counted.masses(counted.plain_share)
    for columns in even.column_sets(groups):
        found = grouping(even, columns)
        formula = bind(metric, even, by=found)
        if formula.weighted:
            raise FairpostError(
                "--no-harm needs each row's group, and --group-probs gives only estimates. State "
                "each group's limit with --require."
            )
        began = formula.values(plain)
        for group in np.flatnonzero(found.compared & ~np.isnan(began)).tolist():
            pairs = zip(found.columns, found.values[group], strict=True)
            tests = (f"{column_text(column)} == {value_text(value)}" for column, value in pairs)
            limit = (math.floor if up else math.ceil)(round(began[group] * 1e9, 4)) / 1e9
            text = f"{name}[{' and '.join(tests)}] {'>=' if up else '<='} {limit!r}"
            yield text, int(found.rows[group])
