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


def asks_for_the_pid(work: Callable[[], object]) -> bool:
    """Run `work`, and say whether it calls `getpid`, under whichever name."""
    calls = []

    def see(_: object, event: str, function: Any) -> None:
        if event == "c_call" and _is_getpid(function):
            calls.append(function)

    sys.setprofile(see)
    try:
        work()
    finally:
        sys.setprofile(None)
    return bool(calls)


def make_owner(copy: Recording, original: Recording, parent: int) -> None:
    """Give the copy this process's id for the test's, so that its finalizer acts here too."""
    for node in copy.labels:
        part = copy.objects[node]
        for name, cell in copy.parts(node).items() if id(part) not in original.nodes_by_id else ():
            if type(cell) is int and cell == parent and _is_a_pid(cell, type(part)):
                with suppress(AttributeError, TypeError):
                    object.__setattr__(part, name, os.getpid())


def _is_a_pid(value: int, cls: type) -> bool:
    members = (member for base in mro(cls) for member in namespace(base).values())
    functions = (member for member in members if type(member) is FunctionType)
    used = ((name, f.__globals__.get(name)) for f in functions for name in f.__code__.co_names)
    asks = (name == "getpid" or _is_getpid(found) for name, found in used)
    return value >= SMALLEST_PID or any(asks)


def _is_getpid(function: Any) -> bool:
    return type(function) is BuiltinFunctionType and function.__name__ == "getpid"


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
