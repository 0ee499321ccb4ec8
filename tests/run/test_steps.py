import json
import pickle
import random
import string
import sys
import threading
import types

import cloudpickle
import pytest
from support import (
    EIGHT,
    PICKLES,
    Box,
    Drops,
    Opens,
    OpensWhenPrinted,
    check,
    faults,
    kinds,
    only,
    planted,
    serializer,
    where,
)

import pytest_roundtrip
from pytest_roundtrip import RoundtripError, assert_roundtrip, register_adapter


class Blanks(Box):
    def __getstate__(self):
        self.handle = None
        return vars(self)


class BlanksAtOldProtocols(Box):
    def __reduce_ex__(self, protocol):
        if protocol == 0:
            self.handle = None
        return super().__reduce_ex__(protocol)


class FillsCache(Box):
    def __getstate__(self):
        self._index = self._other = [1]
        return vars(self)


class Prints(Drops):
    def __repr__(self):
        return str(self.lost)


def test_the_public_names_are_those_of_the_manual():
    public = {name for name in dir(pytest_roundtrip) if name[0].isalpha()}
    assert public - {"strategies", "conformance", "pytest_plugins"} == set(pytest_roundtrip.__all__)
    assert all(callable(getattr(pytest_roundtrip, name)) for name in pytest_roundtrip.__all__)


def test_the_copy_is_unused_and_from_the_last_serializer_that_passed():
    obj, made = Box(rows=[]), []
    last = serializer(pickle.dumps, lambda data: made.append(pickle.loads(data)) or made[-1])
    copy = assert_roundtrip(obj, serializers=["pickle5", last], use=lambda o: o.rows.append(1))
    assert (obj.rows, copy.rows) == ([1], [])
    assert any(copy is candidate for candidate in made)
    assert assert_roundtrip(obj, serializers="pickle5").rows == [1]


def test_one_error_has_all_findings_and_the_real_cause():
    with pytest.raises(RoundtripError) as caught:
        assert_roundtrip(Box(pool=Box(guard=threading.Lock())), serializers=EIGHT)
    assert isinstance(caught.value, AssertionError)
    assert isinstance(caught.value.__cause__, TypeError)
    assert len(caught.value.report.findings) == 7
    assert str(caught.value).splitlines() == [
        "Box fails 7 of 8 serializers: obj.pool.guard cannot be dumped",
        "  dump  pickle0-5, cloudpickle  obj.pool.guard (_thread.lock): "
        "TypeError: cannot pickle '_thread.lock' object",
        "  ok    dill",
        "Rerun one with --roundtrip-serializers=pickle0",
    ]
    assert repr(check([])) == "<Report: list passes 1 serializer>"


def test_a_mutation_is_charged_to_each_serializer_that_does_it_and_the_original_stays_whole():
    obj = Blanks(handle=[1])
    assert kinds(check(obj, EIGHT)) == dict.fromkeys(EIGHT, "mutation")
    assert obj.handle == [1]
    assert kinds(check(BlanksAtOldProtocols(handle=1), EIGHT)) == {"pickle0": "mutation"}


def test_without_the_guard_a_mutation_is_charged_to_the_first_that_does_it():
    report = check(Blanks(handle=[1]), "pickle4,pickle5", crash_guard="never")
    mutations = [(f.serializer, f.path) for f in report.findings if f.kind == "mutation"]
    assert mutations == [("pickle4", "obj.handle")]


def test_without_the_guard_a_later_serializer_is_not_blamed_for_a_mutation():
    report = check(BlanksAtOldProtocols(handle=1), "pickle0,pickle5", crash_guard="never")
    assert kinds(report) == {"pickle0": "mutation"}


def test_filling_a_cache_is_no_mutation():
    assert check(FillsCache(_other=None), EIGHT).ok


def test_recording_runs_none_of_the_objects_code():
    calls = []

    class Watched:
        __eq__ = __bool__ = __len__ = __repr__ = lambda self, *_: calls.append("dunder")
        __dict__ = size = property(lambda self: calls.append("property"))

    assert check(
        Watched(), serializer(lambda _: 0, lambda _: Watched()), probe=False, crash_guard="never"
    ).ok
    assert calls == []


def test_a_copy_that_cannot_be_printed_is_a_use_finding_unless_the_original_cannot_either():
    assert where(check(Prints(lost=1), ignore="lost").findings) == [("use", "obj")]
    assert check(Prints(lost=1), ignore="lost", probe=False).ok
    assert check(Prints()).ok


@pytest.mark.parametrize("has_cycle", [False, True])
@pytest.mark.parametrize(("depth", "found"), [(12, [("use", "obj")]), (20, [])])
def test_an_object_is_printed_unless_shared_parts_make_its_text_endless(depth, found, has_cycle):
    shared = innermost = []
    for _ in range(depth):
        shared = [shared, shared]
    if has_cycle:
        innermost.append(shared)
    report = check(Prints(lost=1, shared=shared), ignore="lost")
    assert where(report.findings) == found


@pytest.mark.parametrize(
    ("use", "path", "message"),
    [
        (lambda o: o.lost, "obj", "use() on the copy raised AttributeError"),
        (lambda o: [len(vars(o))], "use(obj)[0]", "1 became 0"),
        (lambda o: setattr(o, "size", len(vars(o))), "obj.size", "1 became 0"),
        (lambda o: getattr(o, "lost", None), "use(obj)", "only for the copy"),
    ],
)
def test_a_copy_must_behave_as_the_original(use, path, message):
    finding = only(check(Drops(lost=1), ignore="lost", use=use))
    assert (finding.kind, finding.path) == ("use", path)
    assert message in finding.message


def test_tolerance_is_for_results_and_never_for_state():
    options = {"ignore": "lost", "use": lambda o: [getattr(o, "lost", 1.001), -0.0 * len(vars(o))]}
    assert faults(check(Drops(lost=1.0), rtol=1e-4, **options)) == [("use", "use(obj)[0]")]
    assert check(Drops(lost=1.0), rtol=1e-2, **options).ok
    assert check(Drops(lost=1.0), atol=1e-2, **options).ok
    assert faults(planted([1.0], lambda _: [1.001], rtol=1, use=len)) == [("mismatch", "obj[0]")]


def test_each_use_draws_the_same_numbers_and_the_tests_own_state_is_kept():
    state = random.getstate()
    assert check(Box(), EIGHT, use=lambda _: random.random()).ok
    assert random.getstate() == state


def test_an_error_of_use_on_the_original_is_the_tests_own():
    with pytest.raises(ZeroDivisionError):
        check(Box(), use=lambda _: 1 / 0)


@pytest.mark.parametrize(("obj", "use"), [(Opens, Opens.open), (OpensWhenPrinted, None)])
def test_what_breaks_after_use_is_marked(obj, use):
    report = check(obj(), use=use)
    finding = only(report)
    assert (finding.kind, finding.path, finding.after_use) == ("dump", "obj.cursor", True)
    assert str(report).splitlines()[0].endswith("cannot be dumped after use")


def test_a_finding_from_before_the_use_is_not_repeated():
    finding = only(check(Drops(lost=1, rows=[]), use=lambda o: o.rows.append(1)))
    assert not finding.after_use


def test_outside_a_test_an_expected_failure_that_does_not_happen_is_a_finding():
    report = check(
        Drops(lost=1), PICKLES[:2], xfail={"pickle0": "known", "pickle1": ("load", "why")}
    )
    assert [(f.serializer, f.kind) for f in report.findings] == [
        ("pickle1", "mismatch"),
        ("pickle1", "xpass"),
    ]
    assert "[known]" in str(report)


def test_a_users_serializer_may_return_anything():
    as_json = serializer(json.dumps, json.loads)
    assert check({"a": [1]}, as_json).ok
    assert only(check({"a": (1,)}, as_json)).path == "obj['a']"


class Handle(Drops):
    pass


class SubHandle(Handle):
    pass


class Table(dict):
    pass


def test_an_adapter_replaces_attributes_and_the_nearest_class_wins():
    register_adapter(Handle, lambda handle: {"name": handle.name})
    register_adapter(SubHandle, lambda handle: {"_size": getattr(handle, "lost", None)})
    assert check(Handle(name="a", lost=1)).ok
    assert only(planted(Handle(name="a"), lambda c: setattr(c, "name", "b"))).path == "obj.name"
    assert only(check(SubHandle(name="a", lost=1))).path == "obj._size"
    hidden = only(check(Handle(name="a"), use=lambda h: setattr(h, "lock", threading.Lock())))
    assert (hidden.path, hidden.after_use) == ("obj.lock", True)


def test_an_adapter_leaves_a_containers_items_compared():
    register_adapter(Table, lambda table: {"size": len(table)})
    assert only(planted(Table(a=1), lambda c: c.update(a=2))).path == "obj['a']"


def test_an_adapter_follows_a_class_that_is_rebuilt_by_value():
    class Local(Drops):
        pass

    register_adapter(Local, lambda local: {"name": local.name})
    assert check(Local(name="a", lost=1), "dill,cloudpickle").ok


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (lambda _: 1 / 0, "raised ZeroDivisionError"),
        (lambda _: {}, "non-empty dict"),
        (lambda _: [1], "not list"),
    ],
)
def test_an_adapters_mistake_is_its_own_error(parts, message):
    cls = type("Adapted", (), {})
    register_adapter(cls, parts)
    with pytest.raises(RuntimeError, match=f"the adapter for .*Adapted .*{message}"):
        check([cls()])


@pytest.mark.parametrize(("cls", "parts"), [(Box(), vars), (dict, vars), (Box, None)])
def test_an_adapter_needs_a_class_and_a_function(cls, parts):
    with pytest.raises((TypeError, ValueError), match="adapter"):
        register_adapter(cls, parts)


def test_an_adapter_applies_to_a_library_class_that_was_checked_before():
    def damage(template):
        template.note = "new"

    assert only(planted(string.Template("$a"), damage)).path == "obj.note"
    register_adapter(string.Template, lambda template: {"text": template.template})
    assert planted(string.Template("$a"), damage).ok


def test_use_may_break_a_module_that_dill_stores_whole(monkeypatch, tmp_path):
    module = types.ModuleType("users_settings")
    module.__file__ = str(tmp_path / "users_settings.py")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    options = {"use": lambda _: setattr(module, "rows", (n for n in "a"))}
    assert check(Box(settings=json), "dill", **options).ok
    del module.rows
    finding = only(check(Box(settings=module), "dill", **options))
    assert (finding.kind, finding.after_use) == ("dump", True)


def test_use_may_break_an_installed_module_that_cloudpickle_stores_whole(monkeypatch, request):
    monkeypatch.setitem(sys.modules, "installed", module := types.ModuleType("installed"))
    cloudpickle.register_pickle_by_value(module)
    request.addfinalizer(lambda: cloudpickle.unregister_pickle_by_value(module))
    options = {"use": lambda _: setattr(module, "lock", threading.Lock())}
    assert only(check(Box(library=module), "cloudpickle", **options)).after_use
