"""Run a function in a forked child, silently, and leave no process behind."""

import ctypes
import faulthandler
import gc
import os
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, Final, NoReturn

from .. import _libraries
from .ending import DONE, START, Death, Message, Send, listen, post

_START_SECONDS: Final = 60
_EXIT_SECONDS: Final = 10
_STACK_SECONDS: Final = 0.5  # for a hung child to print its stack
_ORPHAN_SECONDS: Final = 10  # beyond its time, after which a child ends itself
_OUTPUT_BYTES: Final = 1 << 16
_PR_SET_PDEATHSIG: Final = 1
# Looked up now: a child could wait forever for the loader's lock.
_prctl: Final = getattr(ctypes.CDLL(None), "prctl", None) if sys.platform == "linux" else None


def can_fork() -> bool:
    return callable(getattr(os, "fork", None))


def run_in_child(
    work: Callable[[Send], None],
    timeout: float,
    receive: Send,
    locks: Iterable[Any] = (),
    watching: Connection | None = None,
) -> Death | None:
    """Call `work(send)` in a child, and `receive` here with all that it sends.

    The child starts with `locks` released.

    The warm interpreter gives its connection as `watching`. Its child does real work with the
    libraries as they are, and is abandoned if that connection closes.
    """

    def is_alive() -> bool:
        if watching is not None and watching.poll():
            raise EOFError
        return child.is_alive()

    reader, writer = Pipe(duplex=False)
    with reader, writer, tempfile.TemporaryFile() as output:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python 3.12 warns whenever there are threads
            pid = os.fork()
        if pid == 0:
            for lock in locks:
                lock._at_fork_reinit()
            _be_the_child(work, writer, output, timeout, rehearsal=watching is None)
        child = _Child(pid)
        try:
            writer.close()
            # Other libraries' fork handlers run first, before the child is silent or timed.
            if listen(reader, _START_SECONDS, is_alive, receive) != DONE:
                raise OSError("the forked child did not start")
            ending = listen(reader, timeout, is_alive, receive)
            if ending == "timeout":
                os.kill(pid, signal.SIGABRT)
            # A child that is done is left to exit by itself, so that coverage tools can save.
            child.wait(_STACK_SECONDS if ending == "timeout" else _EXIT_SECONDS)
            status = None if ending == "timeout" else child.status
        finally:
            child.kill()
        return None if ending == DONE else Death.of(status, timeout, read_tail(output))


def read_tail(output: IO[bytes]) -> str:
    output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
    return output.read().decode(errors="replace")


class _Child:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.status: int | None = None

    def is_alive(self, flags: int = getattr(os, "WNOHANG", 0)) -> bool:
        if self.status is None:
            try:
                pid, status = os.waitpid(self.pid, flags)
            except ChildProcessError:  # SIGCHLD is ignored, so the status is gone
                self.status = 255
            else:
                self.status = os.waitstatus_to_exitcode(status) if pid else None
        return self.status is None

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(0.0005)

    def kill(self) -> None:
        if self.status is None:
            with suppress(OSError):
                os.kill(self.pid, signal.SIGKILL)
        with suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)  # whatever a hook started
        self.is_alive(flags=0)


def _be_the_child(
    work: Callable[[Send], None],
    writer: Connection,
    output: IO[bytes],
    timeout: float,
    rehearsal: bool,
) -> NoReturn:
    def send(message: Message) -> None:
        if message[0] == START:
            signal.alarm(int(min(2 * timeout, 1e8)) + _ORPHAN_SECONDS)
        post(writer, message)

    try:
        _isolate(output)
        if rehearsal:
            for _, runtime in _libraries.runtimes():
                runtime.prepare_child()
        send((DONE,))
        work(send)
        send((DONE,))
    except BaseException:
        os.write(2, traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(1)


def _isolate(output: IO[bytes]) -> None:
    import resource  # not on Windows

    os.setpgid(0, 0)
    if _prctl:  # a parent that is killed can't end its child; elsewhere the alarm does
        _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    gc.freeze()  # a collection would copy every page, and finalize the parent's garbage
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for target, source in enumerate((nowhere, nowhere, output.fileno())):
        os.dup2(source, target)
    sys.stdout = sys.stderr = os.fdopen(nowhere, "w", errors="replace")
    # pytest's own fault handler writes to the terminal, past any redirection.
    faulthandler.enable(output, all_threads=False)
