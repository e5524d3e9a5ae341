"""Replacing a local file: whole, safely on the disk, and open to the same people as before."""

import io
import os
import secrets
import shutil
import stat
from contextlib import suppress
from functools import partial
from typing import Any

STDIN, STDOUT = 0, 1
_UNSENT_BYTES = 1 << 23


def identity(file: str | os.PathLike[str] | int) -> tuple[int, int] | None:
    """What all names and descriptors of a file or folder share. None for anything else."""
    with suppress(OSError):
        found = os.stat(file)
        # Some mounts give every file the number 0.
        if found.st_ino and (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
            return found.st_dev, found.st_ino
    return None


class _Eager(io.FileIO):
    """Sends its data to the disk as it comes, so that the final sync has little to wait for."""

    _unsent = 0

    def write(self, data: Any) -> int:
        written = super().write(data)
        self._unsent += written
        if self._unsent >= _UNSENT_BYTES and hasattr(os, "posix_fadvise"):
            # Linux starts writing the new pages without waiting, and frees the old for the next.
            with suppress(OSError):
                os.posix_fadvise(self.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            self._unsent = 0
        return written


class Replacement:
    """A file that is written under a hidden name beside its target."""

    def __init__(self, target: str) -> None:
        self._target = os.path.realpath(target)
        folder, base = os.path.split(self._target)
        self._path = os.path.join(folder, f".{base[:50]}.{secrets.token_hex(4)}.tmp")
        mode = 0o600 if os.path.exists(self._target) else 0o666
        self.file = io.BufferedWriter(_Eager(self._path, "xb", opener=partial(os.open, mode=mode)))

    def settle(self) -> None:
        """Does all that can fail for want of room."""
        self.file.flush()
        copy_access(self._target, self._path)
        os.fsync(self.file.fileno())

    def move_in(self, *, lasting: bool = True) -> None:
        """Unless `lasting`, the file will move again, so this name need not reach the disk."""
        self.file.close()
        os.replace(self._path, self._target)
        if lasting:
            sync_folder(os.path.dirname(self._target))

    def discard(self) -> None:
        """Removes the hidden file, if it is still there."""
        with suppress(OSError):
            self.file.close()
        with suppress(OSError):
            os.remove(self._path)


def copy_access(model: str, path: str) -> None:
    """Give `path` the owner, group, mode and ACL of `model`, if that exists, as far as allowed."""
    if os.name != "posix" or not os.path.exists(model):
        return
    wanted = os.stat(model)
    # Only root may give a file away, but its owner may hand it to a group of theirs.
    for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
        with suppress(OSError):
            os.chown(path, owner, group)
    # Mounts of Windows shares and object stores have one mode for all files, and refuse another.
    with suppress(PermissionError):
        shutil.copystat(model, path)
        os.utime(path)
        if os.stat(path).st_gid != wanted.st_gid:
            # What the old group could do is not for another group.
            mode = stat.S_IMODE(wanted.st_mode)
            os.chmod(path, mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3)


def hide_like(model: str, folder: str) -> None:
    """Shut the group and others out of a folder, where they may not read the file `model`."""
    readers, mode = os.stat(model).st_mode, stat.S_IMODE(os.stat(folder).st_mode)
    for read, rights in ((stat.S_IRGRP, stat.S_IRWXG), (stat.S_IROTH, stat.S_IRWXO)):
        if not readers & read:
            mode &= ~rights
    with suppress(PermissionError):
        os.chmod(folder, mode)


def sync_folder(path: str) -> None:
    """Put the folder's renames on the disk. Not every file system can."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
