"""One value for each row, and the operators that make values from values.

Arithmetic is in double precision and in the order written, so every route rounds alike. Both
branches of a choice are computed. No value is ever NaN: an empty cell is a test of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from fairpost.frozen import frozen
from fairpost.tables.batch import Batch

Type = Literal["test", "whole", "real"]
Value: TypeAlias = "Node | float"


@frozen(eq=False)
class Node:
    """In arithmetic a test counts as 0 or 1. `&`, `|` and `~` join tests."""

    operation: str
    type: Type
    arguments: tuple[Node, ...] = ()
    data: Any = None  # the operation's fixed part: a constant, a table or a column's name
    read: Callable[[Batch], Any] | None = None  # a batch's values, got without the arguments

    __array_ufunc__ = None  # so that a NumPy number on the left defers to the operators below

    def read_by(self, read: Callable[[Batch], Any]) -> Node:
        """The same value, which a batch gets from `read`: for inputs, with their error messages."""
        return replace(self, read=read)

    def __add__(self, other: Value) -> Node:
        return _arithmetic("+", self, other)

    def __radd__(self, other: Value) -> Node:
        return _arithmetic("+", other, self)

    def __sub__(self, other: Value) -> Node:
        return _arithmetic("-", self, other)

    def __rsub__(self, other: Value) -> Node:
        return _arithmetic("-", other, self)

    def __mul__(self, other: Value) -> Node:
        return _arithmetic("*", self, other)

    def __rmul__(self, other: Value) -> Node:
        return _arithmetic("*", other, self)

    def __truediv__(self, other: Value) -> Node:
        """The divisor must never be 0."""
        return apply("/", "real", real(self), other)

    def __rtruediv__(self, other: Value) -> Node:
        return apply("/", "real", real(other), self)

    def __neg__(self) -> Node:
        return self * -1

    def __gt__(self, other: Value) -> Node:
        return apply("<", "test", other, self)

    def __ge__(self, other: Value) -> Node:
        return apply("<=", "test", other, self)

    def __lt__(self, other: Value) -> Node:
        return apply("<", "test", self, other)

    def __le__(self, other: Value) -> Node:
        return apply("<=", "test", self, other)

    def equals(self, other: Value) -> Node:
        return apply("==", "test", self, other)

    def __and__(self, other: Node) -> Node:
        return apply("and", "test", self, other)

    def __or__(self, other: Node) -> Node:
        return apply("or", "test", self, other)

    def __invert__(self) -> Node:
        return apply("not", "test", self)

    def __bool__(self) -> bool:
        raise TypeError("a node has a value for each row. Use where(), or `is None`.")


def node(value: Value) -> Node:
    """A node as it is, or a constant."""
    if isinstance(value, Node):
        return value
    if isinstance(value, bool | np.bool_):
        return Node("constant", "test", data=bool(value))
    if isinstance(value, int | np.integer):
        return Node("constant", "whole", data=int(value))
    return Node("constant", "real", data=float(value))


def apply(operation: str, type_: Type, *arguments: Value, data: Any = None) -> Node:
    return Node(operation, type_, tuple(map(node, arguments)), data)


def real(value: Value) -> Node:
    value = node(value)
    if value.operation == "constant":
        return node(float(value.data))
    return value if value.type == "real" else apply("real", "real", value)


def whole(value: Value) -> Node:
    """A whole number as it is, or a test as 0 or 1."""
    value = node(value)
    return apply("whole", "whole", value) if value.type == "test" else value


def alike(*values: Value) -> tuple[Type, list[Node]]:
    """The values as numbers of one type."""
    nodes = list(map(node, values))
    if any(x.type == "real" for x in nodes):
        return "real", list(map(real, nodes))
    return "whole", list(map(whole, nodes))


def _arithmetic(sign: str, left: Value, right: Value) -> Node:
    type_, operands = alike(left, right)
    return apply(sign, type_, *operands)


@frozen
class Step:
    node: Node
    arguments: tuple[int, ...]  # earlier steps


def schedule(wanted: Iterable[Node], *, batch: bool = False) -> tuple[list[Step], list[int]]:
    """Each different value once and after its arguments, and the steps that were wanted."""
    steps: list[Step] = []
    places: dict[Node, int] = {}
    equal: dict[Hashable, int] = {}
    wanted = list(wanted)
    pending = wanted[::-1]
    while pending:  # a sum of thousands of terms is too deep for recursion
        top = pending[-1]
        read = top.read if batch else None
        arguments = () if read else top.arguments
        if missing := [argument for argument in arguments if argument not in places]:
            pending += missing[::-1]
            continue
        if pending.pop() in places:
            continue
        step = Step(top, tuple(places[argument] for argument in arguments))
        data = top.data if isinstance(top.data, Hashable) else id(top.data)
        key = read if read and top.arguments else (top.operation, top.type, step.arguments, data)
        places[top] = equal.setdefault(key, len(steps))
        if places[top] == len(steps):
            steps.append(step)
    return steps, [places[x] for x in wanted]
