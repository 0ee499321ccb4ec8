"""In a child: make hooks act as in the test's process, which has another pid and other children."""

import os
import select
import subprocess
from contextlib import suppress
from multiprocessing.process import BaseProcess, current_process
from os import getpid
from pathlib import Path
from types import FunctionType
from typing import Any, Final

from .._snapshot.classes import mro, namespace
from .._snapshot.model import Recording

SMALLEST_PID: Final = 100  # smaller numbers are everywhere, and mean something else


class PidWatch:
    """Notices a call of `os.getpid`. A false answer would let a hook kill the test's process."""

    def __init__(self) -> None:
        self.was_asked = False
        os.getpid = self._answer

    def _answer(self) -> int:
        self.was_asked = True
        return getpid()


def make_owner(copy: Recording, original: Recording, parent: int) -> None:
    """A finalizer that acts only in the process that made the object must act here too."""
    for node in copy.labels:
        part = copy.objects[node]
        for name, cell in copy.parts(node).items() if id(part) not in original.nodes_by_id else ():
            if type(cell) is int and cell == parent and _holds_a_pid(type(part), name, parent):
                with suppress(AttributeError, TypeError):
                    object.__setattr__(part, name, getpid())


def _holds_a_pid(cls: type, name: object, value: int) -> bool:
    members = (member for base in mro(cls) for member in namespace(base).values())
    asks = any(type(m) is FunctionType and "getpid" in m.__code__.co_names for m in members)
    return type(name) is str and ("pid" in name.lower() or (asks and value >= SMALLEST_PID))


def keep_subprocesses_running() -> None:
    """The system says that they aren't this process's children, which Python takes for an exit."""
    waitpid, poll = os.waitpid, subprocess.Popen.poll

    def wait_for_any(pid: int, options: int) -> tuple[int, int]:
        while True:
            try:
                return waitpid(pid, options)
            except ChildProcessError:
                if not _is_running(pid):
                    raise
            if options & os.WNOHANG:
                return 0, 0
            select.select([], [], [], 0.01)  # tests mock `time.sleep`

    def poll_any(process: Any) -> Any:
        return None if process.returncode is None and _is_running(process.pid) else poll(process)

    def is_alive(process: Any) -> bool:
        is_started = process._popen is not None and process.exitcode is None
        return is_started or process is current_process()

    os.waitpid = wait_for_any
    subprocess.Popen.poll = poll_any  # type: ignore[method-assign,assignment]
    BaseProcess.is_alive = is_alive  # type: ignore[method-assign,assignment]


def _is_running(pid: int) -> bool:
    try:
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
    except OSError:
        return False
    return state not in b"ZX"
