"""A folder with one written part for each part of the input."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote as escape

import pyarrow as pa

from fairpost.tables.batch import Batch
from fairpost.tables.read.locate import HIVE_NULL
from fairpost.tables.read.parquet import ParquetPart
from fairpost.tables.source import Source
from fairpost.tables.write.choice import choose_format
from fairpost.tables.write.format import Format, Write
from fairpost.tables.write.layout import Layout
from fairpost.tables.write.output import Output


@dataclass
class FolderOutput(Output):
    filesystem: Any
    parts: dict[str, tuple[str, Format]]  # by input part: its path and format

    @classmethod
    def under(cls, layout: Layout, source: Source, filesystem: Any, root: str) -> FolderOutput:
        layout, parts = replace(layout, by_part=True), {}
        for index, part in enumerate(source.parts):
            steps = [
                f"{escape(column, ' ')}={escape(value, ' ') or HIVE_NULL}"
                for column, value in part.partition.items()
            ]
            name = f"part-{index:05}.{'parquet' if isinstance(part, ParquetPart) else 'csv'}"
            parts[part.name] = (
                "/".join([root, *steps, name]),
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
        folder = path.rpartition("/")[0]
        # A name of its own, in case a worker that was given up for dead is still writing.
        temporary = f"{folder}/.{secrets.token_hex(8)}.tmp"
        self.filesystem.create_dir(folder)
        with ExitStack() as stack:
            file = stack.enter_context(self.filesystem.open_output_stream(temporary))
            yield stack.enter_context(format.writer(file))
        self.filesystem.move(temporary, path)
