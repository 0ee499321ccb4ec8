"""Old files are recorded once, never harmed, and checked against today's code."""

import json
import os
import pickle
import platform
import shutil
from pathlib import Path

import pytest
from support import Box, suite
from support.hostile import OnLoad, segfault

from pytest_roundtrip import RoundtripError, assert_stored
from pytest_roundtrip._system import real

LIBRARY = suite("shapes_library")
MIGRATION = """
    def __setstate__(self, state):
        vars(self).update({"size": state.pop("radius", None)} | state)

    def diameter("""
REAL_OS = "from pytest_roundtrip._system.real import os"
SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def release(pytester, monkeypatch):
    """Installs the library with some of its text replaced."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def install(*changes):
        source = LIBRARY
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            source = source.replace(old, new)
        pytester.makepyfile(shapes=source, test_it=suite("stored_drawing"))

    install()
    return install


@pytest.fixture
def stored(pytester, release):
    """The sample of format 1, which every later release must read."""
    shutil.copytree(SAMPLES / "store-1", pytester.path / "__pickles__")
    return pytester.path / "__pickles__/drawing/v1/pickle5"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_recording_is_asked_for_deterministic_and_never_overwrites(
    pytester, run_both, run_plain, release
):
    run_both().stdout.fnmatch_lines(
        ["E *nothing is stored under the name 'drawing'*--roundtrip-store=*"]
    )
    run_both("--roundtrip-store=v1").assert_outcomes(passed=1)
    recorded = contents(store := pytester.path / "__pickles__")
    assert str(pytester.path).encode() not in b"".join(recorded.values())
    shutil.rmtree(store)
    run_plain("--roundtrip-store=v1").assert_outcomes(passed=1)  # with other addresses and hashes
    release('"red"', '"blue"')
    run_both("--roundtrip-store=v1").assert_outcomes(passed=1)
    assert contents(store) == recorded


@pytest.mark.parametrize(
    ("changes", "line"),
    [
        ((), "1 check in 1 test; by serializer: 1 passed"),
        (('"red"', '"blue"', "True}", 'True, "new": 1}'), "2 notes: 2 metadata"),
        (("self.colour, ", "", '"red", ', ""), "1 note: 1 metadata"),
        (
            ("self.colour", "self.fill", "class Circle:", "class Circle:\n    fill = 'red'"),
            "*1 passed",
        ),
        (("radius", "size", "\n    def diameter(", MIGRATION), "*1 passed"),
        (("self.colour", "self.fill"), "E *mismatch *obj.shapes?0?.fill: *lacks*(stored as v1)"),
        (("radius", "size"), "E *use *AttributeError*(stored as v1)"),
        (("Circle", "Disc"), "E *load *rebuilding shapes.Circle raised*(stored as v1)"),
        (("* 2", "* 20"), "E *use *use(obj): *4.0 became 40.0 (stored as v1)"),
        (('{"round": True}', '["round"]'), "E *obj.shapes?0?.tags: *type list became dict*"),
    ],
)
def test_a_library_through_its_life(run_here, stored, release, changes, line):
    release(*changes)
    result = run_here()
    result.stdout.fnmatch_lines([line])
    assert result.ret == line.startswith("E")


def test_a_moved_class_is_named_with_its_path(pytester, run_here, stored, release):
    pytester.makepyfile(round_shapes=LIBRARY)
    release(
        "class Circle", "import round_shapes\nclass Unused", "[Circle()]", "[round_shapes.Circle()]"
    )
    run_here().stdout.fnmatch_lines(["E *load *obj.shapes?0?: rebuilding shapes.Circle*as v1)"])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("data.pkl", lambda data: data[:-5], "data.pkl is damaged: its checksum differs*"),
        ("data.pkl", None, "data.pkl is missing"),
        ("manifest.json", None, "manifest.json is missing"),
        ("manifest.json", lambda data: data[:-9], "manifest.json is damaged: it is not JSON*"),
        ("manifest.json", lambda data: data.replace(b"4.0", b"5.0"), "manifest.json *was edited*"),
        ("manifest.json", lambda data: data.replace(b'n": 1', b'n": 2'), "*version 2*upgrade*"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(run_here, stored, name, change, message):
    path = stored / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    before = contents(stored)
    result = run_here("--roundtrip-store=v1")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"E *{message}"])
    assert contents(stored) == before


def test_git_on_windows_does_no_harm(pytester, run_here, release):
    run_here("--roundtrip-store=v1", "--roundtrip-serializers=pickle0").assert_outcomes(passed=1)
    for path, data in contents(pytester.path / "__pickles__").items():
        mark = b"\xef\xbb\xbf" * (path.suffix == ".json")
        path.write_bytes(mark + data.replace(b"\n", b"\r\n"))
    run_here().assert_outcomes(passed=1)
    run_here("--roundtrip-store=V1").stdout.fnmatch_lines(["E *'V1' differs only in letter case*"])


def refuse_to_write(_):
    raise OSError(30, "Read-only")


def test_a_folder_that_cannot_be_written_and_a_killed_run_lose_nothing(
    pytester, run_plain, run_here, stored, monkeypatch
):
    before = contents(stored)
    pytester.makeconftest(f"{REAL_OS}\nos.fsync = lambda _: os._exit(9)")
    assert run_plain("--roundtrip-store=v2").ret == 9
    (pytester.path / "conftest.py").unlink()
    monkeypatch.setattr(real.os, "fsync", refuse_to_write)
    run_here("--roundtrip-store=v2").stdout.fnmatch_lines(["E *can't record in *: Read-only"])
    run_here().assert_outcomes(passed=1)
    assert (contents(stored), (stored.parents[1] / "v2").exists()) == (before, False)


def test_one_name_for_two_objects_is_an_error(pytester, run_both):
    pytester.makepyfile("""
        import os, time

        def test_a(roundtrip):
            try:
                roundtrip.stored([1], "same")
            finally:
                os.mkdir("done")

        def test_b(roundtrip):
            while not os.path.exists("done"):  # at the same time, only the run's end could tell
                time.sleep(0.01)
            roundtrip.stored({}, "same")
    """)
    result = run_both("--roundtrip-store=v1")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E *store different objects under the name 'same'*"])


def test_the_store_can_be_moved_and_lists_unused_names(pytester, run_both, stored):
    shutil.copytree(stored.parents[1], pytester.path / "old/forgotten")
    shutil.move(stored.parents[1], pytester.path / "old")
    pytester.makeini("[pytest]\nroundtrip_store_dir = old")
    result = run_both()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["Stored pickles that no test*", f"  - old{os.sep}forgotten"])
    result.stdout.no_fnmatch_line("  - *drawing")


def test_code_by_value_from_another_python_is_skipped(pytester, run_here, monkeypatch):
    pytester.makepyfile(
        "def test_a(roundtrip): roundtrip.stored(lambda: 1, 'f', serializers='dill')"
    )
    monkeypatch.setattr(platform, "python_version", lambda: "3.2.0")
    run_here("--roundtrip-store=v1").assert_outcomes(passed=1)
    run_here("-rs").stdout.fnmatch_lines(["SKIPPED*code by value from Python 3.2.0"])


@pytest.mark.parametrize("name", ["../up", "a/b", "", ".hidden", "nul", "dot.", 1])
def test_a_name_must_be_a_plain_file_name(name):
    with pytest.raises(ValueError, match="must be a plain file name"):
        assert_stored([], name)


def test_a_bad_label_is_a_usage_error(run_here):
    assert run_here("--roundtrip-store=../v1").ret == pytest.ExitCode.USAGE_ERROR


def test_a_users_file_is_compared_by_structure_and_may_crash(tmp_path):
    (file := tmp_path / "old.pkl").write_bytes(pickle.dumps(Box(size=1)))
    assert_stored(Box(size=2), file=file, use=lambda old: old.size)
    with pytest.raises(RoundtripError, match=r"obj\.name: the old copy lacks .*\(in old.pkl\)"):
        assert_stored(Box(size=1, name="a"), file=file)
    file.write_bytes(pickle.dumps(OnLoad(act=segfault)))
    with pytest.raises(RoundtripError, match="SIGSEGV during load"):
        assert_stored(Box(), file=file)
    with pytest.raises(AssertionError, match=r"store.absent\.pkl is missing"):
        assert_stored(Box(), file="absent.pkl")


def test_the_manual_describes_every_key_of_the_manifest(stored):
    page = (SAMPLES.parents[1] / "docs/stored-pickles.md").read_text("utf-8")
    keys = json.loads((stored / "manifest.json").read_text())
    assert [key for key in keys if f"`{key}`" not in page] == []


class Computes(Box):
    def __getattr__(self, name):
        return 1 if name == "size" else object.__getattribute__(self, name)


def test_an_attribute_that_only_the_old_copy_has_is_a_note(tmp_path):
    (file := tmp_path / "old.pkl").write_bytes(pickle.dumps(Box(kept=1, gone=2)))
    assert_stored(Box(kept=1), file=file)
    with pytest.raises(RoundtripError, match=r"obj\.gone.*only the old copy has this attribute"):
        assert_stored(Box(kept=1), file=file, strict="metadata")


class Limited:
    def __init__(self, limit):
        self._limit = limit

    def __eq__(self, other):
        return type(other) is Limited

    @property
    def limit(self):
        return self._limit


def test_a_private_setting_of_an_old_file_may_differ_from_todays(tmp_path):
    (file := tmp_path / "old.pkl").write_bytes(pickle.dumps(Limited(1)))
    assert_stored(Limited(2), file=file)
    with pytest.raises(RoundtripError, match=r"obj\._limit.*2 became 1"):
        assert_stored(Limited(2), file=file, strict="all")


def test_an_attribute_that_the_class_supplies_is_not_lacking(tmp_path):
    (file := tmp_path / "old.pkl").write_bytes(pickle.dumps(Computes()))
    assert_stored(Computes(size=2), file=file)
    with pytest.raises(RoundtripError, match="lacks"):
        assert_stored(Computes(name="a"), file=file)


def test_the_recorded_result_has_the_tests_tolerance(pytester, run_here, stored, release):
    release("* 2", "* 2.00001")
    run_here().assert_outcomes(failed=1)
    pytester.makepyfile(test_it=suite("stored_drawing").replace("use=", "rtol=1e-4, use="))
    run_here().assert_outcomes(passed=1)
