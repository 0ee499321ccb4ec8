"""Which runs are made, and what becomes of one that doesn't end. None of this needs torch."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import psutil
import pytest
from support import only, own_children
from support.simulations import failure, walk

from pytest_roundtrip import Known, OptionError, assert_resumes
from pytest_roundtrip._system import real
from pytest_roundtrip._worker import client


@pytest.fixture(autouse=True)
def leaves_nothing(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(real.tempfile, "tempdir", str(scratch))
    yield
    assert list(scratch.iterdir()) == []


def test_a_log_and_a_clock_are_only_notes():
    assert_resumes(walk)
    findings = failure(walk, strict="bookkeeping").findings
    assert "as a log does" in next(f.message for f in findings if f.path == "result['log']")
    assert any("differs between any two runs" in finding.message for finding in findings)


@pytest.mark.parametrize(
    ("fault", "path", "checkpoint"),
    [
        ("random", "result['place']", "step-1.json"),
        ("global", "result['place']", "step-1.json"),
        ("rounding", "result['place']", "step-1.json"),
        ("counter", "result['best']._score", "step-1.json"),
        ("history", "result['best'].history[0]", "step-1.json"),
        ("second resume", "result['place']", "step-2.json after step-1.json"),
    ],
)
def test_what_a_checkpoint_loses_is_found(fault, path, checkpoint):
    report = failure(walk, fault)
    first = report.findings[0]
    assert (first.serializer, first.kind, first.path) == ("resume", "mismatch", path)
    assert f"(from {checkpoint})" in first.message
    assert str(report).startswith(f"walk doesn't resume from {checkpoint}: {path}")
    assert (bool(report.notes), "[bookkeeping]" in str(report)) == (True, False)


def test_tolerance_ignore_and_xfail():
    assert_resumes(partial(walk, fault="rounding"), rtol=1e-6)
    assert """pass ignore=["result['start']"]""" in str(failure(walk, "start"))
    for entry in ("result['start']", "start"):
        assert_resumes(partial(walk, fault="start"), ignore=entry)
    known = {"resume": Known("it is only shown", path="result['start']")}
    with pytest.raises(pytest.xfail.Exception, match="only shown"):
        assert_resumes(partial(walk, fault="start"), xfail=known)


def test_a_known_fault_hides_no_other(monkeypatch):
    monkeypatch.setattr("pytest_roundtrip._context.providers", [])
    report = failure(walk, "counter", xfail={"resume": Known("why", path="result['start']")})
    assert [f.kind for f in report.findings] == ["mismatch", "xpass"]


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("raises", "load", "train raised KeyError: 'scaler'"),
        ("crashes", "crash", "SIGABRT during the run, in walk (simulations.py:"),
        ("hangs", "timeout", "no answer within 2 s; in hang (simulations.py:"),
    ],
)
def test_a_run_that_does_not_end_is_a_finding_with_its_output(
    fault, kind, words, capfd, monkeypatch
):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    client.shut_down()
    report = failure(walk, fault, timeout=2)
    assert (only(report).kind, words in only(report).message) == (kind, True)
    assert "| the checkpoint is read" in str(report)
    assert capfd.readouterr() == ("", "")


def test_the_first_runs_error_is_the_tests_own():
    with pytest.raises(ZeroDivisionError) as caught:
        assert_resumes(lambda folder, checkpoint: print("so far") or 1 / 0)
    assert "1 / 0" in str(caught.value.__cause__)
    assert "so far" in str(caught.value.__cause__)
    assert "doesn't finish" in str(failure(lambda *_, fault: os.abort()))


def noting(path, names):
    """A program that writes these checkpoints, and notes the one that it was given."""

    def train(folder, checkpoint):
        assert not list(folder.iterdir())
        with open(path, "a") as file:
            print(checkpoint and checkpoint.name, file=file)
        for name in [] if checkpoint else names:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).touch()
        return 1

    return train


@pytest.mark.parametrize(
    ("names", "pattern", "resumed"),
    [
        (["10", "9", "100", ".lock"], "*", ["10", "9"]),
        (["1/model", "2/model", "log.txt"], "[0-9]", ["1"]),
        (["a/1.pt", "a/2.pt"], "**/*.pt", ["1.pt"]),
        ([f"{n:02}" for n in range(1, 17)], "*", ["01", "03", "05", "07", "09", "11", "13", "15"]),
    ],
)
def test_which_checkpoints_are_resumed(tmp_path, names, pattern, resumed):
    assert_resumes(noting(tmp_path / "given", names), checkpoints=pattern)
    assert sorted((tmp_path / "given").read_text().split()) == [*resumed, "None"]


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        (partial(walk, steps=1), {}, r"wrote 1 checkpoint.*holds 'step-1\.json'"),
        (walk, {"checkpoints": "*.pt"}, "wrote 0 checkpoints matching"),
        (lambda folder, checkpoint: None, {}, "must return what it trained"),
        (lambda folder, checkpoint: threading.Lock(), {}, "nothing that can be compared"),
        (walk, {"checkpoints": "../*"}, "a glob inside the folder"),
        (walk, {"serializers": "dill"}, "unknown option 'serializers'"),
        (walk, {"resume_ranks": 2}, "needs ranks="),
        (walk, {"ranks": 0}, "ranks: expected a positive whole number"),
        (walk, {"ranks": 1, "resume_ranks": [1, 99]}, "at most 16 ranks"),
        (None, {}, "takes a function"),
    ],
)
def test_bad_input_says_what_to_change(train, options, message):
    with pytest.raises(OptionError, match=message):
        assert_resumes(train, **options)


def unseeded(folder, checkpoint, fault):
    order = random.sample(range(99), 9)
    if checkpoint and not fault:
        order = json.loads(checkpoint.read_text())
    for name in "12":
        (folder / name).write_text(json.dumps(order))
    return order


def test_resumed_runs_start_from_another_random_state_and_the_tests_is_kept():
    state = random.getstate()
    assert_resumes(partial(unseeded, fault=None))
    assert failure(unseeded, "order").findings[0].path == "result[0]"
    assert random.getstate() == state


def test_a_checkpoint_that_a_thread_is_still_writing_is_waited_for():
    def train(folder, checkpoint):
        for name in "12":
            threading.Timer(0.3, (folder / name).write_text, ["saved"]).start()
        return checkpoint.read_text() if checkpoint else "saved"

    assert_resumes(train)


@pytest.mark.usefixtures("no_fork")
def test_without_fork():
    client.shut_down()
    assert only(failure(partial(walk, steps=2), "counter")).path == "result['best']._score"
    assert own_children() == []


SUITE = """
import functools, pytest
from support.simulations import walk

@pytest.mark.parametrize("fault", [None, "counter"])
def test_walk(roundtrip, fault):
    roundtrip.resumes(functools.partial(walk, fault=fault, steps=11))
"""


def test_it_is_in_every_report_whatever_the_serializers(pytester, run, monkeypatch, pytestconfig):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(pytester.path / "summary.md"))
    pytester.makepyfile(SUITE)
    flags = "--roundtrip-report=report.json", "--roundtrip-serializers=dill"
    pytester.makeini(f"[pytest]\npythonpath = {(pytestconfig.rootpath / 'tests').as_posix()}")
    result = run(*flags)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*  resume", "*test_walk?counter?  F", "*the first and 7 others*"])
    tests = json.loads((pytester.path / "report.json").read_text())["tests"]
    assert [test["results"] for test in tests] == [{"resume": "passed"}, {"resume": "failed"}]
    assert "| resume |" in (pytester.path / "summary.md").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals")
def test_ctrl_c_leaves_no_process_and_no_folder(pytester, tmp_path):
    pytester.makepyfile("""
        import pathlib, subprocess

        def train(folder, checkpoint):
            helper = subprocess.Popen(["sleep", "600"])
            pathlib.Path("running").touch()
            helper.wait()

        def test_it(roundtrip):
            roundtrip.resumes(train)
    """)
    with subprocess.Popen(
        [sys.executable, "-m", "pytest"],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (pytester.path / "running").exists() and process.poll() is None:
            time.sleep(0.05)
        children = psutil.Process(process.pid).children(recursive=True)
        names = str(children)  # while they are alive
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == pytest.ExitCode.INTERRUPTED
    assert "sleep" in names
    alive = psutil.wait_procs(children, timeout=5)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
