import copy
import logging
from typing import ClassVar

from support import Box, check, only, planted, serializer, where

REGISTRY = {}


class Shallow(Box):
    def __deepcopy__(self, memo):
        return copy.copy(self)


class Singleton(Box):
    def __reduce__(self):
        return "_hidden.instance"


class _hidden:
    instance = Singleton(state=[])


class HoldsDefaults(Shallow):
    DEFAULTS: ClassVar = {"sizes": [1]}


def test_a_shared_part_is_reported_once_at_its_top():
    finding = only(check(Shallow(rows=[[1], Box(a=1)], name="a", key=(1, 2)), "deepcopy"))
    assert (finding.kind, finding.path) == ("entangled", "obj.rows")


def test_a_closure_that_reaches_the_original_is_entangled():
    obj = Box(rows=[1])
    rows, private = obj.rows, [2]
    obj.read, obj.other = (lambda: rows), (lambda: private)
    path = "obj.read.__closure__[0].cell_contents"
    assert where(check(obj, "deepcopy").findings) == [("entangled", path)]
    assert check(obj, "deepcopy", ignore="read").ok
    assert check(obj, "cloudpickle").ok


def test_what_belongs_to_nobody_may_be_shared():
    obj = HoldsDefaults(
        sizes=HoldsDefaults.DEFAULTS["sizes"],
        registry=REGISTRY,
        log=logging.getLogger("a"),
        single=_hidden.instance,
        sentinel=object(),
    )
    assert check(obj, "deepcopy").ok
    assert check(_hidden.instance, "pickle5,deepcopy", use=lambda s: s.state.append(1)).ok


def test_a_serializer_that_copies_nothing_is_caught_and_its_copy_is_not_used():
    identity, calls = serializer(lambda obj: obj, lambda obj: obj), []
    assert where(check(Box(a=1), identity, use=calls.append).findings) == [("entangled", "obj")]
    assert len(calls) == 1


def test_a_load_that_reaches_back_is_caught():
    obj = Box(part=Box(a=1))
    assert only(planted(obj, lambda c: setattr(c, "part", obj.part))).kind == "entangled"


class Interned:
    __slots__ = ("_facts",)

    def __hash__(self):
        return 0

    def __deepcopy__(self, memo):
        return self


def test_what_an_immutable_singleton_holds_is_not_the_originals_own():
    symbol = Interned()
    symbol._facts = [1]
    assert check([symbol], "deepcopy").ok
