"""Which runs are made, and what becomes of one that doesn't end. None of this needs torch."""

import json
import os
import random
import sys
import threading
from functools import partial
from unittest import mock

import pytest
from support import only, own_children
from support.simulations import failure, walk

from pytest_roundtrip import Known, OptionError, assert_resumes
from pytest_roundtrip._training import launch, resumes
from pytest_roundtrip._worker import client

with_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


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
        ("raises", "load", "walk raised KeyError: 'scaler'"),
        pytest.param(
            "crashes",
            "crash",
            "SIGABRT during the run, in walk (simulations.py:",
            marks=with_signals,
        ),
        pytest.param(
            "hangs", "timeout", "no answer within 2 s; in hang (simulations.py:", marks=with_signals
        ),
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
    """A program that writes these checkpoints, and notes what it was given and found."""

    def train(folder, checkpoint):
        given = checkpoint and checkpoint.relative_to(folder).as_posix()
        found = sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())
        with open(path, "a") as file:
            print(json.dumps([str(folder), given, found]), file=file)
        for name in names[len(found) :]:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(name)
        return 0.5

    return train


@pytest.mark.parametrize(
    ("names", "pattern", "resumed"),
    [
        (["9", "10", "100"], None, {"9": ["9"], "10": ["10", "9"]}),
        (["1/model", "1/rng", "2/model"], "[0-9]", {"1": ["1/model", "1/rng"]}),
        (["a/1.pt", "a/note", "a/2.pt"], "**/*.pt", {"a/1.pt": ["a/1.pt", "a/note"]}),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_a_run_finds_the_folder_as_it_stood(tmp_path, names, pattern, resumed):
    assert_resumes(noting(tmp_path / "given", names), checkpoints=pattern)
    runs = [json.loads(line) for line in (tmp_path / "given").read_text().splitlines()]
    assert len({folder for folder, _, _ in runs}) == 1
    assert {given: found for _, given, found in runs} == {None: [], **resumed}


def test_of_many_checkpoints_a_spread_is_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(resumes, "MOST_RESUMED", 3)
    assert_resumes(noting(tmp_path / "given", list("abcdef")))
    given = {json.loads(line)[1] for line in (tmp_path / "given").read_text().splitlines()}
    assert given == {None, "a", "b", "c", "e"}  # b is the second resume


def overwrites(folder, checkpoint, fault=None):
    done, total = json.loads(checkpoint.read_text()) if checkpoint and not fault else (0, 0.5)
    for step in range(done, 3):
        with open(folder / "log.txt", "a") as log:
            print(step, file=log)
        (folder / "last.json").write_text(json.dumps([step + 1, total := total + step]))
    return total


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_one_name_may_be_overwritten_beside_a_log():
    assert_resumes(overwrites)
    assert "last.json (save 1): it starts again" in str(failure(overwrites, "ignores it"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_a_file_that_is_no_checkpoint_gets_the_glob_to_pass():
    def train(folder, checkpoint):
        (folder / "settings.json").write_text("[]") if checkpoint is None else None
        return walk(folder, checkpoint)["place"]

    with pytest.raises(OptionError, match=r"settings\.json.*checkpoints='step-\*\.json'"):
        assert_resumes(train)


def test_a_save_may_append_and_logs_may_have_a_folder():
    def train(folder, checkpoint):
        (folder / "logs").mkdir(exist_ok=True)
        for step in range(int(checkpoint.read_text()) if checkpoint else 0, 3):
            (folder / str(step)).write_text("0")
            for path in (folder / str(step), folder / "logs/all"):
                with open(path, "a") as file:
                    print(step + 1, file=file)
        return 0.5

    assert_resumes(train)


def test_without_inotify_a_run_gets_the_final_folder_less_the_later_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "FolderEvents", mock.Mock(side_effect=OSError))
    assert_resumes(noting(tmp_path / "given", ["1.pt", "2.pt", "notes"]), checkpoints="*.pt")
    assert json.loads((tmp_path / "given").read_text().splitlines()[1])[2] == ["1.pt", "notes"]


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        (partial(walk, steps=1), {}, r"wrote 1 checkpoint.*holds 'step-1\.json'"),
        (walk, {"checkpoints": "*.pt"}, "wrote 0 checkpoints matching"),
        (lambda *where: walk(*where) and None, {}, "nothing could be compared"),
        (lambda *where: walk(*where) and threading.Lock(), {}, "nothing could be compared"),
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
    order = random.sample(range(10**15), 9)
    if checkpoint and not fault:
        order = json.loads(checkpoint.read_text())
    for name in "2" if checkpoint else "12":
        (folder / name).write_text(json.dumps(order))
    return order


def test_resumed_runs_start_from_another_random_state_and_the_tests_is_kept():
    state = random.getstate()
    assert_resumes(partial(unseeded, fault=None))
    with pytest.raises(OptionError, match="no value was returned that two runs agree on"):
        assert_resumes(partial(unseeded, fault="order"))
    assert random.getstate() == state


def test_a_checkpoint_that_a_thread_is_still_writing_is_waited_for():
    def train(folder, checkpoint):
        for name in "2" if checkpoint else "12":
            threading.Timer(0.1 * int(name), (folder / name).write_text, ["saved"]).start()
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
    result.stdout.fnmatch_lines(["*  resume", "*test_walk?counter?  F"])
    tests = json.loads((pytester.path / "report.json").read_text())["tests"]
    assert [test["results"] for test in tests] == [{"resume": "passed"}, {"resume": "failed"}]
    assert "| resume |" in (pytester.path / "summary.md").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_a_checkpoint_that_gets_a_file_later_is_taken_after_that(tmp_path):
    def train(folder, checkpoint):
        if checkpoint:
            found = sorted(str(each.relative_to(folder)) for each in folder.glob("*/*"))
            (tmp_path / checkpoint.name).write_text(" ".join(found))
        for step in range(int(checkpoint.name) if checkpoint else 0, 4):
            (folder / str(step + 1)).mkdir(exist_ok=True)
            (folder / str(step + 1) / "state").write_text("1")
            if step == 1:
                (folder / "1" / "score").write_text("1")
        return 1.0

    assert_resumes(train)
    assert (tmp_path / "1").read_text() == "1/score 1/state 2/state"


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_nothing_is_proved_if_no_resumed_run_has_work_left():
    def train(folder, checkpoint):
        for name in () if checkpoint else ("step-1", "step-2"):
            (folder / name).write_text("1")
        return 1.0

    with pytest.raises(OptionError, match="no resumed run had any work left"):
        assert_resumes(train)
