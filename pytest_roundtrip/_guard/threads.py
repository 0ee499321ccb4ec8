"""A forked child has none of the test's other threads, so it can wait for one of them forever."""

import _thread
import gc
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Final

from .._system.channel import Send
from .._system.processes import Wait
from .._system.real import os, time
from .patches import wrap_in_place

_SEARCH_SECONDS: Final = 1.0


def others_are_running() -> bool:
    return threading.active_count() > 1


def report_waits(send: Send) -> None:
    """In a child: send a `Wait` for each wait on an event, queue or future that nobody can end.

    The parent sees waits on bare locks by itself, but only on Linux, and only if they last.
    """
    pid = os.getpid()

    def wait(real: Callable[..., bool], condition: object, timeout: float | None = None) -> bool:
        is_alone = os.getpid() == pid and not others_are_running()
        if is_alone and (timeout is None or timeout > 0):
            send(Wait.ENDLESS if timeout is None else Wait.LIMITED)
        return real(condition, timeout)

    wrap_in_place(threading.Condition.wait, wait)


def briefly_held_locks() -> list[Any]:
    """Return the locks that nobody holds for long. A child finds one taken only by chance."""
    kinds = (id(_thread.LockType), id(type(threading.RLock())))
    locks = (obj for obj in gc.get_objects() if id(type(obj)) in kinds)
    held = deque(lock for lock in locks if not getattr(lock, "_is_owned", bool)())
    found, wait = [], 0.0
    deadline = time.monotonic() + _SEARCH_SECONDS
    while held and time.monotonic() < deadline:
        lock = held.popleft()
        if lock.acquire(timeout=wait):
            lock.release()
            found.append(lock)
        else:
            held.append(lock)
            wait = min(wait + 0.005, 0.05)
    return found
