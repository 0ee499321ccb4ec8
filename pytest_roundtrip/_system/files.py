"""Read and write files with the real calls."""

import ctypes
import errno
import re
import struct
import sys
from _io import FileIO
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Final

from .real import os, tempfile

_TAIL_BYTES: Final = 1 << 16
_BLOCK_BYTES: Final = 1 << 20
# Python doesn't give a file's birth time on Linux. The numbers are from statx(2).
_statx: Final = getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800


def read(path: str) -> bytes:
    with FileIO(path) as file:
        return file.readall()


def write(path: str, contents: bytes) -> None:
    """Write the file, and return once it is on the disk."""
    with FileIO(path, "w") as file:
        write_all(file.fileno(), contents)
        os.fsync(file.fileno())


def write_unsynced(path: str, contents: bytes, mode: str = "w") -> None:
    with FileIO(path, mode) as file:
        write_all(file.fileno(), contents)


def write_all(descriptor: int, contents: bytes) -> None:
    left = memoryview(contents)
    while left:
        left = left[os.write(descriptor, left) :]


def starts_with(path: str, other: str) -> bool:
    """Say whether a file begins with all that another one holds."""
    with FileIO(path) as file, FileIO(other) as start:
        blocks = iter(lambda: start.read(_BLOCK_BYTES), b"")
        return all(file.read(len(block)) == block for block in blocks)


def made_at(path: str) -> int:
    """Return when the file was made, in nanoseconds, or else when it last changed."""
    answer = ctypes.create_string_buffer(256)
    if _statx and not _statx(
        _AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer
    ):
        known, seconds, nanoseconds = struct.unpack_from("I76xqI", answer)
        if known & _STATX_BTIME:
            return int(seconds * 10**9 + nanoseconds)
    status = os.lstat(path)
    return int(getattr(status, "st_birthtime", status.st_ctime) * 10**9)


def visible(folder: str) -> list[str]:
    """Return the paths in a folder, without hidden names, in `natural_order`."""
    names = (name for name in os.listdir(folder) if not name.startswith("."))
    return [os.path.join(folder, name) for name in sorted(names, key=natural_order)]


def natural_order(name: str) -> str:
    """Return a key that sorts the numbers in a name by their value."""
    return re.sub(r"\d+", lambda number: number[0].zfill(40), name)


def open_scratch() -> int:
    """Return the descriptor of a new file that is gone once it is closed."""
    descriptor, path = tempfile.mkstemp()
    if temporary := getattr(os, "O_TEMPORARY", 0):  # Windows can't remove an open file
        os.close(descriptor)
        return os.open(path, os.O_RDWR | temporary)
    os.unlink(path)
    return descriptor


@contextmanager
def scratch_folder() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="roundtrip-", ignore_cleanup_errors=True) as folder:
        yield folder


def read_tail(descriptor: int) -> str:
    """Return the end of what a process wrote to this file."""
    os.lseek(descriptor, max(os.fstat(descriptor).st_size - _TAIL_BYTES, 0), os.SEEK_SET)
    return os.read(descriptor, _TAIL_BYTES).decode(errors="replace")


def _temporary(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:100]}.{os.getpid()}.tmp")


def writable_path(given: str, directory: str) -> str:
    """Resolve the path, and raise OSError now if `write_atomically` would later.

    An earlier file is left as it is.
    """
    path = os.path.realpath(os.path.join(directory, os.path.expanduser(given)))
    if given.endswith(("/", os.sep)) or (os.path.exists(path) and not os.path.isfile(path)):
        raise OSError(errno.EISDIR, "it is not a regular file")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write(_temporary(path), b"")
    os.unlink(_temporary(path))
    return path


def write_atomically(path: str, text: str) -> None:
    """Write the file whole, or not at all."""
    try:
        write(_temporary(path), text.encode("ascii"))
        os.replace(_temporary(path), path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(_temporary(path))
