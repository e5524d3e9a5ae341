"""A folder with one written part for each part of the input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from fairpost.tables.batch import Batch
from fairpost.tables.read.hive import steps_of
from fairpost.tables.source import Source
from fairpost.tables.write.choice import choose_format
from fairpost.tables.write.format import Format, Write
from fairpost.tables.write.layout import Layout
from fairpost.tables.write.output import Output
from fairpost.tables.write.stores import whole_file


@dataclass
class FolderOutput(Output):
    filesystem: Any
    parts: dict[str, tuple[str, Format]]  # by input part: its path and format

    @classmethod
    def under(cls, layout: Layout, source: Source, filesystem: Any, root: str) -> FolderOutput:
        layout.schema(source.schema)  # An added name must be free among the partitions too.
        layout, parts = replace(layout, by_part=True), {}
        for index, part in enumerate(source.parts):
            name = f"part-{index:05}{part.extension}"
            parts[part.name] = (
                "/".join([root, *steps_of(part.partition), name]),
                choose_format(f"{root}/{name}", layout, source.of_part(part)),
            )
        return cls(layout, filesystem, parts)

    @property
    def decoded(self) -> frozenset[str] | None:
        needs = [format.decoded for _, format in self.parts.values()]
        return None if None in needs else frozenset().union(*filter(None, needs))

    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any:
        return self.parts[batch.part.name][1].encode(batch, added)

    @contextmanager
    def writer(self, part: str) -> Iterator[Write]:
        path, format = self.parts[part]
        # Whole or not at all, as a worker that was given up for dead may still be writing it too.
        with whole_file(self.filesystem, path, lasting=False) as file, format.writer(file) as write:
            yield write
