import pytest

DROPS = """
    import pytest, unittest
    from pytest_roundtrip import *

    class Drops:
        def __init__(self):
            self.kept, self.lost = 1, 2

        def __getstate__(self):
            return {"kept": 1}
"""


def collected(result):
    return [line.partition("::")[2] for line in result.outlines if "::" in line]


def test_the_marker_multiplies_and_the_fixture_does_not(pytester, run_plain):
    pytester.makepyfile("""
        import pytest

        def test_fixture(roundtrip): ...

        @pytest.mark.roundtrip(protocols=[2, 5])
        class TestMarked:
            def test_method(self): ...

            @pytest.mark.roundtrip(serializers="dill")
            def test_device(self, roundtrip_device): ...

        def test_unrelated(): ...
    """)
    assert collected(run_plain("--co", "-q", "-m", "roundtrip", "--roundtrip-protocols=0,5")) == [
        "test_fixture",
        *(f"TestMarked::test_method[{name}]" for name in ("pickle5", "dill", "cloudpickle")),
        "TestMarked::test_device[dill-cpu]",
        "TestMarked::test_device[dill-cuda]",
    ]


def test_outcomes_follow_the_options(pytester, run):
    pytester.makeini("[pytest]\nroundtrip_ignore = other")
    pytester.makepyfile(
        DROPS
        + """
    @pytest.mark.roundtrip(serializers="pickle5,dill", ignore="lost")
    def test_passes(roundtrip):
        assert roundtrip(Drops()).kept == 1
        assert len(roundtrip_report(Drops())._serializers) == 1
        roundtrip.unsupported(n for n in "a")

    def test_fails(roundtrip):
        roundtrip(Drops())

    @pytest.mark.roundtrip(serializers="dill")
    def test_checks_nothing(): ...

    @pytest.mark.roundtrip(serializers="dill")
    def test_names_protocols_in_a_call(roundtrip):
        roundtrip([], protocols=5)

    @pytest.mark.roundtrip(protocols=2)
    def test_marker_has_nothing_in_common(roundtrip): ...

    def test_call_has_nothing_in_common(roundtrip):
        roundtrip([], protocols=2)

    @pytest.mark.roundtrip(protocols=9)
    def test_bad_marker(): ...

    @pytest.mark.roundtrip("dill")
    def test_positional_marker(): ...

    @pytest.mark.roundtrip(ignore="lost")
    class TestUnit(unittest.TestCase):
        def test_once(self):
            self.assertEqual(assert_roundtrip(Drops(), protocols=5).kept, 1)

        def test_needs_no_check(self): ...

    assert roundtrip_report([])._serializers == ("pickle0", "pickle5", "dill", "cloudpickle")
    """
    )
    result = run("--roundtrip-protocols=0,5", "-rs")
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


def test_expected_failures(pytester, run):
    pytester.makepyfile(
        DROPS
        + """
    @pytest.mark.roundtrip(serializers="pickle5,dill", xfail={"pickle": "a lambda"})
    def test_one_item_xfails(roundtrip):
        roundtrip([])
        roundtrip(lambda: 1)

    def test_goes_on_if_one_passed(roundtrip):
        assert roundtrip(lambda: 1, xfail={"pickle": ("dump", "a lambda")})() == 1

    def test_met_by_a_later_call(roundtrip):
        for obj in ([], lambda: 1):
            roundtrip(obj, xfail={"pickle": "a lambda"})

    def test_xpass(roundtrip):
        roundtrip([], xfail={"dill": "fixed long ago", "deepcopy": "outside the run"})
    """
    )
    result = run("-rx")
    result.assert_outcomes(passed=3, xfailed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["  xpass  dill  obj: the expected failure did not happen: fixed long ago"]
    )
    result.stdout.fnmatch_lines(["XFAIL*test_one_item_xfails?pickle5?*a lambda"])


def test_hypothesis_needs_no_health_check_suppressed(pytester, run):
    pytester.makepyfile("""
        import pytest
        from hypothesis import given, settings, strategies as st

        few = settings(max_examples=5, deadline=None)

        @few
        @given(st.lists(st.integers()))
        def test_function(roundtrip, value):
            assert roundtrip(value) == value

        @pytest.mark.roundtrip(protocols=5, devices="cpu")
        class TestMethods:
            @few
            @given(st.lists(st.integers()))
            def test_method(self, roundtrip, roundtrip_device, value):
                assert roundtrip(value) == value
    """)
    run().assert_outcomes(passed=4)


def test_a_crash_ends_one_test_and_makes_no_noise(pytester, run):
    pytester.makepyfile("""
        import ctypes

        class Segfaults:
            def __reduce__(self):
                ctypes.string_at(0)

        def test_crashes(roundtrip):
            roundtrip({"a": Segfaults()})

        def test_goes_on(roundtrip):
            roundtrip([])
    """)
    result = run("-s")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["E * crash  pickle0-5, dill, cloudpickle  obj?'a'? (*Segfaults): SIGSEGV during dump*"]
    )
    assert result.errlines == []
    assert "Fatal Python error" not in result.stdout.str()


def test_a_wider_fixture_can_ask_for_the_device_and_a_test_can_choose_its_own(pytester, run_plain):
    pytester.makepyfile("""
        import pytest

        @pytest.fixture(scope="module")
        def model(roundtrip_device):
            return [roundtrip_device]

        def test_model(roundtrip, model):
            assert roundtrip(model) == ["cpu"]

        @pytest.mark.parametrize("roundtrip_device", ["cpu:0"], indirect=True)
        def test_own(roundtrip_device):
            assert roundtrip_device == "cpu:0"

        def test_late(request):
            request.getfixturevalue("roundtrip_device")
    """)
    result = run_plain("--roundtrip-devices=cpu")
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


def test_a_marker_that_comes_after_the_items_were_made_still_counts(pytester, run_plain):
    pytester.makepyfile("""
        import pytest

        only = pytest.mark.roundtrip(serializers="dill", devices="cpu")

        @pytest.mark.roundtrip(protocols=[0], devices="cpu,meta")
        @pytest.mark.parametrize("obj", [pytest.param(lambda: 1, marks=only)])
        def test_parameter(roundtrip, roundtrip_device, obj):
            roundtrip(obj)

        def test_applied(roundtrip, request):
            request.applymarker(only)
            roundtrip(lambda: 1)
    """)
    result = run_plain("-rs")
    result.assert_outcomes(passed=2, skipped=5)
    result.stdout.fnmatch_lines(["*marker names only dill"])
