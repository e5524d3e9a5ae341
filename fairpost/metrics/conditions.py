"""Conditions on rows, such as `age >= 40 and race in ("Black", "Other")`.

A test of an empty cell is neither true nor false, so such a row is in neither `age >= 40` nor
`not age >= 40`. Only `column == ""` selects it.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.metrics.syntax import COMPARISONS, Syntax
from fairpost.names import MISSING, NUMBER, canonical
from fairpost.tables.arrays import Floats, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_SAME = {MISSING: "", "true": "1", "false": "0"}


@dataclass(frozen=True)
class OneOf:
    column: str
    values: tuple[str, ...]

    @property
    def axis(self) -> str:
        return canonical(self.column)

    def categories(self, batch: Batch) -> Categories:
        return batch.categories(self.column)

    def outcomes(self, categories: Categories) -> Mask:
        wanted = {match_form(value) for value in self.values}
        levels = [match_form(level) for level in categories.levels]
        true = [level in wanted for level in levels]
        false = [level not in wanted and bool(level or "" in wanted) for level in levels]
        return np.array([true, false], bool).reshape(2, -1)[:, categories.codes]


def match_form(value: str) -> str:
    return _SAME.get(canonical(value), canonical(value))


def matching(values: Iterable[str]) -> list[str]:
    """The canonical spelling of every cell that matches one of the values."""
    wanted = set(map(match_form, values))
    return sorted(wanted | {other for other, same in _SAME.items() if same in wanted})


@dataclass(frozen=True)
class Beyond:
    column: str
    order: str
    limit: float

    @property
    def axis(self) -> str:
        return f" {canonical(self.column)} {self.order} {self.limit!r}"

    def categories(self, batch: Batch) -> Categories:
        values = batch.numbers(self.column, optional=True)
        holds = ORDERS[self.order](values, batch.as_stored(self.column, self.limit))
        return Categories.numbered(holds + np.isnan(values) * np.int8(2), 3)

    def outcomes(self, categories: Categories) -> Mask:
        return _true_and_false(categories)


@dataclass(frozen=True)
class OfDecision:
    """A test of the decisions that are judged or fitted, which need be no column of the file."""

    test: OneOf | Beyond
    column = "decision"

    @property
    def axis(self) -> str:
        return f" {self.test!r}"

    def axis_for(self, decisions: str) -> str:
        """A regression's tally has this axis for each of its axes of decisions."""
        return decisions + self.axis

    def categories(self, batch: Batch) -> Categories:
        return self.of_numbers(batch.numbers(self.column, optional=True))

    def of_numbers(self, decisions: Floats) -> Categories:
        """`decisions` is NaN where there is none."""
        empty = np.isnan(decisions)
        if isinstance(self.test, Beyond):
            holds = ORDERS[self.test.order](decisions, self.test.limit)
            return Categories.numbered(holds + empty * np.int8(2), 3)
        wanted = set(map(match_form, self.test.values))
        for value in wanted - {""}:
            if not NUMBER.fullmatch(value):
                raise FairpostError(f"the decisions are amounts, and {quote(value)} is no number.")
        holds = np.isin(decisions, [float(value) for value in wanted if value])
        return Categories.numbered(holds + empty * np.int8(1 if "" in wanted else 2), 3)

    def outcomes(self, categories: Categories) -> Mask:
        return _true_and_false(categories)


def _true_and_false(categories: Categories) -> Mask:
    """The codes are 0 for false, 1 for true and 2 for an empty cell."""
    return np.stack([categories.codes == 1, categories.codes == 0])


@dataclass(frozen=True)
class Logic:
    operator: str  # and, or, not
    operands: tuple[Condition, ...]


Test = OneOf | Beyond | OfDecision
Condition = Test | Logic


def tests(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Logic):
        for operand in condition.operands:
            yield from tests(operand)
    else:
        yield condition


def with_decision(condition: Condition) -> Condition:
    """The condition with `decision` standing for what is judged or fitted, not for a column."""
    if isinstance(condition, Logic):
        return Logic(condition.operator, tuple(map(with_decision, condition.operands)))
    if isinstance(condition, OfDecision) or canonical(condition.column) != OfDecision.column:
        return condition
    return OfDecision(condition)


def holds_in(condition: Condition, batch: Batch) -> Mask:
    return outcomes(condition, lambda test: test.categories(batch))[0]


def outcomes(condition: Condition, axis: Callable[[Test], Categories]) -> Mask:
    """[2, rows or entries]: where it is true, and where false. `axis` gives a test's categories."""
    if not isinstance(condition, Logic):
        return condition.outcomes(axis(condition))
    true, false = np.stack([outcomes(operand, axis) for operand in condition.operands], axis=1)
    if condition.operator == "not":
        return np.stack([false[0], true[0]])
    if condition.operator == "and":
        return np.stack([true.all(axis=0), false.any(axis=0)])
    return np.stack([true.any(axis=0), false.all(axis=0)])


def parse_condition(text: str) -> Condition:
    syntax = Syntax(text)
    return condition_of(syntax, syntax.tree())


def condition_of(syntax: Syntax, node: ast.expr) -> Condition:
    match node:
        case ast.BoolOp(word, values):
            operands = tuple(condition_of(syntax, value) for value in values)
            return Logic("and" if isinstance(word, ast.And) else "or", operands)
        case ast.UnaryOp(ast.Not(), operand):
            return Logic("not", (condition_of(syntax, operand),))
        case ast.Compare(first, signs, rest):
            links = zip([first, *rest], signs, rest, strict=False)
            chain = tuple(_comparison(syntax, *link) for link in links)
            return chain[0] if len(chain) == 1 else Logic("and", chain)
    syntax.fail(
        f"{quote(syntax.written(node))} is not a condition. "
        'Write one like sex == "Female" and age >= 40.'
    )


def _comparison(syntax: Syntax, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> Condition:
    symbol = COMPARISONS.get(type(sign), "")
    if syntax.column(left) is None and syntax.column(right):
        left, right, symbol = right, left, MIRRORED.get(symbol, symbol)
    column = syntax.named_column(left)
    if symbol in ORDERS:
        limit = syntax.number(right)
        if limit is None:
            syntax.fail(f"{symbol} needs a number, not {quote(syntax.written(right))}.")
        return Beyond(column, symbol, float(limit))
    if isinstance(sign, ast.Is | ast.IsNot):
        syntax.fail('compare with == or !=; an empty cell is == "".')
    several = isinstance(sign, ast.In | ast.NotIn)
    values = (
        right.elts if several and isinstance(right, ast.Tuple | ast.List | ast.Set) else [right]
    )
    test = OneOf(column, tuple(map(syntax.value, values)))
    return Logic("not", (test,)) if isinstance(sign, ast.NotEq | ast.NotIn) else test
