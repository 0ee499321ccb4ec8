import os

import pytest

from pytest_roundtrip._serializers import registry as serializers
from pytest_roundtrip._snapshot import registry as adapters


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
    return lambda *args: pytester.runpytest_subprocess(
        "--strict-markers", "-W", "error", *args, timeout=240
    )


@pytest.fixture(params=[(), ("-n", "2")], ids=["plain", "xdist"])
def run(run_plain, request):
    """Runs pytest as a user would, once plain and once under xdist."""
    return lambda *args: run_plain(*request.param, *args)


@pytest.fixture
def no_fork(monkeypatch):
    monkeypatch.delattr(os, "fork")
