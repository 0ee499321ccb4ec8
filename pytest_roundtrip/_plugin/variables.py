"""Take a test's variables as it ends."""

import inspect
import sys
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any, Final

# Takes the variables, and the reason if the test's own are not among them.
Receiver = Callable[[dict[str, Any], str | None], None]

_MOST_EVENTS: Final = (
    20_000  # a profiler slows the test, so it gives up on a frame that never comes
)


@contextmanager
def of_function(item: Any, receive: Receiver) -> Iterator[None]:
    """Hold the test's frame, since its locals are gone when it returns."""
    function = getattr(item, "function", None)
    function = getattr(getattr(function, "hypothesis", None), "inner_test", function)
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    frames: list[FrameType] = []
    previous, events, pending = sys.getprofile(), iter(range(_MOST_EVENTS)), [True]
    if code is None:
        why = "it is not a Python function"
    elif previous is not None and not callable(previous):
        why = "another profiler is running"
    else:
        why = "it runs in another thread or process, or deep inside a wrapper"

    def profile(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code is code:
            frames.append(frame)
        if frames or next(events, None) is None:
            sys.setprofile(previous)

    def finish() -> None:
        if sys.getprofile() is profile:
            sys.setprofile(previous)
        if pending and pending.pop():
            own = dict(frames.pop().f_locals) if frames else None
            fixtures = getattr(item, "funcargs", None) or {}
            # Its own names come first, since a line that uses one can be pasted into it.
            receive((own or {}) | fixtures | (own or {}), why if own is None else None)

    def finish_and_tear_down() -> None:
        del vars(case)["_callTearDown"]
        finish()
        case._callTearDown()

    case: Any = getattr(item, "instance", None)
    if isinstance(case, unittest.TestCase):  # tearDown runs within the call, and closes things
        vars(case)["_callTearDown"] = finish_and_tear_down
    if code is not None and (previous is None or callable(previous)):
        sys.setprofile(profile)
    try:
        yield
    finally:
        if isinstance(case, unittest.TestCase):
            vars(case).pop("_callTearDown", None)
        finish()


@contextmanager
def of_doctest(item: Any, receive: Receiver) -> Iterator[None]:
    variables, runner = item.dtest.globs, item.runner
    before = {name: id(value) for name, value in variables.items()}
    runner.run = partial(runner.run, clear_globs=False)
    try:
        yield
    finally:
        del runner.run
        receive({n: value for n, value in variables.items() if before.get(n) != id(value)}, None)
        if sys.exc_info()[1] is None:
            variables.clear()
