"""The one place where an output's format is chosen."""

import os
from pathlib import PurePosixPath

from fairpost.addresses import without_secrets
from fairpost.errors import FairpostError
from fairpost.tables.read.arrow import ArrowPart
from fairpost.tables.read.csv import CsvPart
from fairpost.tables.read.locate import STANDARD_INPUT
from fairpost.tables.read.parts import FilePart, Part
from fairpost.tables.read.text import TextPart
from fairpost.tables.roles import Roles
from fairpost.tables.source import Source
from fairpost.tables.write.arrow import Arrow
from fairpost.tables.write.csv_append import csv_format
from fairpost.tables.write.disk import STDIN, identity
from fairpost.tables.write.format import Format
from fairpost.tables.write.layout import Layout
from fairpost.tables.write.parquet import parquet_format
from fairpost.tables.write.staging import is_stream
from fairpost.tables.write.typed import with_types

_CODECS = {".gz": "gzip", ".zst": "zstd"}
_SYNONYMS = {".pq": ".parquet", ".parq": ".parquet", ".ndjson": ".jsonl", ".ipc": ".arrow"}
_TEXT, _BINARY = (".csv", ".tsv", ".jsonl"), (".parquet", ".arrow", ".feather", ".arrows")


def choose_format(name: str, layout: Layout, source: Source, roles: Roles | None = None) -> Format:
    """One file of all the parts goes by its extension or, over the input, by that one's format."""
    part = source.parts[0]
    in_place = _is_the_input(name, source)
    if in_place:
        extension, codec = part.extension, _compression_in_place(part)
    else:
        extension, codec = _named_extension(name, part)
    appends = extension == ".jsonl" and all(each.extension == extension for each in source.parts)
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


def _named_extension(name: str, part: Part) -> tuple[str, str | None]:
    """The extension and the compression that an output's name asks for. `part` is of the input."""
    path = PurePosixPath(without_secrets(name).lower())
    codec = _CODECS.get(path.suffix)
    extension = (path.with_suffix("") if codec else path).suffix
    extension = _SYNONYMS.get(extension, extension)
    if extension in _TEXT or (extension in _BINARY and not codec):
        return extension, codec
    if is_stream(name):
        own = part.extension
        to_terminal = name in ("-", "/dev/stdout") and os.isatty(1)
        return own if own == ".jsonl" or (own == ".arrows" and not to_terminal) else ".csv", codec
    if not path.suffix:
        return ".csv", None
    raise FairpostError(
        f"cannot write {without_secrets(name)}: its extension names no format of rows. Use "
        ".parquet, .arrow, .csv, .tsv or .jsonl, the last three also with .gz or .zst."
    )


def _is_the_input(name: str, source: Source) -> bool:
    part, target = source.parts[0], identity(name)
    if not (target and isinstance(part, FilePart)):
        return False
    return target == identity(STDIN if source.name == STANDARD_INPUT else part.path)


def _compression_in_place(part: Part) -> str | None:
    if isinstance(part, TextPart):
        titled = isinstance(part, CsvPart) and part.dialect.has_title
        if not titled and part.encoding == "utf-8" and part.compression in (None, "gzip", "zstd"):
            return part.compression
    elif not (isinstance(part, ArrowPart) and part.compression):
        return None
    raise FairpostError(
        f"writing over {part.name} would lose its title, encoding or compression. "
        "Name another output."
    )
