"""With `use`, a child tries protocols 0 to 2 without writing large arrays as text."""

import os
import sys

import numpy as np
import pytest
from support import EIGHT, Box, check, kinds

from pytest_roundtrip._system import capacity

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(capacity, "spare_cores", lambda: 2)


class Large(Box):
    def __init__(self, **fields):
        super().__init__(values=np.arange(1 << 20), **fields)

    def __getstate__(self):
        return vars(self)


class AbortsAtZero:
    def __reduce_ex__(self, protocol):
        return (int, ()) if protocol else os.abort()


class MakesAPart(Large):
    def __getstate__(self):
        return vars(self) | {"part": AbortsAtZero()}

    def __setstate__(self, state):
        self.values = state["values"]


SENT = []


class NoticesTheTrial(Large):
    """Only in the trial do the very same bytes come back."""

    def __getstate__(self):
        SENT[:] = [self.values.tobytes()]
        return SENT[0]

    def __setstate__(self, state):
        self.values = np.frombuffer(state, int).copy()
        self.values[0] += state is not SENT[0]


def test_use_runs_on_a_real_copy_from_each_serializer():
    used = []
    assert check(obj := Large(), EIGHT, use=lambda each: used.append(each) or 1).ok
    assert (len(set(map(id, used))), used[-1] is obj) == (9, True)


def test_a_crash_at_one_protocol_is_still_guarded():
    assert kinds(check(MakesAPart(), EIGHT, use=lambda _: 1)) == {"pickle0": "crash"}


def test_the_verdict_is_that_of_the_real_serializer():
    report = check(NoticesTheTrial(), "pickle0-2", use=lambda _: 1)
    assert kinds(report) == dict.fromkeys(EIGHT[:3], "mismatch")
