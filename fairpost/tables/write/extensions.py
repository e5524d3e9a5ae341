"""The extension by which an output's format goes."""

import os
from pathlib import PurePosixPath

from fairpost.addresses import without_secrets
from fairpost.errors import FairpostError
from fairpost.tables.read.arrow import ArrowPart
from fairpost.tables.read.json_lines import JsonLinesPart
from fairpost.tables.read.parquet import ParquetPart
from fairpost.tables.read.parts import Part
from fairpost.tables.write.staging import is_stream

_CODECS = {".gz": "gzip", ".zst": "zstd"}
_SYNONYMS = {".pq": ".parquet", ".parq": ".parquet", ".ndjson": ".jsonl", ".ipc": ".arrow"}
_TEXT, _BINARY = (".csv", ".tsv", ".jsonl"), (".parquet", ".arrow", ".feather", ".arrows")


def own_extension(part: Part) -> str:
    """That of the part's own format."""
    if isinstance(part, ArrowPart):
        return ".arrows" if part.is_stream else ".arrow"
    if isinstance(part, JsonLinesPart):
        return ".jsonl"
    return ".parquet" if isinstance(part, ParquetPart) else ".csv"


def named_extension(name: str, part: Part) -> tuple[str, str | None]:
    """The extension and the compression that an output's name asks for. `part` is of the input."""
    path = PurePosixPath(without_secrets(name).lower())
    codec = _CODECS.get(path.suffix)
    extension = (path.with_suffix("") if codec else path).suffix
    extension = _SYNONYMS.get(extension, extension)
    if extension in _TEXT or (extension in _BINARY and not codec):
        return extension, codec
    if is_stream(name):
        own = own_extension(part)
        to_terminal = name in ("-", "/dev/stdout") and os.isatty(1)
        return own if own == ".jsonl" or (own == ".arrows" and not to_terminal) else ".csv", codec
    if not path.suffix:
        return ".csv", None
    raise FairpostError(
        f"cannot write {without_secrets(name)}: its extension names no format of rows. Use "
        ".parquet, .arrow, .csv, .tsv or .jsonl, the last three also with .gz or .zst."
    )
