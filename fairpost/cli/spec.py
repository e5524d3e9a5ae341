"""`--spec FILE`: options from TOML, so that one file states a team's rules for every command."""

from collections.abc import Sequence
from typing import Any

from fairpost.errors import FairpostError, quote, suggestion
from fairpost.options.declaration import Option, Options, Spec
from fairpost.options.repeated import Pairs
from fairpost.options.shared import FitOptions, MarginOptions

_ADDED_UP = "require"
_NO_MARGIN = ("confidence", "none")  # which is what the other commands do unless told otherwise
_RIVALS = ({"decision", "threshold"}, {"maximize", "minimize"})


def with_spec(
    path: str, kind: type[Options], given: dict[str, Any], every: Sequence[type[Options]]
) -> dict[str, Any]:
    """The command line replaces the file's values, except that --require adds to them.

    Keys that only other commands of `every` have are passed over.
    """
    stated = _stated(path, kind, every)
    if _ADDED_UP in stated and _ADDED_UP in given:
        given = given | {_ADDED_UP: list(dict.fromkeys([*stated[_ADDED_UP], *given[_ADDED_UP]]))}
    replaced = set(given).union(*(rivals for rivals in _RIVALS if rivals & given.keys()))
    kept = {name: value for name, value in stated.items() if name not in replaced}
    return kept | given | {"spec": Spec(path, frozenset(kept))}


def _stated(path: str, kind: type[Options], every: Sequence[type[Options]]) -> dict[str, Any]:
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            spec = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise FairpostError(f"cannot read --spec {path}: {error}.") from error
    own = {option.flag[2:]: option for option in kind.declared().values()}
    known = {option.flag[2:] for other in every for option in other.declared().values()}
    stated: dict[str, Any] = {}
    for key, value in spec.items():
        name = key.replace("_", "-")
        if name in own and own[name].name in stated:
            raise FairpostError(
                f"{path}: {quote(name)} is given twice, in two spellings. Keep one."
            )
        if (name, str(value).lower()) == _NO_MARGIN and not issubclass(kind, MarginOptions):
            continue
        if name in own:
            stated[own[name].name] = _value(own[name], value, f"{path}, key {quote(key)}")
        elif name == _ADDED_UP and issubclass(kind, FitOptions):
            raise FairpostError(f"{path}: {kind.command} takes no requirements. Use check.")
        elif name not in known:
            raise FairpostError(
                f"{path}: no option {quote(key)}. {suggestion(name, sorted(known))}"
            )
    return stated


def _value(option: Option[Any, Any], value: Any, place: str) -> Any:
    """Reads a spec's value as if it had been typed after the option."""
    if isinstance(value, dict) and isinstance(option, Pairs):
        return value
    items = value if isinstance(value, list) and option.repeatable else [value]
    if any(isinstance(item, dict | list) for item in items):
        wanted = "a list of values" if option.repeatable else "one value"
        raise FairpostError(f"{place}: give {wanted}.")
    return list(map(str, items)) if option.repeatable else option.parse(str(value))
