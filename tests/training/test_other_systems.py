"""Runs as they are made on macOS and on Windows: without inotify, and each in a new interpreter."""

import os
import stat
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import psutil
import pytest
from support import only, savers, systems
from support.simulations import failure, walk
from support.systems import is_alive

from pytest_roundtrip import assert_restarts, assert_resumes
from pytest_roundtrip._training import contents
from pytest_roundtrip._training.timeline import Timeline

on_macos = pytest.mark.parametrize("system", [systems.as_macos], indirect=True)


@pytest.fixture(autouse=True)
def system(request, monkeypatch):
    getattr(request, "param", systems.as_windows)(monkeypatch)


@pytest.mark.parametrize("system", [systems.as_macos, systems.as_windows], indirect=True)
def test_a_run_resumes_and_a_loss_is_found():
    assert_resumes(partial(walk, steps=3))
    assert only(failure(partial(walk, steps=2), "counter")).path == "result['best']._score"


def test_restarts_is_skipped_without_an_optimizer():
    with pytest.raises(pytest.skip.Exception, match="inotify"):
        assert_restarts(savers.train)


@on_macos
def test_a_run_is_no_fork_since_macos_ends_one_that_uses_its_frameworks():
    def train(folder, checkpoint):
        assert "serve_forks" not in str(sys.orig_argv)
        return walk(folder, checkpoint, steps=2)["place"]

    assert_resumes(train)


def test_a_run_that_sets_a_variable_is_made_once(tmp_path):
    def train(folder, checkpoint):
        import colorsys  # noqa: F401

        with open(tmp_path / "runs", "a") as file:
            print(bool(checkpoint), file=file)
        os.environ["MODE"] = "fast"
        return walk(folder, checkpoint, steps=2)["place"]

    assert_resumes(train)
    assert (tmp_path / "runs").read_text().split().count("False") == 1


def test_read_only_checkpoints_are_removed():
    def train(folder, checkpoint):
        place = walk(folder, checkpoint, steps=3)["place"]
        for each in folder.iterdir():
            each.chmod(stat.S_IREAD)
        return place

    assert_resumes(train)


@pytest.mark.parametrize("seconds", [(1, 2), (2**32, 2**32)], ids=["long ago", "within one tick"])
def test_a_file_that_is_overwritten_between_two_steps_is_seen(tmp_path, seconds):
    (root := tmp_path / "run").mkdir()
    with closing(contents.Pack(str(tmp_path / "pack"))) as pack:
        timeline = Timeline(str(root), pack, {})
        for text, written in zip("ab", seconds, strict=True):
            (root / "last").write_text(text)
            os.utime(root / "last", (written, written))
            timeline.look_at_step()
    assert timeline.state["last"].contents.digest == contents.digest_of(str(root / "last"))


def test_an_unknown_error_is_no_full_disk():
    def train(folder, checkpoint):
        raise RuntimeError("Unknown error")

    with pytest.raises(RuntimeError, match="Unknown error"):
        assert_resumes(train)


def test_a_run_may_print_what_the_systems_encoding_lacks(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")  # as Windows has it for a pipe

    def train(folder, checkpoint, fault):
        print("saved \N{CHECK MARK}")
        return walk(folder, checkpoint, fault, steps=2)

    assert "| saved \N{CHECK MARK}" in str(failure(train, "raises"))


KILLED = """
import os, pathlib, time
from support import systems

def train(folder, checkpoint):
    pathlib.Path("new").write_text(str(os.getpid()))
    os.rename("new", "running")
    time.sleep(60)

def test_it(roundtrip, monkeypatch):
    systems.as_macos(monkeypatch)
    roundtrip.resumes(train)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a process there keeps its parent's id")
@on_macos
def test_a_run_ends_with_a_killed_pytest(pytester, pytestconfig):
    pytester.makepyfile(KILLED)
    pytester.makeini(f"[pytest]\npythonpath = {(pytestconfig.rootpath / 'tests').as_posix()}")
    with subprocess.Popen([sys.executable, "-m", "pytest"], stdout=subprocess.DEVNULL) as process:
        while not (pytester.path / "running").exists() and process.poll() is None:
            time.sleep(0.05)
        run = psutil.Process(int((pytester.path / "running").read_text()))
        process.kill()
    deadline = time.monotonic() + 20
    while is_alive(run) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(run)
