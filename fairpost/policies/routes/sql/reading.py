"""A table's cells in SQL. Its types are not known when the query is written, so the query asks.

No value can stop a query here: a cell that cannot be read comes out as NULL.
"""

import string
from math import inf

from fairpost.frozen import frozen
from fairpost.policies.routes.sql.layers import Layers, Term

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
# PostgreSQL stops at a number out of range, which a short one with a short exponent cannot be.
_NUMBER, _LONGEST = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9][0-9]?)?$", 200
_WHOLE = "^(0|-?[1-9][0-9]*)([.]0+)?$"
_AS_R_WRITES = "^-?[1-9]([.][0-9][0-9]?[0-9]?[0-9]?)?[eE][+](0?[0-9]|10)$"
_TINY = "^-?[0-9]([.][0-9]+)?[eE]-([7-9]|[1-7][0-9])$"
_AROUND_ITEMS = "[ \t\"']*"
_QUOTED_COMMA = """, ?("[^",]*|'[^',]*),"""


@frozen
class SqlCell:
    sql: Layers
    raw: Term

    def number(self, *, spelled: bool) -> Term:
        """The cell's number, or NULL unless that is finite."""
        sql, dialect = self.sql, self.sql.dialect
        types = (*dialect.doubles, *dialect.integers, dialect.boolean)
        direct = self._is(*types, *(() if spelled else dialect.singles))
        text = self._text_unless(direct)
        value = sql.fill(
            f"CASE WHEN {{}} THEN {{}} WHEN length({{}}) < {_LONGEST} AND {{}} THEN {{}} END",
            direct,
            self._cast(self.raw, dialect.double),
            text,
            self._matches(text, _NUMBER),
            self._cast(text, dialect.double),
        )
        template = "CASE WHEN abs({0}) < {1} THEN {0} END"
        return sql.keep(sql.fill(template, sql.keep(value), sql.value(inf)))

    def is_one_of(self, words: set[str]) -> Term:
        """Whether the cell, in small letters, is one of these words."""
        listed = Term(self.sql.dialect.literals(sorted(words)))
        return self.sql.fill("(coalesce(lower({}), '') IN ({}))", self._trimmed(" "), listed)

    def text(self) -> Term:
        """As a group's value is spelled. NULL for a number that only an exponent spells."""
        sql, dialect = self.sql, self.sql.dialect
        # Trimming so many kinds of space is slow, and few values have any.
        ends = " AND ".join(f"{end}({{0}}, 1) BETWEEN '!' AND '~'" for end in ("left", "right"))
        template = f"CASE WHEN {ends} THEN {{0}} ELSE trim(BOTH {{1}} FROM {{0}}) END"
        written = sql.keep(sql.fill(dialect.as_text, self.raw))
        text = sql.keep(sql.fill(template, written, sql.value(_SPACES)))
        of_float = sql.fill(
            "CASE WHEN lower({0}) IN ('nan', '-nan') THEN '' WHEN {1} THEN {2} "
            "WHEN lower({0}) NOT LIKE '%e%' THEN {0} END",
            text,
            self._is_whole(text, 2.0**53),
            sql.fill(dialect.as_text, self._whole(text)),
        )
        spelled = sql.fill(
            "CASE WHEN {0} IS NULL THEN '' WHEN {1} THEN {2} WHEN {0} >= ':' OR NOT {3} THEN {0} "
            "WHEN {0} LIKE '0E%' THEN '0' END",
            text,
            self._is(*dialect.doubles, *dialect.singles),
            of_float,
            self._matches(text, _TINY),
        )
        return sql.keep(spelled)

    def key(self) -> Term:
        """A BIGINT, or NULL unless it is a whole number that has lost no digits."""
        sql, dialect = self.sql, self.sql.dialect
        text = self._text_unless(is_integer := self._is(*dialect.integers))
        digits = sql.fill("split_part({}, '.', 1)", text)
        # Text such as 12345678901234568.0 was a float once.
        of_digits = sql.fill(
            "CASE WHEN length({0}) > 20 OR (length({0}) > 15 AND {0} <> {1} AND NOT {2}) THEN NULL "
            f"WHEN {{3}} BETWEEN {-(2**63)} AND {2**63 - 1} THEN {{4}} END",
            digits,
            text,
            self._is_like(dialect.decimals),
            self._cast(digits, "DECIMAL(38, 0)"),
            self._cast(digits, "BIGINT"),
        )
        of_double, of_single = (
            sql.fill("CASE WHEN {} THEN {} END", self._is_whole(text, bound), self._whole(text))
            for bound in (2.0**53, 2.0**24)
        )
        cases = [
            (is_integer, sql.fill(dialect.big, self.raw)),
            (self._is(*dialect.singles), of_single),
            (self._is(*dialect.doubles), of_double),
            (self._matches(text, _WHOLE), of_digits),
            (self._matches(text, _AS_R_WRITES), of_double),
        ]
        whens = (sql.fill("WHEN {} THEN {}", *case) for case in cases)
        return sql.keep(sql.join("CASE {} END", " ", whens))

    def items(self) -> Term:
        """A list, or a list's text, as ",one,two,". NULL where an item hides a comma in quotes."""
        sql = self.sql
        closed = sql.keep(sql.fill("(',' || coalesce({}, '') || ',')", self._trimmed("[]{} ")))
        patterns = (f"{_AROUND_ITEMS}({x}){_AROUND_ITEMS}" for x in (",", "[,;|]|' +'"))
        of_list, of_text = (
            sql.fill(sql.dialect.replace_all, closed, sql.value(pattern), sql.value(","))
            for pattern in patterns
        )
        is_list, hides = self._is_like(sql.dialect.lists), self._matches(closed, _QUOTED_COMMA)
        template = "CASE WHEN NOT {} THEN {} WHEN NOT {} THEN {} END"
        return sql.keep(sql.fill(template, is_list, of_text, hides, of_list))

    def item(self, place: int, count: int) -> "SqlCell":
        """Of a list that must have `count` numbers."""
        sql = self.sql
        sql.require(sql.fill(f"({sql.dialect.size} = {count:d})", self.raw))
        return SqlCell(sql, sql.keep(sql.fill(sql.dialect.element, self.raw, sql.value(place + 1))))

    def _trimmed(self, characters: str) -> Term:
        template = f"trim(BOTH {{}} FROM {self.sql.dialect.as_text})"
        return self.sql.fill(template, self.sql.value(characters), self.raw)

    def _text_unless(self, needless: Term) -> Term:
        text = self._trimmed(string.whitespace)
        return self.sql.keep(self.sql.fill("CASE WHEN NOT {} THEN {} END", needless, text))

    def _is(self, *types: str) -> Term:
        listed = Term(self.sql.dialect.literals(types))
        return self.sql.fill(f"({self.sql.dialect.type_of} IN ({{}}))", self.raw, listed)

    def _is_like(self, pattern: str) -> Term:
        template = f"({self.sql.dialect.type_of} LIKE {{}})"
        return self.sql.fill(template, self.raw, self.sql.value(pattern))

    def _is_whole(self, text: Term, bound: float) -> Term:
        """Through text, since a column of dates could not be cast even where it never is."""
        template = "CASE WHEN abs({0}) < {1} THEN {0} = floor({0}) END"
        number = self._cast(text, self.sql.dialect.double)
        return self.sql.fill(template, number, self.sql.value(bound))

    def _whole(self, text: Term) -> Term:
        return self._cast(self._cast(text, self.sql.dialect.double), "BIGINT")

    def _matches(self, text: Term, pattern: str) -> Term:
        return self.sql.fill(self.sql.dialect.matches, text, self.sql.value(pattern))

    def _cast(self, term: Term, type_: str) -> Term:
        return self.sql.fill(f"{self.sql.dialect.cast}({{}} AS {type_})", term)
