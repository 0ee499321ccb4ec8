"""Each unsafe way to save is found, told once and given its remedy. None of this needs torch."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from support import only
from support.savers import failure, replace, train, write
from support.systems import is_alive

from pytest_roundtrip import OptionError, assert_restarts
from pytest_roundtrip import register_serializer as register
from pytest_roundtrip._training import kills, timeline

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


@pytest.mark.parametrize("how", ["safely", "moves from the folder"])
def test_a_safe_save_passes(how):
    assert_restarts(partial(train, how=how))


@pytest.mark.parametrize(
    ("how", "serializer", "kind", "words", "advice"),
    [
        ("in place", "mid_save", "load", "writing last.pkl, with 0 of", "overwrites last.pkl"),
        ("swallows", "mid_save", "mismatch", "starts again", "overwrites last.pkl"),
        ("deletes first", "restart", "mismatch", "after deleting last.pkl", "Does it find"),
        ("moves", "mid_save", "load", "from the temporary folder", "tempfile.tempdir"),
        ("two files", "restart", "mismatch", "total.pkl", "ends differently"),
        ("loses the total", "restart", "mismatch", "4.25 became", "last.pkl['total']"),
        ("never loads", "restart", "mismatch", "starts again", "Does it find its checkpoint"),
    ],
)
def test_an_unsafe_save_is_one_cause(how, serializer, kind, words, advice):
    report = failure(how)
    first = report.findings[0]
    assert (first.serializer, first.kind, words in first.message) == (serializer, kind, True)
    assert sum("killed" in each.message for each in report.findings) == 1
    assert advice in str(report)


def test_a_fault_of_the_second_restart_is_found():
    def train(folder):
        last = folder / "last.pkl"
        done, total = pickle.loads(last.read_bytes()) if last.exists() else (0, 0.5)
        for step in range(done, 5):
            total += step
            replace(last, (step + 1 - (done if step < 4 else 0), total))

    assert failure(train).findings[0].message.startswith("in a restart, killed")


def test_accepting_an_unsafe_save_accepts_nothing_else():
    assert_restarts(partial(train, how="in place"), xfail={"mid_save": "known"})
    assert failure("loses the total", xfail={"mid_save": "known"}).findings[0].kind == "mismatch"


def test_a_rename_from_the_temporary_folder_says_why_it_fails():
    with pytest.raises(OptionError, match=r"another file system.*tempfile\.tempdir"):
        assert_restarts(partial(train, how="renames"))


def numbered(folder, checkpoint, save=replace):
    done, total = pickle.loads(checkpoint.read_bytes()) if checkpoint else (0, 0.5)
    for step in range(done, 4):
        total += step
        save(folder / f"{step + 8}.pkl", (step + 1, total))
        (folder / f"{step + 6}.pkl").unlink(missing_ok=True)


def test_a_function_gets_the_newest_checkpoint():
    assert_restarts(numbered, checkpoints="*.pkl")
    report = failure(partial(numbered, save=write), checkpoints="*.pkl")
    assert (only(report).path, only(report).kind) == ("8.pkl", "load")
    assert "before that is complete" in str(report)


def test_a_restart_that_hangs_ends_the_check():
    def hangs(folder):
        time.sleep(600 * (folder / "last.pkl").exists())
        train(folder)

    assert only(failure(hangs, timeout=1)).kind == "timeout"


def test_a_program_that_never_stops_writing_is_refused(monkeypatch):
    def writes(folder):
        while True:
            write(folder / "log", 1)

    monkeypatch.setattr(timeline, "MOST_CHANGES", 50)
    with pytest.raises(OptionError, match="still changing its folder after 50 changes"):
        assert_restarts(writes)


def test_a_rare_kind_of_moment_is_tried_among_many(monkeypatch):
    monkeypatch.setattr(kills, "MOST_KILLS", 12)

    def saves_often(folder):
        for name in ["safe"] * 70 + ["unsafe"] + ["safe"] * 70:
            (replace if name == "safe" else write)(folder / f"{name}.pkl", 0.5)

    def train(folder):
        if any(pickle.loads(each.read_bytes()) for each in folder.glob("unsafe.pkl")):
            return
        saves_often(folder)

    report = failure(train)
    assert "moments were left out" in str(report)
    assert "unsafe.pkl" in {each.path for each in report.findings}


@pytest.mark.parametrize(
    ("program", "options", "message"),
    [
        (lambda folder: 0.5, {}, "left its folder empty"),
        (numbered, {}, "pass checkpoints="),
        (train, {"resume": "--resume"}, "are for a command"),
        (train, {"resume_ranks": 2}, "unknown option 'resume_ranks'"),
        (numbered, {"checkpoints": "*.pt"}, "nothing matches"),
        (train, {"exact": False}, "torch optimizer"),
        (train, {"exact": "no"}, "expected True or False"),
        (lambda folder: (folder / "log").touch(), {}, "nothing could be compared"),
    ],
)
def test_bad_input_says_what_to_change(program, options, message):
    with pytest.raises(OptionError, match=message):
        assert_restarts(program, **options)


def test_a_users_serializer_may_have_the_name():
    register("restart", pickle.dumps, pickle.loads)
    assert failure("never loads").findings[0].serializer == "restart"


SUITE = """
import functools, pytest
from support.savers import train

@pytest.mark.parametrize("how", ["safely", "in place"])
def test_kills(roundtrip, how):
    roundtrip.restarts(functools.partial(train, how=how))
"""


def test_it_is_in_every_report(pytester, run, monkeypatch, pytestconfig):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(pytester.path / "summary.md"))
    pytester.makepyfile(SUITE)
    pytester.makeini(f"[pytest]\npythonpath = {(pytestconfig.rootpath / 'tests').as_posix()}")
    run("--roundtrip-report=report.json").assert_outcomes(passed=1, failed=1)
    tests = json.loads((pytester.path / "report.json").read_text())["tests"]
    assert sorted(test["results"]["mid_save"] for test in tests) == ["failed", "passed"]
    assert [test["results"]["restart"] for test in tests] == ["passed", "passed"]
    assert " mid_save |" in (pytester.path / "summary.md").read_text()


@pytest.mark.parametrize("sent", ["SIGINT", "SIGKILL"])
def test_an_ended_pytest_leaves_no_process_and_no_file(pytester, scratch, sent):
    pytester.makepyfile("""
        import pathlib, subprocess

        def train(folder):
            subprocess.Popen(["sleep", "600"])
            pathlib.Path("running").touch()
            while True:  # so it is frozen most of the time
                (folder / "last").write_text("a")

        def test_it(roundtrip):
            roundtrip.restarts(train)
    """)
    with subprocess.Popen(
        [sys.executable, "-m", "pytest"],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (pytester.path / "running").exists() and process.poll() is None:
            time.sleep(0.05)
        children = psutil.Process(process.pid).children(recursive=True)
        names = str(children)  # while they are alive
        process.send_signal(getattr(signal, sent))
        assert process.wait(30) in (pytest.ExitCode.INTERRUPTED, -signal.SIGKILL)
    assert "sleep" in names
    deadline = time.monotonic() + 20
    while (any(map(is_alive, children)) or any(scratch.iterdir())) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (list(filter(is_alive, children)), list(scratch.iterdir())) == ([], [])
