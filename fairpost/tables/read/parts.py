"""One file, or one table in memory, as a run of Arrow batches."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa

from fairpost.errors import FairpostError, printable
from fairpost.names import canonical

BATCH_ROWS, BATCH_BYTES = 1 << 17, 1 << 24
FEW_BYTES = 1 << 17  # rows that take longer to hand to another thread than to work on


@dataclass
class Part(ABC):
    name: str
    partition: dict[str, str] = field(default_factory=dict, kw_only=True)  # from a Hive path

    @property
    @abstractmethod
    def schema(self) -> pa.Schema: ...

    @abstractmethod
    def read(self, columns: Collection[str] | None, last: bool) -> Iterator[pa.RecordBatch]:
        """At least the columns with these canonical names (None: all). `last`: no pass follows."""

    @abstractmethod
    def sha256(self) -> str: ...

    @property
    def extension(self) -> str:
        """The extension under which its rows are written in their own format."""
        return ".csv"

    @property
    def decimal_commas(self) -> bool:
        return False

    @property
    def in_nanoseconds(self) -> Collection[str]:
        """The canonical names of timestamps that are stored so, but may be read in microseconds."""
        return ()

    def place(self, row: int) -> str:
        return f"{self.name}, row {row + 1}"

    def chosen(self, columns: Collection[str] | None) -> list[int]:
        return [
            i for i, x in enumerate(self.schema.names) if columns is None or canonical(x) in columns
        ]


@dataclass
class TablePart(Part):
    table: pa.Table

    @property
    def schema(self) -> pa.Schema:
        return self.table.schema

    def read(self, columns: Collection[str] | None, last: bool) -> Iterator[pa.RecordBatch]:
        yield from self.table.select(self.chosen(columns)).to_batches(BATCH_ROWS)

    def sha256(self) -> str:
        digest = hashlib.sha256(self.schema.serialize())
        for batch in self.read(None, last=True):
            digest.update(batch.serialize())
        return digest.hexdigest()


@dataclass
class FilePart(Part, ABC):
    filesystem: Any
    path: str
    _as: ClassVar[str] = ""  # what it is read as, for messages

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise self.damaged(printable(str(error).strip())) from error

    def damaged(self, cause: str) -> FairpostError:
        return FairpostError(
            f"{self.name}: cannot read it{self._as} ({cause}). "
            "If it is truncated or damaged, copy or export it again."
        )

    def sha256(self) -> str:
        with self.filesystem.open_input_file(self.path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
