"""How a process ended before it was done."""

import re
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

    def where(self) -> str:
        """Name the innermost function, and the project's own that led there, if that is another."""
        start = fatal.start() if (fatal := _FATAL.search(self.output)) else len(self.output)
        frames = [
            f for f in _FRAME.finditer(self.output, start) if not _MACHINERY.search(f["file"])
        ]
        own = (frame for frame in frames if not _LIBRARY.search(frame["file"]))
        shown = dict.fromkeys(map(_spelt, filter(None, (*frames[:1], next(own, None)))))
        return ", itself ".join(shown)

    def describe(self, step: str) -> str:
        """Say what ended the process, in which function, and what it printed last."""
        fatal = _FATAL.search(self.output)
        start = fatal.start() if fatal else len(self.output)
        text = f"{self.cause} during {step}"
        for frame in _FRAME.finditer(self.output, start):  # innermost first
            if not _MACHINERY.search(frame["file"]):
                text += f", {_spelt(frame)}"
                break
            if re.search(r"pytest_roundtrip[/\\]_(attempt|run)", frame["file"]):
                break  # where the checker called in
        printed = self.output[:start].strip().splitlines()
        return f"{text}: {clip(printed[-1].strip(), 200)}" if printed else text


def _spelt(frame: re.Match[str]) -> str:
    file = re.split(r"[/\\]", frame["file"])[-1]
    return f"in {frame['function']} ({file}:{frame['line']})"
