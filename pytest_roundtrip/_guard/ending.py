"""Listen to another process until it finishes, dies or runs out of time."""

import pickle
import re
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Final, NamedTuple

from .._text import clip

# A message is a tuple that starts with its name. These two are understood here.
START: Final = "start"  # (START, serializer): its time begins
DONE: Final = "done"

Message = tuple[Any, ...]
Send = Callable[[Message], None]

_POLL_SECONDS: Final = 0.05
_FRAME: Final = re.compile(r'^  File "(?P<file>.*)", line (?P<line>\S+) in (?P<function>.*)$', re.M)
_MACHINERY: Final = re.compile(
    r"[/\\](pytest_roundtrip|dill|cloudpickle|ctypes)[/\\]|[/\\](pickle|copyreg|copy|serialization)\.py$"
)


class Death(NamedTuple):
    kind: str  # crash or timeout
    cause: str
    output: str = ""  # what it printed, then its stack

    @classmethod
    def of(cls, status: int | None, timeout: float, output: str = "") -> "Death":
        """`status` is as in `subprocess`, or None if the time ran out."""
        if status is None:
            return cls("timeout", f"no answer within {timeout:g} s", output)
        if status >= 0:
            return cls("crash", f"exit status {status}", output)
        names = {member.value: member.name for member in signal.Signals}
        return cls("crash", names.get(-status, f"signal {-status}"), output)

    def frames(self) -> list[re.Match[str]]:
        """Innermost first, up to where the checker called in."""
        frames = list(_FRAME.finditer(self.output.partition("Fatal Python error")[2]))
        ours = (i for i, frame in enumerate(frames) if frame["file"].endswith("_attempt.py"))
        return frames[: next(ours, len(frames))]

    def describe(self, phase: str) -> str:
        text = f"{self.cause} during {phase}"
        if frame := next((f for f in self.frames() if not _MACHINERY.search(f["file"])), None):
            file = re.split(r"[/\\]", frame["file"])[-1]
            text += f", in {frame['function']} ({file}:{frame['line']})"
        printed = self.output.partition("Fatal Python error")[0].strip().splitlines()
        return f"{text}: {clip(printed[-1].strip(), 200)}" if printed else text


def post(connection: Connection, message: object) -> None:
    """Not `connection.send`, which torch patches to move tensors into shared memory."""
    connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))


def listen(
    connection: Connection, timeout: float, is_alive: Callable[[], bool], receive: Send
) -> str:
    """Pass on each message. Returns DONE, "died" or "timeout"."""
    deadline = time.monotonic() + timeout
    while True:
        # A grandchild can hold the pipe open, so the end of the pipe is not enough.
        alive, late = is_alive(), time.monotonic() > deadline
        try:
            if not connection.poll(_POLL_SECONDS if alive and not late else 0):
                if not alive or late:
                    return "timeout" if alive else "died"
                continue
            message = connection.recv()
        except (EOFError, OSError):
            return "died"
        if message[0] == DONE:
            return DONE
        if message[0] == START:
            deadline = time.monotonic() + timeout
        elif late and time.monotonic() > deadline + timeout:
            return "timeout"  # it keeps talking, and never finishes
        receive(message)
