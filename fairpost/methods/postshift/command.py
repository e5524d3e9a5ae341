"""An oracle that is a program: it is handed the rows with their decisions, and prints a number."""

import math
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, printable, quote
from fairpost.methods.postshift.options import PostshiftOptions
from fairpost.methods.postshift.trusted import Trusted
from fairpost.names import NUMBER, canonical
from fairpost.signals import uninterrupted
from fairpost.tables.arrays import Floats
from fairpost.tables.write.csv import Csv
from fairpost.tables.write.layout import Layout

_TAIL_BYTES, _TAIL_LINES = 600, 3


@dataclass(frozen=True)
class Command:
    options: PostshiftOptions
    trusted: Trusted
    layout: Layout
    path: Path

    def __call__(self, chances: Floats) -> float:
        self._write(chances)
        with TemporaryFile() as output, TemporaryFile() as errors:
            problem = self._run(output, errors)
            printed = _tail(output).strip()
            if not problem:
                if NUMBER.fullmatch(printed) and math.isfinite(float(printed)):
                    return float(printed)
                problem = (
                    f"printed {quote(printed) if printed else 'nothing'} and must print one number"
                )
            lines = [line.strip() for line in _tail(errors).splitlines() if line.strip()]
        said = f" Its last error output: {printable(' | '.join(lines[-_TAIL_LINES:]))}"
        raise FairpostError(
            f"--oracle-command {self.options.program} {problem}.{said if lines else ''}"
        )

    def _write(self, chances: Floats) -> None:
        trusted, classes = self.trusted, self.trusted.roles.classes
        assert classes
        in_file_order = np.empty_like(chances)
        in_file_order[:, trusted.order] = chances
        ends = np.cumsum([len(batch) for batch in trusted.batches])
        csv = Csv(
            self.layout, self.layout.schema(trusted.source.schema), compression=None, separator=","
        )
        with self.path.open("wb") as file, csv.writer(file) as write:
            self.path.chmod(0o600)
            for batch, own in zip(
                trusted.batches, np.split(in_file_order, ends[:-1], axis=1), strict=True
            ):
                added = [classes.array(own.argmax(axis=0)), *map(pa.array, own)]
                write(csv.encode(batch, added))

    def _run(self, output: IO[bytes], errors: IO[bytes]) -> str | None:
        """What went wrong, if anything."""
        words, seconds = (
            [*self.options.command_words(), str(self.path)],
            self.options.oracle_timeout,
        )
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


@contextmanager
def oracle_command(options: PostshiftOptions, trusted: Trusted) -> Iterator[Command]:
    """The command as a metric, with a private folder for the file that it reads."""
    assert trusted.roles.classes
    names = [options.as_, *(f"{options.as_}_p_{name}" for name in trusted.roles.classes.names)]
    added = [pa.field(name, pa.string()) for name in names]
    layout = Layout(_flat_columns(trusted.source.schema), added)
    with TemporaryDirectory(prefix="fairpost-") as folder:
        yield Command(options, trusted, layout, Path(folder, "decisions.csv"))


def _flat_columns(schema: Sequence[pa.Field]) -> frozenset[str] | None:
    """The columns that a CSV can hold, or None for all."""
    flat = [canonical(field.name) for field in schema if not pa.types.is_nested(field.type)]
    return frozenset(flat) if len(flat) < len(schema) else None


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End a command that is still running, with whatever it started."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
        process.wait()


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return file.read().decode(errors="replace")
