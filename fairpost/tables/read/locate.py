"""From what the user named (a file, folder, glob, address, pipe or table) to its parts."""

import glob
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import fs

from fairpost.errors import FairpostError
from fairpost.tables.read.csv import CsvPart, Rewound, StreamPart
from fairpost.tables.read.frames import as_table
from fairpost.tables.read.hive import partition_of
from fairpost.tables.read.parquet import ParquetPart
from fairpost.tables.read.parts import Part, TablePart
from fairpost.tables.read.soundness import refuse_incomplete, refuse_tables

STANDARD_INPUT = "standard input"
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bz2"}


def is_address(name: str) -> bool:
    return name.startswith(("s3://", "gs://"))


def filesystem_of(name: str) -> tuple[Any, str]:
    if not is_address(name):
        return fs.LocalFileSystem(), os.path.abspath(name)
    try:
        filesystem, path = fs.FileSystem.from_uri(name)
    except (pa.ArrowException, OSError) as error:
        raise FairpostError(f"{without_secrets(name)}: cannot reach it ({error}).") from error
    return filesystem, path.rstrip("/")


def without_secrets(name: str) -> str:
    """An address without the credentials and settings that it may hold."""
    if not is_address(name):
        return name
    return name[:5] + name[5:].partition("?")[0].rpartition("@")[2]


def find_parts(data: Any, encoding: str) -> tuple[str, list[Part]]:
    """A name for messages, and the parts in order."""
    if not isinstance(data, str | os.PathLike):
        return "the table", [TablePart("the table", as_table(data))]
    typed = os.fspath(data)
    if typed == "-":
        if sys.stdin.isatty():
            raise FairpostError("standard input is a terminal. Pipe rows in, or name a file.")
        return STANDARD_INPUT, [_stream(STANDARD_INPUT, sys.stdin.buffer, encoding)]
    name = without_secrets(typed)
    filesystem, path = filesystem_of(typed)
    kind = filesystem.get_file_info(path).type
    if kind == fs.FileType.File:
        refuse_tables(filesystem, [path], [], name)
        return name, [_file(name, filesystem, path, {}, encoding)]
    if kind == fs.FileType.Unknown:
        return name, [_stream(name, open(typed, "rb"), encoding)]
    if kind == fs.FileType.Directory:
        root, tops = path, [path]
    else:
        fixed = os.path.dirname(path[: min(path.find(c) % (len(path) + 1) for c in "*?[")])
        root, tops = fixed, [] if is_address(typed) else sorted(glob.glob(path, recursive=True))
    parts = [
        _file(
            file if is_address(typed) else os.path.relpath(file),
            filesystem,
            file,
            partition_of(os.path.relpath(file, root)),
            encoding,
        )
        for file in _data_files(filesystem, root, tops, name)
    ]
    if not parts:
        problem = "holds no data files" if tops else "does not exist"
        raise FairpostError(f"{name} {problem}. Name a Parquet or CSV file, a folder or a glob.")
    return name, parts


def _data_files(filesystem: Any, root: str, tops: list[str], name: str) -> list[str]:
    found = filesystem.get_file_info(tops)
    for folder in [info.path for info in found if info.type == fs.FileType.Directory]:
        found += filesystem.get_file_info(fs.FileSelector(folder, recursive=True))
    refuse_tables(filesystem, tops, found, name)
    files = sorted(
        {
            info.path
            for info in found
            if info.is_file
            and (info.size or info.extension == "parquet")
            and not _is_hidden(os.path.relpath(info.path, root))
        }
    )
    if tops:
        refuse_incomplete(filesystem, root, files, name)
    return files


def _is_hidden(relative: str) -> bool:
    return any(step[0] in "._" and "=" not in step for step in PurePosixPath(relative).parts)


def _file(name: str, filesystem: Any, path: str, partition: dict[str, str], encoding: str) -> Part:
    with filesystem.open_input_file(path) as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return ParquetPart(name, filesystem, path, partition=partition)
    return CsvPart(name, filesystem, path, encoding, _compression(name, magic), partition=partition)


def _stream(name: str, stream: Any, encoding: str) -> Part:
    magic = stream.read(4)
    if magic != b"PAR1":
        compression = _compression(name, magic)
        return StreamPart(name, None, "", encoding, compression, Rewound(magic, stream))
    # Parquet keeps its index at the end, so all of it must arrive first.
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(Rewound(magic, stream), spool)
    spool.flush()
    # The file has no name, so not even a kill leaves the rows behind.
    part = ParquetPart(name, fs.LocalFileSystem(), f"/dev/fd/{spool.fileno()}")
    weakref.finalize(part, spool.close)
    return part


def _compression(name: str, magic: bytes) -> str | None:
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise FairpostError(f"{name} is a workbook or a zip file. Save the rows as CSV or Parquet.")
    return next((codec for start, codec in _COMPRESSIONS.items() if magic.startswith(start)), None)
