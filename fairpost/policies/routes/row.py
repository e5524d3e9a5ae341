"""One row, decided by a Python function that is written for the policy.

The function's text holds only operators and numbered names. Every value of the policy is bound to
such a name, so none is ever read as code.
"""

import math
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.names import canonical, find_columns
from fairpost.policies.complete import Complete
from fairpost.policies.lottery import multipliers
from fairpost.policies.lowered import wording
from fairpost.policies.lowered.evaluation import Evaluation
from fairpost.policies.lowered.nodes import Node, schedule
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.routes import cells
from fairpost.policies.routes.bins import binned
from fairpost.tables.batch import Batch, Reading
from fairpost.tables.read.parts import TablePart

_PLACE = "the row"
_SINGLE = struct.Struct("f")
_TEMPLATES = {
    **{sign: f"{{}} {sign} {{}}" for sign in ("+", "-", "*", "/", "<", "<=", "==", "and", "or")},
    "not": "not {}",
    "real": "float({})",
    "whole": "{}",
    "single": "unpack(pack({}))[0]",
    # NumPy's, since the last digit of the math module's can differ from a batch's.
    "exp": "float(exp({0})) if {0} <= 709.782712893384 else inf",
    "log": "float(log({}))",
    "where": "{1} if {0} else {2}",
    "entry": "{}[{}]",
    "checked": "{0} if {1} else refuse()",
    "fingerprint": "chain({})",
}


def _refuse() -> None:
    raise cells.Unusual


_FUNCTIONS = {
    "pack": _SINGLE.pack,
    "unpack": _SINGLE.unpack,
    "exp": np.exp,
    "log": np.log,
    "inf": math.inf,
    "refuse": _refuse,
    **{f.__name__: f for f in (cells.number, cells.numbers, cells.text, cells.chain)},
    **{f.__name__: f for f in (cells.flags, cells.key_word, cells.text_word)},
}


class _Writer:
    """The body of a function of the cells c0, c1, …, which are those of `policy.columns()`."""

    def __init__(self, policy: PolicyDefinition) -> None:
        self.policy, self.lines, self.bound = policy, dict[str, str](), dict[str, Any](_FUNCTIONS)
        self.cells = {canonical(name): f"c{at}" for at, name in enumerate(policy.columns())}

    def function(self, required: Sequence[Node], wanted: Sequence[Node]) -> Callable[..., Any]:
        results = self.write([*required, *wanted])[len(required) :]
        body = "".join(f"    {name} = {code}\n" for code, name in self.lines.items())
        head = f"def decide({', '.join(self.cells.values())}):\n"
        exec(f"{head}{body}    return {', '.join(results)},", self.bound)
        return self.bound["decide"]

    def write(self, nodes: Sequence[Node]) -> list[str]:
        steps, places = schedule(nodes)
        names: list[str] = []
        for step in steps:
            names.append(self._step(step.node, [names[place] for place in step.arguments]))
        return [names[place] for place in places]

    def _let(self, code: str) -> str:
        return self.lines.setdefault(code, f"v{len(self.lines)}")

    def _bind(self, value: Any) -> str:
        name = f"k{len(self.bound)}"
        self.bound[name] = value
        return name

    def _step(self, node: Node, given: Sequence[str]) -> str:
        if node.operation in ("constant", "table"):
            return self._bind(np.asarray(node.data).tolist())
        return self._let(self._code(node.operation, node.data, given))

    def _code(self, operation: str, data: Any, given: Sequence[str]) -> str:
        listed = ", ".join(given)
        match operation:
            case "lookup":
                return f"{self._bind(data.tolist())}[{listed}]"
            case "bucket":
                search = bisect_right if data[1] == "right" else bisect_left
                return f"{self._bind(search)}({self._bind(data[0])}, {listed})"
            case "select":
                return f"({', '.join(given[1:])},)[{given[0]}]"
            case "first":
                return f"({listed}, True).index(True)"
            case "maximum" | "minimum":
                return f"{operation[:3]}({listed})"
            case "kernel":
                run = self._bind(lambda row: data.function(np.array(row)[:, None])[:, 0].tolist())
                return f"{run}([{listed}])"
            case "item":
                return f"{listed}[{data:d}]"
            case "draw":
                a, b, c = map(self._bind, multipliers(data))
                total = f"{a} * ({listed} & 0xFFFFFFFF) + {b} * ({listed} >> 32) + {c}"
                return f"(({total} >> 32 & 0xFFFFFFFF) + 0.5) / 4294967296"
        if operation in _TEMPLATES:
            return _TEMPLATES[operation].format(*given)
        return self._input(operation, data, given)

    def _input(self, operation: str, data: Any, given: Sequence[str]) -> str:
        match operation:
            case "number":
                column, form, empty = data
                value = self._number(column, Complete(self.policy).spells(column, form))
                otherwise = "refuse()" if empty is None else self._bind(empty)
                return f"{value} if {value} == {value} else {otherwise}"
            case "empty":
                value = self._number(data, True)
                return f"{value} != {value}"
            case "listed":
                column, place, count = data
                return f"{self._let(f'numbers({self._cell(column)}, {count:d})')}[{place:d}]"
            case "cell":
                columns, known = data
                places = {tuple(map(canonical, cell)): at for at, cell in enumerate(known)}
                return f"{self._bind(places.get)}({self._texts(columns)}, {len(known):d})"
            case "unseen":
                columns, rare = data
                return f"{given[0]} and not {self._bind(rare.holds)}({self._texts(columns)})"
            case "lists":
                flags = self._let(f"flags({self._cell(data[0])})")
                return f"{self._bind(canonical(data[1]))} in {flags}"
            case "key":
                return f"chain({', '.join(f'key_word({self._cell(c)})' for c in data)})"
            case "group key":
                words = (f"text_word({self._text(column, ())})" for column in data)
                return f"chain({', '.join(words)})"
        raise NotImplementedError(operation)

    def _cell(self, column: str) -> str:
        return self.cells[canonical(column)]

    def _number(self, column: str, spelled: bool) -> str:
        cell = self._cell(column)
        is_plain = f"type({cell}) is float and -inf < {cell} < inf"
        return self._let(f"{cell} if {is_plain} else number({cell}, {spelled})")

    def _texts(self, columns: Iterable[str]) -> str:
        return f"({', '.join(self._text(column, self.policy.missing) for column in columns)},)"

    def _text(self, column: str, missing: Sequence[str]) -> str:
        if ranges := binned(self.policy, column):
            place, names = ranges
            return self._let(f"{self._bind(names)}[{self.write([place])[0]}]")
        text = self._let(f"text({self._cell(column)})")
        if not missing:
            return text
        return self._let(f"'' if {text} in {self._bind(set(map(canonical, missing)))} else {text}")


class _Row(TablePart):
    def place(self, row: int) -> str:
        return self.name


class RowProgram:
    """Called with a mapping, it gives the value of each wanted node, or refuses as `apply` does."""

    def __init__(
        self, whole: Complete, wanted: Sequence[Node], unseen: str | None, allow_drift: bool
    ) -> None:
        self._policy, self._wanted = whole.policy, wanted
        self._unseen, self._allow_drift = unseen, allow_drift
        self._function = _Writer(whole.policy).function(whole.required(unseen, allow_drift), wanted)
        self._keys = lru_cache(maxsize=64)(self._find_keys)

    def __call__(self, row: Mapping[Any, Any]) -> Sequence[Any]:
        try:
            names = tuple(row.keys())
        except AttributeError:
            raise FairpostError(
                f"a row cannot be of type {type(row).__name__}. Map column names to values."
            ) from None
        keys = self._keys(names)
        try:
            # A column that is given twice makes one argument too many.
            return self._function(*map(row.__getitem__, keys))
        except (cells.Unusual, ArithmeticError, TypeError, ValueError):
            pass
        return self._as_batch({str(key): row[key] for key in keys})

    def _find_keys(self, names: Sequence[Any]) -> list[Any]:
        header, columns = list(map(str, names)), self._policy.columns()
        return [names[at] for column in columns for at in find_columns(column, header, _PLACE)]

    def _as_batch(self, row: Mapping[str, Any]) -> list[Any]:
        policy = self._policy
        table = pa.record_batch({column: _array(column, value) for column, value in row.items()})
        reading = Reading(policy.canonical_bins(), empty=frozenset(map(canonical, policy.missing)))
        batch = Batch(table, _Row(_PLACE, pa.table(table)), 0, reading)
        try:
            if not self._allow_drift:
                policy.screen(batch)
            for feature in (x for x in policy.rules.inputs() if x.values is None):
                feature.numbers(batch)
            policy.refuse_overflow(batch, policy.decide(batch, unseen=self._unseen))
        except FairpostError as error:
            raise FairpostError(str(error).replace(" or pass --skip-invalid", "")) from None
        values = Evaluation(self._wanted)(batch.as_spelled(policy.spelled))
        return [values[node][0].item() for node in self._wanted]


def _array(column: str, value: Any) -> pa.Array:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        value = str(value)
    try:
        return pa.array([value], from_pandas=True)
    except (pa.ArrowException, ValueError, TypeError, OverflowError):
        raise FairpostError(
            f"{_PLACE}, column {quote(column)}: a value of type {type(value).__name__} cannot be "
            "read. Give a number or text."
        ) from None


def decider(
    policy: PolicyDefinition, unseen: str | None, allow_drift: bool
) -> Callable[[Mapping[Any, Any]], Any]:
    whole = Complete(policy)
    program = RowProgram(whole, list(whole.answers.values()), unseen, allow_drift)
    answer = _answering(whole)
    return lambda row: answer(program(row))


def explainer(
    policy: PolicyDefinition, unseen: str | None, allow_drift: bool
) -> Callable[[Mapping[Any, Any]], tuple[Any, tuple[str, ...], dict[str, float]]]:
    """It gives a row's decision, its reasons, and what each column moved it by."""
    whole, moves = Complete(policy), policy.lowered.moves
    wanted = [*whole.answers.values(), *moves.values(), *wording.nodes_of(whole.reasons)]
    program, answer = RowProgram(whole, wanted, unseen, allow_drift), _answering(whole)

    def explain(row: Mapping[Any, Any]) -> tuple[Any, tuple[str, ...], dict[str, float]]:
        computed = program(row)
        values = dict(zip(wanted, computed, strict=True))
        reasons = tuple(filter(None, (wording.of_row(x, values) for x in whole.reasons)))
        moved = sorted(((c, values[x] + 0.0) for c, x in moves.items()), key=lambda m: -abs(m[1]))
        return answer(computed), reasons, dict(moved)

    return explain


def _answering(whole: Complete) -> Callable[[Sequence[Any]], Any]:
    """From values that start with the answers, to what the caller gets."""
    if labels := whole.labels:
        return lambda values: labels[values[0]]
    if "" in whole.answers:
        return lambda values: values[0]
    return lambda values: dict(zip(whole.answers, values, strict=False))
