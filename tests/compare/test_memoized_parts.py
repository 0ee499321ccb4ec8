"""A copy may share a part that a cache hands to everyone."""

import functools
import sys

from support import EIGHT, Box, check, where

from pytest_roundtrip._compare import common_parts


@functools.cache
def by_functools(key):
    return Box(items=[key])


def by_hand(key):
    return TABLE.setdefault(key, Box(items=[key]))


TABLE, TICKETS = {}, {}


class Memoizes:
    def __init__(self, get):
        self.get, self.part = get, get("a")

    def __reduce__(self):
        return Memoizes, (self.get,)


def redeem(ticket):
    return ByTicket(part=TICKETS[ticket])


class ByTicket(Box):
    def __reduce__(self):
        TICKETS[id(self)] = self.part
        return redeem, (id(self),)


def test_a_memoized_part_may_be_shared_but_not_one_that_the_dump_hands_over():
    assert check([Memoizes(by_functools), Memoizes(by_hand)], EIGHT).ok
    assert where(check(ByTicket(part=[1])).findings) == [("entangled", "obj.part")]


@functools.cache
def holder_of_a_memoized_part():
    return Box(part=by_functools("evicted"))


class BecomesAHolder(Box):
    def __reduce__(self):
        return holder_of_a_memoized_part, ()


def test_what_a_memoized_part_holds_may_be_shared_too():
    obj = BecomesAHolder(part=holder_of_a_memoized_part().part)
    by_functools.cache_clear()
    assert [kind for kind, _ in where(check([obj]).findings)] == ["mismatch"]  # of its class


def test_the_search_for_common_parts_stops_at_another_packages_class():
    foreign = type("Foreign", (), {"__module__": "elsewhere", "rows": []})
    own = type("Own", (), {"table": [], "helper": foreign})
    reached = common_parts.reached_from_libraries([own], None)
    assert (id(own.table) in reached, id(foreign.rows) in reached) == (True, False)


ENGINES = """
class Registry:
    def __init__(self):
        self.listeners = [[{"a": []}]]
STATE = {"registry": Registry()}
LATER = Registry()
class Engine:
    def __init__(self):
        self.listeners, self.own = STATE["registry"].listeners[0][0], []
"""


class Service:
    def __init__(self, module):
        self.module, self.engine = module, sys.modules[module].Engine()

    def __reduce__(self):
        return Service, (self.module,)


class HandsOver(Service):
    def __reduce__(self):
        sys.modules[self.module].LATER.listeners = self.engine.own
        return take_over, (self.module,)


def take_over(module):
    (copy := HandsOver(module)).engine.own = sys.modules[module].LATER.listeners
    return copy


def test_what_another_library_led_to_before_the_dump_is_not_entangled(library):
    name = library(ENGINES).__name__
    assert check(Service(name)).ok
    assert where(check(HandsOver(name)).findings) == [("entangled", "obj.engine.own")]


class Vector:
    """A new one starts with the empty one's root, which it never changes."""

    def __init__(self, root=None, tail=()):
        self.root, self.tail = EMPTY.root if root is None else root, list(tail)

    def __reduce__(self):
        return Vector, (None, self.tail)


EMPTY = Vector([])


def test_a_part_of_a_prototype_in_the_classs_module_may_be_shared():
    assert check(Vector(tail=[1])).ok
    assert where(check(EMPTY).findings) == [("entangled", "obj.root")]
