"""How much work the machine can take at once."""

import sys
from contextlib import suppress

from . import files
from .real import os


def spare_cores() -> int:
    """Return the cores that this process may fill. Under xdist, the other workers have the rest."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        return 1
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def free_bytes() -> int | None:
    with suppress(OSError, IndexError):
        return int(files.read("/proc/meminfo").split(b"MemAvailable:")[1].split()[0]) * 1024
    return None
