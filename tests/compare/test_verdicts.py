"""Each rule where it must fire, beside a neighbour where it must not."""

import collections
import functools
import math
import random
import runpy
import sys
import types
import typing
import uuid

import pytest
from support import AsIs, Box, Drops, check, faults, noted, only, planted, topics, where
from support.remote import REGISTRY

MISSING = object()


class Marker:
    def __repr__(self):
        return "<marker>"


class NamedMarker(Marker):
    def __reduce__(self):
        return "NAMED"


class Strategy:
    def choose(self):
        return 1


MARKER, NAMED, STRATEGY = Marker(), NamedMarker(), Strategy()


@pytest.mark.parametrize("new_process", [False, True])
def test_a_sentinel_must_keep_its_identity(new_process):
    for sentinel in (MISSING, MARKER):
        finding = only(check(Box(default=sentinel), new_process=new_process))
        assert (finding.path, "is now another object" in finding.message) == ("obj.default", True)
    assert check([NAMED, STRATEGY, object(), Marker()], new_process=new_process).ok


class Optional:
    __nothing = Marker()

    def __init__(self, default=__nothing):
        self.default = default


@pytest.mark.parametrize("new_process", [False, True])
def test_a_sentinel_that_a_class_holds_must_keep_its_identity(new_process):
    finding = only(check(Optional(), new_process=new_process))
    assert (finding.path, "Optional__nothing" in finding.message) == ("obj.default", True)
    assert check(Optional(Marker()), new_process=new_process).ok


def test_a_class_by_value_takes_its_sentinel_along():
    class Local:
        nothing = Marker()

    (obj := Local()).default = Local.nothing
    assert check(obj, ["dill", "cloudpickle"]).ok


def test_a_function_by_value_takes_its_sentinel_along():
    assert check(lambda value=MISSING: value is MISSING, "cloudpickle", use=lambda f: f()).ok


def test_a_nan_that_others_can_name_is_lost_as_a_key():
    assert faults(check({math.nan: 1})) == [("mismatch", "obj[math.nan]"), ("mismatch", "obj[nan]")]
    assert faults(check({math.nan})) == [("mismatch", "obj")] * 2
    assert check([{1: math.nan}, {float("nan"): 1}]).ok


def test_the_global_generator_becoming_a_private_one_is_a_note():
    assert noted(check(Box(rng=random.random.__self__))) == {("identity", "obj.rng")}
    assert not noted(check(Box(rng=random.Random(1))))


class Fills(Box):
    def __setstate__(self, state):
        self._limit = 10


def test_a_private_none_that_becomes_a_value_is_a_note_that_strict_true_leaves_alone():
    assert noted(check(Fills(_limit=None), strict=True)) == {("filled", "obj._limit")}
    for strict in ("filled", "all"):
        assert only(check(Fills(_limit=None), strict=strict)).topic == "filled"
    assert not noted(check(Fills(_limit=10)))


class DropsByName(Box):
    def __getstate__(self):
        return {**vars(self), "_handle": None, "public": None}


class DropsByList(Box):
    TRANSIENT = ("_handle",)

    def __getstate__(self):
        return {name: part for name, part in vars(self).items() if name not in self.TRANSIENT}


@pytest.mark.parametrize("cls", [DropsByName, DropsByList])
def test_what_a_hook_names_and_drops_is_a_note_unless_the_copy_needs_it(cls):
    obj = cls(_handle=[1], public=None)
    assert noted(check(obj)) == {("dropped", "obj._handle")}
    assert faults(check(obj, strict=True)) == [("mismatch", "obj._handle")]
    assert check(obj, xfail={"pickle5": "it used to fail"}).ok
    broken = check(obj, use=lambda each: each._handle[0])
    assert where(broken.findings) == [("mismatch", "obj._handle"), ("use", "obj")]
    assert "ignore=" not in str(broken)


def test_a_loss_that_no_hook_names_or_that_is_public_stays_a_finding():
    assert only(check(Drops(_lost=1))).path == "obj._lost"
    assert only(check(DropsByName(_handle=None, public=1))).path == "obj.public"


def test_a_public_attribute_that_use_filled_may_be_reset_if_the_copy_can_fill_it_again():
    def fill(obj):
        obj.public = obj.public or [1]

    def fill_once(obj):
        if obj.is_new:
            obj.public, obj.is_new = [1], False
        return obj.public[0]

    assert noted(check(DropsByName(_handle=None, public=None), use=fill)) == {
        ("dropped", "obj.public")
    }
    report = check(DropsByName(_handle=None, public=None, is_new=True), use=fill_once)
    assert where(report.findings) == [("mismatch", "obj.public"), ("use", "obj")]


class CachesHash:
    def __init__(self, name):
        self.name, self._hash = name, None

    def __hash__(self):
        if self._hash is None:
            self._hash = hash((self.name,))
        return self._hash


class ResetsHash(CachesHash):
    def __reduce__(self):
        return ResetsHash, (self.name,)


class ForgetsHash(CachesHash):
    def __getstate__(self):
        return {"name": self.name}


def test_a_cached_hash_must_not_be_stale_in_another_process():
    hashed = only(check({CachesHash("a")}, new_process=True))
    assert (hashed.path.endswith("._hash"), hashed.after_use) == (True, False)
    assert only(check(CachesHash("a"), new_process=True)).after_use
    for healthy in (CachesHash(1), ResetsHash("a")):
        assert not noted(check({healthy}, new_process=True, strict="all"))
    assert "hashing the copy raised" in only(check(ForgetsHash("a"))).message


class HashesWhatItDrops(DropsByName):
    def __hash__(self):
        return self._handle


def test_what_the_hash_needs_is_never_dropped_on_purpose():
    assert only(check(HashesWhatItDrops(_handle=1, public=None))).path == "obj._handle"


def numbers(obj):
    yield from range(2000)
    yield obj


def test_an_iterator_that_use_returns_is_compared_up_to_a_limit():
    assert (
        only(check(Drops(lost=1), ignore="lost", use=lambda o: iter([len(vars(o))]))).path
        == "use(obj)[0]"
    )
    assert check(Drops(lost=1), ignore="lost", use=lambda obj: numbers(len(vars(obj)))).ok


def test_a_standard_types_twin_in_pure_python_gets_the_general_rules(monkeypatch):
    monkeypatch.setitem(sys.modules, "_functools", None)
    twin = runpy.run_path(functools.__file__, run_name="functools")["partial"]
    monkeypatch.setattr(functools, "partial", twin)
    assert only(planted(twin(int, 1), lambda _: twin(int, 2), through=AsIs)).path == "obj.args[0]"


class HoldsTheRegistry:
    def __init__(self):
        self.registry = REGISTRY

    def __reduce__(self):
        return HoldsTheRegistry, ()


def test_a_modules_global_is_not_entered_in_another_process(monkeypatch):
    monkeypatch.setitem(REGISTRY, "only here", 1)
    assert check(HoldsTheRegistry(), new_process=True).ok
    assert faults(planted(HoldsTheRegistry(), lambda c: setattr(c, "registry", {}))) == [
        ("mismatch", "obj.registry['only here']")
    ]


class KeysFromASet:
    def __init__(self):
        self.table = dict.fromkeys(set("abcdefghijklmnop"))

    def __reduce__(self):
        return KeysFromASet, ()


def test_an_order_that_follows_from_the_hash_seed_is_a_note():
    assert noted(check(KeysFromASet(), new_process=True)) == {("layout", "obj.table")}
    assert faults(planted({"a": 1, "b": 2}, lambda _: {"b": 2, "a": 1})) == [("mismatch", "obj")]


class RemembersItsText(Drops):
    def __repr__(self):
        return vars(self).setdefault("_text_lost", "text")


@pytest.mark.parametrize("crash_guard", ["auto", "never"])
def test_a_cache_that_only_printing_filled_is_no_loss(crash_guard):
    options = {"crash_guard": crash_guard, "use": lambda obj: obj.rows.append(1)}
    assert not noted(check(RemembersItsText(rows=[]), **options))
    assert faults(check(RemembersItsText(rows=[], _text_lost="text"), **options)) == [
        ("mismatch", "obj._text_lost")
    ]


def test_the_same_code_under_another_generated_name_is_equal(monkeypatch):
    def generate(value):
        name = f"made_{uuid.uuid4().hex}"
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        exec(f"def {name}(): return {value}", vars(module))
        return vars(module)[name]

    assert planted([generate(1)], lambda _: [generate(1)]).ok
    assert only(planted([generate(1)], lambda _: [generate(2)])).path == "obj[0]"


def test_iterators_with_the_same_items_left_are_equal():
    ordered = iter(collections.OrderedDict(a=1, b=2))
    assert check(ordered).ok
    assert planted(ordered, lambda _: (key for key in "ab")).ok
    assert faults(planted(ordered, lambda _: iter("ac"))) == [("mismatch", "obj")]
    assert list(ordered) == ["a", "b"]
    assert faults(planted(iter(range(20_000)), lambda _: iter(range(20_001)))) == [
        ("mismatch", "obj")
    ]


def test_a_class_that_only_has_a_standard_name_gets_the_general_rules():
    names = {"__module__": "collections", "__qualname__": "OrderedDict"}
    namesake = type("OrderedDict", (dict,), names)
    assert planted(namesake(a=1), lambda _: namesake(a=1), through=AsIs).ok
    assert only(planted(namesake(a=1), lambda _: namesake(a=2), through=AsIs)).path == "obj['a']"


def test_a_class_made_for_one_instance_is_a_note_if_the_copy_shares_it():
    def specialize(obj, owner):
        obj.__class__ = type("Special", (Box,), {"owner": lambda self: owner})
        return obj

    obj = Box(a=1)
    assert topics(check(specialize(obj, obj), "deepcopy")) == {"identity"}
    assert not topics(check(specialize(Box(a=1), None), "deepcopy"))


def test_a_local_class_is_compared_by_its_annotations():
    class Local:
        size: typing.ClassVar[int] = 1

    assert not noted(check(Local(), "dill,cloudpickle"))
    bare = type("Local", (), {"size": 1})
    assert "annotated names" in planted(Local(), lambda _: bare(), through=AsIs).notes[0].message


def chain(size):
    nodes = [Box(value=0) for _ in range(size)]
    for node, following in zip(nodes, nodes[1:] + nodes[:1], strict=True):
        node.next = following
    return nodes


@pytest.mark.parametrize("is_ring", [False, True])
def test_a_large_set_of_linked_nodes_is_matched(is_ring):
    def build():
        nodes = chain(3000)
        nodes[-1].next = nodes[-1].next if is_ring else None
        return nodes

    def damaged(_):
        (nodes := build())[1500].value = 1
        return set(nodes)

    assert planted(set(build()), lambda _: set(build()), through=AsIs).ok
    report = planted(set(build()), damaged, through=AsIs)
    # The way to the node depends on the order of the set.
    ends = {(kind, path.rpartition(".")[2]) for kind, path in faults(report)}
    assert ("mismatch", "value") in ends


class Padded(Box):
    def __getstate__(self):
        return vars(self), bytes(500_000)

    def __setstate__(self, state):
        vars(self).update(state[0])


def test_a_dump_that_is_far_larger_than_the_object_is_a_note():
    assert noted(check(Padded(a=1))) == {("size", "obj")}
    assert not noted(check(Box(a=bytes(500_000)), "pickle0,pickle5"))
