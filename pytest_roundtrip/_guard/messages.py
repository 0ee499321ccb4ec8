"""Listen to another process until it finishes, dies or runs out of time."""

import os
import pickle
import re
import select
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Final, NamedTuple

from .._text import clip

Send = Callable[[Any], None]

_POLL_SECONDS: Final = 0.05
# faulthandler's heading, on POSIX and on Windows.
_FATAL: Final = re.compile(r"Fatal Python error|Windows fatal exception: (?P<cause>.*)")
_FRAME: Final = re.compile(
    r'^  File "(?P<file>.*)", line (?P<line>\S+) in (?P<function>.*?)\r?$', re.M
)
_MACHINERY: Final = re.compile(
    r"[/\\](pytest_roundtrip|dill|cloudpickle|ctypes)[/\\]|[/\\](pickle|copyreg|copy|serialization)\.py$"
)


class Step(NamedTuple):
    """What the process is about to do. Its time starts anew."""

    serializer: str | None
    name: str
    extra_seconds: float = 0  # for work that isn't the object's own


class Done(NamedTuple):
    pass


class ChildExit(NamedTuple):
    """How a process ended before it was done."""

    kind: str  # crash or timeout
    cause: str
    output: str = ""  # what it printed, then its stack

    @classmethod
    def of(cls, status: int | None, timeout: float, output: str = "") -> "ChildExit":
        """`status` is as in `subprocess`, or None if the time ran out."""
        if status is None:
            return cls("timeout", f"no answer within {timeout:g} s", output)
        if (fatal := _FATAL.search(output)) and fatal["cause"]:
            return cls("crash", fatal["cause"].strip(), output)
        if status >= 0:
            return cls("crash", f"exit status {status}", output)
        names = {member.value: member.name for member in signal.Signals}
        return cls("crash", names.get(-status, f"signal {-status}"), output)

    def describe(self, step: str) -> str:
        fatal = _FATAL.search(self.output)
        start = fatal.start() if fatal else len(self.output)
        text = f"{self.cause} during {step}"
        for frame in _FRAME.finditer(self.output, start):  # innermost first
            if not _MACHINERY.search(frame["file"]):
                file = re.split(r"[/\\]", frame["file"])[-1]
                text += f", in {frame['function']} ({file}:{frame['line']})"
                break
            if re.search(r"pytest_roundtrip[/\\]_(attempt|run)", frame["file"]):
                break  # where the checker called in
        printed = self.output[:start].strip().splitlines()
        return f"{text}: {clip(printed[-1].strip(), 200)}" if printed else text


def now() -> float:
    """Tests mock `time`, but not this. Windows gives 0 for it."""
    return os.times().elapsed or time.monotonic()


def is_ready(connection: Connection, seconds: float) -> bool:
    if not hasattr(select, "poll"):
        return connection.poll(seconds)
    poller = select.poll()  # `connection.poll` reads the clock
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


def post(connection: Connection, message: object) -> None:
    """Not `connection.send`, which torch patches to move tensors into shared memory."""
    connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))


def listen(
    connection: Connection, timeout: float, is_alive: Callable[[], bool], receive: Send
) -> str:
    """Pass on each message. Returns "done", "died" or "timeout"."""
    deadline = now() + timeout
    while True:
        # A grandchild can hold the pipe open, so the end of the pipe is not enough.
        alive, late = is_alive(), now() > deadline
        try:
            if not is_ready(connection, _POLL_SECONDS if alive and not late else 0):
                if not alive or late:
                    return "timeout" if alive else "died"
                continue
            data = connection.recv_bytes()
        except (EOFError, OSError):
            return "died"
        message = pickle.loads(data)
        if type(message) is Done:
            return "done"
        if type(message) is Step:
            deadline = now() + timeout + message.extra_seconds
        elif late and now() > deadline + timeout:
            return "timeout"  # it keeps talking, and never finishes
        receive(message)
