"""`names.canonical` in SQL. No engine folds case as Python does, so the query lists the folds."""

import string
import unicodedata
from collections.abc import Collection
from functools import cache, lru_cache

from fairpost.policies.routes.sql.layers import Layers, Term

_DECIMAL = "^-?(0|[1-9][0-9]*)([.][0-9]+|,0)$"
_AT_ONCE = 32


def decomposed(text: str) -> str:
    """The form in which the query compares canonical values."""
    return unicodedata.normalize("NFD", text)


@cache
def _folds() -> dict[str, str]:
    """What becomes of each character beyond ASCII that does not stay."""
    characters = map(chr, range(0x80, 0x30000))
    folds = {c: decomposed(decomposed(c).casefold()) for c in characters}
    return {character: fold for character, fold in folds.items() if fold != character}


@lru_cache(maxsize=8)
def _folds_into(text: str) -> list[tuple[str, str]]:
    letters = set(text)
    return [pair for pair in _folds().items() if pair[1][0] in letters and pair[1] in text]


def folded(sql: Layers, text: Term, known: Collection[str]) -> Term:
    """Equal to a `decomposed` value just where the text's canonical form is that value."""
    dialect, together = sql.dialect, "\n".join(known)
    is_ascii = sql.keep(sql.fill(f"({dialect.bytes_.format('{0}')} = length({{0}}))", text))
    capitals, small = sql.value(string.ascii_uppercase), sql.value(string.ascii_lowercase)
    other = sql.fill("translate({}, {}, {})", sql.fill(dialect.composed, text), capitals, small)
    plain = sql.fill("lower({})", text)
    folds = _folds_into(together)
    for start in range(0, len(folds) or 1, _AT_ONCE):
        for pair in folds[start : start + _AT_ONCE]:
            other = sql.fill("replace({}, {}, {})", other, *map(sql.value, pair))
        plain = other = sql.keep(
            sql.fill("CASE WHEN {} THEN {} ELSE {} END", is_ascii, plain, other)
        )
    return _without_zeros(sql, plain)


def lowered(sql: Layers, text: Term) -> Term:
    """For a digest, whose value is not known. Where the engine folds otherwise, none matches."""
    for pair in (("İ", "i\u0307"), ("ß", "ss")):
        text = sql.fill("replace({}, {}, {})", text, *map(sql.value, pair))
    lower = sql.fill(f"replace({sql.dialect.lower}, 'ς', 'σ')", text)  # noqa: RUF001
    return _without_zeros(sql, sql.keep(sql.fill(sql.dialect.composed, lower)))


def _without_zeros(sql: Layers, text: Term) -> Term:
    is_decimal = sql.fill(sql.dialect.matches, text, sql.value(_DECIMAL))
    bare = "trim(TRAILING '.,' FROM trim(TRAILING '0' FROM {1}))"
    # Most values cannot be numbers, which is quicker to see.
    template = f"CASE WHEN {{1}} >= ':' THEN {{1}} WHEN {{0}} THEN {bare} ELSE {{1}} END"
    return sql.keep(sql.fill(template, is_decimal, text))
