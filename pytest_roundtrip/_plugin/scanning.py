"""`--roundtrip-scan`: hand each test's variables to the scanner, where the tests run."""

import sys
import unittest
from collections.abc import Generator
from functools import cached_property, partial
from types import ModuleType
from typing import Any, Final

import pytest

from .._options.merge import Layers
from .._scan import scanner
from .._scan.results import Scanned
from .._scan.suite_code import SuiteCode
from .._system import files
from .._system.real import os, pickle, time
from .._text import printable
from .._warm_up import warm_up
from . import settings, timers, variables
from .accepted import Accepted

PROGRESS_SECONDS: Final = 30
_SCANNED: Final = pytest.StashKey[tuple[Scanned, str | None]]()


class Scanning:
    def __init__(self, config: pytest.Config) -> None:
        self.config, self.suite = config, SuiteCode(config.stash[settings.KEY].scan)
        self.test, self.started = "", 0.0
        # No capture redirects this one. Of an xdist worker's streams, only the errors are shown.
        self.output = os.dup(2 if hasattr(config, "workerinput") else 1)
        config.add_cleanup(partial(os.close, self.output))
        config.pluginmanager.register(timers)
        warm_up()

    @cached_property
    def scanner(self) -> scanner.Scanner:
        run = self.config.stash[settings.KEY]
        own = {"serializers": ("pickle5",), "timeout": scanner.SECONDS}
        if "protocols" in run.flags | run.ini:
            own["serializers"] = ("pickle",)
        # Unguarded, a crash would end the suite.
        flags = run.flags | {"crash_guard": "auto"}
        options, accepted = Layers((), flags, own | run.ini).options(), Accepted.of(self.config)
        return scanner.Scanner(self.suite, options, accepted.looked_for, self._show_progress)

    def pytest_plugin_registered(self, plugin: object) -> None:
        file = vars(plugin).get("__file__") if isinstance(plugin, ModuleType) else None
        if file and file.endswith("conftest.py"):
            self.suite.add(file)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if not hasattr(item, "dtest"):  # a doctest's file is the library's
            self.suite.add(str(item.path))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        watching = variables.of_doctest if hasattr(item, "dtest") else variables.of_function
        with watching(item, partial(self._scan, item)):
            yield

    def _scan(self, item: pytest.Item, named: dict[str, Any], why_unwatched: str | None) -> None:
        if isinstance(sys.exc_info()[1], KeyboardInterrupt):
            return
        in_doctest = hasattr(item, "dtest")
        is_unittest = isinstance(getattr(item, "instance", None), unittest.TestCase)
        call = "pytest_roundtrip.assert_roundtrip" if in_doctest or is_unittest else "roundtrip"
        self.test, self.started = item.nodeid, time.monotonic()
        with timers.timer_paused(item):
            self.scanner.scan(named, in_doctest, scanned := Scanned(not why_unwatched, call))
        item.stash[_SCANNED] = scanned, why_unwatched

    def _show_progress(self) -> None:
        """Say so if one test's objects take long. The reporter only hears of whole tests."""
        if time.monotonic() > self.started + PROGRESS_SECONDS:
            self.started = time.monotonic()
            line = f"\nroundtrip scan: still checking the objects of {printable(self.test)}\n"
            files.write_all(self.output, line.encode())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if _SCANNED in item.stash:
            scanned, why_unwatched = item.stash[_SCANNED]
            del item.stash[_SCANNED]
            if why_unwatched and not report.skipped:
                scanned.limits.add(f"the scan could not watch the test, because {why_unwatched}")
            # Only plain data reaches the xdist controller.
            vars(report)["roundtrip_scan"] = pickle.dumps(scanned).hex()
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        yield
        vars(report).pop("roundtrip_scan", None)  # pytest keeps every report to the end


def scanned_in(report: pytest.TestReport) -> Scanned | None:
    packed = getattr(report, "roundtrip_scan", None)
    return pickle.loads(bytes.fromhex(packed)) if packed else None
