import inspect
import json
import pickle
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from support import suite

import pytest_roundtrip
from pytest_roundtrip._options.table import PARSERS

ROOT = Path(__file__).parents[1]
NAMES = pytest.mark.parametrize("name", pytest_roundtrip.__all__)


@NAMES
def test_a_public_name_has_hints_and_documents_its_arguments(name):
    public = getattr(pytest_roundtrip, name)
    hints = typing.get_type_hints(public)
    documented = inspect.getdoc(public)
    assert public.__doc__
    assert [each for each in hints if each[0] != "_" and each not in documented + "return"] == []
    assert pickle.loads(pickle.dumps(public)) is public


def test_the_api_page_and_the_stub_have_every_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert sorted(re.findall(r"^\| `(\w+)", page, re.M)) == sorted(pytest_roundtrip.__all__)
    stub = Path(pytest_roundtrip.__file__).with_suffix(".pyi").read_text()
    assert sorted(re.findall(r" as (\w+)", stub)) == sorted(pytest_roundtrip.__all__)


@pytest.mark.parametrize("option", sorted(PARSERS.keys() - {"devices"}))
def test_an_option_is_in_the_docstring_and_the_manual(option):
    assert re.search(rf"^ +(\w+, )?{option}[:,]", pytest_roundtrip.assert_roundtrip.__doc__, re.M)
    assert f"`{option}`" in (ROOT / "docs/options.md").read_text("utf-8")


def test_a_users_file_type_checks(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "user.py").write_text(suite("typed_user"))
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        tmp_path / "user.py",
    ]
    result = subprocess.run(
        [*command, "--cache-dir", tmp_path], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout


def test_the_json_report_still_has_all_that_format_1_had(pytester, run_here):
    pytester.makepyfile(test_it=suite("hostile_text"))
    run_here("--roundtrip-protocols=0,5", "--roundtrip-report=report.json")
    old, new = (
        # Python words its own errors anew in each version.
        json.loads(re.sub(r'"message": "\(function.*"', '"message": ""', path.read_text()))
        for path in (ROOT / "tests/samples/report-1.json", pytester.path / "report.json")
    )
    assert (new["format_version"], new.keys() >= old.keys()) == (1, True)
    for before, now in zip(old["tests"], new["tests"], strict=True):
        assert {key: now[key] for key in before} == before
