"""An oracle that is a program: it is handed the rows with their decisions, and prints a number."""

import math
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, printable, quote
from fairpost.methods.postshift.gather.oracle_rows import OracleRows
from fairpost.methods.postshift.options import PostshiftOptions
from fairpost.methods.postshift.solver.oracle import BlackBox
from fairpost.names import NUMBER, canonical
from fairpost.signals import uninterrupted
from fairpost.tables.arrays import Floats
from fairpost.tables.write.csv import Csv
from fairpost.tables.write.layout import Layout

_TAIL_BYTES, _TAIL_LINES = 600, 3


@contextmanager
def oracle_command(options: PostshiftOptions, oracle: OracleRows) -> Iterator[BlackBox]:
    """The command as a metric, with a private folder for the file that it reads."""
    classes, schema = oracle.side.roles.classes, oracle.side.source.schema
    names = [options.as_, *(f"{options.as_}_p_{name}" for name in classes.names)]
    flat = [canonical(field.name) for field in schema if not pa.types.is_nested(field.type)]
    kept = frozenset(flat) if len(flat) < len(schema) else None
    layout = Layout(kept, [pa.field(name, pa.string()) for name in names])
    in_file_order = np.argsort(oracle.order)
    ends = np.cumsum([len(batch) for batch in oracle.batches])

    def ask(path: Path, chances: Floats) -> float:
        csv = Csv(layout, layout.schema(schema), compression=None, separator=",")
        parts = np.split(chances.take(in_file_order, axis=1), ends[:-1], axis=1)
        with path.open("wb") as file, csv.writer(file) as write:
            path.chmod(0o600)
            for batch, own in zip(oracle.batches, parts, strict=True):
                write(csv.encode(batch, [classes.array(own.argmax(axis=0)), *map(pa.array, own)]))
        return _answer(options, path)

    with TemporaryDirectory(prefix="fairpost-") as folder:
        yield partial(ask, Path(folder, "decisions.csv"))


def _answer(options: PostshiftOptions, path: Path) -> float:
    with TemporaryFile() as output, TemporaryFile() as errors:
        problem = _run(
            [*options.command_words(), str(path)], options.oracle_timeout, output, errors
        )
        printed = _tail(output).strip()
        lines = [line.strip() for line in _tail(errors).splitlines() if line.strip()]
    if not problem:
        if NUMBER.fullmatch(printed) and math.isfinite(float(printed)):
            return float(printed)
        problem = f"printed {quote(printed) if printed else 'nothing'} and must print one number"
    said = f" Its last error output: {printable(' | '.join(lines[-_TAIL_LINES:]))}"
    raise FairpostError(f"--oracle-command {options.goal} {problem}.{said if lines else ''}")


def _run(words: list[str], seconds: float, output: IO[bytes], errors: IO[bytes]) -> str | None:
    """Runs the command, and says what went wrong, if anything."""
    with ExitStack() as stack:
        try:
            with uninterrupted():
                process = subprocess.Popen(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
                stack.callback(_stop, process)
        except OSError as error:
            return f"cannot be run: {error.strerror}. It is run without a shell"
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return f"gave no answer in {seconds:g} s; --oracle-timeout allows more"
    return f"ended with status {status}" if status else None


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End a command that is still running, with whatever it started."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
        process.wait()


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return file.read().decode(errors="replace")
