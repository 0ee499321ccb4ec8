"""Start, watch, signal and reap a process."""

import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Final, NoReturn, Protocol

from . import files
from .channel import Channel
from .real import os, signal, subprocess, time

_FUTEX: Final = {"x86_64": "202", "aarch64": "98", "riscv64": "98", "ppc64le": "221"}
_FUTEX_PRIVATE: Final = 128  # no other process can release this lock


class ForkError(OSError):
    """The system gave no new process."""


class Wait(Enum):
    """A wait on a lock, event or queue, in a process with no other thread that could end it."""

    LIMITED = auto()
    ENDLESS = auto()


class Process(Protocol):
    pid: int

    def status(self) -> int | None:
        """Return the exit status as `subprocess` gives it, or None while the process runs."""

    def abort(self) -> None:
        """Make the process print its stack and end."""

    def end(self, grace_seconds: float = 0) -> None:
        """Give the process this long to exit, then kill it and whatever it started."""


def can_fork() -> bool:
    # The public module, so that deleting `os.fork` tries the path that Windows takes.
    return hasattr(os, "fork") and callable(getattr(sys.modules["os"], "fork", None))


def _signal(pid: int, number: int, send: Callable[[int, int], None]) -> None:
    """Send the plugin's only signals. To `killpg`, 1 stands for every process of the user."""
    if type(pid) is not int or pid <= 1:
        raise ValueError(f"{pid!r} is not the id of a process that was started here")
    with suppress(OSError):
        send(pid, number)


def wait_for_exit(process: Process, seconds: float) -> int | None:
    deadline, pause = time.monotonic() + seconds, 0.0002
    while (status := process.status()) is None and time.monotonic() < deadline:
        time.sleep(pause := min(pause * 1.2, 0.01))
    return status


class _Forked:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._status: int | None = None

    def status(self, flags: int = getattr(os, "WNOHANG", 0)) -> int | None:
        if self._status is None:
            try:
                pid, status = os.waitpid(self.pid, flags)
            except ChildProcessError:  # SIGCHLD is ignored, so the status is gone
                self._status = 255
            else:
                self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status

    def abort(self) -> None:
        if self.status() is None:
            _signal(self.pid, signal.SIGABRT, os.kill)

    def end(self, grace_seconds: float = 0) -> None:
        try:
            wait_for_exit(self, grace_seconds)
        finally:
            if self._status is None:
                _signal(self.pid, signal.SIGKILL, os.kill)
            _signal(self.pid, signal.SIGKILL, os.killpg)
            self.status(flags=0)


class _Spawned:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.pid, self._process = process.pid, process

    def status(self) -> int | None:
        return self._process.poll()

    def abort(self) -> None:
        if self.status() is None:
            _signal(self.pid, signal.SIGABRT, os.kill)

    def end(self, grace_seconds: float = 0) -> None:
        try:
            wait_for_exit(self, grace_seconds)
        finally:
            if sys.platform == "win32":
                self._process.kill()
            else:
                _signal(self.pid, signal.SIGKILL, os.killpg)
            self._process.wait()


def fork(work: Callable[[], object]) -> Process:
    """Call `work` in a fork of this process, which exits when it returns."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python 3.12 warns whenever there are threads
            pid = os.fork()
    except OSError as error:
        raise ForkError(*error.args) from error
    if pid:
        return _Forked(pid)
    try:
        work()
        exit_now(0)
    finally:
        os._exit(1)


def exit_now(status: int) -> NoReturn:
    """End this process without running what its parent had registered."""
    public = getattr(sys.modules["os"], "_exit", None)
    if public and str(getattr(public, "__module__", "")).startswith("coverage."):
        public(status)  # coverage.py saves a child's data there
    os._exit(status)


def start_python(
    arguments: list[str], environment: Mapping[str, str], channel: Channel, output: int
) -> Process:
    """Start an interpreter that calls `Channel.from_standard_streams()` to get `channel`."""
    process = subprocess.Popen(
        [sys.executable, *arguments],
        stdin=channel.reader,
        stdout=channel.writer if sys.platform == "win32" else subprocess.DEVNULL,
        stderr=output,
        env=environment,
        start_new_session=True,  # Ctrl-C is for the test's process to handle
    )
    return _Spawned(process)


def is_running(pid: int) -> bool:
    """Say whether any process has this id and hasn't ended. It is false without `/proc`."""
    try:
        return files.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[0] not in b"ZX"
    except OSError:
        return False


def can_see_lock_waits() -> bool:
    return sys.platform == "linux" and os.path.exists("/proc/self/syscall")


def lock_wait(pid: int) -> Wait | None:
    """Return how a process's only thread waits for a lock, or None if it doesn't."""
    try:
        call = files.read(f"/proc/{pid}/syscall").decode().split()
        is_alone = len(os.listdir(f"/proc/{pid}/task")) == 1
        # Or it was waiting for a thread that has just ended.
        is_alone &= files.read(f"/proc/{pid}/syscall").decode().split() == call
    except OSError:
        return None
    if not is_alone or call[:1] != [_FUTEX.get(os.uname().machine)]:
        return None
    operation, limit = int(call[2], 16), int(call[4], 16)
    if not operation & _FUTEX_PRIVATE:
        return None
    return Wait.LIMITED if limit else Wait.ENDLESS
