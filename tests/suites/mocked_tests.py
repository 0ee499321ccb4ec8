"""Each name in names.txt is mocked in turn."""

from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import library
import pytest

import pytest_roundtrip

NAMES = Path("names.txt").read_text().split()


@contextmanager
def mocked(names):
    with ExitStack() as stack:
        mocks = {name: stack.enter_context(mock.patch(name)) for name in names.split(",")}
        yield
    assert [name for name, each in mocks.items() if each.mock_calls] == []


def kinds(obj, **options):
    report = pytest_roundtrip.roundtrip_report(obj, serializers="pickle5", **options)
    return [finding.kind for finding in report.findings]


def verdicts():
    yield kinds(library.Healthy(__file__), use=vars)
    yield kinds(library.Loses(__file__), new_process=True)
    yield kinds(library.Crashes(__file__))
    yield kinds(library.Raises(__file__))


EXPECTED = [[], ["mismatch"], ["crash"], ["dump"]]


@pytest.mark.parametrize("names", NAMES)
def test_check(roundtrip, names):
    with mocked(names):
        found = list(verdicts())
        copy = roundtrip(library.Healthy(__file__), serializers="pickle5")
    assert (found, copy.path) == (EXPECTED, __file__)


def test_check_under_pyfakefs(roundtrip, fs):
    assert list(verdicts()) == EXPECTED


def test_check_shows_the_mock_to_a_hook():
    with mock.patch("os.getcwd", return_value="mocked"):
        assert kinds(library.AsksTheSystem("mocked")) == []
        assert kinds(library.AsksTheSystem("other")) == ["mismatch"]


def faulty(number):
    """An instance of a new class of the library, so that the scan has to check it."""
    cls = type(f"Crashes{number}", (library.Crashes,), {"__module__": "library"})
    setattr(library, cls.__name__, cls)
    return cls(__file__)


class Mocking:
    """Mocks around the test's call, and so around the scan, but not around pytest's reports."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        if item.originalname != "test_scan":
            return (yield)
        with mocked(item.callspec.params["names"]):
            return (yield)


@pytest.fixture(scope="module")
def mocking(pytestconfig):
    pytestconfig.pluginmanager.register(Mocking())


@pytest.mark.usefixtures("mocking")
@pytest.mark.parametrize("names", NAMES)
def test_scan(names):
    obj = faulty(NAMES.index(names))
    assert obj.path


def test_scan_under_pyfakefs(fs):
    obj = faulty(len(NAMES))
    assert obj.path
