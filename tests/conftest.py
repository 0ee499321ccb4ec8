import os
import sys
from functools import partial

import pytest
from _pytest.pytester import SysModulesSnapshot

from pytest_roundtrip._serializers import registry as serializers
from pytest_roundtrip._snapshot import registry as adapters

# pyfakefs's plugin is slow to start, so the one suite that needs it loads it itself.
STRICT = "--strict-markers", "-W", "error", "-p", "no:fakefs"
PLAIN_AND_XDIST = [
    pytest.param((), id="plain"),
    pytest.param(("-n", "2"), id="xdist", marks=pytest.mark.slow),
]


def pytest_addoption(parser):
    parser.addoption(
        "--part",
        choices=["core", "libraries"],
        help="collect one of the two parts: the core forks much faster where torch isn't imported",
    )


def part_of(file):
    uses_libraries = "torch" in file.name or file.parent.name in ("adapters", "releases")
    return "libraries" if uses_libraries else "core"


def pytest_ignore_collect(collection_path, config):
    part = config.getoption("part")
    if part and collection_path.match("test_*.py") and part_of(collection_path) != part:
        return True
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Keep this suite's checks out of the plugin's summary, since most of them fail on purpose."""
    report = yield
    vars(report).pop("roundtrip", None)
    return report


@pytest.fixture(autouse=True)
def nothing_stays_registered():
    yield
    serializers._registered.clear()
    adapters._registered.clear()


@pytest.fixture(autouse=True)
def no_job_summary(monkeypatch):
    """The runs that tests start must not write into a real job summary."""
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.fixture
def run_plain(pytester):
    """Runs pytest in a process of its own. That is slow, so prefer `run_here`."""
    return lambda *args: pytester.runpytest_subprocess(*STRICT, *args, timeout=390)


@pytest.fixture(params=PLAIN_AND_XDIST)
def run(run_plain, request):
    """Runs pytest as a user would, once plain and once under xdist."""
    return lambda *args: run_plain(*request.param, *args)


@pytest.fixture
def no_fork(monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)


@pytest.fixture
def run_here(pytester, monkeypatch):
    """Runs pytest in this process, for a test that doesn't depend on a process of its own."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    restore = SysModulesSnapshot.restore

    def forget_only_the_runs_own_modules(snapshot):
        # pytester forgets all that a run imported. A second import of the plugin's lazy parts
        # would then make second classes, which pickle refuses, and numpy can't load twice.
        imported = sys.modules.copy()
        restore(snapshot)
        for name in imported.keys() - sys.modules.keys():
            origin = str(getattr(imported[name], "__spec__", None))
            if imported[name] is not None and pytester.path.name not in origin:
                sys.modules[name] = imported[name]

    monkeypatch.setattr(SysModulesSnapshot, "restore", forget_only_the_runs_own_modules)
    return lambda *args: pytester.runpytest_inprocess(*STRICT, *args)


@pytest.fixture(params=PLAIN_AND_XDIST)
def run_both(run_here, run_plain, request):
    """Runs pytest once in this process, and once under xdist."""
    return partial(run_plain, *request.param) if request.param else run_here
