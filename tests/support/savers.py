"""A program that finds its own checkpoint. `how` is the way in which it saves."""

import os
import pickle
import shutil
import tempfile
from functools import partial

import pytest

from pytest_roundtrip import RoundtripError, assert_restarts

STEPS = 3


def write(path, state):
    with open(path, "wb", buffering=0) as file:
        data = pickle.dumps(state)
        file.write(data[:9])
        file.write(data[9:])


def replace(path, state):
    write(temporary := path.with_suffix(".tmp"), state)
    os.replace(temporary, path)


def save(folder, state, how):
    last = folder / "last.pkl"
    if how in ("in place", "swallows"):
        write(last, state)
    elif how == "deletes first":
        write(folder / "new.tmp", state)
        last.unlink(missing_ok=True)
        os.rename(folder / "new.tmp", last)
    elif how in ("moves", "moves from the folder", "renames"):
        tempfile.tempdir = str(folder) if how == "moves from the folder" else None
        write(name := os.path.join(tempfile.gettempdir(), "new"), state)
        (os.rename if how == "renames" else shutil.move)(name, last)
    elif how == "two files":
        replace(folder / "total.pkl", state["total"])
        replace(last, state)
    else:
        replace(last, state)


def train(folder, how="safely"):
    state = {"done": 0, "total": 0.5}
    if (folder / "last.pkl").exists() and how != "never loads":
        try:
            state = pickle.loads((folder / "last.pkl").read_bytes())
        except (EOFError, pickle.UnpicklingError):
            if how != "swallows":
                raise
        if how == "two files":
            state["total"] = pickle.loads((folder / "total.pkl").read_bytes())
        state["total"] *= how != "loses the total"
    first = state["done"]
    for step in range(first, STEPS):
        state["total"] += step + 0.25
        state["done"] = step + 1 - (first if how == "second" and step + 1 < STEPS else 0)
        save(folder, state, how)


def failure(program, **options):
    with pytest.raises(RoundtripError) as caught:
        assert_restarts(
            partial(train, how=program) if isinstance(program, str) else program, **options
        )
    return caught.value.report
