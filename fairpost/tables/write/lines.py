"""What the formats with a line of text for each row share."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from fairpost.frozen import frozen
from fairpost.tables.read.text import BROKEN_STREAM
from fairpost.tables.spelling import refuse_periods
from fairpost.tables.write.format import EncodedFormat, Write


@frozen
class Lines(EncodedFormat):
    compression: str | None

    def __post_init__(self) -> None:
        for field in self.schema:
            refuse_periods(field)

    def header(self) -> Any:
        return self._compressed(b"")

    def broken_line(self) -> str:
        """A last line with which no reader takes the rows as whole."""
        return BROKEN_STREAM

    def _compressed(self, lines: Any) -> Any:
        # Both codecs allow a file to be a run of members, so each batch is compressed alone.
        return pa.compress(lines, self.compression) if self.compression else lines

    @contextmanager
    def writer(self, file: Any) -> Iterator[Write]:
        """Runs one batch behind, so that a small job that fails at its end writes nothing."""
        held = [self.header()]
        batches = 0

        def write(lines: Any) -> None:
            nonlocal batches
            batches += 1
            while batches > 1 and held:
                file.write(held.pop(0))
            held.append(lines)

        try:
            yield write
            for lines in held:
                file.write(lines)
        except BaseException:
            if batches > 1:
                with suppress(OSError):
                    file.write(self._compressed(f"\n{self.broken_line()}\n".encode()))
                    file.flush()
            raise
