"""`--roundtrip-scan`: take each test's variables as it ends, and hand them to the scanner."""

import inspect
import sys
import unittest
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from types import FrameType
from typing import Any, Final

import pytest

from .._options.merge import Layers
from .._scan import scanner
from .._scan.selection import DOCTEST
from .._serializers import registry
from . import settings, timers
from .accepted import Accepted

_ITEMS: Final = pytest.StashKey[dict[str, Any]]()
_MOST_EVENTS: Final = (
    20_000  # a profiler slows the test, so it gives up on a frame that never comes
)


class Scanning:
    """Runs where the tests do."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        config.pluginmanager.register(timers)
        registry.warm_up()  # before a test can mock what they import

    @cached_property
    def scanner(self) -> scanner.Scanner:
        run = self.config.stash[settings.KEY]
        own = {"serializers": ("pickle5",), "timeout": scanner.SECONDS}
        if "protocols" in run.flags | run.ini:
            own["serializers"] = ("pickle",)
        # Unguarded, a crash would end the suite.
        flags = run.flags | {"crash_guard": "auto"}
        return scanner.Scanner(run.scan, Layers((), flags, own | run.ini).options())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        watching = _doctest_variables if hasattr(item, "dtest") else _test_variables
        with watching(item, partial(self._scan, item)):
            yield

    def _scan(self, item: pytest.Item, variables: dict[str, Any], test_module: str) -> None:
        if isinstance(sys.exc_info()[1], KeyboardInterrupt):
            return
        looked_for: set[Any] = set()
        accepted = Accepted.of(self.config)
        with timers.timer_paused(item):
            found = self.scanner.scan(
                variables, test_module, lambda c: looked_for.update(accepted.looked_for(c))
            )
        if found:
            item.stash[_ITEMS] = {"items": found, "looked_for": list(map(list, looked_for))}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if _ITEMS in item.stash:  # plain data on the report is what reaches the xdist controller
            vars(report)["roundtrip_scan"] = item.stash[_ITEMS]
            del item.stash[_ITEMS]
        return report


Scan = Callable[[dict[str, Any], str], None]


@contextmanager
def _test_variables(item: Any, scan: Scan) -> Iterator[None]:
    """A test's locals are gone when it returns, unless something holds its frame."""
    function = getattr(item, "function", None)
    function = getattr(getattr(function, "hypothesis", None), "inner_test", function)
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    frames: list[FrameType] = []
    previous, events, pending = sys.getprofile(), iter(range(_MOST_EVENTS)), [True]

    def profile(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_code is code:
            frames.append(frame)
        if frames or next(events, None) is None:
            sys.setprofile(previous)

    def finish() -> None:
        if sys.getprofile() is profile:
            sys.setprofile(previous)
        if pending and pending.pop():
            variables = dict(getattr(item, "funcargs", None) or {})
            variables |= frames.pop().f_locals if frames else {}
            scan(variables, getattr(getattr(item, "module", None), "__name__", ""))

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
def _doctest_variables(item: Any, scan: Scan) -> Iterator[None]:
    variables, runner = item.dtest.globs, item.runner
    before = {name: id(value) for name, value in variables.items()}
    runner.run = partial(runner.run, clear_globs=False)
    try:
        yield
    finally:
        del runner.run
        scan({n: value for n, value in variables.items() if before.get(n) != id(value)}, DOCTEST)
        if sys.exc_info()[1] is None:
            variables.clear()
