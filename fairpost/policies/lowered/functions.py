"""What rules are written with, besides operators: look-ups, choices, sums and a few curves."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairpost.frozen import frozen
from fairpost.policies.lowered.nodes import Node, Type, Value, alike, apply, node, real, whole

_NO_FRACTION = 1.5 * 2**52  # the doubles near it are whole numbers


def lookup(table: ArrayLike, *places: Value) -> Node:
    """`table[places]`, with a place for each dimension. Every place must be from 0 and in range."""
    entries = np.asarray(table)
    types: dict[str, Type] = {"b": "test", "f": "real"}
    type_ = types.get(entries.dtype.kind, "whole")
    flat = whole(places[0])
    for place, size in zip(places[1:], entries.shape[1:], strict=True):
        flat = flat * size + place
    dtype = {"test": np.bool_, "real": np.float64, "whole": np.intp}[type_]
    return apply("lookup", type_, flat, data=entries.astype(dtype).ravel())


def bucket(value: Node, edges: ArrayLike, *, side: str = "right") -> Node:
    """`np.searchsorted`: how many of the rising edges are at or below it ("left": below it)."""
    return apply("bucket", "whole", value, data=(tuple(map(float, np.ravel(edges))), side))


def where(test: Node, then: Value, otherwise: Value) -> Node:
    type_, options = alike(then, otherwise)
    return apply("where", type_, test, *options)


def select(place: Node, options: Sequence[Value]) -> Node:
    """`options[place]`"""
    type_, nodes = alike(*options)
    return apply("select", type_, whole(place), *nodes)


def first(tests: Sequence[Node]) -> Node:
    """The place of the first test that holds, or the number of tests."""
    return apply("first", "whole", *tests) if tests else node(0)


def total(terms: Iterable[Value]) -> Node:
    """Added from left to right."""
    nodes = list(map(node, terms)) or [node(0.0)]
    return reduce(operator.add, nodes) if nodes[1:] else whole(nodes[0])


def every(tests: Iterable[Node]) -> Node:
    return reduce(operator.and_, list(tests) or [node(True)])


def some(tests: Iterable[Node]) -> Node:
    return reduce(operator.or_, list(tests) or [node(False)])


def maximum(*values: Value) -> Node:
    type_, nodes = alike(*values)
    return apply("maximum", type_, *nodes) if nodes[1:] else nodes[0]


def minimum(*values: Value) -> Node:
    type_, nodes = alike(*values)
    return apply("minimum", type_, *nodes) if nodes[1:] else nodes[0]


def clip(value: Value, low: Value, high: Value) -> Node:
    return minimum(maximum(value, low), high)


def largest(values: Sequence[Value]) -> Node:
    """The place of the largest. A tie goes to the earlier."""
    if len(values) == 2:
        return whole(node(values[1]) > values[0])
    top = maximum(*values)
    return first([top <= value for value in values[:-1]])


def single(value: Value) -> Node:
    """Rounded to single precision."""
    return apply("single", "real", real(value))


def rounded(value: Value, decimals: int = 0) -> Node:
    """`np.round`, for a value with under 15 digits."""
    return (real(value) * 10.0**decimals + _NO_FRACTION - _NO_FRACTION) / 10.0**decimals


def exp(value: Value) -> Node:
    return apply("exp", "real", real(value))


def log(value: Value) -> Node:
    """The value must be above 0."""
    return apply("log", "real", real(value))


def expit(log_odds: Node) -> Node:
    return 1 / (1 + exp(-log_odds))


def logit(chance: Node, surest: float) -> Node:
    """The log odds, with the chance kept `surest` away from 0 and 1."""
    chance = clip(chance, surest, 1 - surest)
    return log(chance / (1 - chance))


def softmax(margins: Sequence[Value]) -> list[Node]:
    top = maximum(*margins)
    odds = [exp(margin - top) for margin in margins]
    return shares(odds)


def shares(parts: Sequence[Node]) -> list[Node]:
    together = total(parts)
    return [part / together for part in parts]


@frozen(eq=False)
class Kernel:
    """Work on whole matrices, which would be slow as one node for each product."""

    function: Callable[[Any], Any]  # [arguments, rows] to [results, rows]
    name: str  # what SQL cannot do, as in "a network"
    spelled_out: Callable[[], Sequence[Node]] | None = None  # the same results, for SQL

    def __call__(self, arguments: Sequence[Value], type_: Type = "real") -> Node:
        """All of its results, for `items` to take apart."""
        return apply("kernel", type_, *arguments, data=self)


def items(results: Node, count: int) -> list[Node]:
    return [apply("item", results.type, results, data=place) for place in range(count)]
