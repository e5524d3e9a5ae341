"""What `sum`, `average` and `std` take: a numeric column, or arithmetic on a row's columns."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import field
from functools import reduce
from typing import Any

import numpy as np

from fairpost.errors import quote
from fairpost.frozen import frozen
from fairpost.metrics.syntax import ARITHMETIC, Syntax
from fairpost.names import canonical, distinct
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch

_DECISION, _PREFIX = "decision", " amount "
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "abs": np.abs,
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
}

# A number, a column's name, or a key of _FUNCTIONS with its operands.
_Tree = float | str | tuple[str, tuple["_Tree", ...]]


@frozen
class Amount:
    tree: _Tree
    text: str = field(compare=False)

    @classmethod
    def parse(cls, syntax: Syntax, node: ast.expr) -> Amount:
        quoted = isinstance(node, ast.Constant) and isinstance(node.value, str)
        tree = syntax.named_column(node) if quoted else _tree(syntax, node)
        if not list(_names(tree)):
            syntax.fail(f"{quote(syntax.written(node))} names no column. For rows, use count.")
        return cls(tree, syntax.written(node))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the file. `decision` is none of them."""
        return distinct(name for name in _names(self.tree) if canonical(name) != _DECISION)

    @property
    def reads_decision(self) -> bool:
        return _DECISION in map(canonical, _names(self.tree))

    def axis(self, decisions: str) -> str:
        """The tally's name for it, where the decisions on this axis are judged."""
        return f"{_PREFIX}{self.tree!r}{decisions if self.reads_decision else ''}"

    def values(self, batch: Batch, decisions: Floats | None = None) -> Floats:
        """[rows]: NaN where a cell that it reads is empty. Do not write to the result."""
        cells = {canonical(column): batch.amounts(column) for column in self.columns}
        if decisions is not None and self.reads_decision:
            cells[_DECISION] = decisions
        if isinstance(self.tree, str):
            return cells[canonical(self.tree)]
        with np.errstate(all="ignore"):
            values: Floats = _value(self.tree, cells)
        empty = reduce(np.logical_or, map(np.isnan, cells.values()))
        if (undefined := ~np.isfinite(values) & ~empty).any():
            blamed = _blamed(self.tree) or self.columns
            if not blamed:
                return np.where(undefined, np.nan, values)
            batch.reject(blamed[-1], undefined, f"leaves {self.text} without a finite value")
        return np.where(empty, np.nan, values) if empty.any() else values


DECISIONS = Amount(_DECISION, _DECISION)


def is_amount(name: str) -> bool:
    """Whether a tally's axis or sum is that of an amount."""
    return name.startswith(_PREFIX)


def _tree(syntax: Syntax, node: ast.expr) -> _Tree:
    if (number := syntax.number(node)) is not None:
        return float(number)
    if (column := syntax.column(node)) is not None:
        return _DECISION if canonical(column) == _DECISION else column
    match node:
        case ast.UnaryOp(ast.USub(), operand):
            return "-", (0.0, _tree(syntax, operand))
        case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
            return ARITHMETIC[type(op)], (_tree(syntax, left), _tree(syntax, right))
        case ast.Call(ast.Name("abs" as name), [_] as operands, []) | ast.Call(
            ast.Name("min" | "max" as name), [_, _, *_] as operands, []
        ):
            return name, tuple(_tree(syntax, operand) for operand in operands)
    syntax.fail(
        f"{quote(syntax.written(node))} is not arithmetic on columns. A subset comes after the "
        'brackets, as in sum(loan - fee)[region == "north"].'
    )


def _names(tree: _Tree) -> Iterator[str]:
    if isinstance(tree, str):
        yield tree
    elif isinstance(tree, tuple):
        for operand in tree[1]:
            yield from _names(operand)


def _blamed(tree: _Tree) -> list[str]:
    """The columns that it divides by, which are the likeliest cause of a value that is none."""
    if not isinstance(tree, tuple):
        return []
    own = Amount(tree[1][-1], "").columns if tree[0] == "/" else ()
    return [*(name for operand in tree[1] for name in _blamed(operand)), *own]


def _value(tree: _Tree, cells: dict[str, Floats]) -> Any:
    if isinstance(tree, tuple):
        return _FUNCTIONS[tree[0]](*(_value(operand, cells) for operand in tree[1]))
    return cells[canonical(tree)] if isinstance(tree, str) else tree
