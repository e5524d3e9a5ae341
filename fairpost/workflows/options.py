"""The options that mean the same in every command. A field is the option of the same name."""

import math
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

from fairpost.errors import FairpostError, quote, suggestion
from fairpost.tables.names import fold
from fairpost.tables.read.locate import without_secrets

_Value = TypeVar("_Value")


@dataclass(frozen=True, kw_only=True)
class Options:
    score: tuple[str, ...] = ()
    label: str | None = None
    positive: str | None = None
    favorable: tuple[str, ...] = ()
    classes: str | None = None
    alias: tuple[str, ...] = ()
    task: str | None = None
    lower_is_positive: bool = False
    logits: bool = False
    weight: str | None = None
    group: tuple[str, ...] = ()
    bins: tuple[str, ...] = ()
    min_group_size: int = 0
    metric: tuple[str, ...] = ()
    confidence: float | None = None
    report: tuple[str, ...] = ()
    format: str = "text"
    encoding: str = "utf-8"
    decimal: str | None = None
    skip_invalid: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    quiet: bool = False
    spec: str | None = None  # the file that the command line took options from
    from_spec: frozenset[str] = frozenset()  # the options that it gave
    given: frozenset[str] = frozenset()  # all that the user gave, even at their default values

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """From a caller's keywords: a repeatable option takes one value or several."""
        declared = {field.name: field for field in fields(cls)}
        if keywords.get("spec") and "from_spec" not in keywords:
            raise FairpostError("spec is for the command line. Pass its keys as keywords.")
        given: dict[str, Any] = {}
        for name, value in keywords.items():
            if name not in declared or name == "given":
                raise FairpostError(f"no option {quote(name)}. {suggestion(name, declared)}")
            if value is None:
                continue
            if isinstance(value, Mapping) and declared[name].default == ():
                value = [f"{key}={_listed(item)}" for key, item in value.items()]
            if name == "classes":
                value = _listed(value)
            if declared[name].default == ():
                value = tuple(str(_text(item)) for item in (value if _is_many(value) else [value]))
            elif isinstance(value, list | tuple | set):
                raise FairpostError(f"{name} takes one value, and is given {len(value)}. Keep one.")
            elif isinstance(value, str) and not value.strip():
                raise FairpostError(f"{_flag(name)} is empty. Give it a value, or leave it out.")
            given[name] = str(value) if name == "positive" else _text(value)
        stated = (
            n for n, v in given.items() if v is not False and not (type(v) is tuple and not v)
        )
        return cls(**given, given=frozenset(stated))

    def __post_init__(self) -> None:
        if self.confidence is not None and not 0.5 <= self.confidence <= 0.9999:
            raise FairpostError(
                f"--confidence {self.confidence:g}: give a level from 0.5 to 0.9999."
            )
        self.require_choice("task", None, "binary", "multiclass", "regression")
        self.require_choice("decimal", None, "point", "comma")
        try:
            b"a".decode(self.encoding, "ignore")
        except LookupError:
            raise FairpostError(
                f"--encoding {quote(self.encoding)} is not known. Try utf-16."
            ) from None

    def require_choice(self, name: str, *choices: str | None) -> None:
        if (value := getattr(self, name)) not in choices:
            hint = suggestion(str(value), filter(None, choices))
            raise FairpostError(f"{_flag(name)} cannot be {quote(value)}. {hint}")

    def refuse_unused(self, name: str, why: str) -> None:
        """Refuse this option if it was given, unless by a spec, which serves other runs too."""
        if name in self.given - self.from_spec:
            raise FairpostError(f"{_flag(name)} would have no effect: {why}, or leave it out.")

    @property
    def level(self) -> float:
        """Of the intervals that a report shows."""
        return self.confidence or 0.95

    def edges(self) -> dict[str, tuple[float, ...]]:
        """--bins by folded column name."""
        return one_each("--bins", map(_edges, self.bins))

    def empty_values(self) -> frozenset[str]:
        """The folded group values that count as an empty cell."""
        return frozenset()

    def aliases(self) -> dict[str, str]:
        """--alias by folded value."""
        return classes_by_value("--alias", self.alias, "Approve=repaid")

    def class_names(self) -> list[str]:
        """The names in --classes."""
        return [name.strip() for name in self.classes.split(",")] if self.classes else []

    def command_line(self) -> list[str]:
        """The options that differ from their defaults. A field marked private shows one word."""
        words: list[str] = []
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, str | int | float | tuple) or value == field.default:
                continue
            if field.metadata.get("private"):
                value = f"{os.path.basename(shlex.split(str(value))[0])} …"
            for item in value if isinstance(value, tuple) else [value]:
                words += [
                    _flag(field.name),
                    *([] if item is True else [without_secrets(str(item))]),
                ]
        return words


@dataclass(frozen=True, kw_only=True)
class RowOptions(Options):
    """For the commands that decide rows."""

    output: str | None = None
    as_: str = "decision"
    explain: bool = False
    keep: tuple[str, ...] = ()

    def about_rows(self) -> tuple[str, ...]:
        """The options that shape the written rows and nothing else."""
        return ("explain", "keep", "as_")


@dataclass(frozen=True, kw_only=True)
class FitOptions(RowOptions):
    """For the commands that make a policy."""

    policy: str | None = None
    key: tuple[str, ...] = ()
    seed: int = 0
    using: tuple[str, ...] = ()
    feature: tuple[str, ...] = ()


def classes_by_value(option: str, specs: Sequence[str], example: str) -> dict[str, str]:
    """A repeated VALUE=CLASS option, by folded value."""
    pairs = [spec.rpartition("=") for spec in specs]
    for spec, (value, _, name) in zip(specs, pairs, strict=True):
        if not (value and name):
            raise FairpostError(f"{option} {quote(spec)}: write VALUE=CLASS, as in {example}.")
    return one_each(option, ((fold(value), name) for value, _, name in pairs))


def one_each(option: str, pairs: Iterable[tuple[str, _Value]]) -> dict[str, _Value]:
    """A repeated NAME=VALUE option, in which no value may replace an earlier one."""
    found: dict[str, _Value] = {}
    for name, value in pairs:
        if fold(str(found.setdefault(name, value))) != fold(str(value)):
            raise FairpostError(f"{option} is given twice for {quote(name)}. Keep one.")
    return found


def _is_many(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _listed(value: Any) -> str:
    return ",".join(map(str, value)) if _is_many(value) else str(value)


def _flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def _edges(spec: str) -> tuple[str, tuple[float, ...]]:
    column, _, listed = spec.rpartition("=")
    try:
        edges = tuple(map(float, listed.split(",")))
    except ValueError:
        edges = ()
    rising = all(map(math.isfinite, edges)) and sorted(set(edges)) == list(edges)
    if not (column and edges and rising):
        raise FairpostError(f"--bins {quote(spec)}: give a column and rising edges: age=25,40,55.")
    return fold(column), edges
