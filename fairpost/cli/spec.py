"""`--spec FILE`: options from TOML, so that one file states a team's rules for every command."""

from typing import Any

import click

from fairpost.errors import FairpostError, quote, suggestion

_ADDED_UP = "require"
_RIVALS = ({"decision", "threshold"}, {"maximize", "minimize"})


def read_spec(context: click.Context, _: click.Parameter, path: str | None) -> str | None:
    """Make the file's values the command's defaults. Keys of other commands are passed over."""
    if path is None:
        return None
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            spec = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise FairpostError(f"cannot read --spec {path}: {error}.") from error
    own, defaults = _options(context.command), {}
    for key, value in spec.items():
        name = key.replace("_", "-")
        if name in own and own[name].name in defaults:
            raise FairpostError(
                f"{path}: {quote(name)} is given twice, in two spellings. Keep one."
            )
        if name in own:
            defaults[str(own[name].name)] = _value(own[name], value, f"{path}, key {quote(key)}")
        elif name == _ADDED_UP and context.command.name not in ("report", "show"):
            raise FairpostError(f"{path}: {context.command.name} takes no requirements. Use check.")
        elif name not in (known := _all_options(context)):
            raise FairpostError(f"{path}: no option {quote(key)}. {suggestion(name, known)}")
    context.default_map = defaults
    return path


def with_spec(context: click.Context, given: dict[str, Any]) -> dict[str, Any]:
    """The command line replaces the file's values, except that --require adds to them."""
    stated = context.default_map or {}
    sources = {name: context.get_parameter_source(name) for name in given}
    from_spec = {name for name in given if sources[name] == click.core.ParameterSource.DEFAULT_MAP}
    for rivals in _RIVALS:
        if (rivals & given.keys()) - from_spec:
            given = {name: v for name, v in given.items() if name not in rivals & from_spec}
    if _ADDED_UP in stated:
        given[_ADDED_UP] = tuple(dict.fromkeys([*stated[_ADDED_UP], *given.get(_ADDED_UP, ())]))
    return given | {"from_spec": frozenset(from_spec)} if "spec" in given else given


def _options(command: click.Command) -> dict[str, click.Option]:
    options = (param for param in command.params if isinstance(param, click.Option))
    return {
        o[2:]: option
        for option in options
        for o in option.opts
        if o.startswith("--") and o != "--spec"
    }


def _all_options(context: click.Context) -> list[str]:
    group = context.find_root().command
    assert isinstance(group, click.Group)
    commands = (group.get_command(context, name) for name in group.list_commands(context))
    return [name for command in commands if command for name in _options(command)]


def _value(option: click.Option, value: Any, place: str) -> Any:
    if isinstance(value, dict) and option.name == "bins":
        edges = {column: e if isinstance(e, list) else [e] for column, e in value.items()}
        value = [f"{column}={','.join(map(str, listed))}" for column, listed in edges.items()]
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items) or (
        isinstance(value, list) and not option.multiple
    ):
        raise FairpostError(
            f"{place}: give {'a list of values' if option.multiple else 'one value'}."
        )
    return [str(item) for item in items] if option.multiple else str(value)
