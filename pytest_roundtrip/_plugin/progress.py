"""Show on a terminal how far a slow check has got, and take the text away again."""

import _thread
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Final

from .._system import files
from .._system.real import time
from .._text import clip, printable

_QUIET_SECONDS: Final = 5
_TICK_SECONDS: Final = 0.5
# The text stands after the cursor, unwrapped. The cursor stays, so pytest's own line goes on.
_BEFORE, _AFTER = "\x1b7\x1b[?7l\x1b[K", "\x1b[?7h\x1b8"


@contextmanager
def shown(terminal: int) -> Iterator[Callable[[str], None]]:
    """Yield the function that names what the check has reached."""
    started, reached = time.monotonic(), ["starting"]
    running, drawing = _thread.allocate_lock(), _thread.allocate_lock()

    def draw(text: str) -> None:
        with suppress(OSError):
            files.write_all(terminal, f"{_BEFORE}{text}{_AFTER}".encode())

    def keep_drawing() -> None:
        if not running.acquire(timeout=_QUIET_SECONDS):
            while True:
                seconds = time.monotonic() - started
                draw(f" [{clip(printable(reached[0]), 50)}, {seconds:.0f} s]")
                if running.acquire(timeout=_TICK_SECONDS):
                    break
            draw("")
        drawing.release()

    running.acquire()
    drawing.acquire()
    _thread.start_new_thread(keep_drawing, ())  # not one of `threading`'s, which the guard counts
    try:
        yield lambda text: reached.__setitem__(0, text)
    finally:
        running.release()
        drawing.acquire()
