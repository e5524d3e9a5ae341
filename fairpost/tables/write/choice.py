"""The one place where an output's format is chosen."""

from __future__ import annotations

from fairpost.errors import FairpostError
from fairpost.tables.read.arrow import ArrowPart
from fairpost.tables.read.csv import CsvPart
from fairpost.tables.read.json_lines import JsonLinesPart
from fairpost.tables.read.locate import STANDARD_INPUT
from fairpost.tables.read.parts import FilePart, Part
from fairpost.tables.roles import Roles
from fairpost.tables.source import Source
from fairpost.tables.write.arrow import Arrow
from fairpost.tables.write.csv_append import csv_format
from fairpost.tables.write.disk import STDIN, identity
from fairpost.tables.write.extensions import named_extension, own_extension
from fairpost.tables.write.format import Format
from fairpost.tables.write.layout import Layout
from fairpost.tables.write.parquet import parquet_format
from fairpost.tables.write.typed import with_types


def choose_format(name: str, layout: Layout, source: Source, roles: Roles | None = None) -> Format:
    """For one file of all the parts: by its extension or, in place of the input, as that is."""
    part = source.parts[0]
    in_place = _is_the_input(name, source)
    if in_place:
        extension, codec = own_extension(part), _compression_in_place(part)
    else:
        extension, codec = named_extension(name, part)
    appends = extension == ".jsonl" and all(isinstance(p, JsonLinesPart) for p in source.parts)
    if layout.keep is None and not appends:
        source.agreement.require_same_columns()
    if extension not in (".csv", ".tsv"):
        layout = with_types(layout, source, roles)
    schema = layout.schema(part.schema if layout.by_part else source.schema)
    if extension == ".parquet":
        return parquet_format(layout, schema, source.parts)
    if extension == ".jsonl":
        from fairpost.tables.write.json_lines import JsonLines

        return JsonLines(layout, schema, codec, appends)
    if extension in (".csv", ".tsv"):
        separator = "\t" if extension == ".tsv" else ","
        if in_place and isinstance(part, CsvPart):
            separator = part.dialect.separator
        return csv_format(layout, schema, source.parts, separator, codec, in_place=in_place)
    return Arrow(layout, schema, extension == ".arrows", "lz4" if extension == ".feather" else None)


def _is_the_input(name: str, source: Source) -> bool:
    part, target = source.parts[0], identity(name)
    if not (target and isinstance(part, FilePart)):
        return False
    return target == identity(STDIN if source.name == STANDARD_INPUT else part.path)


def _compression_in_place(part: Part) -> str | None:
    if isinstance(part, CsvPart | JsonLinesPart):
        titled = isinstance(part, CsvPart) and part.dialect.has_title
        if not titled and part.encoding == "utf-8" and part.compression in (None, "gzip", "zstd"):
            return part.compression
    elif not (isinstance(part, ArrowPart) and part.compression):
        return None
    raise FairpostError(
        f"writing over {part.name} would lose its title, encoding or compression. "
        "Name another output."
    )
