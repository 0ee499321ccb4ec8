"""Keep a scan's time out of pytest-timeout's limit, which is meant for the test."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, Final

import pytest

from .._system.real import time

_LEAST_SECONDS: Final = 0.01
_TIMER: Final = pytest.StashKey[tuple[Any, float]]()  # its settings, and when it was set


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> Generator[None, object, object]:
    item.stash[_TIMER] = settings, time.monotonic()
    return (yield)


@contextmanager
def timer_paused(item: pytest.Item) -> Iterator[None]:
    settings, start = item.stash.get(_TIMER, (None, 0.0))
    left = settings.timeout - (time.monotonic() - start) if settings else 0
    if settings is None or left <= 0:  # there is none, or it has gone off
        yield
        return
    item.config.hook.pytest_timeout_cancel_timer(item=item)
    try:
        yield
    finally:
        paused = settings._replace(timeout=round(max(left, _LEAST_SECONDS), 2))
        item.config.hook.pytest_timeout_set_timer(item=item, settings=paused)
