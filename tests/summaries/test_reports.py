import itertools
import json
from pathlib import Path

import pytest
from support import suite

from pytest_roundtrip._summaries import github, terminal
from pytest_roundtrip._system import real

HOSTILE = "a|b\n::error::x <script> \x1b[31m ##[error] `c` \ud800 \u4e2d"
SUITE = suite("hostile_text")
LEGEND = ". passed  F failed  x expected failure  p0-p5 pickle protocols  cp cloudpickle"
TOTALS = [
    "6 checks in 6 tests; by serializer: 4 failed, 2 xfailed, 6 passed",
    "4 notes: 4 metadata",
]


def summary(result):
    lines = itertools.dropwhile(lambda line: " roundtrip =" not in line, result.outlines)
    return list(itertools.takewhile(lambda line: not line.startswith("="), list(lines)[1:]))


def entry(name, results, notes=()):
    counted = {"name": name, "checks": 1, "results": results, "notes": list(notes)}
    return counted | {"remarks": [], "slow_checks": []}


def test_all_three_reports(pytester, run_both, monkeypatch):
    job_summary = pytester.path / "summary.md"
    job_summary.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(job_summary))
    pytester.makepyfile(test_it=SUITE)
    result = run_both("--roundtrip-protocols=0,5", "--roundtrip-report=out/report.json")

    assert summary(result) == [
        "                              p0 p5 dill cp",
        "test_it.py::test_fails[|<b>]  F  F  F    F",
        "test_it.py::test_marked       x  x  .    .",
        LEGEND,
        *TOTALS,
        "Notes are differences that fail only under --roundtrip-strict; -v lists them.",
    ]
    assert not [
        line for line in result.outlines if line.lstrip().startswith("::") or "\x1b" in line
    ]

    assert job_summary.read_text().splitlines() == [
        *("earlier", "", "### pytest-roundtrip", "", TOTALS[0], "", TOTALS[1], ""),
        "| test | pickle0 | pickle5 | dill | cloudpickle |",
        "| --- | :-: | :-: | :-: | :-: |",
        "| test_it.py::test_fails&#91;&#124;&#60;b&#62;&#93; |" + " **FAIL** |" * 4,
        "| test_it.py::test_marked | xfail | xfail | ok | ok |",
    ]

    assert [path.name for path in (pytester.path / "out").iterdir()] == ["report.json"]
    report = json.loads((pytester.path / "out/report.json").read_text())
    assert (report["format_version"], report["versions"]["pytest"]) == (1, pytest.__version__)
    tests = {test["id"].partition("::")[2]: test for test in report["tests"]}
    assert {name: test["outcome"] for name, test in tests.items()} == {
        "test_fails[|<b>]": "failed",
        **{f"test_marked[{name}]": "xfailed" for name in ("pickle0", "pickle5")},
        **{f"test_marked[{name}]": "passed" for name in ("dill", "cloudpickle")},
        "test_notes": "passed",
    }
    assert tests["test_marked[pickle0]"]["expected"][0]["reason"] == "a lambda"
    assert tests["test_fails[|<b>]"]["findings"][0]["path"] == f"obj[{HOSTILE!r}]"
    assert tests["test_notes"]["notes"][0] == {
        "serializer": "pickle0",
        "kind": "mismatch",
        "path": f"obj[{HOSTILE!r}].__traceback__",
        "message": "traceback became None",
        "after_use": False,
        "topic": "metadata",
    }


def test_verbose_shows_every_test_and_its_notes(pytester, run_both):
    pytester.makepyfile(test_it=SUITE)
    lines = summary(run_both("-v", "--roundtrip-protocols=0,5"))
    assert "test_it.py::test_notes        .  .  .    ." in lines
    assert lines[lines.index("notes of test_it.py::test_notes") + 1].startswith(
        "  - metadata: obj["
    )
    assert all(len(line) <= 80 and line.isascii() and line.isprintable() for line in lines)


@pytest.mark.parametrize("path", ["file/report.json", ".", "new/"])
def test_a_report_that_cannot_be_written_is_refused_before_the_tests_run(pytester, run_here, path):
    pytester.makefile("", file="")
    pytester.makepyfile("def test_runs(): open('ran', 'w').close()")
    result = run_here(f"--roundtrip-report={path}")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: --roundtrip-report: can't write '{path}'*"])
    assert not (pytester.path / "ran").exists()


def test_a_write_that_fails_late_keeps_the_old_report_and_says_so(pytester, run_here, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(pytester.path))
    report = pytester.makefile(".json", report="old")
    monkeypatch.setattr(real.os, "fsync", real.os.fsync)  # the run replaces it
    pytester.makepyfile("""
        from pytest_roundtrip._system.real import os

        def test_fills_the_disk(roundtrip):
            roundtrip([])
            os.fsync = lambda _: os.close(-1)
    """)
    result = run_here("--roundtrip-report=report.json")
    assert result.ret != pytest.ExitCode.OK
    result.stdout.fnmatch_lines_random(
        ["*can't write the report*", "*can't write the job summary*"]
    )
    assert (report.read_text(), list(pytester.path.glob(".report*"))) == ("old", [])


def test_any_number_of_serializers_and_notes_fits_80_columns():
    results = {f"serializer_{'x' * n}": "failed" for n in range(30)}
    notes = [
        {
            "topic": "grad",
            "path": f"obj[{n}]",
            "message": "::error:: " * 50,
            "serializer": "dill",
            "after_use": True,
        }
        for n in range(12)
    ]
    lines = list(
        terminal.lines([entry("::error::" + "a" * 200 + "::b" * 50, results, notes)], verbose=True)
    )
    assert max(map(len, lines)) <= 80
    assert "".join(lines[: lines.index(LEGEND)]).count("F") == 30
    assert "  - and 2 more" in lines
    assert not [line for line in lines if line.lstrip().startswith("::")]


def test_the_job_summary_stays_within_the_size_limit(tmp_path):
    path = tmp_path / "summary.md"
    entries = [entry(f"test_{n}_{'x' * 200}", {"dill": "failed"}) for n in range(10_000)]
    for _ in range(3):
        github.append(str(path), entries)
    assert 1000_000 < path.stat().st_size < 1 << 20
    assert "more tests are left out" in path.read_text()


SUBTESTS = """
import unittest, pytest_roundtrip
class Case(unittest.TestCase):
    def run_both(self, obj):
        with self.subTest("check"):
            pytest_roundtrip.assert_roundtrip(obj, serializers="pickle5")
        with self.subTest("optional"):
            self.skipTest("not here")
    def test_fails(self): self.run_both(lambda: 1)
    def test_passes(self): self.run_both([1])
"""


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="older releases have no subtests")
def test_a_skipped_subtest_is_not_its_tests_outcome(pytester, run_here):
    pytester.makepyfile(SUBTESTS)
    run_here("--roundtrip-report=report.json")
    tests = json.loads((pytester.path / "report.json").read_text())["tests"]
    assert [test["outcome"] for test in tests] == ["failed", "passed"]


def test_this_suites_own_checks_stay_out_of_its_summary(pytester, run_here):
    pytester.makeconftest((Path(__file__).parents[1] / "conftest.py").read_text("utf-8"))
    pytester.makepyfile("""
        from pytest_roundtrip import roundtrip_report

        def test_plants_a_fault():
            assert roundtrip_report(lambda: 1, serializers="pickle5").findings[0].kind == "dump"
    """)
    result = run_here()
    result.assert_outcomes(passed=1)
    assert summary(result) == []
