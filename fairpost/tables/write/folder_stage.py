"""A folder's new parts taking the place of an earlier run's, one run at a time.

On a local disk a run holds the system's lock on the folder, which ends with the process, and a
second run stops at once. Object stores and some shared disks have no locks, and a lock file would
outlive a run that is killed. So each run also writes its token into one file, over that of any
other, and changes the folder only while the token there is its own.
"""

import os
import re
import secrets
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath
from typing import Any

from pyarrow import fs

from fairpost.addresses import without_secrets
from fairpost.errors import FairpostError
from fairpost.tables.read.locate import filesystem_of
from fairpost.tables.read.soundness import INCOMPLETE
from fairpost.tables.write import stores
from fairpost.tables.write.disk import copy_access, hide_like, sync_folder

_STAGING = "_fairpost-staging-"
_CLAIM = "_fairpost-writer"
_LIST = "_FAIRPOST"
_SUCCESS = "_SUCCESS"
# Release 0.1 left the list empty, and named its parts so.
_UNLISTED_PART = re.compile(r"([^/=]+=[^/]*/)*part-[0-9]{5}\.(parquet|csv)")


class FolderStage(ExitStack):
    """Parts are written under `path`. Leaving the block removes them, unless they are committed."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.filesystem, self._root = filesystem_of(name)
        self._name, self._token = without_secrets(name), secrets.token_hex(8)
        self._local = stores.is_local(self.filesystem)
        self.path = f"{self._root}/{_STAGING}{self._token}"

    def claim(self) -> None:
        held = [info.base_name for info in self._listing(self._root)]
        # The second test passes over whatever a run that was killed has left.
        if _LIST not in held and not all(
            e.lstrip(".").lower().startswith("_fairpost") for e in held
        ):
            raise FairpostError(
                f"{self._name} holds files that fairpost did not write. Name a new or empty folder."
            )
        if self._local:
            is_new = not os.path.isdir(self._root)
            os.makedirs(self._root, exist_ok=True)
            self._lock()
            if is_new:
                self.callback(self._remove_if_empty)
        self.callback(self._leave)
        self._mark(_CLAIM, self._token)
        self.filesystem.create_dir(self.path)
        if self._local and (earlier := self._earlier_parts(self._files(self._root))):
            hide_like(f"{self._root}/{min(earlier)}", self.path)

    def _lock(self) -> None:
        try:
            import fcntl

            descriptor = os.open(self._root, os.O_RDONLY)
            self.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FairpostError(
                f"another run is writing to {self._name}. Wait for it, or name another folder."
            ) from None
        except (ImportError, OSError):
            return  # There are no locks here, and the token decides.

    def _leave(self) -> None:
        with suppress(OSError):
            self.filesystem.delete_dir(self.path)
        with suppress(OSError):
            if self._is_ours():
                self.filesystem.delete_file(f"{self._root}/{_CLAIM}")

    def _remove_if_empty(self) -> None:
        with suppress(OSError):
            os.rmdir(self._root)

    def _is_ours(self) -> bool:
        return stores.read_text(self.filesystem, f"{self._root}/{_CLAIM}") == self._token

    def _require_ours(self) -> None:
        if not self._is_ours():
            raise FairpostError(
                f"a later run has taken over {self._name}, so this one stopped. "
                "Run one job into a folder at a time."
            )

    def settle(self) -> None:
        """Find the parts that go and come, and refuse what would lose a file."""
        # Listed before the token is checked: no later run has then made or removed any of these.
        listed = self._listing(self._root)
        self._stages = [info.path for info in listed if info.base_name.startswith(_STAGING)]
        self._new = sorted(f for f in self._files(self.path) if not f.endswith(".tmp"))
        self._require_ours()
        present = self._files(self._root)
        self._old = sorted(self._earlier_parts(present))
        if clashes := present.difference(self._old).intersection(self._new):
            raise FairpostError(
                f"{self._name} holds a file {min(clashes)} that fairpost did not write there. "
                "Move it, or name another folder."
            )

    def _earlier_parts(self, present: set[str]) -> set[str]:
        if listed := stores.read_text(self.filesystem, f"{self._root}/{_LIST}"):
            return present.intersection(listed.split("\n"))
        others = tuple(f.removesuffix(_LIST) for f in present if f.endswith(f"/{_LIST}"))
        return {f for f in present if _UNLISTED_PART.fullmatch(f) and not f.startswith(others)}

    def commit(self) -> None:
        """Every old part goes before a new one comes, and readers refuse the folder meanwhile."""
        root, filesystem = self._root, self.filesystem
        self._require_ours()
        stores.write_text(filesystem, f"{self.path}/{_SUCCESS}")
        if self._local:
            self._prepare_access()
        # Both lots are listed meanwhile, so that the next run can clear up after a crash.
        self._mark(_LIST, _lines({*self._old, *self._new}))
        self._mark(INCOMPLETE)
        for file in (_SUCCESS, *self._old):
            self._require_ours()
            with suppress(FileNotFoundError):
                filesystem.delete_file(f"{root}/{file}")
        for file in self._new:
            self._require_ours()
            stores.move(filesystem, f"{self.path}/{file}", f"{root}/{file}")
        self._sync(self._old + self._new)
        self._require_ours()
        self._mark(_LIST, _lines(self._new))
        filesystem.delete_file(f"{root}/{INCOMPLETE}")
        stores.move(filesystem, f"{self.path}/{_SUCCESS}", f"{root}/{_SUCCESS}")
        self._sync([_SUCCESS])
        for stage in self._stages:
            with suppress(OSError):
                filesystem.delete_dir(stage)

    def _prepare_access(self) -> None:
        """A part is as open as its namesake or else any old part, and a partition as the folder."""
        root, old = self._root, set(self._old)
        for file in (*self._new, _SUCCESS):
            model = file if file in old or file == _SUCCESS or not old else self._old[0]
            copy_access(f"{root}/{model}", f"{self.path}/{file}")
        for folder in _folders(self._new):
            if not os.path.isdir(f"{root}/{folder}"):
                os.mkdir(f"{root}/{folder}")
                copy_access(root, f"{root}/{folder}")

    def _sync(self, files: Collection[str]) -> None:
        if self._local:
            for folder in _folders(files):
                sync_folder(f"{self._root}/{folder}")

    def _mark(self, name: str, text: str = "") -> None:
        stores.write_text(self.filesystem, f"{self._root}/{name}", text)

    def _files(self, folder: str) -> set[str]:
        found = self._listing(folder, recursive=True)
        return {info.path.removeprefix(f"{folder}/") for info in found if info.is_file}

    def _listing(self, folder: str, *, recursive: bool = False) -> list[Any]:
        return self.filesystem.get_file_info(fs.FileSelector(folder, True, recursive))


def _folders(files: Collection[str]) -> list[PurePosixPath]:
    """All that hold these files, each before those inside it."""
    return sorted({folder for file in files for folder in PurePosixPath(file).parents})


def _lines(files: Collection[str]) -> str:
    return "".join(f"{file}\n" for file in sorted(files))
