"""Functions whose keywords are the fields of a class of options."""

import inspect
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from fairpost.options.declaration import Option, Options

Keywords = ParamSpec("Keywords")
Declared = TypeVar("Declared", bound=Options, covariant=True)
First = TypeVar("First")
Second = TypeVar("Second")
Returned = TypeVar("Returned")


class _Decorator(Protocol[Keywords, Declared]):
    @overload
    def __call__(
        self, body: Callable[[First, Declared], Returned], /
    ) -> Callable[Concatenate[First, Keywords], Returned]: ...

    @overload
    def __call__(
        self, body: Callable[[First, Second, Declared], Returned], /
    ) -> Callable[Concatenate[First, Second, Keywords], Returned]: ...


def taking(kind: Callable[Keywords, Declared]) -> _Decorator[Keywords, Declared]:
    """Replace a function's last parameter, its options, by their keywords.

    Type checkers, `inspect.signature` and `help` see each keyword. The function keeps the class
    as its attribute `options`, from which the command line makes the command.
    """
    declared: dict[str, Option[Any, Any]] = kind.declared()  # type: ignore[attr-defined]

    def decorate(body: Callable[..., Any]) -> Any:
        signature = inspect.signature(body)
        leading = list(signature.parameters.values())[:-1]

        @wraps(body)
        def function(*arguments: Any, **keywords: Any) -> Any:
            named = {p.name: keywords.pop(p.name) for p in leading if p.name in keywords}
            bound = inspect.Signature(leading).bind(*arguments, **named)
            return body(*bound.args, kind(**keywords))  # type: ignore[call-arg]

        parameters = [*leading, *map(_parameter, declared.values())]
        vars(function).update(options=kind, __signature__=signature.replace(parameters=parameters))
        helps = (f"{name}\n    {option.described()}\n" for name, option in declared.items())
        listed = textwrap.indent("".join(helps), "    ")
        function.__doc__ = f"{inspect.getdoc(body)}\n\nKeywords:\n{listed}"
        return function

    return decorate


def _parameter(option: Option[Any, Any]) -> inspect.Parameter:
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
