import shlex

import pytest
from support import suite

CHECKS = "def test_checks(roundtrip):\n    roundtrip([])"
MISSING_TORCH = "import sys\nsys.modules['torch'] = None"


def header(result):
    return next(line for line in result.outlines if line.startswith("roundtrip: "))


def assert_usage_error(result, message):
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert len([line for line in result.errlines if line]) == 1
    result.stderr.fnmatch_lines([f"ERROR: {message}"])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (
            "--roundtrip-protocols=9",
            "--roundtrip-protocols: unknown protocol '9'; choose from 0, 1*",
        ),
        (
            "--roundtrip-serializers=dil",
            "--roundtrip-serializers: unknown serializer 'dil'; choose*",
        ),
    ],
)
def test_a_bad_setting_is_a_one_line_usage_error(pytester, run_both, argument, message):
    pytester.makepyfile(CHECKS)
    assert_usage_error(run_both(argument), message)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--roundtrip-serializers=torch_save", "*serializer 'torch_save' needs torch*"),
        ("--roundtrip-devices=cuda", "*device 'cuda' is not available: torch can't be imported"),
        (
            "-oroundtrip_devices=gpu",
            "roundtrip_devices: unknown device 'gpu'; choose from cpu, cuda*",
        ),
    ],
)
def test_a_setting_that_needs_torch_is_a_usage_error_without_it(pytester, run, argument, message):
    pytester.makeconftest(MISSING_TORCH)
    pytester.makepyfile(CHECKS)
    assert_usage_error(run(argument), message)


def test_a_misspelt_ini_key_is_a_usage_error(pytester, run_here):
    pytester.makeini("[pytest]\nRoundtrip_Protocols = 5")
    run_here().stderr.fnmatch_lines(["ERROR: unknown ini key 'Roundtrip_Protocols'; choose from*"])


def test_what_is_missing_skips_a_device_and_fails_a_serializer(pytester, run_plain):
    pytester.makeconftest(MISSING_TORCH)
    pytester.makepyfile(suite("missing_libraries"))
    result = run_plain("-rs")
    result.assert_outcomes(passed=1, skipped=2, errors=1)
    result.stdout.fnmatch_lines(["*'torch_save' needs torch*", "*device 'cuda' is not available*"])


def test_the_header_can_be_pasted_back(pytester, run_here):
    pytester.makeini(
        "[pytest]\nroundtrip_protocols = '0-2'  # old ones\n"
        "roundtrip_timeout = 7\nroundtrip_devices = cpu,cuda"
    )
    path = pytester.makepyfile(CHECKS)
    first = header(run_here("--roundtrip-new-process", "--roundtrip-strict", "grad", path))
    assert first == (
        "roundtrip: --roundtrip-serializers=default --roundtrip-protocols=0,1,2 "
        "--roundtrip-strict=grad --roundtrip-new-process --roundtrip-timeout=7"
    )
    (pytester.path / "tox.ini").unlink()
    again = run_here(*shlex.split(first)[1:])
    again.assert_outcomes(passed=1)
    assert header(again) == first


@pytest.mark.parametrize(
    "table",
    [
        "tool.pytest.ini_options",
        pytest.param("tool.pytest", marks=pytest.mark.skipif("pytest.version_tuple < (9,)")),
    ],
)
def test_toml_values_may_have_their_natural_types(pytester, run_here, table):
    pytester.makepyprojecttoml(
        f"[{table}]\nroundtrip_protocols = [0, 5]\nroundtrip_strict = true\n"
        'roundtrip_timeout = 1.5\nroundtrip_ignore = ["a"]'
    )
    assert header(run_here()).endswith(
        "=0,5 --roundtrip-strict=grad,storage,layout,metadata,cache,dropped --roundtrip-timeout=1.5"
    )


def test_the_plugin_can_be_named_without_its_entry_point(pytester, run_plain, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makeconftest("pytest_plugins = ['pytest_roundtrip']")
    pytester.makepyfile(CHECKS)
    run_plain().assert_outcomes(passed=1)


def test_a_run_leaves_no_import_hook_behind(pytester):
    pytester.makepyfile(test_checks=CHECKS)
    script = "import sys, pytest; a = sys.meta_path[:]; pytest.main(); print(sys.meta_path == a)"
    pytester.runpython_c(script).stdout.fnmatch_lines(["* 1 passed *", "True"])
