"""Output files that appear together and whole, or not at all."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, Any

from pyarrow import fs

from fairpost.addresses import is_address, without_secrets
from fairpost.errors import FairpostError
from fairpost.signals import cleaning_up_first, uninterrupted
from fairpost.tables.read.locate import filesystem_of
from fairpost.tables.write.disk import Replacement
from fairpost.tables.write.folder_stage import FolderStage
from fairpost.tables.write.stores import upload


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
        self._copies: list[Callable[[], None]] = []
        self._folders: list[FolderStage] = []
        self._replacements: list[Replacement] = []
        self._changed = False

    def __enter__(self) -> Staging:
        self.enter_context(cleaning_up_first())
        self.push(self._note_changes)
        return self

    def _note_changes(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error and self._changed:
            error.add_note("Some outputs were already written.")

    def file(self, name: str) -> IO[bytes]:
        try:
            file = self._copied(name) if is_stream(name) or is_address(name) else self._moved(name)
        except OSError as error:
            raise _unwritable(name, error) from error
        self._files.append(file)
        return file

    def _moved(self, name: str) -> IO[bytes]:
        if is_folder(name):
            raise IsADirectoryError(0, "it is a folder")
        with uninterrupted():
            replacement = Replacement(name)
            self.callback(replacement.discard)
        self._replacements.append(replacement)
        return replacement.file

    def _copied(self, name: str) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        self.callback(_close, file)
        filesystem, path = filesystem_of(name)
        bucket = path.partition("/")[0]
        if is_address(name) and filesystem.get_file_info(bucket).type == fs.FileType.NotFound:
            raise FileNotFoundError(0, "there is no such bucket")

        def copy() -> None:
            file.seek(0)
            if is_address(name):
                upload(file, filesystem, path)
                return
            with suppress(BrokenPipeError), open_stream(name) as stream:
                shutil.copyfileobj(file, stream, 1 << 20)

        self._copies.insert(0, copy)
        return file

    def folder(self, name: str) -> tuple[Any, str]:
        """A file system, and the path under which to write the folder's parts."""
        stage = self.enter_context(FolderStage(name))
        try:
            stage.claim()
        except OSError as error:
            raise _unwritable(name, error) from error
        self._folders.append(stage)
        return stage.filesystem, stage.path

    def flush(self) -> None:
        """A full disk shows here, before any earlier file is replaced."""
        for file in self._files:
            file.flush()
        for replacement in self._replacements:
            replacement.settle()

    def commit(self) -> None:
        self.flush()
        for folder in self._folders:
            folder.settle()
        # Copies can fail in more ways than renames, so they go first.
        for copy in self._copies:
            copy()
            self._changed = True
        with uninterrupted():
            for folder in self._folders:
                self._changed = True
                folder.commit()
            for replacement in self._replacements:
                replacement.move_in()
                self._changed = True


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):
        file.close()


def _unwritable(name: str, error: OSError) -> FairpostError:
    return FairpostError(
        f"cannot write {without_secrets(name)}: {error.strerror or error}. Name another path."
    )
