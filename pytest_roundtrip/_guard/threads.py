"""A forked child has none of the other threads, so it can wait for one of them forever."""

import _thread
import ctypes
import gc
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Final
from weakref import WeakSet

from .._attempt import attempt
from .messages import now

_LOCK_SECONDS: Final = 1.0


def others_are_running() -> bool:
    return threading.active_count() > 1


class PassingLocks:
    """Locks that nobody holds for long. If a child finds one taken, the fork did that."""

    # From the last search, which takes a second, and the next check is likely to need them too.
    _remembered: ClassVar[WeakSet[Any]] = WeakSet()

    def __init__(self) -> None:
        self.searched = False
        self.found: list[Any] = []

    def search(self) -> None:
        if others_are_running() and not self.searched:
            self.searched = True
            kinds = (id(_thread.LockType), id(type(threading.RLock())))
            self.found = _passing(obj for obj in gc.get_objects() if id(type(obj)) in kinds)
            self._remembered.update(self.found)

    def current(self) -> list[Any]:
        if others_are_running() and not self.searched:
            self.found = _passing(self._remembered)
            self._remembered.intersection_update(self.found)
        return self.found


def _passing(locks: Iterable[Any]) -> list[Any]:
    held = deque(lock for lock in locks if not getattr(lock, "_is_owned", bool)())
    passing, wait = [], 0.0
    deadline = now() + _LOCK_SECONDS
    while held and now() < deadline:
        lock = held.popleft()
        if lock.acquire(timeout=wait):
            lock.release()
            passing.append(lock)
        else:
            held.append(lock)
            wait = min(wait + 0.005, 0.05)
    return passing


def finishes_in_a_thread(work: Callable[[], object], timeout: float) -> bool:
    """The fallback for a child: it can't survive a crash, but it can give up on a hang."""
    thread = threading.Thread(target=attempt, args=(work,), name="roundtrip-guard", daemon=True)
    thread.start()
    thread.join(min(timeout, threading.TIMEOUT_MAX))
    if thread.is_alive():
        # Ends a busy loop; a thread blocked in a system call stays until the run ends.
        stop = ctypes.py_object(SystemExit)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), stop)
        return False
    return True
