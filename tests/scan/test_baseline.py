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


def test_an_update_writes_the_sample_and_the_sample_is_accepted(run_both, baseline):
    assert run_both(*SCAN).ret == 0
    baseline.unlink()
    assert run_both(*SCAN).ret == pytest.ExitCode.USAGE_ERROR
    assert run_both(*SCAN, UPDATE).ret == 0
    assert baseline.read_text() == SAMPLE.read_text()


def test_only_a_whole_run_drops_what_is_fixed(pytester, run_here, baseline):
    pytester.makepyfile(garden=suite("garden_library").replace("threading.Lock()", "None"))
    run_here(*SCAN).stdout.fnmatch_lines(["*no longer found*", "  - dump of garden.Watered.tap*"])
    run_here(*SCAN, UPDATE, "-k", "fixture")
    run_here(UPDATE)
    assert baseline.read_text() == SAMPLE.read_text()
    run_here(SCAN[0], UPDATE)
    assert ("Watered" in baseline.read_text(), "Seedling" in baseline.read_text()) == (False, True)


def test_a_written_check_fails_only_on_what_is_new(pytester, run_both):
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
    run_both().assert_outcomes(passed=1, failed=1)
    run_both(UPDATE)
    run_both().assert_outcomes(passed=1, xfailed=1)


def test_a_file_as_windows_saves_it_is_the_same(run_here, baseline):
    baseline.write_bytes(
        SAMPLE.read_text().replace("\n", "\r\n").replace("dump", "DUMP").encode("utf-8-sig")
    )
    result = run_here(*SCAN)
    result.stdout.fnmatch_lines(["Accepted in the baseline: *garden.Watered.tap"])
    assert result.ret == 0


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
        ('"attribute": "tap"', '"attribute": 1', "entry 3: attribute must be text; got 1"),
        ("},\n  {", ", ", "the key 'type' is given twice*"),
        ('"pickle5"}', '"pickle5", "stored": "yes"}', "entry 1: stored must be true or false*"),
        (": 1,", ": 2,", "format version 2, which is newer*"),
    ],
)
def test_a_bad_edit_is_named_and_nothing_is_lost(run_here, baseline, old, new, message):
    baseline.write_text(edited := SAMPLE.read_text().replace(old, new))
    result = run_here(*SCAN, UPDATE)
    assert (result.ret, baseline.read_text()) == (pytest.ExitCode.USAGE_ERROR, edited)
    result.stderr.fnmatch_lines([f"*{message}"])


CHECKS = "import garden\ndef test_it(roundtrip): roundtrip(garden.Rose(), serializers='pickle5')\n"


@pytest.mark.parametrize(
    ("flags", "other_test", "why"),
    [
        (["test_garden.py"], "pass", "named only part of the project"),
        (["--ignore=test_other.py"], "pass", "left out some tests"),
        (["--ignore-glob=*other.py"], "pass", "left out some tests"),
        (["-p", "deselecting", "-n", "2"], "pass", "left out some tests"),
        ([], "assert False", "had a failure"),
        (["-n", "1"], "os._exit(1)", "had a failure"),
        ([], "pytest.exit('enough', returncode=0)", "ended early"),
        ([], "pass", None),
        ([".", "-n", "2"], "pass", None),
    ],
)
def test_an_update_removes_and_names_entries_only_after_a_whole_run(
    pytester, run_here, run_plain, baseline, flags, other_test, why
):
    pytester.makepyfile(
        garden=suite("garden_library").replace("threading.Lock()", "None"),
        test_garden=CHECKS,
        test_other=f"import os, pytest\ndef test_other(): {other_test}",
        deselecting="def pytest_collection_modifyitems(config, items):\n"
        "    config.hook.pytest_deselected(items=[items.pop()])",
    )
    result = (run_plain if "-n" in flags else run_here)(UPDATE, *flags)
    assert ("Watered" in baseline.read_text()) == bool(why)
    first = f"This run {why}." if why else "Baseline * removed 1."
    result.stdout.fnmatch_lines([first, "  - dump of garden.Watered.tap under pickle5"])


MANY = """
import threading
class Row:
    def __init__(self, value): self.tag = value
    def __getstate__(self): return STATE
class Meta(Row):
    def __init__(self, value): self.unit = value
STATE = {}
def build(values, *last): return [*map(Row, values), *map(Meta, last)]
"""


@pytest.mark.parametrize(
    ("library", "value"),
    [(MANY, "1"), (MANY.replace("STATE\n", "vars(self)\n"), "garden.threading.Lock()")],
    ids=["differences", "parts that can't be dumped"],
)
def test_many_accepted_findings_hide_no_new_one(pytester, run_here, library, value):
    test = CHECKS.replace("garden.Rose()", f"garden.build([{value} for _ in range(300)])")
    pytester.makepyfile(garden=library, test_garden=test)
    run_here(UPDATE)
    assert run_here().ret == 0
    pytester.makepyfile(test_garden=test.replace("(300)]", f"(300)], {value}"))
    run_here().stdout.fnmatch_lines(["E *obj?300?.unit*"])


def test_an_entry_for_a_stored_file_covers_only_stored_files(pytester, run_here, baseline):
    library = "class Pot:\n    def __init__(self):\n        self.size = 1\n"
    stores = "import garden\ndef test_old(roundtrip): roundtrip.stored(garden.Pot(), 'pot')\n"
    pytester.makepyfile(garden=library, test_garden=stores)
    run_here("--roundtrip-store=v1")
    pytester.makepyfile(garden=(library := library + "        self.soil = 2\n"))
    baseline.unlink()
    run_here(UPDATE)
    assert baseline.read_text() == SAMPLE.with_name("baseline-1-stored.json").read_text()
    assert run_here().ret == 0

    library += "    def __getstate__(self): return {'size': 1}\n"
    pytester.makepyfile(garden=library, test_other=CHECKS.replace("Rose", "Pot"))
    run_here().assert_outcomes(failed=1, passed=1)
    baseline.write_text(covering_both := baseline.read_text().replace(', "stored": true', ""))
    assert run_here().ret == run_here(UPDATE).ret == 0
    assert baseline.read_text() == covering_both
