"""The columns of several parts, which need not all have the same."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.names import canonical


class Agreement:
    """Every column that any part has, and which of them some part lacks."""

    def __init__(self, schemas: Mapping[str, pa.Schema]) -> None:
        """`schemas` are by the part's name, in order."""
        first = next(iter(schemas))
        unlike = {
            name: own
            for name, own in schemas.items()
            if name == first or not own.equals(schemas[first], check_metadata=True)
        }
        self.schema = schemas[first]
        for own in list(unlike.values())[1:]:
            self.schema = _united(self.schema, own)
        self._counts = {name: Counter(map(canonical, own.names)) for name, own in unlike.items()}

    def require_everywhere(self, column: str) -> None:
        if problem := self._difference(column):
            raise FairpostError(f"{problem}. Give every part the column, or read them separately.")

    def require_same_columns(self) -> None:
        for column in self.schema.names if len(self._counts) > 1 else ():
            if problem := self._difference(column):
                raise FairpostError(
                    f"parts with other columns do not fit into one file: {problem}. "
                    "Pass --keep, or -o FOLDER/."
                )

    def _difference(self, column: str) -> str | None:
        counts = {name: own[canonical(column)] for name, own in self._counts.items()}
        most, least = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
        if counts[most] == counts[least]:
            return None
        if counts[least]:
            return f"{most} has more columns named {quote(column)} than {least}"
        return f"{most} has a column {quote(column)} and {least} has none"


def _united(known: pa.Schema, other: pa.Schema) -> pa.Schema:
    theirs = {canonical(field.name): field for field in other}
    ours = set(map(canonical, known.names))
    fields = [_widened(field, theirs.get(canonical(field.name), field)) for field in known]
    return pa.schema(
        [*fields, *(f for f in other if canonical(f.name) not in ours)], known.metadata
    )


def _widened(field: pa.Field, other: pa.Field) -> pa.Field:
    """A type that holds both, or else the first. Writing refuses a value that it would change."""
    field = field.with_nullable(field.nullable or other.nullable)
    if field.metadata != other.metadata:
        # Polars lists an enum's values there, and would read those of another part as empty.
        shared = (field.metadata or {}).items() & (other.metadata or {}).items()
        field = field.with_metadata(dict(sorted(shared)))
    if field.type != other.type:
        with suppress(pa.ArrowException):
            pair = [pa.schema([field]), pa.schema([other.with_name(field.name)])]
            return pa.unify_schemas(pair, promote_options="permissive").field(0)
    return field
