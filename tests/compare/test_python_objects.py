import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import io
import logging
import operator
import pathlib
import random
import re
import sqlite3
import threading
import types
import typing
import uuid
import weakref

import dill
import pytest
from support import EIGHT, Box, Drops, check, kinds, only, planted, topics, where

Pair = collections.namedtuple("Pair", "left right")


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Celsius(float):
    pass


class Rows(list):
    pass


class Slots:
    __slots__ = ("x", "y")

    def __init__(self, x):
        self.x = x


class Reopens:
    def __init__(self, rows=0):
        self.lock, self.ready = threading.RLock(), threading.Event()
        self.database = sqlite3.connect(":memory:")
        self.database.execute("create table t(a)")
        self.database.executemany("insert into t values (1)", [()] * rows)
        self.database.commit()

    def __reduce__(self):
        return Reopens, ()

    def __del__(self):
        self.database.close()


class SpellsOutDefaults(Box):
    sizes = (1, 2)
    mode = "a"

    def __getstate__(self):
        return {"sizes": self.sizes, "shadowed": self.shadowed}

    @property
    def shadowed(self):
        return 1


def ring(size):
    nodes = [Box(near=set()) for _ in range(size)]
    for i, node in enumerate(nodes):
        node.near |= {nodes[i - 1], nodes[(i + 1) % size]}
    return nodes[0]


def chain(depth, end):
    return functools.reduce(lambda inner, _: Box(next=inner), range(depth), end)


def after_draws(count):
    generator = random.Random(1)
    for _ in range(count):
        generator.random()
    return generator


NOON = datetime.datetime(2020, 1, 1, 12)
HEALTHY = {
    "atoms": lambda: [None, True, 1, -0.0, float("nan"), 1j, "a", b"a", 10**400, ...],
    "an atom alone": lambda: 1.5,
    "values": lambda: [
        datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc),
        *(decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=5), range(3)),
        *(re.compile("a+"), pathlib.PurePath("a/b"), Colour.RED, Pair(1, [2]), Celsius(3)),
    ],
    "containers": lambda: [
        *(collections.deque([1], 3), collections.Counter("aab"), collections.ChainMap({1: 2})),
        *(bytearray(b"a"), array.array("d", [1.0]), types.SimpleNamespace(a=1), Rows([1])),
    ],
    "callables": lambda: [len, Box, ring, str.upper, operator.itemgetter(1), Box().__init__],
    "types": lambda: [list[int], typing.Optional[int], type(None)],  # noqa: UP045
    "errors": lambda: [ValueError(1), OSError(2, "a", "f"), ImportError("a", name="b")],
    "logger and generator": lambda: Box(log=logging.getLogger("a.b"), random=random.Random(1)),
    "reopened handles": lambda: Reopens(rows=2),
    "defaults spelt out": lambda: SpellsOutDefaults(mode="a"),
    "mixed set": lambda: {1, "a", None, 1.5, (1, 2), frozenset("ab"), float("nan")},
    "set of objects": lambda: {Box(n=n, _m=n % 2) for n in range(-2, 30)},
    "set of private objects": lambda: {Box(_n=n) for n in range(30)},
    "set that differs deep down": lambda: {chain(12, n) for n in range(6)},
    "symmetric sets": lambda: ring(6),
    "look-alikes, one shared": lambda: [{(a := Box()), Box(), Box()}, a, {a, Box()}],
    "objects as keys": lambda: {Box(n=n % 2): n for n in range(5)},
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_objects_pass(name):
    report = check(HEALTHY[name](), [*EIGHT, "deepcopy", "pickle5_oob", "dill2", "cloudpickle2"])
    assert report.ok, str(report)


@pytest.mark.parametrize(
    ("before", "after", "path", "message"),
    [
        (True, 1, "obj[0]", "type bool became int"),
        (1, 1.0, "obj[0]", "type int became float"),
        (0.0, -0.0, "obj[0]", "0.0 became -0.0"),
        (float("nan"), 1.0, "obj[0]", "nan became 1.0"),
        ("nan", float("nan"), "obj[0]", "'nan' became nan"),
        (1j, complex(-0.0, 1), "obj[0].real", "0.0 became -0.0"),
        (10**400, 1, "obj[0]", "<int of 1,329 bits> became 1"),
        ("a" * 500, "a" * 499 + "b", "obj[0]", "differs at index 499"),
        ("a" * 500, None, "obj[0]", "aaa' became None"),
        (Celsius(3), 3.0, "obj[0]", "type Celsius became float"),
        (Celsius(3), Celsius(4), "obj[0]", "value: 3.0 became 4.0"),
        ((1,), [1], "obj[0]", "(1,) became [1]"),
        ([1, 2], [1], "obj[0]", "length 2 became 1"),
        (Rows([1]), Rows([2]), "obj[0][0]", "1 became 2"),
        (Pair(1, 2), Pair(1, 3), "obj[0].right", "2 became 3"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, "obj[0]", "order: key 'b' now comes before 'a'"),
        ({"a": {1}}, {}, "obj[0]['a']", "missing; was {1}"),
        ({}, {(1, 2): {}}, "obj[0][(1, 2)]", "added; is <dict of 0 items>"),
        ({Colour.RED: 1}, {Colour.RED: 2}, "obj[0][<Colour 'RED'>]", "1 became 2"),
        ({Box(): 1}, {Box(): 2}, "obj[0][<Box #0>]", "1 became 2"),
        ({Box(a=1): 1}, {Box(a=2): 1}, "obj[0][<key #0>].a", "1 became 2"),
        ({1, 2}, {1}, "obj[0]", "member 2 is missing"),
        ({1}, {1, Box()}, "obj[0]", "member <Box> was added"),
        ({Box(a=-1), Box(a=3)}, {Box(a=-2), Box(a=3)}, "obj[0][<Box>].a", "-1 became -2"),
        (collections.deque([1], 2), collections.deque([1]), "obj[0].maxlen", "2 became None"),
        (
            collections.defaultdict(list),
            collections.defaultdict(set),
            "obj[0].default_factory",
            "list became set",
        ),
        (collections.OrderedDict(a=1), collections.OrderedDict(a=2), "obj[0]['a']", "1 became 2"),
        (bytearray(b"a"), bytearray(b"b"), "obj[0]", "b'a' became b'b'"),
        (Slots(1), Slots(2), "obj[0].x", "1 became 2"),
        (Box(a=1), Box(a=1, b=2), "obj[0].b", "added; is 2"),
        (SpellsOutDefaults(mode="b"), SpellsOutDefaults(), "obj[0].mode", "missing; was 'b'"),
        (SpellsOutDefaults(), SpellsOutDefaults(sizes=(1, 3)), "obj[0].sizes", "added"),
        (decimal.Decimal("1.10"), decimal.Decimal("1.1"), "obj[0]", "'1.10' became '1.1'"),
        (io.BytesIO(b"a"), io.BytesIO(b"b"), "obj[0]", "b'a' became b'b'"),
        (re.compile("a"), re.compile("a", re.I), "obj[0].flags", "32 became 34"),
        (pathlib.PurePath("a"), pathlib.PurePath("b"), "obj[0]", "a became b"),
        (OSError(2, "a", "f"), OSError(2, "a"), "obj[0].filename", "'f' became None"),
        (functools.partial(max, 1), functools.partial(max, 2), "obj[0].args[0]", "1 became 2"),
        (ring, chain, "obj[0]", ".chain"),
        (NOON.replace(fold=1), NOON, "obj[0].fold", "1 became 0"),
        (after_draws(1), after_draws(2), "obj[0]", "state[624]: 2 became 4"),
        (min, max, "obj[0]", "min became max"),
        (list[int], list[str], "obj[0]", "list[int] became list[str]"),
        (logging.getLogger("a"), logging.getLogger("b"), "obj[0]", "a became b"),
    ],
)
def test_a_planted_change_is_found_where_it_is(before, after, path, message):
    finding = only(planted([before], lambda _: [after]))
    assert (finding.kind, finding.path) == ("mismatch", path)
    assert message in finding.message


def test_sharing_counts_among_mutable_objects_only():
    rows, pair = [1], (1, [])
    lost = only(planted([rows, rows], lambda _: [[1], [1]]))
    assert (lost.path, lost.message) == (
        "obj[1]",
        "sharing: was the same object as obj[0], and is not",
    )
    assert "became the same object" in only(planted([[1], [1]], lambda c: [c[0], c[0]])).message
    assert planted([pair, pair], lambda c: [c[0], (1, c[0][1])]).ok
    half = fractions.Fraction(1, 2)
    assert planted([half, half], lambda c: [c[0], fractions.Fraction(1, 2)]).ok


def test_a_dict_that_is_its_own_namespace_must_stay_so():
    class Namespace(dict):
        pass

    obj = Namespace()
    obj.__dict__ = obj
    assert "the object itself" in only(check(obj, "cloudpickle")).message


def test_a_large_set_whose_members_all_differ_is_still_compared():
    report = planted({Box(a=n) for n in range(600)}, lambda c: {Box(a=-1 - box.a) for box in c})
    assert "more differences left out" in str(report)


def test_a_dead_native_shell_is_a_finding():
    class Shell:
        dumps = staticmethod(lambda obj: None)
        loads = staticmethod(lambda _: sqlite3.Connection.__new__(sqlite3.Connection))

    connection = sqlite3.connect(":memory:")
    report = planted(connection, lambda _: None, through=Shell)
    connection.close()
    assert ("mismatch", "obj.isolation_level") in where(report.findings)


def test_weak_references_are_compared_by_what_they_reach():
    target = Box(a=1)
    obj = Box(
        target=target,
        ref=weakref.ref(target),
        members=weakref.WeakSet([target]),
        named=weakref.WeakKeyDictionary({target: 1}),
    )
    assert check(obj, "dill").ok
    report = planted(obj, lambda c: setattr(c, "ref", weakref.ref(Box)), through=dill)
    assert where(report.findings) == [("mismatch", "obj.ref")]


def local_class(scale=1):
    @dataclasses.dataclass
    class Local:
        x: int
        LIMIT = 3

        def scaled(self, factor=2):
            return self.x * scale * factor

        @property
        def twice(self):
            return self.x * 2

    return Local


def test_a_class_pickled_by_value_is_equal_if_its_definition_is():
    assert kinds(check(local_class()(1), EIGHT)) == dict.fromkeys(EIGHT[:6], "dump")
    finding = only(planted(local_class(1)(1), lambda _: local_class(2)(1), through=dill))
    assert finding.path == "obj.__class__.scaled.__closure__[0].cell_contents"


def test_a_function_pickled_by_value_is_compared_by_its_code():
    report = planted([lambda x: x + 1], lambda _: [lambda x: x - 1], through=dill)
    assert where(report.findings) == [("mismatch", "obj[0].__code__")]


def test_an_importable_class_may_come_back_by_value():
    def rebuilt(**changes):
        return type("Drops", (Box,), {"__getstate__": dill.copy(by_value)} | changes)(a=1)

    by_value = types.FunctionType(Drops.__getstate__.__code__, {"__name__": "nowhere"})
    assert planted(Drops(a=1), lambda _: rebuilt()).ok
    assert only(planted(Drops(a=1), lambda _: rebuilt(extra=1))).path == "obj.extra"


def caught(action, *args):
    try:
        action(*args)
    except Exception as error:
        return error


def test_an_exceptions_native_fields_count():
    assert topics(check(caught(getattr, Box(), "nothing"))) == {"metadata"}
    assert check([caught(compile, "1 +", "f", "exec"), caught(b"\xff".decode)], EIGHT).ok
    placed, moved = SyntaxError("x"), caught(b"\xff".decode)
    placed.lineno, moved.reason = 3, "another"
    assert (only(check(placed)).path, only(check(moved)).path) == ("obj.lineno", "obj.reason")


def test_attributes_are_paired_by_name_in_any_order():
    obj = [Box(a=1, b=[2], c=Box(d=3, e=4))]
    assert planted(obj, lambda _: [Box(c=Box(e=4, d=3), b=[2], a=1)]).ok
    swapped = planted(obj, lambda _: [Box(c=Box(e=3, d=4), b=[2], a=1)])
    assert {finding.path for finding in swapped.findings} == {"obj[0].c.d", "obj[0].c.e"}
