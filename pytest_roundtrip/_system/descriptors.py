"""A forked child shares open files with its parent, until it is given descriptors of its own."""

import stat
from collections.abc import Container
from contextlib import suppress
from typing import Final

from . import files
from .real import fcntl, os

_LARGEST_COPIED: Final = 1 << 26


class Appender:
    """Passes on what a hook appends to a private copy, since a load may read the real file."""

    def __init__(self, copy: int, real: int) -> None:
        self.copy, self.real, self.size = os.dup(copy), os.dup(real), os.fstat(copy).st_size

    def pass_on(self) -> None:
        with suppress(OSError):
            if (size := os.fstat(self.copy).st_size) > self.size:
                self.size += os.write(self.real, os.pread(self.copy, size - self.size, self.size))


def make_private(writable: Container[int] = ()) -> list[Appender]:
    """Reopen each file that is only read, so that its offset is the child's own.

    Those in `writable` become private copies. Without `/proc`, this does nothing.
    """
    appenders = []
    for name in os.listdir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else ():
        with suppress(OSError):
            descriptor, path = int(name), f"/proc/self/fd/{name}"
            status, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
            is_read_only = flags & os.O_ACCMODE == os.O_RDONLY
            if not stat.S_ISREG(status.st_mode) or not (is_read_only or descriptor in writable):
                continue
            if is_read_only or status.st_size > _LARGEST_COPIED:
                own = os.open(path, flags & (os.O_ACCMODE | os.O_APPEND))
            else:
                contents = files.read(path)
                files.write_all(own := files.open_scratch(), contents)
                fcntl.fcntl(own, fcntl.F_SETFL, flags & os.O_APPEND)
                if flags & os.O_APPEND:
                    appenders.append(Appender(own, descriptor))
            os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(own, descriptor, os.get_inheritable(descriptor))
            os.close(own)
    return appenders
