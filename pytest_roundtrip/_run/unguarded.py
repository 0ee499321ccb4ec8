"""Run a serializer that no child could try, with as much protection as is left."""

import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Final, TypeVar

from .._errors import WorkerError
from .._guard import threads
from .._guard.predict import predicting_crashes
from .._serializers.base import Codec
from .._system.exits import ChildExit
from .._system.real import time
from . import new_process
from .guard import Guard
from .inline import run_inline
from .original import Original
from .result import SerializerResult

T = TypeVar("T")

_POLL_SECONDS: Final = 0.05


class Abandoned(KeyboardInterrupt):
    """Ends a thread whose time is up. Neither a hook nor the pipeline catches its base."""


class TimedOut(Exception):
    """A step took longer than `timeout`. The message names the step."""


class ThreadGuard(Guard):
    """The guard of a helper thread. It can't survive a crash, but it can give up on a hang."""

    keeps_live_objects = False

    def __init__(self, timeout: float) -> None:
        self.timeout, self.has_other_threads = timeout, threads.others_are_running()
        self.name, self.deadline = "starting", time.monotonic() + timeout

    def step(self, name: str, extra_seconds: float = 0) -> None:
        self.name, self.deadline = name, time.monotonic() + self.timeout + extra_seconds

    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def on_endless_wait_in_worker(self) -> None:
        if self.has_other_threads:
            raise WorkerError("the load waits for one of the test's threads")


def run_unguarded(original: Original, codec: Codec) -> SerializerResult:
    """Run the serializer in the test's process, in ever less careful ways while it does no harm."""
    timeout, without_use = original.options.timeout, original.with_options(use=None)
    try:
        if not (codec.dump_makes_copy or new_process.is_needed(original, codec)):
            # Unlike the object, its bytes can go to another interpreter, where a crash is safe.
            elsewhere = without_use.with_options(new_process=True, before_load=None)
            with suppress(WorkerError):
                if (result := in_thread(partial(run_inline, elsewhere, codec), timeout)).is_harmful:
                    return result.with_only_harm()
        if (result := in_thread(partial(run_inline, without_use, codec), timeout)).is_harmful:
            return result
    except TimedOut as error:
        blank, root = SerializerResult(codec.name), original.search.root()
        return blank.failing_at("timeout", root, str(error), harmful=True)
    except WorkerError:
        pass  # if the cause is real, it is raised below
    # A hook may depend on its thread, as torch's modes and SQLite's connections do.
    with predicting_crashes():
        return run_inline(original, codec)


def in_thread(work: Callable[[Guard], T], timeout: float) -> T:
    return run_in_thread(work, ThreadGuard(timeout))


def run_in_thread(work: Callable[[ThreadGuard], T], guard: ThreadGuard) -> T:
    """Return what `work` does in a helper thread. Raises TimedOut if one of its steps hangs."""
    results, errors = list[T](), list[BaseException]()
    with predicting_crashes() as watch_this_thread:

        def run() -> None:
            watch_this_thread()
            try:
                results.append(work(guard))
            except BaseException as error:
                errors.append(error)

        (thread := threading.Thread(target=run, name="roundtrip-guard", daemon=True)).start()
        try:
            while thread.is_alive() and not guard.is_late():
                thread.join(_POLL_SECONDS)
        finally:
            if is_late := thread.is_alive():
                _abandon(thread)
    if is_late:
        raise TimedOut(ChildExit.of(None, guard.timeout).describe(guard.name))
    if errors:
        raise errors.pop()
    return results.pop()


def _abandon(thread: threading.Thread) -> None:
    """End a busy loop. A thread in a system call stays until that returns."""
    raise_in, stop = ctypes.pythonapi.PyThreadState_SetAsyncExc, ctypes.py_object(Abandoned)
    with suppress(Abandoned):
        raise_in(ctypes.c_ulong(thread.ident or 0), stop)
        # Until some thread takes such an exception, Python 3.11 hangs on entering any function
        # under coverage or a debugger. So this thread takes one too.
        while raise_in(ctypes.c_ulong(threading.get_ident()), stop):
            pass
