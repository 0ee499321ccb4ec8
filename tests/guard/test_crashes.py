import concurrent.futures
import copyreg
import ctypes
import datetime
import gc
import os
import subprocess
import sys
import threading
import time

import psutil
import pytest
from support import (
    EIGHT,
    Box,
    Drops,
    check,
    count_forks,
    faults,
    kinds,
    only,
    own_children,
    planted,
    serializer,
)
from support.hostile import (
    OnDump,
    OnLoad,
    abort,
    exit_at_once,
    exit_politely,
    segfault,
    sleep,
    spin,
)

from pytest_roundtrip import WorkerError
from pytest_roundtrip._system import real
from pytest_roundtrip._worker import client

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture(autouse=True)
def leaves_nothing(capfd):
    yield
    client.shut_down()
    assert own_children() == []
    assert capfd.readouterr() == ("", "")


class CrashesAtProtocol(Box):
    def __reduce_ex__(self, protocol):
        return segfault() if protocol == self.protocol else super().__reduce_ex__(protocol)


class CrashesWhenPrinted(Drops):
    def __repr__(self):
        return "fine" if hasattr(self, "lost") else segfault()


@pytest.mark.parametrize(("cls", "phase"), [(OnDump, "dump"), (OnLoad, "load")])
@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (segfault, "SIGSEGV"),
        (abort, "SIGABRT"),
        (exit_at_once, "exit status 3"),
        (exit_politely, "exit status 4"),
    ],
)
def test_a_crash_is_one_finding_with_its_cause_phase_and_part(cls, phase, act, cause):
    report = check(
        Drops(lost=cls(act=act), parts=[cls(act=dict), cls(act=act)]), "pickle0,dill,cloudpickle"
    )
    assert len(report.findings) == 3
    for finding in report.findings:
        assert (finding.kind, finding.path) == ("crash", "obj.parts[1]")
        assert f"{cls.__name__}): {cause} during {phase}" in finding.message


def test_a_crash_shows_the_function_and_its_last_words():
    message = only(check(OnDump(act=abort), "deepcopy")).message
    assert "in abort (hostile.py:" in message
    assert message.endswith("about to abort")


@pytest.mark.parametrize(
    ("obj", "phase"), [(OnDump(act=sleep), "dump"), (OnLoad(act=spin), "load")]
)
def test_a_hang_is_a_timeout(obj, phase):
    finding = only(check(obj, timeout=0.7))
    assert finding.kind == "timeout"
    assert f"0.7 s during {phase}, in {obj.act.__name__}" in finding.message


def test_the_other_serializers_still_run():
    report = check([CrashesAtProtocol(protocol=1), Drops(lost=1)], EIGHT)
    assert kinds(report) == dict.fromkeys(EIGHT, "mismatch") | {"pickle1": "crash"}


def test_a_bare_reason_never_covers_a_crash():
    obj = OnDump(act=segfault)
    assert faults(check(obj, xfail={"pickle": "known"})) == [("crash", "obj"), ("xpass", "obj")]
    assert check(obj, xfail={"pickle": ("crash", "known")}).ok


def test_a_crash_while_printing_the_copy_is_caught_too():
    assert "during printing the copy" in only(check(CrashesWhenPrinted(lost=1))).message


def test_a_crash_behind_a_functions_globals_or_in_a_users_serializer_is_caught():
    function = eval("lambda: bomb", {"bomb": OnDump(act=segfault)})
    assert only(check([function], "cloudpickle")).path == "obj[0]"
    assert only(check(1, serializer(str, lambda _: segfault()))).kind == "crash"
    assert only(check(1, serializer(lambda _: segfault(), str))).kind == "crash"


def test_native_state_that_crashes_its_reader_is_left_unread():
    assert only(check([ctypes.c_char_p(1)])).kind == "dump"
    assert only(planted([ctypes.c_int(1)], lambda _: [ctypes.c_int(2)])).path == "obj[0]"


def test_a_native_result_of_use_is_compared():
    report = check(Drops(lost=1), ignore="lost", use=lambda obj: ctypes.c_int(len(vars(obj))))
    assert only(report).kind == "use"


def test_a_process_that_a_hook_starts_is_ended_with_the_child(tmp_path):
    def start_then_exit():
        sleeper = subprocess.Popen(
            [sys.executable, "-c", "import time; time.sleep(600)"], close_fds=False
        )
        (tmp_path / "pid").write_text(str(sleeper.pid))
        os._exit(0)

    assert "exit status 0" in only(check(OnDump(act=start_then_exit))).message
    pid = int((tmp_path / "pid").read_text())
    for _ in range(100):
        if not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.05)
    pytest.fail("the hook's process is still running")


def test_auto_forks_only_for_code_that_nobody_has_vetted():
    for obj, mode, expected in [
        (Box(a=[1]), "auto", 0),
        (Drops(), "never", 0),
        (Drops(), "auto", 1),
        (1, "always", 1),
    ]:
        forks = count_forks()
        assert check(obj, EIGHT, crash_guard=mode).ok
        assert len(forks) == expected


@pytest.mark.parametrize("make_lock", [threading.Lock, threading.RLock])
def test_a_lock_that_a_busy_thread_holds_is_no_timeout(make_lock):
    lock, stop = make_lock(), threading.Event()

    def hog():
        while not stop.is_set():
            with lock:
                time.sleep(0.02)
            time.sleep(0.0005)

    class Locks:
        def __reduce__(self):
            with lock:
                return Box, ()

    (thread := threading.Thread(target=hog)).start()
    try:
        for _ in range(3):
            assert kinds(check(Locks(), timeout=20)) == {"pickle5": "mismatch"}
        assert only(check([Locks(), OnDump(act=segfault)], timeout=20)).kind == "crash"
        assert only(check(OnDump(act=sleep), timeout=1)).kind == "timeout"
    finally:
        stop.set()
        thread.join()


def test_a_hook_that_waits_for_another_thread_is_no_timeout():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()

        class Flushes:
            def __reduce__(self):
                return Box, pool.submit(tuple).result()

        assert kinds(check(Flushes(), timeout=20)) == {"pickle5": "mismatch"}


def test_a_slow_fork_is_not_the_serializers_time(monkeypatch):
    monkeypatch.setattr(real.os, "fork", lambda: os.fork() or time.sleep(3) or 0)
    assert check(Drops(a=1), timeout=2).ok


def test_a_fork_that_fails_falls_back_to_prediction(monkeypatch):
    monkeypatch.setattr(real.os, "fork", lambda: os.close(-1))
    report = check(OnDump(act=exit_at_once))
    assert "predicted" in only(report).message
    assert "without the crash guard, because the system refused" in str(report)
    with pytest.raises(WorkerError, match="got no process"):
        check(OnDump(act=exit_at_once), crash_guard="always")


@pytest.mark.usefixtures("no_fork")
class TestWithoutFork:
    def test_healthy_and_faulty_objects_get_the_same_answers(self):
        assert check(Drops(a=1), [*EIGHT, "deepcopy"]).ok
        assert only(check(Drops(lost=1))).kind == "mismatch"
        assert only(check(Drops(lock=threading.Lock()))).path == "obj.lock"

    @pytest.mark.parametrize(
        ("act", "cause"), [(exit_at_once, "exit status 3"), (lambda: os.abort(), "SIGABRT")]
    )
    def test_an_exit_in_a_dump_is_predicted(self, act, cause):
        finding = only(check([OnDump(act=act)]))
        assert (finding.kind, finding.path) == ("crash", "obj[0]")
        assert f"{cause} during dump; predicted" in finding.message

    def test_a_crash_in_a_load_happens_in_another_interpreter(self):
        finding = only(check([OnLoad(act=segfault)]))
        assert (finding.kind, finding.path) == ("crash", "obj[0]")
        assert "SIGSEGV during load" in finding.message

    @pytest.mark.parametrize("obj", [OnDump(act=spin), OnLoad(act=sleep)])
    def test_a_hang_is_a_timeout(self, obj):
        assert only(check(obj, timeout=1)).kind == "timeout"


def test_a_capsule_that_dill_would_free_twice_is_never_loaded():
    freed = []
    destructor = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(freed.append)
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    new = signature(("PyCapsule_New", ctypes.pythonapi))
    obj = Box(owning=new(1, None, destructor))
    finding = only(check(obj, "dill"))
    assert (finding.kind, finding.path) == ("crash", "obj.owning")
    del obj.owning, finding
    gc.collect()
    assert len(freed) == 1
    assert check([new(1, None, None), datetime.datetime_CAPI, "_create_capsule"], "dill").ok


def test_a_hook_from_copyreg_or_on_the_instance_is_guarded_too(monkeypatch):
    assert only(check(Box(__getstate__=segfault))).kind == "crash"
    assert check(Box(a=1)).ok
    monkeypatch.setitem(copyreg.dispatch_table, Box, lambda _: segfault())
    assert only(check(Box(a=1))).kind == "crash"
