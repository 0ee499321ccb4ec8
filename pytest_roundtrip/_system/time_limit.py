"""A limit on the time that this thread may wait for its children, over all their steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Final

from .real import os, time


class OutOfTime(BaseException):
    """Not an Exception, so that nothing on the way takes it for a child's error."""


# The process that set it, the deadline, and what to call meanwhile.
_limit: Final = ContextVar[tuple[int, float, Callable[[], None]] | None]("limit", default=None)


@contextmanager
def of(seconds: float, on_wait: Callable[[], None]) -> Iterator[None]:
    token = _limit.set((os.getpid(), time.monotonic() + seconds, on_wait))
    try:
        yield
    finally:
        _limit.reset(token)


def enforce() -> None:
    """Raise OutOfTime if a limit has passed."""
    if (limit := _limit.get()) and limit[0] == os.getpid():
        limit[2]()
        if time.monotonic() > limit[1]:
            raise OutOfTime
