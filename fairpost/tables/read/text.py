"""What CSV and JSON Lines share: an encoding, a compression, and rows that are lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fairpost.errors import FairpostError
from fairpost.tables.read.parts import FilePart

BROKEN_STREAM = "fairpost stopped on an error: these rows are incomplete"
TYPED = "\0typed"  # a column that a pass may ask for: each row as it was typed, with its line break


@dataclass
class TextPart(FilePart):
    encoding: str
    compression: str | None

    def _as_utf8(self) -> Any:
        stream = self.filesystem.open_input_stream(self.path, self.compression)
        return pa.transcoding_input_stream(stream, self.encoding, "utf-8")

    def _line(self, number: int) -> str:
        return f"{self.name}, line {number}"

    def _broken(self) -> FairpostError:
        return FairpostError(
            f"{self.name}: the command that wrote these rows failed. See its message."
        )

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            with super().faults():
                yield
        except UnicodeError as error:
            raise FairpostError(
                f"{self.name} is not {self.encoding} text. Name its encoding, such as "
                "--encoding utf-16 or --encoding windows-1252, or save it as UTF-8."
            ) from error
