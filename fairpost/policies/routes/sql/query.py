"""The lowered form in SQL."""

import re
from collections import Counter
from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.names import canonical
from fairpost.policies.complete import Complete
from fairpost.policies.lowered.nodes import Node, apply, schedule
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.rare import SEPARATOR, Rare
from fairpost.policies.routes.bins import binned
from fairpost.policies.routes.sql import draws, folding
from fairpost.policies.routes.sql.dialects import DIALECTS
from fairpost.policies.routes.sql.layers import Layers, Term
from fairpost.policies.routes.sql.reading import SqlCell
from fairpost.tables.numbers import ABSENT

INTEGER_KEYS = "A policy with a lottery takes integer keys only: any other key gets NULL."
_TEMPLATES = {
    **{sign: f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "<", "<=")},
    "==": "({} = {})",
    "and": "({} AND {})",
    "or": "({} OR {})",
    "not": "(NOT {})",
    "whole": "CAST({} AS INT)",
    "log": "ln({})",
    "where": "CASE WHEN {} THEN {} ELSE {} END",
    "bits": "({} & {})",
    "big": "CAST({} AS BIGINT)",
}
# PostgreSQL stops where a result overflows or underflows, so the query keeps clear of both.
_SINGLE_ZERO, _SINGLE_INFINITY = 2.0**-150, 2.0**128 - 2.0**103
_SMALLEST, _LARGEST, _LARGEST_POWER = 1e-150, 1e150, 300.0


def query(
    policy: PolicyDefinition,
    dialect: str,
    table: str,
    name: str,
    unseen: str | None,
    allow_drift: bool,
) -> str:
    whole, sql = Complete(policy), Layers(DIALECTS[dialect])
    wanted = [*whole.answers.values(), *whole.required(unseen, allow_drift)]
    terms = _Translator(policy, sql).translate(wanted)
    if labels := whole.labels:
        listed = sql.join(sql.dialect.array, ", ", map(sql.value, labels))
        label = sql.fill(sql.dialect.element.format("{}", "{} + 1"), listed, terms[0])
        terms[0] = sql.fill("CAST({} AS BIGINT)", label) if type(labels[0]) is int else label
    names = [f"{name}_{suffix}" if suffix else name for suffix in whole.answers]
    remark = INTEGER_KEYS if draws_by_key(policy) else ""
    return sql.select(table, dict(zip(names, terms, strict=False)), remark)


def draws_by_key(policy: PolicyDefinition) -> bool:
    return bool(policy.lowered.chances) and policy.lowered.fingerprint is None


def _refuse(what: str) -> FairpostError:
    return FairpostError(
        f"{what} cannot be exported to SQL. Decide with `fairpost apply`, or with Policy.decide."
    )


def _is_unbounded(node: Node, depth: int = 3) -> bool:
    """Whether it is a cell's number, or a few steps from one, and so may have any size."""
    if depth and node.operation in ("+", "-", "*"):
        return any(_is_unbounded(argument, depth - 1) for argument in node.arguments)
    return node.operation == "number"


class _Translator:
    def __init__(self, policy: PolicyDefinition, sql: Layers) -> None:
        self.policy, self.sql = policy, sql

    def translate(self, nodes: Sequence[Node]) -> list[Term]:
        steps, places = schedule(nodes)
        uses = Counter(place for step in steps for place in step.arguments) + Counter(places)
        terms: list[Any] = []
        for at, step in enumerate(steps):
            term = self._term(step.node, [terms[place] for place in step.arguments])
            terms.append(self.sql.keep(term) if uses[at] > 1 and isinstance(term, Term) else term)
        return [terms[place] for place in places]

    def _term(self, node: Node, given: list[Any]) -> Any:
        """A term or, for what only other nodes use, its parts."""
        sql, dialect, data = self.sql, self.sql.dialect, node.data
        match node.operation:
            case "constant":
                return sql.value(data)
            case "table":
                return data
            case "lookup":
                return self._entry(data, *given)
            case "entry":
                return self._entry(*given)
            case "real":
                whole = (
                    sql.fill(_TEMPLATES["whole"], *given)
                    if node.arguments[0].type == "test"
                    else given[0]
                )
                return sql.fill(f"CAST({{}} AS {dialect.double})", whole)
            case "*" if not any(
                x.operation == "constant" and abs(x.data) == 1 for x in node.arguments
            ):
                factors = zip(node.arguments, given, strict=True)
                moderate = (self._moderate(t) if _is_unbounded(x) else t for x, t in factors)
                return sql.fill(_TEMPLATES["*"], *moderate)
            case "single":
                cast = f"CAST(CAST({{0}} AS {dialect.single}) AS {dialect.double})"
                return sql.fill(
                    f"CASE WHEN abs({{0}}) <= {{1}} THEN 0 WHEN abs({{0}}) < {{2}} THEN {cast} "
                    "ELSE sign({0}) * {3} END",
                    sql.keep(given[0]),
                    *map(sql.value, (_SINGLE_ZERO, _SINGLE_INFINITY, inf)),
                )
            case "exp":
                template = "CASE WHEN {0} < -{1} THEN 0 WHEN {0} > {1} THEN {2} ELSE exp({0}) END"
                return sql.fill(
                    template, sql.keep(given[0]), *map(sql.value, (_LARGEST_POWER, inf))
                )
            case "bucket":
                value, below = (
                    sql.keep(given[0]),
                    "({} < {})" if data[1] == "right" else "({} <= {})",
                )
                return self._first([sql.fill(below, value, sql.value(edge)) for edge in data[0]])
            case "first":
                return self._first(given)
            case "select":
                options = " ".join(f"WHEN {place} THEN {{}}" for place in range(len(given) - 1))
                return sql.fill(f"CASE {{}} {options} END", sql.keep(given[0]), *given[1:])
            case "maximum":
                return sql.join("greatest({})", ", ", given)
            case "minimum":
                return sql.join("least({})", ", ", given)
            case "xor" | "shift":
                return sql.fill(getattr(dialect, node.operation), *given)
            case "checked":
                sql.require(given[1])
                return given[0]
            case "kernel":
                if data.spelled_out is None:
                    raise _refuse(data.name)
                return self.translate(data.spelled_out())
            case "item":
                return given[0][data]
            case "fingerprint":
                return [apply("big", "whole", *node.arguments)]
            case "key":
                return [Node("key word", "whole", data=column) for column in data]
            case "group key":
                raise _refuse("a policy with --cluster columns")
            case "draw":
                return self.translate([draws.draw(given[0], data)])[0]
            case operation if operation in _TEMPLATES:
                return sql.fill(_TEMPLATES[operation], *given)
        return self._input(node.operation, data, given)

    def _input(self, operation: str, data: Any, given: list[Term]) -> Term:
        sql = self.sql
        match operation:
            case "number":
                column, form, empty = data
                value = self._cell(column).number(
                    spelled=Complete(self.policy).spells(column, form)
                )
                if empty is None:
                    return self._present(value)
                self._is_empty(column)
                return sql.fill("coalesce({}, {})", value, sql.value(empty))
            case "empty":
                return self._is_empty(data)
            case "listed":
                return self._present(self._cell(data[0]).item(*data[1:]).number(spelled=False))
            case "key word":
                return self._present(self._cell(data).key())
            case "lists":
                return self._lists(*data)
            case "cell":
                return self._place(*data)
            case "unseen":
                return sql.fill(
                    "CASE WHEN {} THEN NOT {} ELSE FALSE END", *given, self._is_rare(*data)
                )
        raise NotImplementedError(operation)

    def _cell(self, column: str) -> SqlCell:
        # One spelling of each name, whichever a part of the rules has.
        (name,) = (x for x in self.policy.columns() if canonical(x) == canonical(column))
        return SqlCell(self.sql, self.sql.column(name))

    def _present(self, term: Term) -> Term:
        self.sql.require(self.sql.fill("({} IS NOT NULL)", term))
        return term

    def _moderate(self, number: Term) -> Term:
        template = "CASE WHEN abs({0}) < {1} THEN 0 WHEN abs({0}) < {2} THEN {0} END"
        limits = map(self.sql.value, (_SMALLEST, _LARGEST))
        return self._present(self.sql.keep(self.sql.fill(template, self.sql.keep(number), *limits)))

    def _is_empty(self, column: str) -> Term:
        sql, cell = self.sql, self._cell(column)
        missing = self.policy.missing if binned(self.policy, column) else ()
        template = "CASE WHEN {} IS NOT NULL THEN FALSE WHEN {} THEN TRUE END"
        absent = cell.is_one_of({*ABSENT, "-nan", *map(canonical, missing)})
        return self._present(sql.keep(sql.fill(template, cell.number(spelled=True), absent)))

    def _first(self, tests: Sequence[Term]) -> Term:
        cases = " ".join(f"WHEN {{}} THEN {place}" for place in range(len(tests)))
        return self.sql.fill(f"CASE {cases} ELSE {len(tests)} END", *tests) if tests else Term("0")

    def _entry(self, table: Any, place: Term) -> Term:
        entries, dialect = np.asarray(table).tolist(), self.sql.dialect
        if len(entries) == 1:
            return self.sql.value(entries[0])
        array = Term(dialect.array.format(dialect.literals(entries)))
        return self.sql.fill(dialect.element.format("{}", "{} + 1"), array, place)

    def _position(self, values: Sequence[str], text: Term) -> Term:
        """The text's place among the values, from 0, or `len(values)` if it is none of them."""
        dialect = self.sql.dialect
        if not values:
            return Term("0")
        array = Term(dialect.array.format(dialect.literals(values)))
        return self.sql.fill(f"coalesce({dialect.position} - 1, {len(values)})", array, text)

    def _place(self, columns: Sequence[str], cells: Sequence[Sequence[str]]) -> Term:
        keys = [[folding.decomposed(canonical(value)) for value in cell] for cell in cells]
        known = [list(dict.fromkeys(key[at] for key in keys)) for at in range(len(columns))]
        texts = [self._text(*pair) for pair in zip(columns, known, strict=True)]
        if len(columns) == 1:
            return self._position([key[0] for key in keys], texts[0])
        # By each value's place, so that no value can pass for a separator.
        places = [{value: str(at) for at, value in enumerate(values)} for values in known]
        joined = [",".join(map(dict.__getitem__, places, key)) for key in keys]
        own = map(self._position, known, texts)
        return self._position(joined, self.sql.join("concat_ws(',', {})", ", ", own))

    def _text(self, column: str, known: Sequence[str]) -> Term:
        """The row's value, to compare with the known ones."""
        sql = self.sql
        if ranges := binned(self.policy, column):
            place, names = ranges
            return self._entry(names, self.translate([place])[0])
        missing = [folding.decomposed(canonical(value)) for value in self.policy.missing]
        text = folding.folded(sql, self._present(self._cell(column).text()), [*known, *missing])
        if not missing:
            return text
        listed = Term(sql.dialect.literals(missing))
        return sql.keep(sql.fill("CASE WHEN {0} IN ({1}) THEN '' ELSE {0} END", text, listed))

    def _lists(self, column: str, flag: str) -> Term:
        """Whether a list holds the flag."""
        if re.search(r"""[,\\]|^[]["'{}]|[]["'{}]$""", flag):
            raise _refuse(f"the flag {quote(flag)}, which a list's text cannot hold as it is,")
        sql, flags = self.sql, self.policy.rules.inputs()
        known = [folding.decomposed(canonical(v)) for f in flags if f.flags for v in f.values or ()]
        items = folding.folded(sql, self._present(self._cell(column).items()), known)
        own = folding.decomposed(canonical(flag))
        spellings = [own, f"{own}.0"] if canonical(f"{own}.0") == own else [own]
        found = (
            sql.fill("(position({} IN {}) > 0)", sql.value(f",{x},"), items) for x in spellings
        )
        return sql.join("({})", " OR ", found)

    def _is_rare(self, columns: Sequence[str], rare: Rare) -> Term:
        sql, parts = self.sql, [self.sql.value(rare.salt)]
        for column in columns:
            text = self._text(column, ())
            if not binned(self.policy, column):
                lower = folding.lowered(sql, self._cell(column).text())
                text = sql.fill("CASE WHEN {} = '' THEN '' ELSE {} END", text, lower)
            parts += [text, sql.value(SEPARATOR)]
        digest = sql.fill(sql.dialect.sha256, sql.join("({})", " || ", parts[:-1]))
        return sql.fill("({} IN ({}))", digest, Term(sql.dialect.literals(rare.sha256 or [""])))
