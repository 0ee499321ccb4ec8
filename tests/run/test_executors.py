"""One corpus goes through every executor, and gets the same verdicts from each."""

import os
import sys
import threading

import pytest
from support import Box, Drops, Opens, OpensWhenPrinted, check, count_forks
from support.hostile import OnLoad, exit_politely
from support.remote import Unprintable, fail

from pytest_roundtrip._run import side_by_side

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")
SERIALIZERS = "pickle2", "pickle5", "cloudpickle"
PARKED = {}


class Flips(Box):
    def __getstate__(self):
        state = {"rows": list(self.rows)}
        self.rows.reverse()
        return state


class Parks(Box):
    def __getstate__(self):
        PARKED[id(self)] = self.rows
        return {"key": id(self)}

    def __setstate__(self, state):
        self.rows = PARKED[state["key"]]


class Refuses:
    def __reduce__(self):
        raise TypeError("a Refuses can't be pickled")


def size(obj):
    return len(vars(obj))


# A name, a function that builds the object, options, and each serializer's first finding.
CORPUS = [
    ("plain", lambda: [Box(a={1: 2.0})], {}, None),
    ("hooked", lambda: Drops(a=[1]), {"use": lambda obj: obj.a}, None),
    ("refused", Refuses, {"raises": TypeError}, None),
    ("not refused", Drops, {"raises": TypeError}, ("refusal", "obj")),
    ("loses", lambda: [Drops(lost=1)], {}, ("mismatch", "obj[0].lost")),
    ("holds a lock", lambda: Drops(a=[threading.Lock()]), {}, ("dump", "obj.a[0]")),
    ("raises on load", lambda: [OnLoad(act=fail)], {}, ("load", "obj[0]")),
    ("exits on load", lambda: [OnLoad(act=exit_politely)], {}, ("crash", "obj[0]")),
    ("flips", lambda: Flips(rows=[1, 2, 1, 1]), {}, ("mutation", "obj.rows[1]")),
    ("shares", lambda: Parks(rows=[1]), {}, ("entangled", "obj.rows")),
    ("can't be printed", lambda: Unprintable(lost=1), {"ignore": "lost"}, ("use", "obj")),
    ("differs in use", lambda: Drops(lost=1), {"ignore": "lost", "use": size}, ("use", "use(obj)")),
    ("breaks after use", Opens, {"use": Opens.open}, ("dump", "obj.cursor")),
    ("breaks after printing", OpensWhenPrinted, {}, ("dump", "obj.cursor")),
]  # fmt: skip


@pytest.fixture(params=["inline", "one child", "side by side", "quick trials", "without fork"])
def executor(request, monkeypatch):
    """Returns the options that choose it, and the least number of forks that it makes."""
    if request.param == "quick trials":
        monkeypatch.setattr(
            side_by_side,
            "quick_trials",
            lambda _, codecs: {codec.name for codec in codecs if codec.quick_trial},
        )
    if request.param in ("side by side", "quick trials"):
        monkeypatch.setattr(
            side_by_side, "_number_of_children", lambda _, codecs: min(2, len(codecs))
        )
    if request.param == "without fork":
        monkeypatch.delattr(os, "fork")
    forks = {"one child": 1, "side by side": 2, "quick trials": 2}.get(request.param, 0)
    return {"crash_guard": "never" if request.param == "inline" else "always"}, forks


@pytest.mark.parametrize(
    ("make", "options", "first"), [pytest.param(*case[1:], id=case[0]) for case in CORPUS]
)
def test_every_executor_gives_the_same_verdict(executor, make, options, first):
    chosen, least_forks = executor
    forks = count_forks()
    report = check(make(), SERIALIZERS, **options, **chosen)
    found = {f.serializer: (f.kind, f.path) for f in reversed(report.findings)}
    assert found == (dict.fromkeys(SERIALIZERS, first) if first else {})
    assert len(forks) >= least_forks if least_forks else not forks
