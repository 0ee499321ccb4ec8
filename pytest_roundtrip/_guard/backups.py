"""Keep what a file holds while a hook may write to it, and put it back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from functools import partial
from typing import Final

from .._system import files
from .._system.real import os, shutil, tempfile, time

_SPARE_BYTES: Final = 1 << 24  # that a backup leaves free on the disk
# A file system's clock may be this coarse, so a newer time says nothing about a change.
_CLOCK_NANOSECONDS: Final = 2 * 10**9


_own_work: Final[list[bool]] = []


@contextmanager
def unwatched() -> Iterator[None]:
    """Mark the guard's own file calls, which no watch in this process may take for a hook's."""
    _own_work.append(True)
    try:
        yield
    finally:
        _own_work.pop()


def is_unwatched() -> bool:
    return bool(_own_work)


class Loss(Enum):
    """What became of a file. The value is the verb for a finding."""

    DELETED = "delete"
    EMPTIED = "empty"
    OVERWRITTEN = "overwrite"
    ROWS = "remove or change data in"


class Backup:
    """What a file held. It is kept on disk, so that the parent of a crashed child can use it."""

    def __init__(self, path: str) -> None:
        self.path, self.folder = path, tempfile.mkdtemp(prefix="roundtrip-")
        self.copy = os.path.join(self.folder, "whole")
        self.status = os.stat(path)
        self.is_settled = self.status.st_ctime_ns < time.time_ns() - _CLOCK_NANOSECONDS

    def take(self) -> bool:
        """Make the copy, and say whether that could be done."""
        unfinished = os.path.join(self.folder, "unfinished")
        with suppress(OSError):
            if shutil.disk_usage(self.folder).free > self.status.st_size + _SPARE_BYTES:
                self._save(unfinished)
                os.rename(unfinished, self.copy)
        return os.path.exists(self.copy)

    def _save(self, target: str) -> None:
        shutil.copy2(self.path, target)

    def loss(self) -> Loss | None:
        """Say what is lost. Appending loses nothing, and neither does writing the same bytes."""
        if not os.path.isfile(self.path):
            return Loss.DELETED
        now, has_copy = os.stat(self.path), os.path.exists(self.copy)
        if self.status.st_size and not now.st_size:
            return Loss.EMPTIED
        if now.st_ctime_ns == self.status.st_ctime_ns and (self.is_settled or not has_copy):
            return None
        return None if has_copy and files.starts_with(self.path, self.copy) else Loss.OVERWRITTEN

    @staticmethod
    def write_back(copy: str, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        shutil.copy2(copy, path)  # in place, since the original may hold the file open

    def restore(self) -> bool:
        """Put the contents back, and say whether that could be done."""
        with suppress(OSError):
            self.write_back(self.copy, self.path)
            return True
        return False

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def as_undo(self) -> Callable[[], None]:
        """Return what the parent calls once the child has ended."""
        return partial(_restore_if_kept, self.write_back, self.copy, self.path)


@unwatched()
def _restore_if_kept(write_back: Callable[[str, str], None], copy: str, path: str) -> None:
    if os.path.exists(copy):
        write_back(copy, path)
    shutil.rmtree(os.path.dirname(copy), ignore_errors=True)
