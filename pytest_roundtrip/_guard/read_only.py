"""In a child: keep code from writing files, using sockets or starting processes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Final

from .. import _libraries
from .._system.real import os
from .harm import Refused

if sys.platform != "win32":
    import resource

# The beginnings of audit events' names.
_EFFECTS: Final = (
    *("os.ch", "os.exec", "os.fork", "os.kill", "os.link", "os.mk", "os.posix_spawn", "os.r"),
    *("os.spawn", "os.sy", "os.truncate", "os.utime", "shutil.", "socket.", "sqlite3.connect"),
    *("subprocess.", "_posixsubprocess.", "tempfile."),
)
_is_on: Final[list[bool]] = []


def _refuse_effects(event: str, args: tuple[Any, ...]) -> None:
    if _is_on and (event.startswith(_EFFECTS) or (event == "open" and _is_for_writing(args[2]))):
        raise Refused


def _is_for_writing(flags: int) -> bool:
    return bool(flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT))


@cache
def _install() -> None:
    sys.addaudithook(_refuse_effects)
    sys.dont_write_bytecode = True
    for _, runtime in _libraries.runtimes():
        runtime.audit_saves()


@contextmanager
def read_only() -> Iterator[None]:
    """Make such an attempt raise `Refused`. A write to a file that is already open fails too."""
    _install()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    _is_on.append(True)
    try:
        yield
    finally:
        _is_on.pop()
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
