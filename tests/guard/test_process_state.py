"""A child changes nothing in the test's process, and hides nothing from it."""

import copyreg
import importlib
import os
import pickle
import random
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from support import EIGHT, Box, Drops, check, count_forks, found, kinds, only, serializer
from support.hostile import OnDump, segfault

from pytest_roundtrip import assert_roundtrip
from pytest_roundtrip._system import real

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guard is whole only on Linux")


class Toggles(Box):
    def __getstate__(self):
        self.flag = not self.flag
        return vars(self)


def test_damage_that_a_second_dump_undoes_is_seen():
    assert kinds(check(Toggles(flag=True), EIGHT)) == dict.fromkeys(EIGHT, "mutation")


def test_a_local_class_keeps_its_methods_and_may_count():
    calls = []

    class Job:
        loads = 0

        def __setstate__(self, state):
            type(self).loads += 1

        def run(self):
            calls.append(1)

    vars(job := Job())["name"] = "a"
    assert not found(job, "cloudpickle", ignore="name")
    job.run()
    assert (calls, Job.loads) == ([1], 1)


SETTINGS = """
TABLE, MISSING, SESSION = [1], object(), None
class Connects:
    def __reduce__(self): return connect, ()
def connect():
    global SESSION
    SESSION = "open"
    return Connects()
"""


@pytest.fixture
def modules(tmp_path, monkeypatch):
    (tmp_path / "inner_settings.py").write_text(SETTINGS)
    (tmp_path / "outer_settings.py").write_text("import inner_settings\nROWS = {}")
    (tmp_path / "other_settings.py").write_text(SETTINGS)
    monkeypatch.syspath_prepend(tmp_path)
    names = "outer_settings", "inner_settings", "other_settings"
    yield [importlib.import_module(name) for name in names]
    for name in names:
        del sys.modules[name]


@pytest.mark.parametrize(
    "options",
    [{}, {"use": bool}, {"new_process": True}, {"crash_guard": "never"}],
    ids=["plain", "use", "new_process", "unguarded"],
)
def test_dill_leaves_the_globals_of_a_module_that_the_object_holds(modules, options):
    outer, inner, other = modules
    rows, table, missing = outer.ROWS, inner.TABLE, inner.MISSING
    assert not found([Box(settings=outer), other.Connects()], "dill", **options)
    assert (outer.ROWS is rows, inner.TABLE is table, inner.MISSING is missing) == (True,) * 3
    assert other.SESSION == "open"  # a hook's own change stays


def test_dill_leaves_the_globals_of_a_module_in_a_dump_too_large_to_search(modules):
    outer, *_ = modules
    rows = outer.ROWS
    assert not found(Box(settings=outer, data=bytes(17 << 20)), "dill", crash_guard="never")
    assert outer.ROWS is rows


def test_hooks_leave_the_random_state():
    state = random.getstate()
    assert not found(OnDump(act=pickle.loads(pickle.dumps(draw))), EIGHT)
    assert random.getstate() == state


def test_a_hook_draws_the_tests_own_random_numbers_in_a_child():
    state = random.getstate()
    first = random.random()
    random.setstate(state)
    assert check(first, serializer(id, lambda _: random.random())).ok


def draw():
    random.random()


class WarnsAtProtocolZero(Box):
    def __reduce_ex__(self, protocol):
        if not protocol:
            warnings.warn("too old", FutureWarning, stacklevel=1)
        return super().__reduce_ex__(protocol)


def test_a_warning_from_a_child_reaches_the_test():
    with pytest.warns(FutureWarning, match="too old"):
        assert_roundtrip(WarnsAtProtocolZero(), serializers=EIGHT)


def test_a_hook_may_skip_the_test():
    with pytest.raises(pytest.skip.Exception, match="not today"):
        check(Box(), serializer(lambda _: pytest.skip("not today"), id))


def test_under_a_mocked_clock():
    broken = mock.Mock(side_effect=AssertionError)
    with mock.patch.multiple(time, monotonic=broken, sleep=broken, perf_counter=broken):
        assert only(check(Drops(lost=1))).kind == "mismatch"
        assert only(check(OnDump(act=spin_forever), timeout=0.5)).kind == "timeout"


def spin_forever():
    while True:
        pass


def test_checks_from_several_threads_leave_nothing_patched():
    def work(number):
        assert check([number], use=lambda _: [random.random() for _ in range(20_000)]).ok
        return only(check(Drops(lock=threading.Lock()))).path

    before = os._exit, os.abort, copyreg._reduce_ex, list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(8))) == {"obj.lock"}
    assert (os._exit, os.abort, copyreg._reduce_ex, warnings.filters) == before


def test_a_large_object_gets_the_same_answers_side_by_side(monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    monkeypatch.setattr(real.os, "sched_getaffinity", lambda _: {0, 1})
    forks = count_forks()
    rows = list(range(30_000))
    assert assert_roundtrip(rows, serializers=EIGHT) == rows
    assert len(forks) == 2
    for obj, kind in ((Drops(lost=1), "mismatch"), (OnDump(act=segfault), "crash")):
        assert kinds(check([rows, obj], "pickle4,pickle5")) == {"pickle4": kind, "pickle5": kind}
