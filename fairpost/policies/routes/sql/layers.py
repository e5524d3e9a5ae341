"""Nested SELECTs, in which a value that is used twice is a column of an inner one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from fairpost.frozen import frozen
from fairpost.policies.routes.sql.dialects import SqlDialect

_DEEPEST = 48  # engines parse and plan an expression by recursion
_TABLE, _ROW = "fairpost_table", "fairpost_row"


@frozen
class Term:
    """An expression that needs no brackets around it."""

    sql: str
    uses: frozenset[str] = frozenset()  # columns of inner layers
    depth: int = 0


class Layers:
    def __init__(self, dialect: SqlDialect) -> None:
        self.dialect = dialect
        self._names: dict[Term, str] = {}
        self._layer: dict[str, int] = {}
        self._checks: dict[Term, None] = {}

    def column(self, name: str) -> Term:
        """A column of the user's table."""
        return self.keep(Term(f"{_TABLE}.{self.dialect.identifier(name)}", depth=1))

    def value(self, value: object) -> Term:
        return Term(self.dialect.literal(value))

    def fill(self, template: str, *terms: Term) -> Term:
        """The template holds nothing of the policy's: values come in as terms."""
        terms = tuple(self.keep(term) if term.depth >= _DEEPEST else term for term in terms)
        return Term(
            template.format(*(term.sql for term in terms)),
            frozenset().union(*(term.uses for term in terms)),
            1 + max((term.depth for term in terms), default=0),
        )

    def join(self, template: str, between: str, terms: Iterable[Term]) -> Term:
        listed = list(terms)
        return self.fill(template.format(between.join(["{}"] * len(listed))), *listed)

    def keep(self, term: Term) -> Term:
        """The term as a column, so that it is computed once."""
        if not term.depth:
            return term
        name = self._names.setdefault(term, f"v{len(self._names) + 1}")
        self._layer[name] = self._above(term)
        return Term(name, frozenset([name]))

    def require(self, test: Term) -> None:
        """A row for which it is not true gets NULL."""
        self._checks[test] = None

    def _above(self, term: Term) -> int:
        return 1 + max((self._layer[name] for name in term.uses), default=0)

    def select(self, table: str, answers: Mapping[str, Term], remark: str) -> str:
        """The table's columns, and then the answers."""
        by_layer = defaultdict(list)
        for check in self._checks:
            by_layer[self._above(check)].append(check)
        checks = [self.keep(self._all(own)) for own in by_layer.values()]
        valid = self.join("({})", " AND ", checks or [self.value(True)])
        given = {
            self.dialect.identifier(name): self.fill("CASE WHEN {} THEN {} END", valid, answer)
            for name, answer in answers.items()
        }
        head = [self.dialect.columns.format(_ROW), *(f"{x.sql} AS {n}" for n, x in given.items())]
        opening = [f"SELECT{f' /* {remark} */' if remark else ''}\n  " + ",\n  ".join(head)]
        terms = {name: term for term, name in self._names.items()}
        needed = set[str]().union(*(term.uses for term in given.values()))
        count = max((self._layer[name] for name in needed), default=1)
        for layer in range(count, 0, -1):
            own = [name for name in terms if name in needed and self._layer[name] == layer]
            passed = [name for name in terms if name in needed and self._layer[name] < layer]
            row = _ROW if layer > 1 else f"{self.dialect.row.format(_TABLE)} AS {_ROW}"
            lines = [", ".join([row, *passed]), *(f"{terms[name].sql} AS {name}" for name in own)]
            opening.append("FROM (SELECT " + ",\n  ".join(lines))
            needed = set(passed).union(*(terms[name].uses for name in own))
        closing = "".join(f"{self.dialect.fence}) AS s{n}" for n in range(1, count + 1))
        return "\n".join([*opening, f"FROM {self.dialect.table(table)} AS {_TABLE}", closing, ""])

    def _all(self, tests: list[Term]) -> Term:
        while tests[1:]:
            tests = [self.join("({})", " AND ", tests[i : i + 8]) for i in range(0, len(tests), 8)]
        return tests[0]
