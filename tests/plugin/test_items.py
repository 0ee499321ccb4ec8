import pytest
from support import suite


def collected(result):
    return [line.partition("::")[2] for line in result.outlines if "::" in line]


def test_the_marker_multiplies_and_the_fixture_does_not(pytester, run_here):
    pytester.makepyfile(suite("marker_items"))
    assert collected(run_here("--co", "-q", "-m", "roundtrip", "--roundtrip-protocols=0,5")) == [
        "test_fixture",
        *(f"TestMarked::test_method[{name}]" for name in ("pickle5", "dill", "cloudpickle")),
        "TestMarked::test_device[dill-cpu]",
        "TestMarked::test_device[dill-cuda]",
    ]


def test_outcomes_follow_the_options(pytester, run_both):
    pytester.makeini("[pytest]\nroundtrip_ignore = other")
    pytester.makepyfile(suite("options_and_outcomes"))
    result = run_both("--roundtrip-protocols=0,5", "-rs")
    result.assert_outcomes(passed=4, failed=3, skipped=2, errors=2)
    for line in (
        "E * Drops fails 4 of 4 serializers: obj.lost comes back different",
        "this test is marked roundtrip but checked nothing*",
        "E * protocols= can't be given in a call in a marked test*",
        "roundtrip: protocols: unknown protocol '9'; choose from 0, 1, 2, 3, 4, 5",
        "roundtrip: the roundtrip marker takes only keyword options*",
        "SKIPPED*test_outcomes*the test's protocols (2) and *=0,5 have nothing*",
    ):
        result.stdout.fnmatch_lines([line])
    result.stdout.no_fnmatch_line("*pytest_roundtrip/*")


def test_expected_failures(pytester, run_both):
    pytester.makepyfile(suite("expected_failures"))
    result = run_both("-rx")
    result.assert_outcomes(passed=3, xfailed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["  xpass  dill  obj: the expected failure did not happen: fixed long ago"]
    )
    result.stdout.fnmatch_lines(["XFAIL*test_one_item_xfails?pickle5?*a lambda"])


def test_hypothesis_needs_no_health_check_suppressed(pytester, run_both):
    pytester.makepyfile(suite("under_hypothesis"))
    run_both().assert_outcomes(passed=4)


def test_a_crash_ends_one_test_and_makes_no_noise(pytester, run):
    pytester.makepyfile(suite("one_crash"))
    result = run("-s")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["E * crash  pickle0-5, dill, cloudpickle  obj?'a'? (*Segfaults): SIGSEGV during dump*"]
    )
    assert result.errlines == []
    assert "Fatal Python error" not in result.stdout.str()


def test_a_wider_fixture_can_ask_for_the_device_and_a_test_can_choose_its_own(pytester, run_here):
    pytester.makepyfile(suite("device_fixtures"))
    result = run_here("--roundtrip-devices=cpu")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["roundtrip_device must be an argument*"])


@pytest.mark.parametrize("args", [(), ("-p", "pytest_roundtrip")])
def test_a_run_that_does_not_use_the_plugin_imports_nothing_heavy(pytester, run_plain, args):
    pytester.makepyfile("""
        import sys

        def test_light():
            assert not {"torch", "numpy", "dill", "cloudpickle"} & sys.modules.keys()
    """)
    result = run_plain("--roundtrip-serializers=default", *args)
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("=* roundtrip =*")


def test_a_marker_that_comes_after_the_items_were_made_still_counts(pytester, run_here):
    pytester.makepyfile(suite("late_markers"))
    result = run_here("-rs")
    result.assert_outcomes(passed=2, skipped=5)
    result.stdout.fnmatch_lines(["*marker names only dill"])
