"""Calling a command's function, and from its result to the screen and the exit status."""

import gc
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TextIO

from fairpost.errors import Status
from fairpost.results import Result


def run(function: Callable[..., Any], arguments: Sequence[str], given: Mapping[str, Any]) -> int:
    # The imports make a hundred thousand lasting objects, which no collection needs to visit.
    gc.disable()
    import pyarrow

    from fairpost.reports.formats import render

    gc.freeze()
    gc.enable()
    # Arrow's own handler leaves Ctrl-C unable to wake a thread that is waiting.
    pyarrow.enable_signal_handlers(False)
    streams = [given.get(name) for name in ("output", "policy", "junit")]
    stream = sys.stderr if {"-", "/dev/stdout"} & set(streams) else sys.stdout
    # The report holds every warning, and a JSON report on standard error must stand alone there.
    logging.getLogger("fairpost").disabled = stream is sys.stderr and not given.get("quiet")
    result = function(*arguments, **given)
    if isinstance(result, str):
        _print(result, stream)
        return Status.OK
    if not given.get("quiet"):
        report = result.report if isinstance(result, Result) else result
        _print(render(report, given.get("format", "text").lower(), printed=True), stream)
    return result.status


def _print(text: str, stream: TextIO) -> None:
    # A reader that has seen enough must not change the verdict.
    with suppress(BrokenPipeError):
        stream.buffer.write(text.encode(errors="backslashreplace"))
        stream.flush()
