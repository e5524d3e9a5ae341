"""From parsed options to a workflow, and from its report to the screen and the exit status."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from fairpost.cli.spec import with_spec


def run(workflow: Callable[..., Any], *arguments: Any, **parsed: Any) -> int:
    """Pass on the options that were given, print the report, and return the exit status."""
    import pyarrow

    from fairpost.reports.formats import render

    # Arrow's own handler leaves Ctrl-C unable to wake a thread that is waiting.
    pyarrow.enable_signal_handlers(False)
    given = {name: v for name, v in parsed.items() if v is not None and v is not False and v != ()}
    given = with_spec(click.get_current_context(), given)
    streams = [given.get(name) for name in ("output", "policy", "junit")]
    stream = sys.stderr if {"-", "/dev/stdout"} & set(streams) else sys.stdout
    # The report holds every warning, and a JSON report on standard error must stand alone there.
    logging.getLogger("fairpost").disabled = stream is sys.stderr and not given.get("quiet")
    result = workflow(*arguments, **given)
    report = getattr(result, "report", result)
    if not given.get("quiet"):
        text = render(report, given.get("format", "text"))
        # A reader that has seen enough must not change the verdict.
        with suppress(BrokenPipeError):
            stream.buffer.write(text.encode(errors="backslashreplace"))
            stream.flush()
    return report.status
