"""From what the user named (a file, folder, glob, address, pipe or table) to its parts."""

import glob
import os
import sys
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import fs

from fairpost.addresses import is_address, without_secrets
from fairpost.errors import FairpostError
from fairpost.tables.read.detect import file_part, stream_part
from fairpost.tables.read.frames import as_table
from fairpost.tables.read.hive import partition_of
from fairpost.tables.read.parts import Part, TablePart
from fairpost.tables.read.soundness import refuse_incomplete, refuse_tables

STANDARD_INPUT = "standard input"


def filesystem_of(name: str) -> tuple[Any, str]:
    if not is_address(name):
        return fs.LocalFileSystem(), os.path.abspath(name)
    try:
        filesystem, path = fs.FileSystem.from_uri(name)
    except (pa.ArrowException, OSError) as error:
        raise FairpostError(f"{without_secrets(name)}: cannot reach it ({error}).") from error
    return filesystem, path.rstrip("/")


def find_parts(data: Any, encoding: str) -> tuple[str, list[Part]]:
    """A name for messages, and the parts in order."""
    if not isinstance(data, str | os.PathLike):
        return "the table", [TablePart("the table", as_table(data))]
    typed = os.fspath(data)
    if typed == "-":
        if sys.stdin.isatty():
            raise FairpostError("standard input is a terminal. Pipe rows in, or name a file.")
        return STANDARD_INPUT, [stream_part(STANDARD_INPUT, sys.stdin.buffer, encoding)]
    name = without_secrets(typed)
    filesystem, path = filesystem_of(typed)
    kind = filesystem.get_file_info(path).type
    if kind == fs.FileType.File:
        refuse_tables(filesystem, [path], [], name)
        return name, [file_part(name, filesystem, path, encoding)]
    if kind == fs.FileType.Unknown:
        return name, [stream_part(name, open(typed, "rb"), encoding)]
    if kind == fs.FileType.Directory:
        root, tops = path, [path]
    else:
        root = os.path.dirname(path[: min(path.find(c) % (len(path) + 1) for c in "*?[")])
        tops = [] if is_address(typed) else sorted(glob.glob(path, recursive=True))
    parts: list[Part] = []
    for file in _data_files(filesystem, root, tops, name):
        shown = file if is_address(typed) else os.path.relpath(file)
        parts.append(file_part(shown, filesystem, file, encoding))
        parts[-1].partition = partition_of(os.path.relpath(file, root))
    if not parts:
        problem = "holds no data files" if tops else "does not exist"
        raise FairpostError(f"{name} {problem}. Name a file, a folder or a glob.")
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
