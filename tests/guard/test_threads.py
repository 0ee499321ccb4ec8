"""The guard is given up only for a hook that waits for one of the test's threads."""

import ctypes
import os
import queue
import sys
import threading
import time

import pytest
from support import Box, check, kinds, only
from support.hostile import OnDump, OnLoad, segfault

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")
REMARK = "pickle5 ran without the crash guard, because a hook waits for one of the test's threads"
REQUESTS = queue.SimpleQueue()


@pytest.fixture(autouse=True)
def server():
    """A thread of the test's that calls whatever it is sent."""
    (thread := threading.Thread(target=lambda: [f() for f in iter(REQUESTS.get, None)])).start()
    yield
    REQUESTS.put(None)
    thread.join()


def wait_for_an_event():
    REQUESTS.put((answered := threading.Event()).set)
    answered.wait()


def wait_for_a_lock():
    (lock := threading.Lock()).acquire()
    REQUESTS.put(lock.release)
    lock.acquire()


def wait_for_a_native_queue():
    answers = queue.SimpleQueue()
    REQUESTS.put(lambda: answers.put(1))
    answers.get()


def raise_after_a_short_wait():
    REQUESTS.put((answered := threading.Event()).set)
    assert answered.wait(0.5)


def raise_after_waiting_for_a_lock():
    (lock := threading.Lock()).acquire()
    REQUESTS.put(lock.release)
    assert lock.acquire(timeout=1)


@pytest.mark.parametrize("cls", [OnDump, OnLoad])
@pytest.mark.parametrize(
    "act",
    [
        wait_for_an_event,
        wait_for_a_lock,
        wait_for_a_native_queue,
        raise_after_a_short_wait,
        raise_after_waiting_for_a_lock,
    ],
)
def test_a_hook_that_needs_a_thread_passes_with_a_remark(cls, act):
    report = check(cls(act=act), timeout=20)
    assert report.ok, str(report)
    assert REMARK in str(report)


def join_own_thread_then_crash():
    (own := threading.Thread(target=time.sleep, args=(0.4,))).start()
    own.join()
    segfault()


def wait_a_while_then_crash():
    threading.Event().wait(0.4)
    segfault()


def sleep_then_crash():
    time.sleep(0.4)
    segfault()


@pytest.mark.parametrize(
    "act", [join_own_thread_then_crash, wait_a_while_then_crash, sleep_then_crash]
)
def test_any_other_wait_keeps_the_guard(act):
    report = check(OnDump(act=act))
    assert only(report).kind == "crash"
    assert "without the crash guard" not in str(report)


class FlipsAfterWaiting(Box):
    def __getstate__(self):
        wait_for_an_event()
        self.rows.reverse()
        return {"rows": self.rows[::-1]}


def test_a_change_is_still_a_mutation():
    assert kinds(check(FlipsAfterWaiting(rows=[1, 2]))) == {"pickle5": "mutation"}


def test_the_timeout_still_applies():
    finding = only(check(OnDump(act=(released := threading.Event()).wait), timeout=1))
    released.set()
    assert (finding.kind, "1 s during dump" in finding.message) == ("timeout", True)


def test_a_thread_that_stays_blocked_does_not_stop_a_traced_run(pytester):
    """Coverage and debuggers trace. The script is apart, because the fault is a hang."""
    script = pytester.makepyfile("""
        import sys, threading
        from pytest_roundtrip import roundtrip_report
        released = threading.Event()
        threading.Thread(target=released.wait, daemon=True).start()
        class Waits:
            def __getstate__(self):
                released.wait()
        sys.settrace(lambda *event: None)
        print(roundtrip_report(Waits(), serializers="pickle5", timeout=1).findings[0].kind)
    """)
    assert pytester.run(sys.executable, script, timeout=30).outlines == ["timeout"]


def read_natively():
    libc = ctypes.CDLL(None, use_errno=True)
    with os.popen("sleep 0.6; echo ready") as helper:
        assert libc.read(helper.fileno(), ctypes.create_string_buffer(16), 16) > 0


def test_no_signal_interrupts_a_native_call():
    assert check(OnLoad(act=read_natively)).ok
