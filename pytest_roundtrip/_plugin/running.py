"""What a check learns from pytest, and what pytest concludes from a test's checks."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, NoReturn

import pytest

from .._context import Context
from .._errors import NothingToRunError, OptionError
from .._options import devices
from .._options.known import Expectation
from .._options.table import Layer
from .._report.baseline import BaselineKey, key_of
from .._report.report import Report
from .._run.expected import IN_BASELINE
from .._run.steps import Checked
from .._serializers import registry
from .._text import printable
from . import items, progress, settings
from .accepted import Accepted
from .tally import Tally, without_parameter

_TEST_MODULES = pytest.StashKey[set[str]]()
# By a stored name's folder: the first test that used it, and the structure of its object.
_CLAIMS = pytest.StashKey[dict[str, tuple[str, str]]]()


class Session(Context):
    """Outside any test, as when a module is imported."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def layers(self) -> tuple[tuple[Layer, ...], Layer, Layer]:
        run = self.config.stash[settings.KEY]
        return (), run.flags, run.ini

    def test_modules(self) -> Iterable[str]:
        plugins = self.config.pluginmanager.get_plugins()
        conftests = (p.__name__ for p in plugins if isinstance(p, ModuleType))
        return {
            *self.config.stash.get(_TEST_MODULES, ()),
            *(n for n in conftests if n.endswith("conftest")),
        }

    def baseline(self) -> Callable[[BaselineKey], bool] | None:
        return (
            Accepted.of(self.config).accepts if self.config.stash[settings.KEY].baseline else None
        )

    def store_folder(self) -> str | None:
        folder = self.config.stash[settings.KEY].store_folder
        return str(folder) if folder else None

    def progress(self) -> AbstractContextManager[Callable[[str], None]]:
        terminal = self.config.stash[settings.KEY].terminal
        return super().progress() if terminal is None else progress.shown(terminal)

    def writes_files(self) -> bool:
        return self.config.stash[settings.KEY].writes_files

    def store_label(self) -> str | None:
        return self.config.stash[settings.KEY].store_label

    def skip(self, reason: Exception) -> NoReturn:
        __tracebackhide__ = True
        pytest.skip(str(reason), allow_module_level=True)


class RunningTest(Session):
    def __init__(self, item: pytest.Item) -> None:
        super().__init__(item.config)
        self.item = item
        self.serializer = items.parameter(item, items.SERIALIZER)
        self.device = items.parameter(item, items.DEVICE)
        self.tally = Tally(item.nodeid, self.serializer and str(self.serializer), self.device)
        self.devices_met: set[str] = set()
        # Plain data for the process that reports.
        self.for_the_run: dict[str, set[tuple[Any, ...]]] = defaultdict(set)
        self.structures: dict[str, str] = {}  # of the object under each stored name
        self.met: dict[Expectation, bool] = {}

    def layers(self) -> tuple[tuple[Layer, ...], Layer, Layer]:
        return items.marker_layers(self.item), *super().layers()[1:]

    def test_modules(self) -> Iterable[str]:
        if _TEST_MODULES not in self.config.stash:
            modules = (getattr(item, "module", None) for item in self.item.session.items)
            self.config.stash[_TEST_MODULES] = {module.__name__ for module in modules if module}
        return super().test_modules()

    def defer(self, met: dict[Expectation, bool]) -> bool:
        for expectation, happened in met.items():
            self.met[expectation] = happened or self.met.get(expectation, False)
        return True

    def record(self, report: Report, checked: Checked, seconds: float) -> None:
        self.tally.add(report)
        self.tally.add_time(report._subject, seconds, checked.results)
        self.devices_met |= checked.devices
        if self.baseline():
            self.for_the_run["looked_for"].update(Accepted.of(self.config).looked_for(checked))
            accepted = (f for f, reason in report._expected if reason == IN_BASELINE)
            self.for_the_run["found"].update(map(key_of, accepted))

    def test_file(self) -> str:
        return str(self.item.path)

    def _full_name(self) -> str:
        """Return the id that the test's items for each serializer and device have in common."""
        return without_parameter(without_parameter(self.item.nodeid, self.serializer), self.device)

    def test_name(self) -> str:
        name = self._full_name().partition("::")[2]
        return name.partition("[")[0] if "/" in name or "\\" in name else name  # it holds a path

    def claim(self, home: str, structure: str) -> str | None:
        if self.structures.setdefault(home, structure) != structure:
            return self.test_name()
        test = self._full_name()
        first = self.config.stash.setdefault(_CLAIMS, {}).setdefault(home, (test, structure))
        if first[0] != test and first[1] != structure:
            return first[0]
        self.for_the_run["stored"].add((home, test, structure))
        return None

    def defer_empty_label(self, folder: str) -> bool:
        if self.serializer:
            self.for_the_run["labels"].add((folder,))
        return bool(self.serializer)

    def xfail(self, reason: str) -> None:
        __tracebackhide__ = True
        pytest.xfail(printable(reason))

    def start(self) -> None:
        __tracebackhide__ = True
        problem = None
        try:
            items.confirm(self.item)
            if self.serializer:
                registry.get(self.serializer)
            if self.device and (why := devices.why_unavailable(self.device)):
                raise NothingToRunError(f"device {self.device!r} is not available: {why}")
        except OptionError as error:
            problem = error
        # Raised out here, or pytest would print the first exception as well.
        if isinstance(problem, NothingToRunError):
            raise pytest.skip.Exception(str(problem), _use_item_location=True)
        if problem:
            pytest.fail(f"roundtrip: {problem}", pytrace=False)

    def finish(self) -> None:
        """The test's body has returned."""
        __tracebackhide__ = True
        if self.serializer and not self.tally.checks:
            pytest.fail(
                "this test is marked roundtrip but checked nothing: call roundtrip(obj) in it",
                pytrace=False,
            )
        self.check_devices()
        if unmet := [expected.unmet() for expected, happened in self.met.items() if not happened]:
            report = Report(unmet, [], self.item.name, tuple(self.tally.results))
            self.tally.add(report, is_check=False)
            pytest.fail(str(report), pytrace=False)

    def check_devices(self) -> None:
        __tracebackhide__ = True
        if self.device and self.devices_met and not devices.is_among(self.device, self.devices_met):
            pytest.fail(
                f"this item is for device {self.device!r}, but its checks met tensors only on "
                f"{', '.join(sorted(self.devices_met))}: build the object on roundtrip_device",
                pytrace=False,
            )
