"""Refusing files that are readable but are not the rows that the user means."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from pyarrow import fs

from fairpost.errors import FairpostError
from fairpost.tables.read.hive import above_partitions

INCOMPLETE = "_INCOMPLETE"
# The folder in which each kind of table says which of its files are current.
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata": "Iceberg"}
_ICEBERG_VERSIONS = (".metadata.json", ".metadata.json.gz")


def refuse_incomplete(filesystem: Any, root: str, files: Iterable[str], name: str) -> None:
    """Files of a folder in which a run is, or was when it stopped, replacing the parts."""
    folders = {root, *map(above_partitions, files)}
    if any(_exists(filesystem, f"{folder}/{INCOMPLETE}") for folder in folders):
        raise FairpostError(
            f"{name} is incomplete: the run that writes it has stopped or not yet ended. "
            "Wait for it, or run it again."
        )


def refuse_tables(filesystem: Any, tops: Sequence[str], below: Sequence[Any], name: str) -> None:
    """Paths in, at or above a Delta, Iceberg or Hudi table. `below` lists what they hold."""
    paths = set(tops)
    if isinstance(filesystem, fs.LocalFileSystem):
        paths |= {os.path.realpath(path) for path in (*tops, *(info.path for info in below))}
    logs = [info.path for info in below if info.base_name in _LOGS]
    for log in (*logs, *_logs_around(paths)):
        if _is_log(filesystem, log):
            table, _, base = log.rpartition("/")
            raise FairpostError(
                f"{name} has files of the {_LOGS[base]} table {table}, which keeps deleted and "
                "overwritten rows on disk. Read it as a table, with Spark for example, "
                "and export its rows to Parquet in another folder."
            )


def _logs_around(paths: Iterable[str]) -> list[str]:
    """Where the log would be of a table that holds one of the paths."""
    folders = {str(folder).rstrip("/") for path in paths for folder in PurePosixPath(path).parents}
    return [f"{folder}/{log}" for folder in sorted(folders - {"."}) for log in _LOGS]


def _is_log(filesystem: Any, path: str) -> bool:
    if not _exists(filesystem, path):
        return False
    if not path.endswith("/metadata"):
        return True
    with suppress(OSError):
        held = filesystem.get_file_info(fs.FileSelector(path))
        return any(info.path.endswith(_ICEBERG_VERSIONS) for info in held)
    return False


def _exists(filesystem: Any, path: str) -> bool:
    # Credentials may reach the data and nothing above it.
    with suppress(OSError):
        return filesystem.get_file_info(path).type != fs.FileType.NotFound
    return False
