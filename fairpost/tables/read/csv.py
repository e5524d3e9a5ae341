"""CSV files and streams. Every cell is read as text, so nothing depends on a guessed type."""

from __future__ import annotations

import codecs
import hashlib
import io
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, printable, quote
from fairpost.tables.arrays import text_bytes
from fairpost.tables.read.dialect import MAX_LINE_BYTES, Dialect, is_blank, records, sniff
from fairpost.tables.read.parts import FilePart, Part

BROKEN_STREAM = "fairpost stopped on an error: these rows are incomplete"


@dataclass
class CsvPart(FilePart):
    encoding: str
    compression: str | None

    def _open(self) -> Any:
        return self.filesystem.open_input_stream(self.path, compression=self.compression)

    def _opening(self) -> bytes:
        with self._open() as stream:
            return stream.read(MAX_LINE_BYTES)

    @cached_property
    def dialect(self) -> Dialect:
        with self._faults():
            opening = self._opening()
            text = codecs.getincrementaldecoder(self.encoding)().decode(opening)
            if "\0" in text[:1000]:
                raise UnicodeError
            if len(opening) == MAX_LINE_BYTES and not re.search("[\r\n]", text):
                raise pa.ArrowInvalid("straddling")
        return sniff(text.removeprefix("\ufeff"), self.name)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.dialect.header])

    @property
    def decimal_commas(self) -> bool:
        return self.dialect.decimal_commas

    def read(self, columns: Collection[str] | None, last: bool) -> Iterator[pa.RecordBatch]:
        # All columns are read, since only all of them can tell that a row is blank.
        import pyarrow.csv as csv

        if not self.dialect.has_rows:
            return
        numbers = [str(index) for index in range(len(self.dialect.header))]
        separator = self.dialect.separator
        ragged: list[Any] = []

        def judge(row: Any) -> str:
            if not row.text.replace(separator, "").strip():
                return "skip"
            ragged.append(row)
            return "error"

        with self._faults(ragged):
            # Arrow closes the file. Closed from here, its descriptor could go to another reader
            # while Arrow's thread is still reading ahead on it.
            reader = csv.open_csv(
                self._open(),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=MAX_LINE_BYTES,
                    skip_rows=self.dialect.header_line,
                    column_names=numbers,
                    encoding=self.encoding,
                ),
                csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    invalid_row_handler=judge,
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string())),
            )
            rows, final = 0, ""
            for batch in map(_without_blank_rows, reader) if numbers[1:] else reader:
                if len(batch):
                    rows, final = rows + len(batch), batch.columns[-1][-1].as_py()
                    yield batch.rename_columns(self.dialect.header)
        # Arrow lets a quote that never closes take in the rest of the file.
        ending = re.split("[\r\n]", final)[1:]
        if ending and (not ending[-1] or 0 < ending[-1].count(separator) == len(numbers) - 1):
            raise FairpostError(
                f"{self.place(rows - 1)}: the quote before {quote(final, 40)} never closes. "
                "Close or remove it."
            )

    def place(self, row: int) -> str:
        return f"{self.name}, line {next(islice(self._lines(), row, None))[0]}"

    def _lines(self) -> Iterator[tuple[int, int]]:
        """Each row's first line and its number of cells. Slow: for messages only."""
        with io.TextIOWrapper(self._open(), self.encoding, "replace", newline="") as text:
            reader, previous = records(text, self.dialect.separator), 0
            for cells in reader:
                # With one column, "" is how a row with an empty cell is written.
                counted = not is_blank(cells) or len(cells) == len(self.dialect.header) == 1
                if previous >= self.dialect.header_line and counted:
                    yield previous + 1, len(cells)
                previous = reader.line_num

    def _place_of_ragged(self, row: Any) -> str:
        line = next(line for line, cells in self._lines() if cells != row.expected_columns)
        return f"{self.name}, line {line}"

    @contextmanager
    def _faults(self, ragged: Collection[Any] = ()) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise FairpostError(self._explain(error, next(iter(ragged), None))) from error

    def _explain(self, error: Exception, row: Any) -> str:
        if row and BROKEN_STREAM in row.text:
            return f"{self.name}: the command that wrote these rows failed. See its message."
        if row:
            return (
                f"{self._place_of_ragged(row)}: {quote(row.text)} has {row.actual_columns} cells "
                f"and the header has {row.expected_columns}. Fix the row, or export the file "
                "again if it is cut short."
            )
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            return (
                f"{self.name} is not {self.encoding} text. Name its encoding, such as "
                "--encoding utf-16 or --encoding windows-1252, or save it as UTF-8 CSV."
            )
        if "straddl" in str(error):
            return (
                f"{self.name}: a row is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
                "Look for a quote that never closes, or use Parquet."
            )
        return (
            f"{self.name}: cannot read it ({printable(str(error).strip())}). "
            "If it is truncated or damaged, copy or export it again."
        )


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    import pyarrow.compute as pc

    blank = np.ones(len(batch), bool)
    for column in batch.columns:
        data, bounds = text_bytes(column)
        if np.diff(bounds).all() and (data > ord(" ")).all():
            return batch
        empty = pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column))
        if not empty.true_count:
            return batch
        blank &= empty.to_numpy(zero_copy_only=False)
    return batch.filter(~blank)


class Rewound(io.RawIOBase):
    """A stream with the bytes that were already taken from it put back in front."""

    def __init__(self, taken: bytes, rest: Any) -> None:
        self._taken, self._rest = io.BytesIO(taken), rest
        self.digest: Any = None  # of all that is read

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self._taken.read(size)
        if len(data) != size:
            data += self._rest.read(size - len(data))
        if self.digest:
            self.digest.update(data)
        return data


@dataclass
class StreamPart(CsvPart):
    """CSV from a pipe. Batches are spooled to a temporary file, except on the last pass."""

    stream: Any

    def __post_init__(self) -> None:
        self._digest = self.stream.digest = hashlib.sha256()
        if self.compression:
            self.stream = pa.input_stream(pa.PythonFile(self.stream, "r"), self.compression)
        self._spool: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._spooled: list[tuple[int, int]] = []  # offset and size of each batch
        self._live = super().read(None, last=True)

    @cached_property
    def _taken(self) -> bytes:
        return self.stream.read(MAX_LINE_BYTES)

    def _opening(self) -> bytes:
        return self._taken

    def _open(self) -> Any:
        return pa.PythonFile(Rewound(self._taken, self.stream), "r")

    def read(self, columns: Collection[str] | None, last: bool) -> Iterator[pa.RecordBatch]:
        # Not `yield from`, which would close the live reader when a pass stops early.
        for batch in chain(self._replay(), self._live if last else map(self._keep, self._live)):  # noqa: UP028
            yield batch

    def _keep(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        offset = self._spool.seek(0, io.SEEK_END)
        self._spooled.append((offset, self._spool.write(batch.serialize())))
        return batch

    def _replay(self) -> Iterator[pa.RecordBatch]:
        for offset, size in list(self._spooled):
            self._spool.seek(offset)
            yield pa.ipc.read_record_batch(pa.py_buffer(self._spool.read(size)), self.schema)

    def sha256(self) -> str:
        return self._digest.hexdigest()

    def place(self, row: int) -> str:
        return Part.place(self, row)

    def _place_of_ragged(self, row: Any) -> str:
        return self.place(row.number - self.dialect.header_line - 1)
