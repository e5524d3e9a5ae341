"""Subsets that test a grouping of flags, such as `identity in ("deaf", "blind")`.

Sums by flag cannot say how many rows have either of two flags, so each test gets an axis of its
own, on which a row is whole.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from fairpost.metrics.conditions import Condition, Logic, OneOf, match_form, tests
from fairpost.metrics.language import ByGroup, Expression, Subset, walk
from fairpost.names import canonical
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.groupings import shared_axis
from fairpost.tables.shares import NO_FLAG, REST, WHOLE_LEVELS, GroupColumns

# Each axis can double the tally. Past this many, tests of a single flag read its pieces instead.
_MOST_AXES = 4


def own_axis(test: OneOf) -> str:
    return f" {test.axis} has {sorted(map(match_form, test.values))}"


def flag_axes(
    expressions: Sequence[Expression], groupings: Mapping[str, GroupColumns]
) -> dict[str, Callable[[Batch], Categories]]:
    """By name, how to read each axis that the expressions' tests of flags need."""
    flags = {axis: grouping for axis, grouping in groupings.items() if grouping.kind == "flags"}
    found = [(t, alone) for e in expressions for t, alone in _tests(e) if t.axis in flags]
    many = len({own_axis(test) for test, _ in found}) > _MOST_AXES
    return {
        own_axis(test): partial(_categories, test, flags[test.axis])
        for test, alone in found
        if not (many and alone)
    }


def _tests(expression: Expression) -> Iterator[tuple[OneOf, bool]]:
    """Each test of values, and whether its rows are just one group's."""
    nodes = list(walk(expression.node))
    compared = {canonical(c) for n in nodes if isinstance(n, ByGroup) for c in n.columns}
    for subset in (node for node in nodes if isinstance(node, Subset)):
        innermost = not any(isinstance(node, Subset) for node in walk(subset.inner))
        axes = [test.axis for test in tests(subset.condition)]
        for test in (test for test in tests(subset.condition) if isinstance(test, OneOf)):
            once = innermost and axes.count(test.axis) == 1 and test.axis not in compared
            single = len(test.values) == 1 and bool(match_form(test.values[0]))
            yield test, once and single and _is_needed(test, subset.condition)


def _is_needed(test: OneOf, condition: Condition) -> bool:
    """Whether the condition can only hold where the test does."""
    if isinstance(condition, Logic) and condition.operator == "and":
        return test in condition.operands
    return condition == test


def _categories(test: OneOf, grouping: GroupColumns, batch: Batch) -> Categories:
    """Levels as of a plain column: a tested value where the row has any of them."""
    axis, wanted = shared_axis(batch, grouping), set(map(match_form, test.values))
    has = axis.shares[[match_form(group) in wanted for group in axis.groups]].any(axis=0)
    if "" in wanted:
        has |= axis.codes == WHOLE_LEVELS.index(NO_FLAG)
    unknown = axis.codes == WHOLE_LEVELS.index("")
    return Categories(has + unknown * np.int8(2), [REST, test.values[0], ""])
