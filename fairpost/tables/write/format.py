"""What every written format does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import pyarrow as pa

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.tables.batch import Batch
from fairpost.tables.write.casting import without_repeats
from fairpost.tables.write.layout import Layout

Write = Callable[[Any], object]


class Format(ABC):
    """How the rows of one output file are written. It must be picklable."""

    @property
    @abstractmethod
    def decoded(self) -> frozenset[str] | None:
        """The canonical names of the input columns that `encode` needs in a batch (None: all)."""

    @abstractmethod
    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any:
        """The batch as `writer` takes it. Runs on any thread.

        `added` has no cells for skipped rows; `with_skipped_rows` puts those in.
        """

    @abstractmethod
    def writer(self, file: Any) -> AbstractContextManager[Write]:
        """Takes the encoded batches in order: at least one, perhaps empty, of every part."""


@frozen
class EncodedFormat(Format):
    """A format that copies nothing, but encodes every column from its values."""

    layout: Layout
    schema: pa.Schema  # of the output

    @cached_property
    def written(self) -> pa.Schema:
        """The schema as a format with named columns holds it."""
        return without_repeats(self.schema)

    @property
    def decoded(self) -> frozenset[str] | None:
        return self.layout.keep

    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any:
        columns = self.layout.columns(batch, added, self.schema)
        try:
            return self.encode_columns(columns)
        except FairpostError as error:
            raise FairpostError(f"{batch.part.name}: {error}") from error

    @abstractmethod
    def encode_columns(self, columns: Sequence[pa.Array]) -> Any: ...
