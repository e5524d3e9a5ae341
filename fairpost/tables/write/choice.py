"""The one place where an output's format is chosen."""

from __future__ import annotations

import pyarrow as pa

from fairpost.errors import FairpostError
from fairpost.tables.read.csv import CsvPart
from fairpost.tables.read.locate import STANDARD_INPUT, without_secrets
from fairpost.tables.read.parts import FilePart
from fairpost.tables.source import Source
from fairpost.tables.write.csv_append import csv_format
from fairpost.tables.write.disk import STDIN, identity
from fairpost.tables.write.format import Format
from fairpost.tables.write.layout import Layout
from fairpost.tables.write.parquet import parquet_format

_CODECS = {".gz": "gzip", ".zst": "zstd"}


def choose_format(name: str, layout: Layout, source: Source) -> Format:
    """For one file of all the parts: by its extension or, in place of the input, as that is."""
    part = source.parts[0]
    in_place = _is_the_input(name, source)
    if layout.keep is None:
        source.agreement.require_same_columns()
    schema = layout.schema(part.schema if layout.by_part else source.schema)
    name = without_secrets(name).lower()
    if in_place and isinstance(part, CsvPart):
        return _csv_in_place(layout, schema, part)
    if in_place or name.endswith((".parquet", ".pq", ".parq")):
        return parquet_format(layout, schema, source.parts)
    if name.endswith((".xlsx", ".xls", ".json", ".feather", ".arrow", ".zip", ".bz2", ".xz")):
        raise FairpostError(f"cannot write {name}. Rows go to .parquet, .csv or .tsv files.")
    codec = next((codec for end, codec in _CODECS.items() if name.endswith(end)), None)
    tabs = name.removesuffix(".gz").removesuffix(".zst").endswith(".tsv")
    return csv_format(layout, schema, source.parts, "\t" if tabs else ",", codec)


def _is_the_input(name: str, source: Source) -> bool:
    part, target = source.parts[0], identity(name)
    if not (target and isinstance(part, FilePart)):
        return False
    return target == identity(STDIN if source.name == STANDARD_INPUT else part.path)


def _csv_in_place(layout: Layout, schema: pa.Schema, part: CsvPart) -> Format:
    if part.dialect.has_title or part.encoding != "utf-8" or part.compression == "bz2":
        raise FairpostError(
            f"writing over {part.name} would lose its title, encoding or compression. "
            "Name another output."
        )
    return csv_format(
        layout, schema, [part], part.dialect.separator, part.compression, in_place=True
    )
