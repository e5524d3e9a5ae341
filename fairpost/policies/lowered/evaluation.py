"""Nodes computed for a batch, with NumPy."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, Literal, cast

import numpy as np

from fairpost.policies.lowered.nodes import Node, schedule
from fairpost.tables.batch import Batch
from fairpost.tables.keys import chain

_FEW_EDGES = 48
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
}


def _select(place: Any, *options: Any) -> Any:
    if len(options) == 1:
        return np.array(options[0])
    place, *same_size = np.broadcast_arrays(np.atleast_1d(place), *options)
    return np.stack(same_size).take(place.astype(np.intp) * len(place) + np.arange(len(place)))


def _bucket(values: Any, edges: Sequence[float], side: Literal["left", "right"]) -> Any:
    """Comparing with each of a few edges is faster than a search, whose branches are random."""
    if len(edges) > _FEW_EDGES:
        return np.searchsorted(edges, values, side)
    values, is_before = (
        np.asarray(values, np.float64),
        np.less if side == "right" else np.less_equal,
    )
    place = np.full(values.shape, len(edges), np.int8)
    for edge in edges:
        place -= is_before(values, edge).view(np.int8)
    return place.astype(np.intp)


def _first(*tests: Any) -> Any:
    place, waiting = np.min_scalar_type(-len(tests) - 1).type(0), np.True_
    for test in tests:
        waiting = waiting & np.logical_not(test)
        place = place + waiting
    return place.astype(np.intp)


_OF_ARGUMENTS: dict[str, Callable[..., Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    "==": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "real": lambda x: np.asarray(x, np.float64),
    "whole": lambda test: np.asarray(test).view(np.int8),
    "single": lambda x: np.asarray(x, np.float32).astype(np.float64),
    "exp": np.exp,
    "log": np.log,
    "where": np.where,
    "select": _select,
    "fingerprint": lambda place: chain([np.atleast_1d(place).astype(np.uint64)]),
    "entry": np.take,
    "first": _first,
    "maximum": lambda *values: reduce(np.maximum, values),
    "minimum": lambda *values: reduce(np.minimum, values),
}
_WITH_DATA: dict[str, Callable[..., Any]] = {
    "constant": np.asarray,  # with a type, so that an input of one byte a row is widened to it
    "lookup": lambda table, place: table.take(place),
    "bucket": lambda data, x: _bucket(x, *data),
    "kernel": lambda kernel, *xs: kernel.function(
        np.stack(np.broadcast_arrays(*map(np.atleast_1d, xs)))
    ),
    "item": lambda place, results: results[place],
}


class Evaluation:
    """Called with a batch, it gives an array [rows] for each node. Do not write to them."""

    def __init__(self, wanted: Iterable[Node]) -> None:
        nodes = list(wanted)
        self._steps, places = schedule(nodes, batch=True)
        self._wanted = dict(zip(nodes, places, strict=True))
        last = {place: at for at, step in enumerate(self._steps) for place in step.arguments}
        kept = set(places)
        # For each step, the values that nothing needs after it.
        self._spent = [
            {place for place in step.arguments if last[place] == at and place not in kept}
            for at, step in enumerate(self._steps)
        ]

    def __call__(self, batch: Batch) -> dict[Node, Any]:
        values: dict[int, Any] = {}
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            for at, (step, spent) in enumerate(zip(self._steps, self._spent, strict=True)):
                arguments = [values[place] for place in step.arguments]
                spare = next((values[x] for x in spent if self._is_own(x, values[x])), None)
                values[at] = _compute(step.node, arguments, batch, spare)
                for place in spent:
                    del values[place]
        return {x: _for_each(values[place], len(batch)) for x, place in self._wanted.items()}

    def _is_own(self, place: int, value: Any) -> bool:
        """Whether it is an array of doubles that only this program holds."""
        made = self._steps[place].node
        is_new = made.operation in (*_ARITHMETIC, "lookup", "single") and not made.read
        return is_new and made.type == "real" and np.ndim(value) == 1 and len(value) > 1


def _for_each(value: Any, rows: int) -> Any:
    return value if np.shape(value) == (rows,) else np.full(rows, value)


def _compute(node: Node, arguments: list[Any], batch: Batch, spare: Any) -> Any:
    """`spare` is an argument that may be written over, which saves most of a sum's time."""
    if node.read:
        return node.read(batch)
    if node.operation in _WITH_DATA:
        return _WITH_DATA[node.operation](node.data, *arguments)
    if node.type == "real" and node.operation in _ARITHMETIC:
        return _ARITHMETIC[node.operation](*arguments, out=spare)
    if node.operation in _ARITHMETIC:
        # An input may come as one byte a row.
        return _ARITHMETIC[node.operation](*arguments, dtype=np.intp)
    return _OF_ARGUMENTS[node.operation](*arguments)


def evaluate_all(values: Sequence[Node], batch: Batch) -> Any:
    """[values, rows]"""
    computed = Evaluation(values)(batch)
    if len(values) == 1:
        return computed[values[0]][None]
    return np.array([computed[value] for value in values]).reshape(len(values), len(batch))


def evaluate(value: Node, batch: Batch) -> Any:
    """[rows]"""
    return Evaluation([value])(batch)[value]


def given(values: Any) -> Node:
    """An array [rows] that a fit holds, as a node for `compute`."""
    return Node("given", "real", data=values, read=lambda _: values)


def compute(values: Sequence[Node], rows: int) -> Any:
    """[values, rows], for nodes whose only inputs are `given`."""
    return evaluate_all(values, cast(Batch, range(rows)))
