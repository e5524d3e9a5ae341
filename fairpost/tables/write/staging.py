"""Output files that appear together and whole, or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, Any

from pyarrow import fs

from fairpost.errors import FairpostError
from fairpost.tables.read.locate import INCOMPLETE, filesystem_of, is_address, without_secrets

_STAGING = "_fairpost-staging-"
_OURS = "_FAIRPOST"


def is_stream(name: str) -> bool:
    """Standard output, a pipe or a device: something that cannot be renamed into place."""
    special = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))
    return name == "-" or special or name.startswith(("/dev/std", "/dev/fd/"))


def is_folder(name: str) -> bool:
    return without_secrets(name).endswith(("/", os.sep)) or os.path.isdir(name)


def open_stream(name: str) -> IO[bytes]:
    if name in ("-", "/dev/stdout"):
        return open(sys.stdout.fileno(), "wb", closefd=False)
    return open(name, "ab")


class Staging(ExitStack):
    """Writes under temporary names until `commit`. Leaving the block removes what is left."""

    def __init__(self) -> None:
        super().__init__()
        self._files: list[IO[bytes]] = []
        self._moves: list[Callable[[], object]] = []

    def file(self, name: str) -> IO[bytes]:
        try:
            file = self._copied(name) if is_stream(name) or is_address(name) else self._moved(name)
        except OSError as error:
            raise _unwritable(name, error) from error
        self._files.append(file)
        return file

    def _moved(self, name: str) -> IO[bytes]:
        target = os.path.realpath(name)
        if is_folder(name):
            raise IsADirectoryError(0, "it is a folder")
        folder, base = os.path.split(target)
        temporary = os.path.join(folder, f".{base[:100]}.{secrets.token_hex(4)}.tmp")
        file = open(temporary, "xb")  # noqa: SIM115
        self.callback(_quietly, os.remove, temporary)
        self.callback(_quietly, file.close)
        if os.path.exists(target):
            shutil.copymode(target, temporary)

        def move() -> None:
            file.close()
            os.replace(temporary, target)

        self._moves.append(move)
        return file

    def _copied(self, name: str) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        self.callback(_quietly, file.close)
        filesystem, path = filesystem_of(name)
        if is_address(name) and not _exists(filesystem, path.partition("/")[0]):
            raise FileNotFoundError(0, "there is no such bucket")

        def copy() -> None:
            file.seek(0)
            target = filesystem.open_output_stream(path, None) if is_address(name) else None
            with suppress(BrokenPipeError), target or open_stream(name) as stream:
                shutil.copyfileobj(file, stream, 1 << 20)

        # Copies can fail in more ways than renames, so they go first.
        self._moves.insert(0, copy)
        return file

    def folder(self, name: str) -> tuple[Any, str]:
        """A file system, and the path under which to write the folder's parts."""
        filesystem, root = filesystem_of(name)
        stage = f"{root}/{_STAGING}{secrets.token_hex(4)}"
        try:
            held = {info.base_name for info in _listing(filesystem, root)}
            if _OURS not in held and any(not entry.startswith(_STAGING) for entry in held):
                raise FairpostError(
                    f"{without_secrets(name)} holds files that fairpost did not write. "
                    "Name a new or empty folder."
                )
            filesystem.create_dir(stage)
        except OSError as error:
            raise _unwritable(name, error) from error
        self.callback(_quietly, filesystem.delete_dir, stage)
        self._moves.insert(0, lambda: _replace_parts(filesystem, root, stage))
        return filesystem, stage

    def flush(self) -> None:
        """A full disk shows here, before any earlier file is replaced."""
        for file in self._files:
            file.flush()

    def commit(self) -> None:
        self.flush()
        for move in self._moves:
            move()


def _replace_parts(filesystem: Any, root: str, stage: str) -> None:
    """Every old part goes before a new one comes, and readers refuse the folder meanwhile."""
    for marker in (_OURS, INCOMPLETE):
        filesystem.open_output_stream(f"{root}/{marker}").close()
    _quietly(filesystem.delete_file, f"{root}/_SUCCESS")
    for info in _listing(filesystem, root, recursive=True):
        if info.is_file and info.base_name.startswith("part-") and _STAGING not in info.path:
            filesystem.delete_file(info.path)
    for info in _listing(filesystem, stage, recursive=True):
        if info.is_file and info.base_name.startswith("part-"):
            target = root + info.path.removeprefix(stage)
            filesystem.create_dir(target.rpartition("/")[0])
            filesystem.move(info.path, target)
    for info in _listing(filesystem, root):
        if info.base_name.startswith(_STAGING):
            filesystem.delete_dir(info.path)
    filesystem.delete_file(f"{root}/{INCOMPLETE}")
    filesystem.open_output_stream(f"{root}/_SUCCESS").close()


def _listing(filesystem: Any, folder: str, *, recursive: bool = False) -> list[Any]:
    return filesystem.get_file_info(fs.FileSelector(folder, True, recursive))


def _exists(filesystem: Any, path: str) -> bool:
    return filesystem.get_file_info(path).type != fs.FileType.NotFound


def _quietly(action: Callable[..., object], *arguments: object) -> None:
    with suppress(OSError):
        action(*arguments)


def _unwritable(name: str, error: OSError) -> FairpostError:
    return FairpostError(
        f"cannot write {without_secrets(name)}: {error.strerror or error}. Name another path."
    )
