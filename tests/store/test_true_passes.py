"""A stored check passes only if there is an old file, and it has all that it should."""

import json
import pickle
from pathlib import Path

import cloudpickle
import dill
import pytest
from support import Box, where

from pytest_roundtrip import RoundtripError, StoreError, _context, assert_stored
from pytest_roundtrip._store import folder
from pytest_roundtrip._store.code import holds_code

STORE = "--roundtrip-store=v1"
LOSES = """
import pytest
class Loses:
    def __init__(self): self.size = 1
    def __reduce_ex__(self, protocol):
        return (Loses.__new__, (Loses,), vars(self) if protocol in KEPT_AT else None)
def test_it(roundtrip): roundtrip.stored(Loses(), "it")
"""


@pytest.mark.parametrize(
    ("mark", "kept_at", "status"),
    [("", "()", 1), ("", "(5,)", 0), ("protocols='4,5'", "()", 1), ("protocols='4,5'", "(5,)", 0)],
)
def test_a_label_that_holds_nothing_fails_whatever_is_accepted(
    pytester, run_here, mark, kept_at, status
):
    marker = f"pytestmark = pytest.mark.roundtrip(serializers='pickle', {mark})" if mark else ""
    pytester.makepyfile(f"{LOSES}\nKEPT_AT = {kept_at}\n{marker}")
    result = run_here(STORE, "--roundtrip-baseline=b.json", "--roundtrip-update-baseline")
    assert (result.ret, "nothing was recorded in" in str(result.stdout)) == (status, bool(status))


@pytest.mark.parametrize(
    ("tests", "status"),
    [
        ("def test_it(roundtrip):\n  for n in 1, 2: roundtrip.stored([n], 'a')", 1),
        ("def test_it(roundtrip):\n  for n in 1, 1: roundtrip.stored([n], 'a')", 0),
        ("@each('n', ['a/b', 'a/c'])\ndef test_it(roundtrip, n): roundtrip.stored([n], 'a')", 1),
        ("@each('n', ['a/b', 'a/c'])\ndef test_it(roundtrip, n): roundtrip.stored([], 'a')", 0),
    ],
)
def test_two_objects_under_one_name(pytester, run_both, tests, status):
    pytester.makepyfile(f"import pytest\neach = pytest.mark.parametrize\n{tests}")
    result = run_both(STORE)
    assert (result.ret, "different objects" in str(result.stdout)) == (status, bool(status))


class BarCodeType:
    kind = "CodeType"


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("library", [dill, cloudpickle])
def test_code_is_read_from_the_opcodes(library, protocol):
    code = library.dumps(["CodeType", lambda: 1], protocol)
    assert holds_code(code)
    assert holds_code(pickle.dumps({"inner": code}, protocol))
    names = [BarCodeType(), "CodeType", "dill._dill _create_code", b"_create_code"]
    assert not holds_code(library.dumps(names, protocol))


def test_a_manifest_that_wrongly_claims_code_is_not_skipped(pytester, run_here):
    pytester.makepyfile("def test_it(roundtrip): roundtrip.stored(['CodeType'], 'a')")
    run_here(STORE)
    path = next(pytester.path.rglob("manifest.json"))
    manifest = json.loads(path.read_text()) | {"has_code": True, "versions": {"python": "3.2.0"}}
    del manifest["manifest_sha256"]
    path.write_text(json.dumps(manifest | {"manifest_sha256": folder._checksum(manifest)}))
    run_here().assert_outcomes(passed=1)


class Table(Box):
    def __getstate__(self):
        return {name: vars(self).get(name) for name in ("rows", "_size") if name in vars(self)}


class Reader(Box):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "_handle"}


def test_only_a_fresh_round_trip_excuses_a_missing_attribute(tmp_path):
    (file := tmp_path / "old.pkl").write_bytes(pickle.dumps(Table(rows=[1])))
    with pytest.raises(RoundtripError, match=r"obj\._size: the old copy lacks"):
        assert_stored(Table(rows=[1], _size=1), file=file)
    file.write_bytes(pickle.dumps(Reader(rows=[1])))
    assert_stored(Reader(rows=[2], _handle=["open"]), file=file)


def test_a_git_lfs_pointer_is_named(tmp_path):
    (file := tmp_path / "old.pkl").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(StoreError, match=r"old\.pkl is a Git LFS pointer"):
        assert_stored([], file=file)


@pytest.mark.parametrize(
    ("result", "status"),
    [("{'a._b': 1}", 1), ("{'a].b': 1, 'c': 2}", 1), ("types.SimpleNamespace(a=1, _b=2)", 0)],
)
def test_only_a_private_attribute_may_leave_a_recorded_result(pytester, run_here, result, status):
    test = "import types\ndef test_it(roundtrip): roundtrip.stored([], 'a', use=lambda _: {})"
    pytester.makepyfile(test.format(result))
    run_here(STORE)
    later = "{'c': 2}" if status else "types.SimpleNamespace(a=1)"
    pytester.makepyfile(test.format(later))
    assert (again := run_here()).ret == status  # noqa: RUF018
    again.stdout.fnmatch_lines(["E *missing; was 1*" if status else "1 note: 1 metadata"])


def test_what_is_not_compared_and_a_large_store_are_remarked_on(pytester, run_here):
    test = "def test_it(roundtrip): roundtrip.stored(bytes({}), 'a', {})"
    pytester.makepyfile(test.format(9_000_000, ""))
    assert "Git LFS" not in str(run_here(STORE).stdout)
    pytester.makepyfile(test.format(11_000_000, "use=len"))
    text = " ".join(run_here("--roundtrip-store=v2").outlines).replace(" | ", " ")
    assert "takes 11 MB for this release alone" in text
    assert "no result of use= was recorded for v1" in text


def test_a_store_outside_the_project_is_named_in_the_summary(pytester, run_here, tmp_path):
    (tmp_path / "forgotten").mkdir()
    pytester.makepyfile("def test_it(): pass")
    run_here(f"--roundtrip-store-dir={tmp_path}").stdout.fnmatch_lines(
        [f"  - {tmp_path}?forgotten"]
    )


def load_as(**changes):
    def setstate(self, state):
        vars(self).update({n: v for n, v in (state | changes).items() if v is not ...})

    return setstate


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"factor": 5000}, "obj.factor"),
        ({"factor": ...}, "obj.factor"),
        ({"_unit": None}, "obj._unit"),
        ({"table": {}}, "obj.table['a']"),
        ({"rows": [1]}, "obj.rows[1]"),
        ({}, None),
    ],
)
def test_a_stored_value_that_todays_object_has_must_come_back(monkeypatch, changes, path):
    """The sample was recorded with size=4, which today's object no longer has."""
    store = Path(__file__).parents[1] / "samples" / "store-1-values"
    monkeypatch.setattr(_context.current(), "store_folder", lambda: str(store))
    monkeypatch.setattr(Box, "__setstate__", load_as(**changes), raising=False)
    monkeypatch.setattr(Box, "factor", 1, raising=False)
    today = Box(factor=50, _unit="%", table={"a": 1}, rows=[1, 2], size=8)
    if path is None:
        assert_stored(today, "scaler")
    else:
        with pytest.raises(RoundtripError) as caught:
            assert_stored(today, "scaler")
        assert where(caught.value.report.findings) == [("mismatch", path)]
