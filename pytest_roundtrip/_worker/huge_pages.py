"""Make this process quicker to fork: a fork and an exit take time for each page that it maps."""

import ctypes
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Final

_MADV_COLLAPSE: Final = 25  # since Linux 6.1
_HEAP: Final = re.compile(rb"^(\w+)-(\w+) rw-p \w+ 00:00 0 *(?:\[heap\])?$", re.M)


def use_huge_pages() -> None:
    """This is only advice, which the kernel may refuse."""
    if sys.platform == "linux":
        madvise = ctypes.CDLL(None).madvise
        madvise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
        with suppress(OSError):
            for start, end in _HEAP.findall(Path("/proc/self/maps").read_bytes()):
                madvise(int(start, 16), int(end, 16) - int(start, 16), _MADV_COLLAPSE)
