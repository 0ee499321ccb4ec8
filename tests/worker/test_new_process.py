import os
import pickle
import random
import sys
import threading
import types

import pytest
from support import EIGHT, Box, Drops, check, faults, kinds, only, own_children, serializer, topics
from support.hostile import OnLoad, exit_politely, segfault, sleep
from support.remote import (
    REGISTRY,
    Account,
    Adapted,
    CrashesAtHome,
    FreshHash,
    Key,
    Registers,
    Resolves,
    Unprintable,
    fail,
)

from pytest_roundtrip import RoundtripError, assert_roundtrip, register_adapter
from pytest_roundtrip._worker import client


def elsewhere(obj, serializers="pickle5", **options):
    return check(obj, serializers, new_process=True, **options)


def test_a_stale_cached_hash_fails_only_there():
    options = {"use": lambda key: key in {Key("k")}}
    assert check(Key("k"), EIGHT, **options).ok
    report = elsewhere(Key("k"), EIGHT, **options)
    assert kinds(report) == dict.fromkeys(EIGHT, "use")
    assert report.findings[0].message == "True became False (in a new process)"


def test_a_hash_that_is_computed_anew_is_only_a_note():
    assert topics(elsewhere(FreshHash("k"), use=lambda key: key in {FreshHash("k")})) == {"cache"}


def test_a_module_made_at_run_time_fails_only_there(monkeypatch):
    module = types.ModuleType("made_up")
    module.Thing = type("Thing", (), {"__module__": "made_up"})
    monkeypatch.setitem(sys.modules, "made_up", module)
    assert check([module.Thing()]).ok
    with pytest.raises(
        RoundtripError, match=r"obj\[0\]: rebuilding made_up.Thing .* new process"
    ) as caught:
        assert_roundtrip([module.Thing()], serializers="pickle5", new_process=True)
    assert isinstance(caught.value.__cause__, ModuleNotFoundError)
    assert elsewhere(module.Thing(), "deepcopy").ok


def test_one_check_cannot_hide_the_next_ones_fault(monkeypatch):
    monkeypatch.setitem(REGISTRY, "a", 1)
    assert elsewhere(Registers(name="a")).ok
    assert check(Resolves("a")).ok
    assert only(elsewhere(Resolves("a"))).path == "obj._found"


def test_healthy_objects_pass_and_the_copy_is_local():
    obj = Box(names={"a", "b", "c", 1}, boxes={Box(n=n) for n in "abc"}, data=b"x" * 100_000)
    options = {"use": lambda o: (random.random(), o.names), "serializers": [*EIGHT, "pickle5_oob"]}
    assert assert_roundtrip(obj, new_process=True, **options).names == obj.names


def test_findings_have_the_same_kinds_and_paths():
    report = elsewhere([Unprintable(lost=1)], use=lambda objects: objects[0].lost)
    assert [(f.kind, f.path) for f in report.findings] == [
        ("mismatch", "obj[0].lost"),
        ("use", "obj"),
    ]
    assert only(elsewhere(Unprintable(lost=1), ignore="lost")).kind == "use"
    assert only(elsewhere([OnLoad(act=fail)])).path == "obj[0]"
    assert only(elsewhere(Box(lock=threading.Lock()))).kind == "dump"
    after_use = only(elsewhere(Drops(), use=lambda o: setattr(o, "lost", 1)))
    assert (after_use.after_use, "new process" in after_use.message) == (True, True)


def test_it_has_the_registered_adapters_and_serializers():
    register_adapter(Adapted, lambda adapted: {"name": adapted.name})
    boxed = serializer(lambda obj: Box(data=pickle.dumps(obj)), lambda box: pickle.loads(box.data))
    assert elsewhere(Adapted(name="a", lost=1), ["pickle5", boxed]).ok
    register_adapter(Adapted, lambda adapted: {"lost": adapted.lost})
    with pytest.raises(RuntimeError, match=r"the adapter for .*Adapted raised AttributeError"):
        elsewhere(Adapted(lost=1))


def test_a_use_that_cannot_travel_is_an_error_that_says_so():
    lock, broken = threading.Lock(), OnLoad(act=fail)
    with pytest.raises(RuntimeError, match="`use` or an adapter can't be sent"):
        elsewhere([], use=lambda _: lock.locked())
    with pytest.raises(RuntimeError, match="`use` or an adapter can't be loaded"):
        elsewhere([], use=lambda _: broken.act)


def test_a_crash_or_a_hang_there_is_a_finding():
    report = elsewhere([Box(), OnLoad(act=segfault)], "pickle0,pickle5")
    assert [(f.kind, f.path) for f in report.findings] == [("crash", "obj[1]")] * 2
    assert report.findings[0].message.endswith("(in a new process)")
    assert only(elsewhere(OnLoad(act=sleep), timeout=1)).kind == "timeout"
    here = os.getpid()
    assert (
        "during use" in only(elsewhere([], use=lambda _: os.getpid() == here or segfault())).message
    )


def test_the_worker_stays_warm_and_is_replaced_when_it_dies():
    client.shut_down()
    assert elsewhere([]).ok
    (worker,) = own_children()
    assert elsewhere([]).ok
    assert own_children() == [worker]
    here, group = os.getpid(), worker.pid
    killed = elsewhere([], use=lambda _: os.getpid() == here or (os.killpg(group, 9), os._exit(0)))
    assert only(killed).kind == "crash"
    assert elsewhere([]).ok
    client.shut_down()
    assert own_children() == []


@pytest.mark.usefixtures("no_fork")
def test_without_fork_each_check_gets_a_new_interpreter(monkeypatch):
    monkeypatch.setitem(REGISTRY, "a", 1)
    assert elsewhere(Registers(name="a")).ok
    assert faults(elsewhere(Resolves("a"))) == [("mismatch", "obj._found")]
    assert only(elsewhere(OnLoad(act=segfault))).kind == "crash"


def test_a_load_that_crashes_only_here_is_a_finding(monkeypatch):
    monkeypatch.setitem(REGISTRY, "a", 1)
    with pytest.raises(RoundtripError, match="SIGABRT during load") as caught:
        assert_roundtrip(CrashesAtHome(a=1), serializers="pickle5", new_process=True, ignore="a")
    assert "new process" not in only(caught.value.report).message


def test_an_exit_there_is_a_crash_as_it_is_here():
    assert only(elsewhere(OnLoad(act=exit_politely))).kind == "crash"


def test_a_hash_that_is_lost_here_too_gets_no_excuse():
    assert only(elsewhere(Account("a"))).path == "obj._hash"
