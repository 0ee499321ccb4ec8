"""How a process ended before it was done."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Final, NamedTuple

from .._text import clip
from .real import signal

# faulthandler's heading, on POSIX and on Windows.
_FATAL: Final = re.compile(r"Fatal Python error|Windows fatal exception: (?P<cause>.*)")
_FRAME: Final = re.compile(
    r'^  File "(?P<file>.*)", line (?P<line>\S+) in (?P<function>.*?)\r?$', re.M
)
_MACHINERY: Final = re.compile(
    r"[/\\](pytest_roundtrip|dill|cloudpickle|ctypes)[/\\]|[/\\](pickle|copyreg|copy|serialization)\.py$"
)
_LIBRARY: Final = re.compile(r"-packages[/\\]|[/\\][Ll]ib[/\\](python[\d.]+[/\\])?\w+\.py$|^<")
# What the Objective-C runtime, CoreFoundation and Metal print.
_FORBIDDEN_AFTER_FORK: Final = re.compile(
    r"when fork\(\) was called|process has forked and you cannot|child side of fork"
    r"|MTLCompilerService"
)


class ChildExit(NamedTuple):
    kind: str  # crash or timeout
    cause: str
    output: str = ""  # what it printed, then its stack

    @classmethod
    def of(cls, status: int | None, timeout: float, output: str = "") -> "ChildExit":
        """Describe an ending. `status` is as in `subprocess`, or None if the time ran out."""
        if status is None:
            return cls("timeout", f"no answer within {timeout:g} s", output)
        if (fatal := _FATAL.search(output)) and fatal["cause"]:
            return cls("crash", fatal["cause"].strip(), output)
        if status >= 0:
            return cls("crash", f"exit status {status}", output)
        names = (n for n in dir(signal) if re.fullmatch("SIG[A-Z12]+", n))
        name = next((n for n in names if getattr(signal, n) == -status), f"signal {-status}")
        return cls("crash", name, output)

    @property
    def is_due_to_the_fork(self) -> bool:
        """Whether macOS ended the process for using, after a fork, what forbids that."""
        return bool(_FORBIDDEN_AFTER_FORK.search(self.output))

    @property
    def printed(self) -> str:
        """What the process wrote before its stack."""
        fatal = _FATAL.search(self.output)
        return self.output[: fatal.start()] if fatal else self.output

    def describe(self, step: str) -> str:
        """Say what ended the process, in which function, and what it printed last."""
        innermost = islice(_frames(self.output[len(self.printed) :]), 1)
        text = ", ".join((f"{self.cause} during {step}", *map(_spelt, innermost)))
        printed = self.printed.strip().splitlines()
        return f"{text}: {clip(printed[-1].strip(), 200)}" if printed else text


def place_in(stack: str) -> str:
    """Name the innermost function, and the project's own that led there, if that is another."""
    frames = list(_frames(stack))
    own = [frame for frame in frames if not _LIBRARY.search(frame["file"])]
    return ", itself ".join(dict.fromkeys(map(_spelt, frames[:1] + own[:1])))


def _frames(stack: str) -> Iterator[re.Match[str]]:
    """Yield the stack from the innermost frame to where the checker called in."""
    for frame in _FRAME.finditer(stack):
        if re.search(r"pytest_roundtrip[/\\]_(attempt|run|training)", frame["file"]):
            return
        if not _MACHINERY.search(frame["file"]):
            yield frame


def _spelt(frame: re.Match[str]) -> str:
    file = re.split(r"[/\\]", frame["file"])[-1]
    return f"in {frame['function']} ({file}:{frame['line']})"
