"""Start, watch, signal and reap a process."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Final, NoReturn, Protocol

from . import files
from .channel import Channel
from .real import fcntl, os, signal, subprocess, time

_FUTEX: Final = {"x86_64": "202", "aarch64": "98", "riscv64": "98", "ppc64le": "221"}
_STOP_SECONDS: Final = 2  # a process that waits for its stopped vfork never stops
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


def _checked(pid: int) -> int:
    """To `killpg`, and as a descriptor's owner, 1 stands for every process of the user."""
    if type(pid) is not int or pid <= 1:
        raise ValueError(f"{pid!r} is not the id of a process that was started here")
    return pid


def _signal(pid: int, number: int, send: Callable[[int, int], None]) -> None:
    """Send the plugin's only signals."""
    pid = _checked(pid)
    with suppress(OSError):
        send(pid, number)


def stop_when_readable(descriptor: int, group: int) -> None:
    """Have the system stop a process group whenever the descriptor gets something to read."""
    if sys.platform == "linux":
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, -_checked(group))
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGSTOP)
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)


class Groups:
    """Process groups that were started here, and that are stopped and continued together."""

    def __init__(self, leaders: Sequence[int]) -> None:
        self.leaders, self.members = leaders, list(leaders)
        self.seen = set(map(str, leaders))

    def stop(self) -> None:
        """Return once no thread of theirs runs."""
        deadline, pause = time.monotonic() + _STOP_SECONDS, 0.00002
        while not self._are_stopped() and time.monotonic() < deadline:
            for leader in self.leaders:
                _signal(leader, signal.SIGSTOP, os.killpg)
            time.sleep(pause := min(pause * 1.5, 0.01))

    def let_go_on(self) -> None:
        for leader in self.leaders:
            _signal(leader, signal.SIGCONT, os.killpg)

    def signal_leaders(self, number: int) -> None:
        for leader in self.leaders:
            _signal(leader, number, os.kill)

    def _are_stopped(self) -> bool:
        for name in filter(str.isdigit, set(os.listdir("/proc")) - self.seen):
            self.seen.add(name)
            with suppress(OSError):
                self.members += [int(name)] if os.getpgid(int(name)) in self.leaders else []
        for pid in list(self.members):
            try:
                threads = os.listdir(f"/proc/{pid}/task")
                states = [_state(f"/proc/{pid}/task/{thread}") for thread in threads]
                is_member = os.getpgid(pid) in self.leaders
            except OSError:
                is_member = False
            if not is_member:
                self.members.remove(pid)
            elif any(state not in b"TtZX" for state in states):
                return False
        return True

    def open_flags(self, path: str) -> int | None:
        """Return the flags with which one of the stopped processes has it open for writing."""
        for pid in self.members:
            with suppress(OSError):
                for name in reversed(os.listdir(f"/proc/{pid}/fd")):
                    if os.readlink(f"/proc/{pid}/fd/{name}") == path:
                        flags = int(files.read(f"/proc/{pid}/fdinfo/{name}").split()[3], 8)
                        if flags & (os.O_WRONLY | os.O_RDWR):
                            return flags
        return None


def _state(folder: str) -> bytes:
    """Return the letter for the state of the process or thread with this folder in `/proc`."""
    try:
        return files.read(f"{folder}/stat").rpartition(b")")[2].split()[0]
    except OSError:
        return b"X"


def other_threads() -> list[str]:
    """Return the names of this process's other threads, native ones too. It needs `/proc`."""
    names = []
    with suppress(OSError):
        for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
            with suppress(OSError):
                names.append(files.read(f"/proc/self/task/{thread}/comm").decode().strip())
    return names


def wait_for_exit(process: Process, seconds: float) -> int | None:
    deadline, pause = time.monotonic() + seconds, 0.0002
    while (status := process.status()) is None and time.monotonic() < deadline:
        time.sleep(pause := min(pause * 1.05, 0.01))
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
    return _state(f"/proc/{pid}") not in b"ZX"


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
