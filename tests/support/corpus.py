"""Objects that must get the same verdicts, wherever their serializers run."""

import threading

import pytest

from . import Box, Drops, Opens, OpensWhenPrinted
from .hostile import OnLoad, exit_politely
from .remote import Unprintable, fail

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


class Refuses(Box):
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

each_case = pytest.mark.parametrize(
    ("make", "options", "first"), [pytest.param(*case[1:], id=case[0]) for case in CORPUS]
)


def assert_verdict(report, first):
    found = {f.serializer: (f.kind, f.path) for f in reversed(report.findings)}
    assert found == (dict.fromkeys(SERIALIZERS, first) if first else {}), str(report)


def before_each_dump(monkeypatch, act):
    """Give every object of the corpus a hook that calls `act`."""

    def reduce(self, protocol):
        act()
        return object.__reduce_ex__(self, protocol)

    monkeypatch.setattr(Box, "__reduce_ex__", reduce, raising=False)
