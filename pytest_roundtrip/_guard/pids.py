"""In a child: make hooks act as in the test's process, which has another pid and other children."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing.process import BaseProcess, current_process
from types import BuiltinFunctionType, FunctionType
from typing import Any, Final

from .._snapshot.classes import mro, namespace
from .._snapshot.model import Recording
from .._system.processes import is_running
from .._system.real import os, time
from .patches import wrap_in_module, wrap_in_place

SMALLEST_PID: Final = 100  # smaller numbers are everywhere, and mean something else


class PidWatch:
    """Notices a look-up of `os.getpid`. A false answer would let a hook kill the test's process."""

    def __init__(self) -> None:
        self.was_asked = False
        names = vars(sys.modules["os"])
        self._getpid = names.pop("getpid", os.getpid)
        names["__getattr__"] = self._look_up

    def _look_up(self, name: str) -> Any:
        if name != "getpid":
            raise AttributeError(f"module 'os' has no attribute {name!r}")
        self.was_asked = True
        return self._getpid


def make_owner(copy: Recording, original: Recording, parent: int) -> None:
    """Give the copy this process's id for the test's, so that its finalizer acts here too."""
    for node in copy.labels:
        part = copy.objects[node]
        for name, cell in copy.parts(node).items() if id(part) not in original.nodes_by_id else ():
            if type(cell) is int and cell == parent and _holds_a_pid(type(part), name, parent):
                with suppress(AttributeError, TypeError):
                    object.__setattr__(part, name, os.getpid())


def _holds_a_pid(cls: type, name: object, value: int) -> bool:
    members = (member for base in mro(cls) for member in namespace(base).values())
    asks = any(type(m) is FunctionType and "getpid" in m.__code__.co_names for m in members)
    return type(name) is str and ("pid" in name.lower() or (asks and value >= SMALLEST_PID))


@cache
def keep_subprocesses_running() -> None:
    """Show the test's subprocesses as running. Python takes "not my child" for an exit."""
    public_os = sys.modules["os"]
    if type(getattr(public_os, "waitpid", None)) is BuiltinFunctionType:
        wrap_in_module(public_os, "waitpid", _wait_for_any)
    popen = getattr(sys.modules.get("subprocess"), "Popen", None)
    wrap_in_place(getattr(popen, "poll", None), _poll_any)
    wrap_in_place(BaseProcess.is_alive, _is_alive)


def _wait_for_any(
    waitpid: Callable[..., tuple[int, int]], pid: int, options: int
) -> tuple[int, int]:
    while True:
        try:
            return waitpid(pid, options)
        except ChildProcessError:
            if not is_running(pid):
                raise
        if options & os.WNOHANG:
            return 0, 0
        time.sleep(0.01)


def _poll_any(poll: Callable[[Any], Any], process: Any) -> Any:
    return None if process.returncode is None and is_running(process.pid) else poll(process)


def _is_alive(_: object, process: Any) -> bool:
    return (process._popen is not None and process.exitcode is None) or process is current_process()
