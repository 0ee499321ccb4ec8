"""Run a function in a forked child, silently, and leave no process behind."""

import ctypes
import faulthandler
import gc
import os
import random
import select
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe
from os import getpid  # bound now, since a child watches who calls `os.getpid`
from types import FrameType
from typing import IO, Any, Final, NamedTuple, NoReturn

from .. import _libraries
from .messages import ChildExit, Done, Send, Step, is_ready, listen, now, post
from .raised import Raised

if sys.platform != "win32":
    import resource

_START_SECONDS: Final = 60
_EXIT_SECONDS: Final = 10
_STACK_SECONDS: Final = 0.5  # for a hung child to print its stack
_TICK_SECONDS: Final = 0.25
_OUTPUT_BYTES: Final = 1 << 16
_PR_SET_PDEATHSIG: Final = 1
# Looked up now: a child could wait forever for the loader's lock.
_prctl: Final = getattr(ctypes.CDLL(None), "prctl", None) if sys.platform == "linux" else None

Work = Callable[[Send], None]


class Idle(NamedTuple):
    """A hook has waited for a while, perhaps for one of the threads that the fork left behind."""

    in_threading: bool


class ForkError(OSError):
    """No process or memory was left for a child."""


def can_fork() -> bool:
    return callable(getattr(os, "fork", None))


def require_own_child(pid: object) -> None:
    """Refuse a pid that a mock made up. A mock counts as 1, and `killpg(1)` signals everything."""
    if type(pid) is not int or pid <= 1:
        raise ForkError(f"{pid!r} is not the id of a new process")
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        raise ForkError(f"process {pid} is not a child of this one") from None


class Child:
    """A context manager. Leaving it ends the child, and whatever the child started."""

    def __init__(
        self,
        work: Work,
        locks: Iterable[Any] = (),
        reports_idling: bool = False,
        of_test: bool = True,
    ) -> None:
        """Calls `work(send)` in a child, which starts with `locks` released.

        `of_test` is false where the parent has only imported libraries, and never used them.
        """
        self.status: int | None = None
        self.is_done = False
        with ExitStack() as stack:
            try:
                self.reader, writer = map(stack.enter_context, Pipe(duplex=False))
                self.output = stack.enter_context(tempfile.TemporaryFile())
                parent, random_state = getpid(), random.getstate()
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # Python 3.12 warns whenever there are threads
                    self.pid = os.fork()
            except OSError as error:
                raise ForkError(error) from error
            if self.pid == 0:
                try:
                    for lock in locks:
                        lock._at_fork_reinit()
                    if of_test:
                        random.setstate(random_state)  # a fork seeds it anew
                    _isolate(self.output, of_test)
                    _serve(work, _Sender(writer, parent, reports_idling))
                finally:
                    os._exit(1)
            require_own_child(self.pid)
            stack.callback(self._end)
            writer.close()
            self._close = stack.pop_all().close

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def listen(
        self, timeout: float, receive: Send, watching: Connection | None = None
    ) -> ChildExit | None:
        """Call `receive` with all that the child sends. Gives up if `watching` closes."""

        def is_alive() -> bool:
            if watching is not None and is_ready(watching, 0):
                raise EOFError
            return self._is_alive()

        # Other libraries' fork handlers run first, before the child is silent or timed.
        if listen(self.reader, _START_SECONDS, is_alive, receive) != "done":
            raise ForkError("the forked child did not start")
        ending = listen(self.reader, timeout, is_alive, receive)
        self.is_done = ending == "done"
        if self.is_done:
            return None
        if ending == "timeout":
            os.kill(self.pid, signal.SIGABRT)
        self._wait(_STACK_SECONDS if ending == "timeout" else _EXIT_SECONDS)
        return ChildExit.of(
            None if ending == "timeout" else self.status, timeout, read_tail(self.output)
        )

    def _is_alive(self, flags: int = getattr(os, "WNOHANG", 0)) -> bool:
        if self.status is None:
            try:
                pid, status = os.waitpid(self.pid, flags)
            except ChildProcessError:  # SIGCHLD is ignored, so the status is gone
                self.status = 255
            else:
                self.status = os.waitstatus_to_exitcode(status) if pid else None
        return self.status is None

    def _wait(self, seconds: float) -> None:
        deadline = now() + seconds
        while self._is_alive() and now() < deadline:
            select.select([], [], [], 0.0003)  # tests mock `time.sleep`

    def _end(self) -> None:
        try:
            if self.is_done:  # it is left to exit by itself, so that coverage tools can save
                self._wait(_EXIT_SECONDS)
        finally:
            if self.status is None:
                with suppress(OSError):
                    os.kill(self.pid, signal.SIGKILL)
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)  # whatever a hook started
            self._is_alive(flags=0)


def run_in_child(
    work: Work, timeout: float, receive: Send, locks: Iterable[Any] = ()
) -> ChildExit | None:
    """An error of `work` is raised here."""

    def sort(message: object) -> None:
        if type(message) is Raised:
            message.raise_here()
        receive(message)

    with Child(work, locks) as child:
        return child.listen(timeout, sort)


def read_tail(output: IO[bytes]) -> str:
    output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
    return output.read().decode(errors="replace")


class _Sender:
    """The child's `send`. On a timer it also looks for a dead parent, and for an idle hook."""

    def __init__(self, writer: Connection, parent: int, reports_idling: bool) -> None:
        self.writer, self.parent, self.reports_idling = writer, parent, reports_idling
        self.pid, self.in_hook, self.worked = getpid(), False, -1.0
        if reports_idling or not _prctl:
            signal.signal(signal.SIGALRM, self._tick)
            signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)

    def __call__(self, message: object) -> None:
        if getpid() != self.pid:  # a hook forked, and both came back
            os._exit(0)
        in_hook = not message.extra_seconds if type(message) is Step else self.in_hook
        self.in_hook = False
        post(self.writer, message)
        self.in_hook, self.worked = in_hook, -1.0

    def _tick(self, _: int, frame: FrameType | None) -> None:
        if os.getppid() != self.parent:
            os._exit(1)
        worked = sum(os.times()[:2])
        if self.reports_idling and self.in_hook and worked == self.worked:
            self(Idle(frame is not None and frame.f_code.co_filename.endswith("threading.py")))
        self.worked = worked


def _serve(work: Work, send: Send) -> NoReturn:
    send(Done())
    try:
        work(send)
    except BaseException as error:
        send(Raised.of(error))
    send(Done())
    os._exit(0)


def _isolate(output: IO[bytes], of_test: bool) -> None:
    os.setpgid(0, 0)
    if _prctl:  # a parent that is killed can't end its child; elsewhere the timer does
        _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    gc.freeze()  # a collection would copy every page, and finalize the parent's garbage
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    # The stream objects stay, since serializers know them by their identity.
    nowhere = os.open(os.devnull, os.O_RDWR)
    targets = {0: nowhere, 1: nowhere, 2: output.fileno()}
    for stream, source in ((sys.stdout, nowhere), (sys.stderr, output.fileno())):
        with suppress(Exception):
            targets[stream.fileno()] = source
    for target, source in targets.items():
        os.dup2(source, target)
    # pytest's own fault handler writes to the terminal, past any redirection.
    faulthandler.enable(output, all_threads=False)
    if of_test:
        for _, runtime in _libraries.runtimes():
            runtime.prepare_child()
