"""What differs between the engines, and the one place where a name or a value becomes SQL."""

import math
import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from sqlglot import exp

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen

_TABLE_PART = r'"((?:[^"]|"")+)"|`((?:[^`]|``)+)`|([^."`]+)'


@frozen
class SqlDialect:
    """A text with `{}` in it is a template for expressions."""

    name: str  # as SQLGlot has it
    double: str
    single: str
    cast: str  # CAST, or what gives NULL in place of an error
    type_of: str
    doubles: tuple[str, ...]  # the types as `type_of` names them
    singles: tuple[str, ...]
    decimals: str  # a pattern for LIKE
    lists: str  # likewise
    integers: tuple[str, ...]  # those that a BIGINT holds
    boolean: str
    big: str  # an integer as a BIGINT, in a way that any type of column allows
    as_text: str  # in which `=` compares characters
    matches: str
    replace_all: str
    bytes_: str
    character: str  # from its code and its UTF-8 in hexadecimal
    composed: str  # Unicode's NFC, where the engine has it
    lower: str  # beyond ASCII too
    sha256: str
    xor: str
    shift: str
    array: str
    size: str
    element: str  # from 1
    position: str  # from 1, or NULL
    row: str  # the whole row of a table, as one value
    columns: str  # and taken apart again
    fence: str = ""  # what keeps the engine from pasting a layer into the next

    def identifier(self, name: str) -> str:
        # Spark fills in ${…} before it parses a query, even between quotes.
        if not name.isprintable() or "${" in name:
            raise FairpostError(f"the name {quote(name)} cannot stand in SQL. Rename it.")
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def table(self, name: str) -> str:
        """Dots part a schema from its table, except between quotes."""
        if not re.fullmatch(rf"(?:{_TABLE_PART})(?:\.(?:{_TABLE_PART}))*", name):
            raise FairpostError(
                f"--table cannot be {quote(name)}. Give a name, as in scored or sales.scored."
            )
        parts = re.findall(_TABLE_PART, name)
        return ".".join(
            self.identifier(a.replace('""', '"') or b.replace("``", "`") or bare)
            for a, b, bare in parts
        )

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            return self._string(value)
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, int):
            return f"{value:d}" if value >= 0 else f"({value:d})"
        # Through text, since a bare 0.1 is a decimal.
        spelled = repr(value) if math.isfinite(value) else repr(value).replace("inf", "Infinity")
        return f"CAST({self._string(spelled)} AS {self.double})"

    def literals(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self.literal, values))

    def _string(self, text: str) -> str:
        """A character that some setting of an engine would read as an escape goes by its code."""

        def is_plain(character: str) -> bool:
            return character.isprintable() and character not in "\\{"

        parts = []
        for plain, run in groupby(text, is_plain):
            if plain:
                parts.append(exp.Literal.string("".join(run)).sql(self.name))
            else:
                parts += [self.character.format(ord(c), c.encode().hex()) for c in run]
        return f"({' || '.join(parts)})" if parts[1:] else "".join(parts) or "''"


DUCKDB = SqlDialect(
    name="duckdb",
    double="DOUBLE",
    single="FLOAT",
    cast="TRY_CAST",
    type_of="typeof({})",
    doubles=("DOUBLE",),
    singles=("FLOAT",),
    decimals="DECIMAL%",
    lists="%]",
    integers=("BIGINT", "INTEGER", "SMALLINT", "TINYINT"),
    boolean="BOOLEAN",
    big="TRY_CAST({} AS BIGINT)",
    as_text="CAST({} AS VARCHAR)",
    matches="regexp_matches({}, {})",
    replace_all="regexp_replace({}, {}, {}, 'g')",
    bytes_="strlen({})",
    character="chr({0})",
    composed="nfc_normalize({})",
    lower="lower({})",
    sha256="sha256({})",
    xor="xor({}, {})",
    shift="({} >> {})",
    array="[{}]",
    size="len({})",
    element="list_extract({}, {})",
    position="list_position({}, {})",
    row="{}",
    columns="{}.*",
)
POSTGRES = SqlDialect(
    name="postgres",
    double="float8",
    single="float4",
    cast="CAST",
    type_of="CAST(pg_typeof({}) AS text)",
    doubles=("double precision",),
    singles=("real",),
    decimals="numeric",
    lists="%]",
    integers=("bigint", "integer", "smallint"),
    boolean="boolean",
    big="CAST(CAST({} AS text) AS BIGINT)",
    as_text='(CAST({} AS text) COLLATE "C")',
    matches="({} ~ {})",
    replace_all="regexp_replace({}, {}, {}, 'g')",
    bytes_="octet_length({})",
    character="chr({0})",
    composed="normalize({}, NFC)",
    lower='(lower({} COLLATE "default") COLLATE "C")',
    sha256="encode(sha256(convert_to({}, 'UTF8')), 'hex')",
    xor="({} # {})",
    shift="({} >> {})",
    array="ARRAY[{}]",
    size="cardinality({})",
    element="({})[{}]",
    position="array_position({}, {})",
    row="{}",
    columns="({}).*",
    fence=" OFFSET 0",
)
SPARK = SqlDialect(
    name="spark",
    double="DOUBLE",
    single="FLOAT",
    cast="TRY_CAST",
    type_of="typeof({})",
    doubles=("double",),
    singles=("float",),
    decimals="decimal%",
    lists="array%",
    integers=("bigint", "int", "smallint", "tinyint"),
    boolean="boolean",
    big="TRY_CAST(CAST({} AS STRING) AS BIGINT)",
    as_text="CAST({} AS STRING)",
    matches="({} RLIKE {})",
    replace_all="regexp_replace({}, {}, {})",
    bytes_="octet_length({})",
    character="CAST(X'{1}' AS STRING)",
    composed="{}",
    lower="lower({})",
    sha256="sha2({}, 256)",
    xor="({} ^ {})",
    shift="shiftright({}, {})",
    array="array({})",
    size="size({})",
    element="try_element_at({}, CAST({} AS INT))",
    position="nullif(array_position({}, {}), 0)",
    row="struct({}.*)",
    columns="{}.*",
)
DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, POSTGRES, SPARK)}
