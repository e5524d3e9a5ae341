"""Frozen dataclasses that are quick to define.

`dataclass(frozen=True)` compiles six methods for each class, which took a fifth of a short run.
This compiles only `__init__`. It is mypy that keeps its fields from being assigned.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def frozen(cls: type[T], /) -> type[T]: ...
@overload
def frozen(*, eq: bool = True, kw_only: bool = False) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, eq: bool = True, kw_only: bool = False) -> Any:
    if cls is None:
        return partial(frozen, eq=eq, kw_only=kw_only)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work out a signature for it
    dataclass(cls, repr=False, eq=False, kw_only=kw_only)
    methods: dict[str, Any] = {"__repr__": _repr}
    if eq:
        values = attrgetter(*(each.name for each in fields(cls) if each.compare))
        methods["__eq__"] = lambda a, b: type(a) is type(b) and (a is b or values(a) == values(b))
        methods["__hash__"] = lambda self: hash(values(self))
    for name in methods.keys() - vars(cls).keys():
        setattr(cls, name, methods[name])
    return cls


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__name__}({', '.join(shown)})"
