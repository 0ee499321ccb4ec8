"""The place on disk for a check's runs. It is removed even if this process is killed."""

import atexit
import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Final, NamedTuple

from .._system.child import Child
from .._system.real import os, shutil, tempfile
from .._worker import client

_LEAST_FREE_BYTES: Final = 1 << 20
# It waits for the end of its input. The runs may take a moment longer to be ended.
_REMOVER: Final = """
import shutil, sys, time
sys.stdin.read()
for seconds in (0.2, 0.5, 1):
    time.sleep(seconds)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
"""
# By the temporary folder and this process's id. One path serves all checks, as imports remember it.
_homes: Final[dict[tuple[str, int], tuple[str, Child]]] = {}


class Home(NamedTuple):
    path: str

    @property
    def watched(self) -> str:
        """It holds the runs' folder, which a program may remove or put files beside."""
        return os.path.join(self.path, "run")

    @property
    def folder(self) -> str:
        return os.path.join(self.watched, "folder")

    @property
    def temporary(self) -> str:
        return os.path.join(self.path, "tmp")

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def require_room(self, printed: str = "") -> None:
        """Raise OSError if a run may have failed for a full disk."""
        texts = map(os.strerror, (errno.ENOSPC, errno.EDQUOT))  # Windows has none for a quota
        has_said_so = any(text in printed for text in texts if not text.startswith("Unknown"))
        if has_said_so or shutil.disk_usage(self.path).free < _LEAST_FREE_BYTES:
            advice = "the disk is full; free some room, or set TMPDIR to a larger one"
            raise OSError(errno.ENOSPC, advice, os.path.dirname(self.path))

    def remove_temporary_files(self) -> None:
        """Remove what a run has left there, except folders, which hold compilers' caches."""
        with suppress(OSError), os.scandir(self.temporary) as entries:
            for entry in entries:
                if not entry.is_dir():
                    remove_file(entry.path)


@contextmanager
def made() -> Iterator[Home]:
    key = os.path.realpath(tempfile.gettempdir()), os.getpid()
    if key not in _homes or os.path.lexists(_homes[key][0]):
        path = os.path.join(key[0], f"roundtrip-{os.urandom(4).hex()}")
        _end_removers()
        _homes[key] = path, client.start_python(["-I", "-S", "-c", _REMOVER, path], os.environ, 0)
    os.mkdir((home := Home(_homes[key][0])).path, 0o700)
    try:
        os.makedirs(home.folder)
        os.mkdir(home.temporary)
        yield home
    finally:
        remove(home.path)


def remove(folder: str) -> None:
    """Remove it, with whatever a program has made read-only."""
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            with suppress(OSError):
                os.chmod(path, 0o700) if not os.path.islink(path) else None
        for name in files:
            with suppress(OSError):
                remove_file(os.path.join(parent, name))
    shutil.rmtree(folder, ignore_errors=True)


def remove_file(path: str) -> None:
    """Remove it, even if it is read-only, which Windows refuses at first."""
    try:
        os.unlink(path)
    except PermissionError:
        if os.path.islink(path):
            raise
        os.chmod(path, 0o600)
        os.unlink(path)


@atexit.register
def _end_removers() -> None:
    while _homes:
        (_, owner), (_, remover) = _homes.popitem()
        if owner == os.getpid():
            remover.close()
