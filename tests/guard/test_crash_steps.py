"""A crash or a hang is named by the step that it happened in."""

import os
import sys
import threading

import pytest
from support import Box, check, only
from support.hostile import OnDump, segfault, sleep

from pytest_roundtrip._system.exits import ChildExit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")


class HashCrashes:
    def __init__(self):
        self.peers, self.ready = set(), True
        self.peers.add(self)

    def __hash__(self):
        return 1 if hasattr(self, "ready") else segfault()


class AssignmentCrashes:
    __slots__ = ("value",)

    def __setattr__(self, name, value):
        segfault()


def assigned():
    object.__setattr__(obj := AssignmentCrashes(), "value", 1)
    return obj


class FinalizerExits(Box):
    def __setstate__(self, state):
        self.is_copy = True

    def __del__(self):
        if self.is_copy:
            os._exit(0)


class PrintingHangs(Box):
    def __repr__(self):
        return sleep() if self.hangs else "fine"

    def __setstate__(self, state):
        self.hangs = not state["hangs"]


@pytest.mark.parametrize(
    ("make", "kind", "step"),
    [
        (HashCrashes, "crash", "load"),
        (assigned, "crash", "load"),
        (lambda: FinalizerExits(is_copy=False), "crash", "dropping the copy"),
        (lambda: PrintingHangs(hangs=False), "timeout", "printing the copy"),
        (lambda: PrintingHangs(hangs=True), "timeout", "printing the original"),
    ],
    ids=["hash", "assignment", "finalizer", "copy's repr", "original's repr"],
)
def test_a_crash_or_a_hang_names_its_step(make, kind, step):
    finding = only(check(make(), timeout=2, ignore="hangs"))
    assert (finding.kind, f"during {step}" in finding.message) == (kind, True)


def test_a_later_part_that_would_crash_does_not_change_the_verdict():
    assert only(check([threading.Lock(), OnDump(act=segfault)])).kind == "dump"


def test_a_crash_on_windows_is_described():
    output = (
        "last words\r\nWindows fatal exception: access violation\r\n\r\n"
        "Current thread 0x00001 (most recent call first):\r\n"
        '  File "C:\\lib\\model.py", line 7 in __setstate__\r\n'
    )
    described = ChildExit.of(0xC0000005, 1, output).describe("load")
    assert described == "access violation during load, in __setstate__ (model.py:7): last words"
