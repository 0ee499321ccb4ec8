"""The files that a run leaves are compared with the first run's."""

import pickle
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.simulations import failure, walk

from pytest_roundtrip import assert_resumes

WRITERS = {
    "final.npy": np.save,
    "final.npz": lambda path, array: np.savez(path, weights=array),
    "final.bin": lambda path, array: path.write_bytes(pickle.dumps([array, time.ctime()])),
}


def train(folder, checkpoint, fault=None, name="final.npy"):
    walk(folder, checkpoint, steps=2)
    fault = checkpoint and fault
    is_changed = "changed" in str(fault)
    path = folder / ("other.npy" if fault in ("renamed", "renamed and changed") else name)
    if fault != "missing":
        WRITERS[name](whole := Path(tempfile.gettempdir(), name), np.arange(3.0) + is_changed)
        path.write_bytes(whole.read_bytes()[: -9 if fault == "torn" else None])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fault", ["changed", "missing", "torn"])
def test_a_file_must_be_there_and_hold_the_same(name, fault):
    report = failure(partial(train, name=name), fault, checkpoints="step-*")
    assert [(f.kind, f.path[: len(name)]) for f in report.findings] == [("mismatch", name)]


def test_a_stand_in_needs_the_same_arrays():
    assert_resumes(partial(train, fault="renamed"), checkpoints="step-*")
    report = failure(train, "renamed and changed", checkpoints="step-*")
    assert report.findings[0].path == "final.npy"


@pytest.mark.parametrize("entry", ["final.npy", "*.npy"])
def test_a_file_can_be_ignored(entry):
    def returns(folder, checkpoint):
        train(folder, checkpoint, "changed")
        return 0.5

    assert_resumes(returns, checkpoints="step-*", ignore=entry)
