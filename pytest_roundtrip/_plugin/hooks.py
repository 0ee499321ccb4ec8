"""The hooks and fixtures. Every pytest run loads this file, so it imports next to nothing.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import pytest

import pytest_roundtrip

from .. import _context
from . import settings
from .reporter import Reporter

if TYPE_CHECKING:
    from collections.abc import Generator

    from .._api import Roundtrip
    from .running import RunningTest

_MARKER_HELP = (
    "roundtrip(**options): give options to this test's checks, and run it once for each serializer"
)
_CURRENT: pytest.StashKey[pytest.Item | None] = pytest.StashKey()
_TEST: pytest.StashKey[RunningTest] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    settings.add_options(parser)


def pytest_load_initial_conftests(args: list[str]) -> None:
    settings.keep_paths_from_switches(args)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _MARKER_HELP)
    config.stash[settings.KEY] = settings.read(config)
    config.stash[_CURRENT] = None
    _context.providers.append(lambda: _context_for(config, config.stash[_CURRENT]))
    config.add_cleanup(_context.providers.pop)  # type: ignore[arg-type]
    config.add_cleanup(_stop_worker)
    config.pluginmanager.register(Reporter(config))
    if config.stash[settings.KEY].scan:
        from .scanning import Scanning

        config.pluginmanager.register(Scanning(config))


def _stop_worker() -> None:
    if client := sys.modules.get("pytest_roundtrip._worker.client"):
        client.shut_down()


def _context_for(config: pytest.Config, item: pytest.Item | None) -> _context.Context:
    from .running import RunningTest, Session

    if item is None:
        return Session(config)
    if _TEST not in item.stash:
        item.stash[_TEST] = RunningTest(item)
    return item.stash[_TEST]


def pytest_report_header(config: pytest.Config) -> str:
    return f"roundtrip: {settings.as_flags(config.stash[settings.KEY])}"


@pytest.fixture(scope="session")
def roundtrip() -> Roundtrip:
    """`roundtrip(obj)` checks that obj survives pickling; see also `.unsupported`, `.stored`."""
    # Session-scoped and stateless, so that Hypothesis has nothing to object to.
    from .._api import Roundtrip
    from .._warm_up import warm_up

    warm_up()
    return Roundtrip()


@pytest.fixture(scope="session")
def roundtrip_device(request: pytest.FixtureRequest) -> str:
    """A device string. A test that asks for it runs once for each device."""
    if not hasattr(request, "param"):
        pytest.fail(
            "roundtrip_device must be an argument of a pytest test or fixture", pytrace=False
        )
    return str(request.param)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "roundtrip_device" in metafunc.fixturenames or metafunc.definition.get_closest_marker(
        "roundtrip"
    ):
        from .items import parametrize

        parametrize(metafunc)


def pytest_itemcollected(item: pytest.Item) -> None:
    fixtures = getattr(item, "fixturenames", ())
    if (
        "roundtrip" in fixtures
        or "roundtrip_device" in fixtures
        or item.get_closest_marker("roundtrip")
    ):
        from .items import annotate

        annotate(item)


def pytest_collection_finish(session: pytest.Session) -> None:
    if _is_imported_by_a_test_file(session.items):
        from .. import _api  # noqa: F401  # the package alone leaves it until the first call
        from .._warm_up import warm_up

        warm_up()


def _is_imported_by_a_test_file(items: list[pytest.Item]) -> bool:
    """Say whether one holds this package, or one of its public functions or classes."""
    own = {id(pytest_roundtrip)}
    if api := sys.modules.get("pytest_roundtrip._api"):
        own |= {id(getattr(api, name)) for name in vars(pytest_roundtrip)["__all__"]}
    files = {item.module for item in items if isinstance(item, pytest.Function)}
    return any(id(each) in own for file in files for each in getattr(file, "__dict__", {}).values())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    item.config.stash[_CURRENT] = item
    try:
        return (yield)
    finally:
        item.config.stash[_CURRENT] = None


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("roundtrip") or "roundtrip_device" in getattr(
        item, "fixturenames", ()
    ):
        _context_for(item.config, item)
        item.stash[_TEST].start()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    try:
        yield
    except pytest.xfail.Exception:
        if _TEST in item.stash:
            item.stash[_TEST].check_devices()
        raise
    if _TEST in item.stash:
        item.stash[_TEST].finish()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if call.excinfo and _TEST in item.stash:
        from .tracebacks import make_harmless

        make_harmless(call.excinfo.value, report)
    if call.when == "teardown" and _TEST in item.stash:
        # Plain data on the report is what reaches the xdist controller.
        vars(report)["roundtrip"] = item.stash[_TEST].tally.as_data()
        for_the_run = item.stash[_TEST].for_the_run.items()
        vars(report)["roundtrip_run"] = {name: list(map(list, keys)) for name, keys in for_the_run}
        del item.stash[_TEST]
    return report
