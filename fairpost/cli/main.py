"""The entry point: the commands, and the one place where errors become exit statuses."""

import ctypes
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from fairpost.cli import commands, demo
from fairpost.errors import FairpostError, Status, printable
from fairpost.signals import interrupting
from fairpost.version import __version__

_M_ARENA_MAX = -8  # from glibc's malloc.h
PURPOSES = {
    "Audit decisions": ("report", "check", "compare"),
    "Fit a policy": ("constrain", "calibrate", "postshift", "prepend", "regress", "derandomize"),
    "Use a policy": ("apply", "show", "export"),
    "Learn the tool": ("demo",),
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for purpose, names in PURPOSES.items():
            found = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(purpose):
                formatter.write_dl(
                    [(f"{c.name:<{width}}", c.get_short_help_str(80)) for c in found]
                )

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*commands.FUNCTIONS, "demo"])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in commands.FUNCTIONS:
            return commands.command(cmd_name)
        return demo.command if cmd_name == "demo" else None


@click.group(
    "fairpost",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="fairpost")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def cli(debug: bool) -> None:
    """Turn a model's scores into fair, repeatable decisions, and audit them.

    Exit status: 0 done, 1 a requirement fails or cannot be met, 2 an error, 3 too little
    evidence (check). New here? Run `fairpost demo`.
    """


class _Unneeded:
    """Hides packages that Arrow and LightGBM import only to recognize their objects.

    No value on the command line is one, and the imports would double the start-up time.
    """

    def __init__(self, arguments: list[str]) -> None:
        self._names = ("pandas",) if "derandomize" in arguments else ("pandas", "sklearn")

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"this command does not use {name}", name=name)


def _share_one_heap() -> None:
    """Arrow and each thread would else keep what they have freed, which adds half to the peak."""
    if "CS_GNU_LIBC_VERSION" in getattr(os, "confstr_names", ()):
        with suppress(AttributeError):  # musl has the name, but neither the function nor the need
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def main() -> NoReturn:
    # One BLAS thread: the passes have their own, and sums must not depend on the core count.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    _share_one_heap()
    sys.meta_path.insert(0, _Unneeded(sys.argv))
    gc.set_threshold(20_000)
    with interrupting():
        status = _run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # A reader thread may still be waiting on a pipe, and nothing else is left to clean up.
    os._exit(status)


def _run(arguments: list[str]) -> int:
    try:
        cli._main_shell_completion({}, "fairpost")
        # Not `cli.main`, which turns a closed pipe and Ctrl-C into status 1.
        with cli.make_context("fairpost", list(arguments)) as context:
            return int(cli.invoke(context) or Status.OK)
    except click.exceptions.Exit as done:
        return done.exit_code
    except SystemExit as done:
        return int(done.code or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return Status.ERROR
    except BrokenPipeError:
        return Status.OK
    except KeyboardInterrupt as error:
        _say(f"interrupted. {_changes(error)}")
        return 128 + signal.SIGINT
    except Exception as error:
        if "--debug" in arguments:
            sys.excepthook(type(error), error, error.__traceback__)
        _say(_message(error))
        return Status.ERROR


def _message(error: Exception) -> str:
    if isinstance(error, click.UsageError) and error.ctx:
        return f"{' '.join(error.format_message().split())} See `{error.ctx.command_path} --help`."
    if isinstance(error, FairpostError | click.ClickException):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. {_changes(error)}"
    return f"unexpected {type(error).__name__}: {error}. Pass --debug for the traceback."


def _changes(error: BaseException) -> str:
    """Staging notes on an error that it came after the first output had gone in."""
    return getattr(error, "__notes__", ["No output file was changed."])[0]


def _say(message: str) -> None:
    with suppress(OSError):
        print(f"fairpost: {printable(message)}", file=sys.stderr)
