"""A click command for each function of the interface, made from its declared options."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import click

import fairpost
from fairpost.cli.running import run
from fairpost.cli.spec import with_spec
from fairpost.errors import FairpostError
from fairpost.options.declaration import Option, Options
from fairpost.options.kinds import Choice, Flag
from fairpost.options.shared import ReadingOptions, RunOptions

FUNCTIONS: Mapping[str, Any] = {
    name: value
    for name, value in vars(fairpost).items()
    if hasattr(getattr(value, "options", None), "declared")
}
# After a command's own: what to do, then by whom and on what, where it goes, and how it runs.
_HEADINGS = (
    "Requirements",
    "What the policy may read",
    "What is judged",
    "Groups",
    "Columns",
    "Classes",
    "Lottery",
    "Output",
    "Report",
    "Reading and running",
)
DEBUG = click.Option(
    ["--debug"], is_flag=True, expose_value=False, help="Show an error's traceback."
)
_SPEC = click.Option(
    ["--spec"],
    metavar="FILE",
    multiple=True,
    help="Read options from a TOML file whose keys are their long names.",
)


class _Command(click.Command):
    def __init__(self, function: Callable[..., Any], kind: type[Options]) -> None:
        self.function, self.kind = function, kind
        parameters = inspect.signature(function).parameters.values()
        self.leading = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
        super().__init__(
            kind.command,
            help=kind.__doc__,
            short_help=kind.summary,
            params=[
                *(
                    click.Argument([n], metavar="FILE" if n == "data" else None)
                    for n in self.leading
                ),
                *map(_click_option, kind.declared().values()),
                *([_LIST_METRICS] if kind.command == "report" else []),
                *([_SPEC] if issubclass(kind, RunOptions) else []),
                DEBUG,
            ],
        )

    def invoke(self, ctx: click.Context) -> int:
        typed = {name: value for name, value in ctx.params.items() if value not in ((), False)}
        arguments = [typed.pop(name) for name in self.leading]
        spec, declared = typed.pop("spec", None), self.kind.declared()
        given = {name: _value(declared[name], words) for name, words in typed.items()}
        if spec:
            every = [function.options for function in FUNCTIONS.values()]
            given = with_spec(_only("--spec", spec), self.kind, given, every)
        if self.kind.prints_rows:
            given.setdefault("output", "-")
        return run(self.function, arguments, given)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Under the headings of the classes that declare them."""
        declared = self.kind.declared()
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                option = declared.get(str(param.name))
                heading = option.heading if option else ReadingOptions.heading
                sections.setdefault(heading, []).append(record)
        for heading in sorted(sections, key=lambda h: _HEADINGS.index(h) if h in _HEADINGS else -1):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


def command(name: str) -> click.Command:
    return _Command(FUNCTIONS[name], FUNCTIONS[name].options)


def _click_option(option: Option[Any, Any]) -> click.Option:
    names = [*filter(None, [option.short]), option.flag, option.name]
    if isinstance(option, Flag):
        return click.Option(names, is_flag=True, help=option.described())
    choices = option.choices if isinstance(option, Choice) else ()
    return click.Option(
        names,
        metavar=option.metavar,
        help=option.described(),
        multiple=True,  # click would otherwise keep the last of several values, and say nothing
        shell_complete=lambda _, __, begun: [word for word in choices if word.startswith(begun)],
    )


def _value(option: Option[Any, Any], words: Any) -> Any:
    if isinstance(option, Flag) or option.repeatable:
        return words
    return option.parse(_only(option.flag, words))


def _only(flag: str, words: tuple[str, ...]) -> str:
    if len(words) > 1:
        raise FairpostError(f"{flag} takes one value, and is given {len(words)} times. Keep one.")
    return words[0]


def _list_metrics(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        from fairpost.metrics.catalogue import formulas

        listing = click.HelpFormatter(width=100)
        listing.write_dl(list(formulas().items()))
        click.echo(listing.getvalue(), nl=False)
        context.exit()


_LIST_METRICS = click.Option(
    ["--list-metrics"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_metrics,
    help="Print each metric with its formula.",
)
