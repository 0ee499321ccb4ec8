"""Each of these runs in an interpreter of its own, under a cap on memory and time."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytest.importorskip("resource")

PRELUDE = f"""
import dataclasses, functools, resource, sys
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import pytest
from support import *
from pytest_roundtrip import *
def nest(times, wrap, start=None):
    return functools.reduce(lambda inner, _: wrap(inner), range(times), start)
"""

SCRIPTS = {
    "a list nested 200,000 deep": """
        report = roundtrip_report(nest(200_000, lambda inner: [inner]))
        assert kinds(report) == dict.fromkeys(EIGHT, "dump"), report
        assert len(str(report)) < 2000
    """,
    "the same, with the recursion limit lifted": """
        sys.setrecursionlimit(10**7)
        assert only(check(nest(200_000, lambda inner: [inner]))).kind in ("crash", "dump")
    """,
    "a graph that doubles 60 times": """
        @dataclasses.dataclass(eq=False)
        class Pair:
            left: object
            right: object
        for wrap in (lambda a: [a, a], lambda a: (a, a), lambda a: Pair(a, a)):
            assert roundtrip_report(nest(60, wrap, [])).ok
        assert len(check(nest(60, lambda a: (a, a), Drops(lost=1))).findings) == 1
    """,
    "a graph past max_objects": """
        with pytest.raises(ValueError, match="max_objects=1,000"):
            roundtrip_report([[n] for n in range(2000)], max_objects=1000)
    """,
    "state that unfolds without end": """
        for parts in (lambda _: {"next": Box()}, lambda _: {"left": Box(), "right": Box()}):
            register_adapter(Box, parts)
            with pytest.raises(ValueError, match="max_objects"):
                roundtrip_report(Box())
    """,
    "a dump that unfolds without end": """
        class Endless:
            def __getstate__(self):
                return {"next": Endless()}
        assert only(check(Endless())).kind == "dump"
    """,
    "100,000 differences": """
        report = planted(list(range(100_000)), lambda copy: [-1 - n for n in copy])
        text = str(report)
        assert len(text) < 10_000
        assert f"{100_000 - text.count(' became '):,} more differences left out" in text
    """,
    "special methods that raise": """
        def boom(*_):
            raise RuntimeError("boom")
        for name in ("__eq__", "__repr__", "__bool__", "__len__", "__iter__"):
            Touchy = type("Touchy", (Drops,), {name: boom, "__hash__": object.__hash__})
            assert check(Touchy(a=1), PICKLES).ok, name
            assert check({Touchy(a=1): {Touchy(a=2)}}, PICKLES).ok, name
            assert only(check(Touchy(_lost=Touchy()))).path == "obj._lost", name
        Touchy = type("Touchy", (Box,), {"__getattr__": boom})
        assert "boom" in only(check(Touchy(a=1))).message
    """,
    "an exception that cannot be printed": """
        class Unprintable(Exception):
            __str__ = None
        class Raises:
            def __reduce__(self):
                raise Unprintable
        assert "<unprintable message>" in str(check(Raises()))
    """,
}


def run_script(script, folder):
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=180,
        check=False,
    )
    return result.returncode, result.stderr


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_checker_survives(name, tmp_path):
    assert run_script(SCRIPTS[name], tmp_path) == (0, "")


@pytest.mark.slow
def test_two_thousand_guarded_checks_leak_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)  # or each child leaves a file
    script = """
        import gc, os, psutil, tempfile
        tempfile.tempdir = os.getcwd()
        process = psutil.Process()
        def usage(checks):
            for _ in range(checks):
                assert check(Drops(a=[1]), crash_guard="always").ok
            gc.collect()
            held = process.num_fds(), process.children(), os.listdir()
            return *held, len(gc.get_objects()), process.memory_info().rss
        before, after = usage(100), usage(2000)
        assert before[:3] == after[:3], (before, after)
        assert after[3] - before[3] < 200 and after[4] - before[4] < 4 << 20, (before, after)
    """
    assert run_script(script, tmp_path) == (0, "")
