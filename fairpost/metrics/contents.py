"""What some expressions read: their metrics, amounts, tests and group columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from fairpost.metrics.amounts import Amount
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.conditions import OfDecision, OneOf, Test, tests
from fairpost.metrics.language import ByGroup, Expression, Metric, Subset, walk
from fairpost.names import distinct


def metrics_in(expressions: Iterable[Expression]) -> list[Metric]:
    return [n for e in expressions for n in walk(e.node) if isinstance(n, Metric)]


def amounts_in(expressions: Iterable[Expression]) -> list[Amount]:
    return list(dict.fromkeys(m.amount for m in metrics_in(expressions) if m.amount))


def names_decision(expressions: Sequence[Expression]) -> bool:
    """Whether a subset or an amount has the word `decision`."""
    in_amounts = any(amount.reads_decision for amount in amounts_in(expressions))
    return in_amounts or bool(decision_tests_in(expressions))


def tests_in(expressions: Iterable[Expression]) -> list[Test]:
    """The subsets' tests of the file's columns."""
    return [test for test in _all_tests(expressions) if not isinstance(test, OfDecision)]


def decision_tests_in(expressions: Iterable[Expression]) -> list[OfDecision]:
    return [test for test in _all_tests(expressions) if isinstance(test, OfDecision)]


def _all_tests(expressions: Iterable[Expression]) -> list[Test]:
    subsets = (n for e in expressions for n in walk(e.node) if isinstance(n, Subset))
    return [test for subset in subsets for test in tests(subset.condition)]


def group_columns_in(expressions: Iterable[Expression], *, strata: bool = True) -> tuple[str, ...]:
    """The columns whose values the expressions compare, select or, as `strata`, adjust for."""
    columns: list[str] = []
    for node in (node for expression in expressions for node in walk(expression.node)):
        if isinstance(node, ByGroup):
            columns += (*node.columns, *node.within) if strata else node.columns
        elif isinstance(node, Subset):
            columns += [test.column for test in tests(node.condition) if isinstance(test, OneOf)]
    return distinct(columns)


def reads_score(expressions: Iterable[Expression]) -> bool:
    return any(CATALOGUE[m.name].reads_score for m in metrics_in(expressions))


def reads_decision(expressions: Sequence[Expression]) -> bool:
    return names_decision(expressions) or any(
        CATALOGUE[m.name].needs_decision and not m.of_column for m in metrics_in(expressions)
    )
