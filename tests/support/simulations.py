"""Programs that need no library. `fault` names what their checkpoint loses."""

import json
import os
import random
import time
from functools import partial

import pytest

from pytest_roundtrip import RoundtripError, assert_resumes

VISITS = []  # a module's global, which only a new process forgets


class Best:
    def __init__(self):
        self._score, self.history = 0, []


def walk(folder, checkpoint, fault=None, steps=4):
    random.seed(0)
    place, done, best, log = 0.0, 0, Best(), []
    if checkpoint:
        state = json.loads(checkpoint.read_text())
        place, done = state["place"], state["done"]
        best._score = 0 if fault == "counter" else state["score"]
        best.history = [] if fault == "history" else state["history"]
        VISITS[:] = VISITS if fault == "global" else state["visits"]
        if fault != "random":
            random.setstate((3, tuple(state["random"]), None))
        print("the checkpoint is read")
        {"raises": fail, "crashes": os.abort, "hangs": hang}.get(fault, int)()
    for step in range(done, steps):
        VISITS.append(step)
        place += random.random() * len(VISITS) + 1e-9 * (fault == "rounding" and done > 0)
        best._score += 1
        best.history.append(step)
        log.append({"place": place, "at": time.time()})
        state = {"place": place, "score": best._score, "history": best.history, "visits": VISITS}
        state["done"] = step + 1 - (done if fault == "second resume" else 0)
        state["random"] = random.getstate()[1]
        (folder / f"step-{step + 1}.json").write_text(json.dumps(state))
    extra = {"start": done} if fault == "start" else {}
    return {"place": place, "best": best, "log": log, "second": int(time.time()), **extra}


def fail():
    raise KeyError("scaler")


def hang():
    time.sleep(3600)


def failure(program, fault=None, **options):
    with pytest.raises(RoundtripError) as caught:
        assert_resumes(partial(program, fault=fault), **options)
    return caught.value.report
