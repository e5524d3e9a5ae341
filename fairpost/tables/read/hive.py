"""Hive partitions: columns that stand in a file's path, as in `sex=Female/part-0.parquet`."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from urllib.parse import unquote

_NULL = "__HIVE_DEFAULT_PARTITION__"
# Those of Hive's FileUtils.escapePathName. Hive and Spark read each %XX as one character, not as a
# byte of UTF-8, so nothing beyond ASCII may be escaped.
_ESCAPES = {code: f"%{code:02X}" for code in (*range(32), *b"\"#%'*/:=?\\\x7f{[]^")}


def partition_of(relative: str) -> dict[str, str]:
    """The columns in a file's path below its folder. A null is an empty value."""
    steps = (step.split("=", 1) for step in PurePosixPath(relative).parts[:-1] if "=" in step)
    return {unquote(column): "" if value == _NULL else unquote(value) for column, value in steps}


def steps_of(partition: Mapping[str, str]) -> list[str]:
    return [
        f"{column.translate(_ESCAPES)}={value.translate(_ESCAPES) or _NULL}"
        for column, value in partition.items()
    ]


def above_partitions(file: str) -> str:
    """The folder that the file is a part of: the nearest above it that is not a partition."""
    return str(next(folder for folder in PurePosixPath(file).parents if "=" not in folder.name))
