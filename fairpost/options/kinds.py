"""The kinds of value that an option takes. The type in brackets is what the program reads."""

import math
import os
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from fairpost.addresses import without_secrets
from fairpost.errors import FairpostError, suggestion
from fairpost.options.declaration import Given, Held, Option, Options

Value = str | int | float | bool  # of a cell, such as a class
FileName = str | os.PathLike[str]
Data = Any  # a path, or a pandas, Polars or Arrow table
UNORDERED = "cannot be a set, whose order changes from run to run. Give a list."


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value


def _words(owner: type[Options], name: str) -> tuple[str, ...]:
    """Those of the `Literal` that comes first in a field's annotation."""
    (held,) = get_args(owner.__annotations__[name])
    return get_args(held if get_origin(held) is Literal else get_args(held)[0])


class Flag(Option[bool, bool]):
    default = False

    def parse(self, text: str) -> Any:
        return {"true": True, "false": False}.get(text.lower(), text)

    def hold(self, value: Any) -> bool:
        if not isinstance(_plain(value), int) or value not in (0, 1):
            self.refuse(value, "Give true or false.")
        return bool(value)

    def words(self, value: Any) -> list[str]:
        return [self.flag]


class _Ranged(Option[Given, Held]):
    """A finite number from `least` to `most`."""

    kind: type
    convert: Any
    noun: str

    def __init__(
        self, help: str, *, least: float = -math.inf, most: float = math.inf, **more: Any
    ) -> None:
        super().__init__(help, **more)
        self.least, self.most = least, most

    def parse(self, text: str) -> Any:
        try:
            return self.convert(text)
        except ValueError:
            return text

    def hold(self, value: Any) -> Any:
        number: Any = isinstance(value, self.kind) and not isinstance(value, bool)
        if not (number and self.least <= value <= self.most and abs(value) != math.inf):
            self.refuse(value, f"Give {self.noun}{self._range()}.")
        return self.convert(value)

    def _range(self) -> str:
        if self.most < math.inf:
            return f" from {self.least:,} to {self.most:,}"
        return f", {self.least:,} or more" if self.least > -math.inf else ""


class Number(_Ranged[float, Held]):
    metavar, kind, convert, noun = "NUMBER", Real, float, "a finite number"


class Whole(_Ranged[int, Held]):
    metavar, kind, convert, noun = "N", Integral, int, "a whole number"


class NumberOr(_Ranged[float | str, Held]):
    """A number, or one of the words in the `Literal` of its annotation."""

    kind, convert = Real, float

    def __set_name__(self, owner: type[Options], name: str) -> None:
        super().__set_name__(owner, name)
        self.choices = _words(owner, name)
        self.metavar = "|".join([*self.choices, "NUMBER"])
        self.noun = f"{', '.join(self.choices)} or a number"

    def hold(self, value: Any) -> Any:
        if isinstance(value, str) and value.lower() in self.choices:
            return value.lower()
        return super().hold(self.parse(value) if isinstance(value, str) else value)


class Text(Option[str, Held]):
    way_out = "Give one piece of text."

    def hold(self, value: Any) -> Any:
        if not isinstance(value, str):
            self.refuse(value, self.way_out)
        return str(value)


class Formula(Text[Held]):
    metavar = "EXPR"
    way_out = "Give an expression as text, such as 'gap(fpr, by=sex)'."


class Column(Text[Held]):
    metavar = "COL"
    way_out = "Give a column's name, not its values: add those to the table first."

    def hold(self, value: Any) -> Any:
        # A data frame may number its columns.
        return super().hold(str(value) if type(value) is int else value)


class Choice(Text[Held]):
    """One of the words in the `Literal` of its annotation, in any letter case."""

    def __set_name__(self, owner: type[Options], name: str) -> None:
        super().__set_name__(owner, name)
        self.choices = _words(owner, name)
        self.metavar = f"[{'|'.join(self.choices)}]"

    def hold(self, value: Any) -> Any:
        if not (isinstance(value, str) and value.lower() in self.choices):
            self.refuse(value, suggestion(str(value), self.choices))
        return value.lower()


class Cell(Option[Value, Held]):
    """A value as it stands in a file, held as text."""

    metavar = "VALUE"

    def hold(self, value: Any) -> Any:
        if not isinstance(_plain(value), Value):
            self.refuse(value, "Give one value.")
        return str(value)


class Cells(Option[Value | Iterable[Value], Held]):
    """Several values, held as they are typed: with commas between them."""

    def hold(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            raise FairpostError(f"{self.flag} {UNORDERED}")
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        items = list(map(_plain, items))
        if not all(isinstance(item, Value) for item in items):
            self.refuse(value, "Give a list of values.")
        if items[1:] and (split := [item for item in items if "," in str(item)]):
            self.refuse(split[0], "Write each value with no comma.")
        return ",".join(map(str, items))


class File(Option[FileName, Held]):
    metavar = "FILE"

    def hold(self, value: Any) -> Any:
        if not isinstance(value, str | os.PathLike):
            self.refuse(value, "Give a path.")
        return os.fspath(value)

    def words(self, value: Any) -> list[str]:
        return [self.flag, without_secrets(value)]


class Rows(Option[Data, Data]):
    """A further input: a path or, from Python, a table."""

    metavar = "FILE"

    def hold(self, value: Any) -> Data:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    def words(self, value: Any) -> list[str]:
        return [self.flag, without_secrets(value)] if isinstance(value, str) else []
