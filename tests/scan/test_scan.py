import json

import pytest
from support import suite

from pytest_roundtrip._scan.public_classes import public_classes

SCAN = "--roundtrip-scan=garden", "--doctest-modules"


@pytest.fixture(autouse=True)
def garden(pytester):
    pytester.makepyfile(garden=suite("garden_library"), test_garden=suite("garden_tests"))


def test_one_entry_for_each_cause_and_the_suite_does_not_notice(pytester, run, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(pytester.path / "summary.md"))
    result = run(*SCAN, "--roundtrip-report=report.json")
    result.assert_outcomes(passed=24, skipped=1)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "1. garden.Bed.__getstate__ (garden.py:*) *harvest*",
            "   test:    test_garden.py::Harvest::test_fitted",
            '   add:     pytest_roundtrip.assert_roundtrip(self.bed, serializers="pickle5")',
            "2. garden.Seedling.* crashes the interpreter*",
            "   test:    garden.py::garden.Plant",
            "3. garden.Watered (garden.py:*) can't dump tap",
            "   classes: Bed, Rose",
            "Refused cleanly: garden.Hose",
            "Dropped on purpose: garden.Bed._soil",
            "Scanned * 3 root causes to fix or accept.",
            "Classes that no variable held: Shed",
            "FAILED: the roundtrip scan found 3 root causes",
        ]
    )
    scan = json.loads((pytester.path / "report.json").read_text())["scan"]
    assert len(scan["findings"]) == 3
    # Each worker checks the first two values that it meets, and xdist deals the tests out by time.
    assert scan["objects"] <= (16 if "2 workers" in str(result.stdout) else 8)
    assert "garden.Watered" in (pytester.path / "summary.md").read_text()


def test_refusals_and_dropped_state_do_not_fail(run_here):
    result = run_here(*SCAN, "-k", "skips or alike")
    result.stdout.fnmatch_lines(["Refused cleanly: garden.Hose", "Dropped on purpose: garden.Bed*"])
    assert result.ret == 0


def test_the_run_may_name_serializers(run_here):
    result = run_here(*SCAN, "-k", "fixture", "--roundtrip-serializers=pickle4,dill")
    result.stdout.fnmatch_lines(["1. garden.Watered *", '   add:     *serializers="pickle4")'])


def test_an_unknown_package_is_a_usage_error(run_both):
    result = run_both("--roundtrip-scan=gardn")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*there is no package 'gardn'*"])


def test_past_the_cap_instances_are_counted_as_skipped(pytester, run_here):
    pytester.makepyfile(
        test_garden="""
        import garden

        def test_shapes():
            rows = [[garden.Shed() for _ in range(35)] for _ in range(3)]
            for number, shed in enumerate(shed for row in rows for shed in row):
                setattr(shed, f"tool{number}", 1)
        """
    )
    run_here(SCAN[0]).stdout.fnmatch_lines(
        ["Skipped 5 objects: its class had over 100 shapes", "Scanned 100 objects of 1 class: 0 *"]
    )


def test_the_classes_in_a_packages_test_files_are_not_public(pytester):
    files = {f"orchard/{name}": f"class In_{name}: pass" for name in ("test_a", "a_test", "latest")}
    pytester.makepyfile(**files, **{"orchard/__init__": ""})
    pytester.syspathinsert()
    assert public_classes("orchard") == ["orchard.latest.In_latest"]
