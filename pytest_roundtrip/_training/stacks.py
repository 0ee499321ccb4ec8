"""Where the processes of a run are. They live on, since the end of one rank moves the others."""

import faulthandler
import sys
from contextlib import suppress
from typing import Final

from .._system import exits, files
from .._system.processes import Groups
from .._system.real import os, signal, time

_MOST_SECONDS: Final = 2
_POLL_SECONDS: Final = 0.01
_SUFFIX: Final = ".stack"
_END: Final = os.path.join("_training", "job.py")  # the frame that called the program


def write_on_request(records: str) -> None:
    """In a run's process. `records` is how the paths of its own files begin."""
    if sys.platform != "win32":  # programs use the usual signals for preemption
        file = os.open(records + _SUFFIX, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        faulthandler.register(signal.SIGVTALRM, file, all_threads=False)


def places(records: dict[int, str]) -> dict[int, str]:
    """Return the place of each process, by its id. It is empty for one that doesn't answer."""
    if sys.platform == "win32":
        return {}
    Groups([*records]).signal_leaders(signal.SIGVTALRM)
    deadline = time.monotonic() + _MOST_SECONDS
    while True:
        stacks = {pid: _read(path + _SUFFIX) for pid, path in records.items()}
        if all(_END in stack for stack in stacks.values()) or time.monotonic() > deadline:
            return {pid: exits.place_in(stack) for pid, stack in stacks.items()}
        time.sleep(_POLL_SECONDS)


def _read(path: str) -> str:
    with suppress(FileNotFoundError):  # the process is still starting
        return files.read(path).decode()
    return ""
