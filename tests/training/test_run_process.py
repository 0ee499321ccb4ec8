"""A run can't tell itself from a process that was started by hand."""

import atexit
import json
import os
import pickle
import random
import sys
import threading
import weakref
from functools import partial
from unittest import mock

import pytest
from support import simulations
from support.simulations import failure, walk

from pytest_roundtrip import OptionError, assert_resumes


def observed(tmp_path, observe):
    """Return what `observe` gives in the first run, and in each later one."""

    def train(folder, checkpoint):
        with open(tmp_path / "seen", "a") as file:
            print(json.dumps(observe()), file=file)
        return walk(folder, checkpoint, steps=3)["place"]

    assert_resumes(train)
    return [json.loads(line) for line in (tmp_path / "seen").read_text().splitlines()]


def test_later_runs_have_another_hash_seed_and_random_state(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    first, *later = observed(tmp_path, lambda: (hash("a"), random.random()))
    assert first[0] not in {each[0] for each in later}
    assert len({each[1] for each in (first, *later)}) == 1 + len(later)


def test_a_hash_seed_that_is_set_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    assert len(set(observed(tmp_path, lambda: hash("a")))) == 1


def test_the_tests_patches_are_in_each_run(tmp_path, monkeypatch):
    monkeypatch.setattr(simulations, "fail", lambda: "patched")
    monkeypatch.setattr(simulations.Best, "limit", 3, raising=False)

    def observe():
        return [simulations.fail(), simulations.Best.limit, simulations.hang(1).answer]

    with mock.patch("support.simulations.hang", return_value=mock.Mock(answer=42)):
        assert {tuple(each) for each in observed(tmp_path, observe)} == {("patched", 3, 42)}


def test_a_patch_that_cannot_travel_is_refused_only_if_a_run_needs_it(monkeypatch):
    import colorsys

    monkeypatch.setattr(colorsys, "ONE_THIRD", threading.Lock())
    assert_resumes(partial(walk, steps=2))
    with pytest.raises(OptionError, match=r"colorsys\.ONE_THIRD"):
        assert_resumes(lambda *_: __import__("colorsys"))


@pytest.mark.parametrize("ending", ["exit handler", "finalizer", "thread", "sys.exit"])
def test_what_is_written_as_the_process_ends_is_compared(ending):
    def train(folder, checkpoint, fault):
        place = walk(folder, checkpoint, fault, steps=2)["place"]
        save = partial((folder / "final.pkl").write_bytes, pickle.dumps(place))
        if ending == "exit handler":
            atexit.register(save)
        elif ending == "finalizer":
            weakref.finalize(sys, save)
        elif ending == "thread":
            threading.Timer(0.1, save).start()
        else:
            save()
            sys.exit(0)

    assert_resumes(partial(train, fault=None), checkpoints="step-*")
    assert failure(train, "random", checkpoints="step-*").findings[0].path == "final.pkl"


def install(site, name, source):
    """Make a package that is large enough to be imported ahead of the runs."""
    (package := site / name).mkdir(parents=True)
    for number in range(25):
        (package / f"part{number}.py").touch()
    parts = ", ".join(f"part{number}" for number in range(25))
    (package / "__init__.py").write_text(f"from . import {parts}\n{source}")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(folder := tmp_path / "site-packages")
    return folder


@pytest.mark.parametrize("is_for_a_while", [False, True])
def test_an_import_sees_the_variable_that_the_program_has_set(tmp_path, site, is_for_a_while):
    install(site, "reads_mode", "import os\nMODE = os.environ.get('MODE')")

    def observe():
        with mock.patch.dict(os.environ, MODE="fast" if is_for_a_while else "slow"):
            if not is_for_a_while:
                os.environ["MODE"] = "fast"
            import reads_mode
        return reads_mode.MODE

    assert set(observed(tmp_path, observe)) == {"fast"}


def test_an_import_that_seeds_or_draws_does_so_in_each_run(tmp_path, site):
    install(site, "seeds", "import random\nrandom.seed(1)")
    install(site, "draws", "import random\nDRAWN = random.random()")

    def observe():
        import draws
        import seeds  # noqa: F401

        return draws.DRAWN, random.random()

    seen = observed(tmp_path, observe)
    assert len({drawn for drawn, _ in seen}) == len(seen)
    assert {after for _, after in seen} == {random.Random(1).random()}


@pytest.mark.skipif(sys.platform != "linux", reason="runs are forked only on Linux")
def test_an_installed_package_is_not_imported_again_for_each_run(tmp_path, site):
    install(site, "large", "import os\nPID = os.getpid()")

    def observe():
        import large

        return large.PID

    _, *later = observed(tmp_path, observe)
    assert len(later) > len(set(later)) == 1
