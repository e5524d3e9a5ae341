"""CSV files and streams. Every cell is read as text, so nothing depends on a guessed type."""

import codecs
import hashlib
import io
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.tables.arrays import Ints
from fairpost.tables.read.dialect import MAX_LINE_BYTES, Dialect, sniff
from fairpost.tables.read.parts import Part
from fairpost.tables.read.records import Records, split
from fairpost.tables.read.swallowing import suspects, swallowing_cell
from fairpost.tables.read.text import BROKEN_STREAM, TYPED, TextPart

# Takes the place of TYPED where quotes are escaped with a backslash.
TYPED_WITH_BACKSLASHES = "\0typed with backslashes"
BLOCK_BYTES = 1 << 21


@frozen
class _CsvBlock:
    records: Records
    rows: Ints  # the records that are not blank
    first_line: int
    backslashes: bool


@dataclass
class CsvPart(TextPart):
    def _chunks(self, last: bool) -> Iterator[bytes]:
        """The text in UTF-8. The first chunk is long enough to hold any header."""
        with self._as_utf8() as text:
            yield text.read(MAX_LINE_BYTES)
            yield from iter(lambda: text.read(BLOCK_BYTES), b"")

    @cached_property
    def dialect(self) -> Dialect:
        with self.faults():
            opening = next(self._chunks(last=False))
            text = codecs.getincrementaldecoder("utf-8")().decode(opening)
            if "\0" in text[:1000].lstrip().partition("\n")[0]:
                raise UnicodeError
        if len(opening) == MAX_LINE_BYTES and not re.search("[\r\n]", text):
            raise self._too_long(1)
        dialect = sniff(text, self.name)
        self._refuse_swallowing(dialect.header, dialect.separator, dialect.above.count("\n") + 1)
        return dialect

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.dialect.header])

    @property
    def decimal_commas(self) -> bool:
        return self.dialect.decimal_commas

    def read(self, columns: Collection[str] | None, last: bool) -> Iterator[pa.RecordBatch]:
        chosen = self.chosen(columns)
        names = [self.dialect.header[index] for index in chosen]
        for block in self._blocks(last):
            arrays = [block.records.column(block.rows, index) for index in chosen]
            if columns is None or TYPED not in columns:
                yield pa.record_batch(arrays, names)
            else:
                typed = TYPED_WITH_BACKSLASHES if block.backslashes else TYPED
                yield pa.record_batch([*arrays, block.records.text(block.rows)], [*names, typed])

    def place(self, row: int) -> str:
        for block in self._blocks(last=False):
            if row < len(block.rows):
                break
            row -= len(block.rows)
        return self._line(block.first_line + block.records.lines_before(int(block.rows[row])))

    def _blocks(self, last: bool) -> Iterator[_CsvBlock]:
        """Runs of whole, checked records, of about BLOCK_BYTES each."""
        dialect, backslashes = self.dialect, None
        rest, line = b"", dialect.header_line + 1
        with self.faults():
            chunks = self._chunks(last)
            opening = next(chunks)[dialect.rows_offset :]
            for chunk in chain([opening], chunks, [None]):
                if len(rest) > MAX_LINE_BYTES:
                    raise self._too_long(line)
                if chunk is None:
                    ended = not rest or rest.endswith(b"\r")
                    text = whole = rest if ended else rest + dialect.line_break.encode()
                else:
                    text = rest + chunk
                    whole = text.removesuffix(b"\r")  # Its LF may be in the next chunk.
                records, backslashes = self._split(whole, backslashes)
                rest = text[records.bounds[-1] :]
                if not text.isascii():
                    text[: records.bounds[-1]].decode()
                if len(rows := self._rows(records, line)):
                    yield _CsvBlock(records, rows, line, bool(backslashes))
                line += records.lines_before(len(records))
        if rest:
            raise FairpostError(
                f"{self._line(line)}: a quote in {quote(rest[:200].decode(errors='ignore'), 40)} "
                "never closes. Close or remove it."
            )

    def _split(self, text: bytes, backslashes: bool | None) -> tuple[Records, bool | None]:
        """Whether a backslash escapes a quote is settled by the first block that shows it."""
        separator, width = self.dialect.separator, len(self.dialect.header)
        records = split(text, separator, backslashes=bool(backslashes))
        if backslashes is None and b"\\" in text and b'\\"' in text:
            escaped = split(text, separator, backslashes=True)
            if gain := escaped.well_formed(width) - records.well_formed(width):
                return (escaped, True) if gain > 0 else (records, False)
        return records, backslashes

    def _rows(self, records: Records, first_line: int) -> Ints:
        width = len(self.dialect.header)
        blank = records.blank()
        if width == 1:
            # Here "" is how a row with an empty cell is written.
            blank &= (records.widths > 1) | np.isin(
                records.data[records.bounds[:-1]], list(b"\r\n")
            )
        ragged = np.flatnonzero((records.widths != width) & ~blank)[:1].tolist()
        for record in suspects(records, width).tolist():
            if not ragged or record < ragged[0]:
                line = first_line + records.lines_before(record)
                self._refuse_swallowing(records.cells(record), records.separator, line)
        if ragged:
            raise self._ragged(records, ragged[0], first_line + records.lines_before(ragged[0]))
        return np.flatnonzero(~blank)

    def _refuse_swallowing(self, cells: Sequence[str], separator: str, line: int) -> None:
        if cell := swallowing_cell(cells, separator):
            last = line + len(re.findall("\r\n|[\r\n]", "-".join(cells)))
            raise FairpostError(
                f"{self._line(line)}: the quote before {quote(cell, 40)} closes only on line "
                f"{last}, and the lines between look like rows. Close or remove it or, if they "
                "are one cell, use Parquet."
            )

    def _ragged(self, records: Records, record: int, line: int) -> FairpostError:
        text = records.text(np.array([record]))[0].as_py().rstrip("\r\n")
        if BROKEN_STREAM in text:
            return self._broken()
        return FairpostError(
            f"{self._line(line)}: {quote(text)} has {records.widths[record]} cells and the header "
            f"has {len(self.dialect.header)}. Fix the row, or export the file again if it is cut "
            "short."
        )

    def _too_long(self, line: int) -> FairpostError:
        return FairpostError(
            f"{self._line(line)}: the row is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. "
            "Look for a quote that never closes, or use Parquet."
        )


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
    """CSV from a pipe. The text is spooled to a temporary file, except on the last pass."""

    stream: Any

    def __post_init__(self) -> None:
        self._digest = self.stream.digest = hashlib.sha256()
        unpacked = pa.input_stream(pa.PythonFile(self.stream, "r"), self.compression)
        self._text = pa.transcoding_input_stream(unpacked, self.encoding, "utf-8")
        self._spool: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115

    @cached_property
    def _opening(self) -> bytes:
        return self._text.read(MAX_LINE_BYTES)

    def _chunks(self, last: bool) -> Iterator[bytes]:
        yield self._opening
        offset = 0
        while chunk := os.pread(self._spool.fileno(), BLOCK_BYTES, offset):
            offset += len(chunk)
            yield chunk
        while chunk := self._text.read(BLOCK_BYTES):
            if not last:
                self._spool.write(chunk)
                self._spool.flush()
            yield chunk

    def sha256(self) -> str:
        return self._digest.hexdigest()

    def place(self, row: int) -> str:
        return Part.place(self, row)
