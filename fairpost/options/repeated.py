"""The kinds of option that may be given several times. Python gives one value or a list."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from fairpost.errors import FairpostError, quote
from fairpost.names import canonical
from fairpost.options.declaration import Given, Option, Options
from fairpost.options.kinds import UNORDERED, Cell, Column, File, FileName, Formula, Value

PERIODS = ("day", "week", "month", "quarter", "year")
Meaning = TypeVar("Meaning")


def _items(value: Any) -> list[Any]:
    """One value, or those of a list. A mapping gives each pair as NAME=VALUE,…"""
    if isinstance(value, Mapping):
        return [f"{name}={','.join(map(str, _items(each)))}" for name, each in value.items()]
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


class _Repeated(Option[Given, tuple[str, ...]]):
    kind: type[Option[Any, Any]]  # of one value
    repeatable, default = True, ()

    def __init__(self, help: str, **more: Any) -> None:
        self.each = self.kind(help, **more)
        super().__init__(help, **{"metavar": self.each.metavar, **more})

    def __set_name__(self, owner: type[Options], name: str) -> None:
        super().__set_name__(owner, name)
        self.each.__set_name__(owner, name)

    def hold(self, value: Any) -> Any:
        return tuple(map(self.each.hold, _items(value)))

    def words(self, value: Any) -> list[str]:
        return [word for item in value for word in self.each.words(item)]


class Columns(_Repeated[str | Iterable[str]]):
    kind = Column

    def hold(self, value: Any) -> Any:
        # An array, a Series or a table holds values. pandas' Index is a list of names.
        of_values = hasattr(value, "shape") or hasattr(value, "null_count")
        if of_values and not isinstance(value, str) and type(value).__name__ != "Index":
            self.refuse(value, Column.way_out)
        # A row's lot depends on the order of its key's columns.
        if self.name == "key" and isinstance(value, set | frozenset) and len(value) > 1:
            raise FairpostError(f"{self.flag} {UNORDERED}")
        return super().hold(value)


class Formulas(_Repeated[str | Iterable[str]]):
    kind = Formula


class Values(_Repeated[Value | Iterable[Value]]):
    kind = Cell


class Files(_Repeated[FileName | Iterable[FileName]]):
    kind = File


class Pairs(Option[str | Iterable[str] | Mapping[Any, Any], Mapping[str, Meaning]]):
    """NAME=VALUE, held by canonical name. No value may replace an earlier one."""

    repeatable = True
    default: Any = {}  # noqa: RUF012

    def __init__(self, help: str, *, example: str, **more: Any) -> None:
        super().__init__(help, **more)
        self.example = example

    def split(self, pair: str) -> tuple[str, Any]:
        """The name and its meaning, either of which is empty if the pair is miswritten."""
        name, _, meaning = pair.rpartition("=")
        return name, meaning

    def hold(self, value: Any) -> Any:
        held: dict[str, Any] = {}
        for pair in _items(value):
            name, meaning = self.split(pair) if isinstance(pair, str) else ("", "")
            if not (name and meaning):
                self.refuse(pair, f"Write {self.metavar}, as in {self.example}.")
            if canonical(str(held.setdefault(canonical(name), meaning))) != canonical(str(meaning)):
                raise FairpostError(f"{self.flag} is given twice for {quote(name)}. Keep one.")
        return held

    def words(self, value: Any) -> list[str]:
        return [word for pair in _items(value) for word in (self.flag, pair)]


class ColumnPairs(Pairs[str]):
    """COL=VALUE, where the value may itself hold an equals sign."""

    def split(self, pair: str) -> tuple[str, Any]:
        column, _, value = pair.partition("=")
        return column, value


class Bins(Pairs[tuple[float, ...] | str]):
    """Rising edges for a column of numbers, or a period for one of dates."""

    def split(self, pair: str) -> tuple[str, Any]:
        column, listed = super().split(pair)
        if canonical(listed) in PERIODS:
            return column, canonical(listed)
        try:
            edges = tuple(map(float, listed.split(",")))
        except ValueError:
            edges = ()
        if not (edges and all(map(math.isfinite, edges)) and sorted(set(edges)) == list(edges)):
            ways = f"rising edges, as in {self.example}, or a period: {', '.join(PERIODS)}"
            self.refuse(pair, f"Give a column and {ways}.")
        return column, edges
