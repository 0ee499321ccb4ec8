import shutil
from pathlib import Path

import pytest
from support import suite

SAMPLE = Path(__file__).parents[1] / "samples/baseline-1.json"
SCAN = "--roundtrip-scan=garden", "--doctest-modules"
UPDATE = "--roundtrip-update-baseline"


@pytest.fixture(autouse=True)
def baseline(pytester, monkeypatch):
    """The sample of format 1, which every later release must read."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    pytester.makepyfile(garden=suite("garden_library"), test_garden=suite("garden_tests"))
    pytester.makeini("[pytest]\nroundtrip_baseline = accepted.json")
    return Path(shutil.copy(SAMPLE, pytester.path / "accepted.json"))


def test_an_update_writes_the_sample_and_the_sample_is_accepted(run, baseline):
    assert run(*SCAN).ret == 0
    baseline.unlink()
    assert run(*SCAN).ret == pytest.ExitCode.USAGE_ERROR
    assert run(*SCAN, UPDATE).ret == 0
    assert baseline.read_text() == SAMPLE.read_text()


def test_only_a_whole_run_drops_what_is_fixed(pytester, run_plain, baseline):
    pytester.makepyfile(garden=suite("garden_library").replace("threading.Lock()", "None"))
    run_plain(*SCAN).stdout.fnmatch_lines(["*no longer found*", "  - dump of garden.Watered.tap*"])
    run_plain(*SCAN, UPDATE, "-k", "fixture")
    run_plain(UPDATE)
    assert baseline.read_text() == SAMPLE.read_text()
    run_plain(SCAN[0], UPDATE)
    assert ("Watered" in baseline.read_text(), "Seedling" in baseline.read_text()) == (False, True)


def test_a_written_check_fails_only_on_what_is_new(pytester, run):
    pytester.makepyfile(
        test_garden="""
        import garden

        def test_accepted(roundtrip):
            (bed := garden.Bed()).harvest = 1
            assert roundtrip([bed], serializers="pickle5")[0].plants == []

        def test_new(roundtrip):
            roundtrip(garden.Rose(), serializers="pickle4,pickle5")
        """
    )
    run().assert_outcomes(passed=1, failed=1)
    run(UPDATE)
    run().assert_outcomes(passed=1, xfailed=1)


def test_a_file_as_windows_saves_it_is_the_same(run_plain, baseline):
    baseline.write_bytes(
        SAMPLE.read_text().replace("\n", "\r\n").replace("dump", "DUMP").encode("utf-8-sig")
    )
    assert run_plain(*SCAN).ret == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "[\n",
            "[\n<<<<<<< HEAD\n",
            "accepted.json, line 4, column 1: a merge conflict is left in it",
        ),
        ('"crash"', '"crashes"', "accepted.json, entry 2: unknown kind 'crashes'*"),
        ('"attribute": "tap", ', "", "accepted.json, entry 3: expected the keys*"),
        ("},\n  {", ", ", "the key 'type' is given twice*"),
        (": 1,", ": 2,", "format version 2, which is newer*"),
    ],
)
def test_a_bad_edit_is_named_and_nothing_is_lost(run_plain, baseline, old, new, message):
    baseline.write_text(edited := SAMPLE.read_text().replace(old, new))
    result = run_plain(*SCAN, UPDATE)
    assert (result.ret, baseline.read_text()) == (pytest.ExitCode.USAGE_ERROR, edited)
    result.stderr.fnmatch_lines([f"*{message}"])
