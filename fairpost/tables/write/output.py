"""Where the decided rows go: one file or stream, or memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import IO, Any

import pyarrow as pa

from fairpost.tables.batch import Batch
from fairpost.tables.source import Source, schema_of
from fairpost.tables.write.casting import conform
from fairpost.tables.write.format import Format, Write
from fairpost.tables.write.layout import Layout


@dataclass
class Output(ABC):
    layout: Layout

    @property
    def by_part(self) -> bool:
        return self.layout.by_part

    @property
    def decoded(self) -> frozenset[str] | None:
        """The canonical names of the input columns that `encode` needs in a batch (None: all)."""
        return self.layout.keep

    @abstractmethod
    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any:
        """The batch as `writer` takes it. Runs on any thread."""

    @abstractmethod
    def writer(self, part: str) -> AbstractContextManager[Write]: ...

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Around one pass. Another pass replaces what this one wrote."""
        yield


@dataclass
class FileOutput(Output):
    format: Format
    file: IO[bytes]
    staged: bool

    @property
    def decoded(self) -> frozenset[str] | None:
        return self.format.decoded

    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any:
        return self.format.encode(batch, added)

    @contextmanager
    def opened(self) -> Iterator[None]:
        if self.staged:
            self.file.seek(0)
            self.file.truncate()
        with self.format.writer(self.file) as self._write:
            yield
        self.file.flush()

    def writer(self, part: str) -> AbstractContextManager[Write]:
        return nullcontext(self._write)


@dataclass
class MemoryOutput(Output):
    schema: pa.Schema
    batches: list[pa.RecordBatch] = field(default_factory=list)

    @classmethod
    def like(cls, layout: Layout, source: Source) -> MemoryOutput:
        return cls(layout, layout.schema(schema_of(source.parts[0])))

    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any:
        return conform(self.layout.columns(batch, added, self.schema), self.schema)

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.batches.clear()
        yield

    def writer(self, part: str) -> AbstractContextManager[Write]:
        return nullcontext(self.batches.append)

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches, self.schema)
