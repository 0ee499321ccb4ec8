"""A test's mocks don't reach the plugin. These run in a pytest that can't signal a stranger."""

import json
import re
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest
from support import suite

import pytest_roundtrip

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")
MODULES = "os", "subprocess", "select", "signal", "tempfile", "pickle", "shutil", "fcntl"


def called_functions():
    """Every function or class of those modules that the plugin's source names."""
    source = "".join(p.read_text() for p in Path(pytest_roundtrip.__file__).parent.rglob("*.py"))
    for module, name in set(re.findall(rf"\b({'|'.join(MODULES)})\.((?:path\.)?\w+)", source)):
        found = reduce(
            lambda at, step: getattr(at, step, None), name.split("."), import_module(module)
        )
        if callable(found) and name != "putenv":  # pytest itself calls it around each test
            yield f"{module}.{name}"


@pytest.fixture
def names(pytester, monkeypatch):
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)  # coverage needs the real calls
    names = sorted(called_functions())
    assert {"os.fork", "os.killpg", "subprocess.Popen", "select.poll", "pickle.dumps"} < {*names}
    names.insert(0, ",".join(names))
    pytester.makeconftest(suite("refusing_conftest"))
    pytester.makepyfile(library=suite("mocked_library"), test_it=suite("mocked_tests"))
    pytester.makeini("[pytest]\naddopts = -p pyfakefs.pytest_plugin")
    pytester.maketxtfile(names="\n".join(names))
    return names


def test_a_check_under_each_mock(names, run_plain):
    run_plain("-k", "test_check").assert_outcomes(passed=len(names) + 2)


def test_a_scan_under_each_mock(names, pytester, run_plain):
    result = run_plain("-sk", "test_scan", "--roundtrip-scan=library", "--roundtrip-report=r.json")
    result.assert_outcomes(passed=len(names) + 1)
    scan = json.loads((pytester.path / "r.json").read_text())["scan"]
    assert {entry["kind"] for entry in scan["findings"]} == {"crash"}
    assert len({name for entry in scan["findings"] for name in entry["classes"]}) == len(names) + 1


def test_the_plugin_may_be_imported_under_the_mocks(pytester):
    script = pytester.makepyfile(
        library=suite("mocked_library"),
        refusing=suite("refusing_conftest"),
        script="""
        import library, refusing
        from unittest import mock
        with mock.patch("os.fork"), mock.patch("subprocess.Popen"), mock.patch("select.poll"):
            from pytest_roundtrip import roundtrip_report
            first = roundtrip_report(library.Crashes(""), new_process=True)
        print(first.findings[0].kind, roundtrip_report(library.Crashes("")).findings[0].kind)
        """,
    ).with_name("script.py")
    assert pytester.runpython(script).outlines == ["crash crash"]


@pytest.mark.parametrize(
    ("imports", "fixture", "call"),
    [
        ("from pytest_roundtrip import assert_roundtrip as check", "", "check"),
        ("import pytest_roundtrip", "", "pytest_roundtrip.assert_roundtrip"),
        ("", "roundtrip", "roundtrip"),
    ],
    ids=["function", "package", "fixture"],
)
def test_the_first_check_imports_nothing_under_a_mock(pytester, run_plain, imports, fixture, call):
    pytester.makepyfile(f"""
        from contextlib import suppress
        from unittest import mock
        {imports}

        with suppress(ImportError):
            import numpy  # which leaves numpy.random until it is needed

        def test_it({fixture}):
            with mock.patch("os.fspath"), mock.patch("os.fstat"):
                assert {call}([1], use=len) == [1]
        """)
    run_plain("-p", "no:hypothesispytest").assert_outcomes(passed=1)


@pytest.mark.parametrize("pid", [1, 0, -1, True, "7"])
def test_a_signal_goes_only_to_a_real_pid(pid):
    from pytest_roundtrip._system import processes

    sent = []
    with pytest.raises(ValueError, match="not the id of a process"):
        processes._signal(pid, 0, lambda *args: sent.append(args))
    assert sent == []


@pytest.mark.parametrize("method", ["signal", "thread"])
def test_pytest_timeout_counts_the_test_and_not_the_scan(pytester, run_plain, method):
    pytester.makepyfile(
        library="import time\nclass Slow:\n    def __getstate__(self): time.sleep(3)",
        test_it="""
        import library, pytest, time

        def test_quick():
            slow = library.Slow()

        @pytest.fixture
        def slow_teardown():
            yield
            time.sleep(60)

        def test_slow(slow_teardown):
            pass
        """,
    )
    flags = "--roundtrip-scan=library", "--timeout=2", f"--timeout-method={method}"
    assert run_plain(*flags, "-k", "quick").ret == 0
    assert "Timeout" in str(run_plain(*flags, "-k", "slow").stdout)
