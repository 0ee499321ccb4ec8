"""`--roundtrip-scan`: hand each test's variables to the scanner, where the tests run."""

import sys
import unittest
from collections.abc import Generator
from functools import cached_property, partial
from types import ModuleType
from typing import Any, Final

import pytest

from .._options.merge import Layers
from .._run.check import Checked
from .._scan import scanner
from .._scan.suite_code import SuiteCode
from .._serializers import registry
from . import settings, timers, variables
from .accepted import Accepted

_SCANNED: Final = pytest.StashKey[tuple[dict[str, Any], str | None]]()


class Scanning:
    def __init__(self, config: pytest.Config) -> None:
        self.config, self.suite = config, SuiteCode(config.stash[settings.KEY].scan)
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
        return scanner.Scanner(self.suite, Layers((), flags, own | run.ini).options())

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
        looked_for: set[Any] = set()

        def on_checked(checked: Checked) -> None:
            looked_for.update(Accepted.of(self.config).looked_for(checked))

        in_doctest = hasattr(item, "dtest")
        with timers.timer_paused(item):
            scanned = self.scanner.scan(named, in_doctest, on_checked)
        has_fixtures = not (
            in_doctest or isinstance(getattr(item, "instance", 0), unittest.TestCase)
        )
        data = vars(scanned) | {"looked_for": list(map(list, looked_for))}
        data["call"] = "roundtrip" if has_fixtures else "pytest_roundtrip.assert_roundtrip"
        item.stash[_SCANNED] = data, why_unwatched

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if _SCANNED in item.stash:
            data, why_unwatched = item.stash[_SCANNED]
            del item.stash[_SCANNED]
            if why_unwatched and not report.skipped:
                data["limits"].append(f"the scan could not watch the test, because {why_unwatched}")
            if data["items"] or data["limits"]:  # plain data is what reaches the xdist controller
                vars(report)["roundtrip_scan"] = data
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        yield
        vars(report).pop("roundtrip_scan", None)  # pytest keeps every report to the end
