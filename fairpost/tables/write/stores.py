"""Writing one file whole or not at all, on a local disk or in an object store."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyarrow import fs

from fairpost.signals import uninterrupted
from fairpost.tables.write.disk import Replacement

_CHUNK_BYTES = 1 << 20
_CHUNKS_IN_FLIGHT = 80


def is_local(filesystem: Any) -> bool:
    return isinstance(filesystem, fs.LocalFileSystem)


@contextmanager
def whole_file(filesystem: Any, path: str, *, lasting: bool = True) -> Iterator[Any]:
    """A file to write, which appears at `path` only if the block ends without an exception."""
    if not is_local(filesystem):
        with _upload(filesystem, path) as stream:
            yield stream
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    replacement = Replacement(path)
    try:
        yield replacement.file
        replacement.settle()
        replacement.move_in(lasting=lasting)
    finally:
        replacement.discard()


@contextmanager
def _upload(filesystem: Any, path: str) -> Iterator[Any]:
    stream = None
    try:
        with uninterrupted():
            stream = filesystem.open_output_stream(path, compression=None)
        yield stream
    except BaseException:
        # Arrow completes an upload when its stream is closed or collected, and Python cannot abort
        # one (apache/arrow 40502). So the stream gets a reference that is never given up.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(stream))
        raise
    stream.close()


def upload(file: Any, filesystem: Any, path: str) -> None:
    with whole_file(filesystem, path) as stream:
        for count, chunk in enumerate(iter(lambda: file.read(_CHUNK_BYTES), b""), 1):
            stream.write(chunk)
            if count % _CHUNKS_IN_FLIGHT == 0:
                # Arrow would queue in memory all that the network has not taken yet.
                stream.flush()


def move(filesystem: Any, source: str, target: str) -> None:
    try:
        filesystem.move(source, target)
    except OSError:
        if is_local(filesystem):
            raise
        # Arrow moves an object by one copy, which S3 refuses over 5 GB.
        with filesystem.open_input_stream(source, compression=None) as file:
            upload(file, filesystem, target)
        filesystem.delete_file(source)


def write_text(filesystem: Any, path: str, text: str = "") -> None:
    with whole_file(filesystem, path) as file:
        file.write(text.encode())


def read_text(filesystem: Any, path: str) -> str:
    """A file that does not exist reads as empty."""
    try:
        with filesystem.open_input_stream(path) as file:
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
