import os
import sys

import pytest

from pytest_roundtrip._serializers import registry as serializers
from pytest_roundtrip._snapshot import registry as adapters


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
    # pyfakefs's plugin is slow to start, so the one suite that needs it loads it itself.
    return lambda *args: pytester.runpytest_subprocess(
        "--strict-markers", "-W", "error", "-p", "no:fakefs", *args, timeout=240
    )


@pytest.fixture(
    params=[(), pytest.param(("-n", "2"), marks=pytest.mark.slow)], ids=["plain", "xdist"]
)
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
    return lambda *args: pytester.runpytest_inprocess(
        "--strict-markers", "-W", "error", "-p", "no:fakefs", *args
    )
