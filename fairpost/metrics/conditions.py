"""Conditions on rows, such as `age >= 40 and race in ("Black", "Other")`.

A test of an empty cell is neither true nor false, so such a row is in neither `age >= 40` nor
`not age >= 40`. Only `column == ""` selects it or, among numbers, `missing(column)`.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.syntax import COMPARISONS, Syntax
from fairpost.names import MISSING, NUMBER, canonical
from fairpost.tables import dates
from fairpost.tables.arrays import Floats, Mask
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_SAME = {MISSING: "", "true": "1", "false": "0"}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@frozen
class OneOf:
    column: str
    values: tuple[str, ...]

    @property
    def axis(self) -> str:
        return canonical(self.column)

    def categories(self, batch: Batch) -> Categories:
        return batch.categories(self.column)

    def form(self, value: str) -> str:
        """What two spellings share if they match."""
        return match_form(value)

    def outcomes(self, categories: Categories) -> Mask:
        wanted = set(map(self.form, self.values))
        levels = list(map(self.form, categories.levels))
        true = [level in wanted for level in levels]
        false = [level not in wanted and bool(level or "" in wanted) for level in levels]
        return np.array([true, false], bool).reshape(2, -1)[:, categories.codes]


@frozen
class OneOfDates(OneOf):
    """A date also matches its other spellings, and its midnight."""

    def form(self, value: str) -> str:
        try:
            moment = dates.parse_time(value)
        except ValueError:
            return match_form(value)
        return moment.isoformat().removesuffix("+00:00")


def match_form(value: str) -> str:
    return _SAME.get(canonical(value), canonical(value))


def matching(values: Iterable[str]) -> list[str]:
    """The canonical spelling of every cell that matches one of the values."""
    wanted = set(map(match_form, values))
    return sorted(wanted | {other for other, same in _SAME.items() if same in wanted})


@frozen
class Beyond:
    column: str
    order: str
    limit: float
    reads_missing: bool = False  # whether the values of --missing count as empty

    @property
    def axis(self) -> str:
        return f" {canonical(self.column)} {self.order} {self.limit!r}"

    def categories(self, batch: Batch) -> Categories:
        values = self.numbers(batch)
        holds = ORDERS[self.order](values, batch.as_stored(self.column, self.limit))
        return Categories.numbered(holds + np.isnan(values) * np.int8(2), 3)

    def outcomes(self, categories: Categories) -> Mask:
        return _true_and_false(categories)

    def numbers(self, batch: Batch) -> Floats:
        if self.reads_missing:
            return batch.amounts(self.column)
        return batch.numbers(self.column, optional=True)


@frozen
class NoNumber(Beyond):
    """`missing(column)`. Unlike `== ""`, it does not make groups of the column's values."""

    order: str = "missing"
    limit: float = 0.0

    def categories(self, batch: Batch) -> Categories:
        return Categories.numbered(np.isnan(self.numbers(batch)), 3)


@frozen
class BeyondDate(Beyond):
    """The limit is in microseconds from 1970: in UTC if it is `zoned`, else by the clock."""

    zoned: bool = False

    @property
    def axis(self) -> str:
        return f"{super().axis} {'utc' if self.zoned else 'clock'}"

    def categories(self, batch: Batch) -> Categories:
        times = batch.times(self.column)
        values, empty = times.clock, times.clock == dates.NONE
        if self.zoned:
            values = np.full(len(batch), dates.NONE) if times.utc is None else times.utc
            if (unzoned := (values == dates.NONE) & ~empty).any():
                raise FairpostError(
                    f"{batch.place(int(unzoned.argmax()))}, column {quote(self.column)}: the time "
                    "names no zone, and the subset's does. Leave that one out."
                )
        holds = ORDERS[self.order](values, self.limit) & ~empty
        return Categories.numbered(holds + empty * np.int8(2), 3)


@frozen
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


@frozen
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
    """The condition as a subset reads it, which a policy's rules do not.

    `decision` stands for what is judged or fitted, and dates and --missing are understood.
    """
    if isinstance(condition, Logic):
        return Logic(condition.operator, tuple(map(with_decision, condition.operands)))
    if isinstance(condition, OfDecision | BeyondDate):
        return condition
    if canonical(condition.column) == OfDecision.column:
        is_missing = isinstance(condition, NoNumber)
        return OfDecision(OneOf(condition.column, ("",)) if is_missing else condition)
    if isinstance(condition, Beyond):
        return replace(condition, reads_missing=True)
    if any(map(_ISO_DATE.match, condition.values)):
        return OneOfDates(condition.column, condition.values)
    return condition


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
    condition = condition_of(syntax, syntax.tree())
    if any(isinstance(test, BeyondDate) for test in tests(condition)):
        syntax.fail("a policy cannot decide by a date. Use a column of numbers, such as an age.")
    return condition


def condition_of(syntax: Syntax, node: ast.expr) -> Condition:
    match node:
        case ast.BoolOp(word, values):
            operands = tuple(condition_of(syntax, value) for value in values)
            return Logic("and" if isinstance(word, ast.And) else "or", operands)
        case ast.UnaryOp(ast.Not(), operand):
            return Logic("not", (condition_of(syntax, operand),))
        case ast.Call(ast.Name("missing"), [column], []):
            return NoNumber(syntax.named_column(column))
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
            return _date_test(syntax, column, symbol, right)
        return Beyond(column, symbol, float(limit))
    if isinstance(sign, ast.Is | ast.IsNot):
        syntax.fail('compare with == or !=; an empty cell is == "".')
    several = isinstance(sign, ast.In | ast.NotIn)
    values = (
        right.elts if several and isinstance(right, ast.Tuple | ast.List | ast.Set) else [right]
    )
    test = OneOf(column, tuple(map(syntax.value, values)))
    return Logic("not", (test,)) if isinstance(sign, ast.NotEq | ast.NotIn) else test


def _date_test(syntax: Syntax, column: str, order: str, limit: ast.expr) -> BeyondDate:
    text = limit.value if isinstance(limit, ast.Constant) and isinstance(limit.value, str) else ""
    try:
        clock, utc = dates.microseconds(dates.parse_time(text))
    except dates.AmbiguousDateError:
        syntax.fail(f'{quote(text)} {dates.AMBIGUOUS}. Write it year first, as in "2027-03-04".')
    except ValueError:
        if not text and _ISO_DATE.fullmatch(syntax.written(limit)):
            syntax.fail(f"put the date in quotes: {quote(syntax.written(limit))}.")
        shown = quote(text or syntax.written(limit))
        syntax.fail(f'{order} needs a number or a date such as "2027-03-04", not {shown}.')
    zoned = utc != dates.NONE
    return BeyondDate(column, order, utc if zoned else clock, zoned=zoned)
