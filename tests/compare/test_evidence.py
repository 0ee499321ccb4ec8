"""A note on a cache or on dropped state becomes a finding on evidence, and only then."""

import dataclasses
import functools
import itertools
import os
import sys
import threading
import time
import types
import uuid
from os import getpid as who_am_i
from pathlib import Path

import pytest
from support import EIGHT, Box, check, count_forks, noted, only, planted, topics, where

WAYS = pytest.mark.parametrize("options", [{}, {"new_process": True}, {"crash_guard": "never"}])


class Forgets(Box):
    """Its hook names what it drops."""

    def __getstate__(self):
        return vars(self) | {"_rows": None, "_memo": None}


class Shows(Forgets):
    @property
    def rows(self):
        return self._rows


class Rebuilds(Forgets):
    @property
    def rows(self):
        self._rows = self._rows or [1]
        return self._rows


class Holder(Box):
    def __str__(self):
        return str(self.part._rows)


@WAYS
def test_a_dropped_part_fails_if_it_shows(options):
    report = check(Shows(_rows=[1], _memo={1: 1}), **options)
    assert only(report).path == "obj._rows"
    assert "that shows in rows: [1] became None" in only(report).message
    assert [note.path for note in report.notes] == ["obj._memo"]
    assert topics(check(Rebuilds(_rows=[1], _memo={1: 1}), **options)) == {"dropped"}


def test_it_may_show_further_out_or_behind_a_private_name():
    assert only(check([Holder(part=Forgets(_rows=[1], _memo=None))])).path == "obj[0].part._rows"
    assert only(check(Box(_part=Shows(_rows=[1], _memo=None)))).path == "obj._part._rows"


class NeedsEither(Forgets):
    def __len__(self):
        return len(self._rows or self._memo or ())


def test_two_losses_that_stand_in_for_each_other_both_fail():
    assert len(check(NeedsEither(_rows=[1], _memo=[1])).findings) == 2


class Counts(Forgets):
    def __getstate__(self):
        return super().__getstate__() | {"count": 0}

    def __repr__(self):
        return f"{self.count} at {id(self) % 1000}"


def test_an_effect_of_something_else_is_no_evidence():
    assert topics(check(Counts(_rows=[1], _memo=None, count=5), ignore="count")) == {"dropped"}


class Careless(Forgets):
    @property
    def report(self):
        Path(self.path).write_text("written")
        return self._rows

    @property
    def slow(self):
        time.sleep(5 * (self._rows is None))
        return self._rows

    @property
    def fatal(self):
        return self._rows and os.abort()


def test_a_reading_that_is_refused_slow_or_fatal_is_no_evidence(tmp_path):
    report = check(Careless(_rows=[1], _memo=None, path=str(tmp_path / "report")))
    assert (topics(report), list(tmp_path.iterdir())) == ({"dropped"}, [])
    assert "couldn't be read safely or in time" in str(report)


def test_a_clean_object_is_not_read():
    forks = count_forks()
    assert check(Shows(_rows=None, _memo=None), crash_guard="never").ok
    assert not forks


class Store:
    def __init__(self):
        self._set_up()

    def _set_up(self):
        self._lock = threading.Lock()

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def add(self):
        with self._lock:
            pass


class MakesItAgain(Store):
    def open(self):
        self._lock = threading.Lock()


class SetsNone(Store):
    def __getstate__(self):
        return {"_lock": None}


class Supplies(Store):
    def __getattr__(self, name):
        if not name.endswith("lock"):
            raise AttributeError(name)
        return threading.Lock()


@WAYS
def test_what_only_construction_assigns_and_a_method_reads_is_no_cache(options):
    assert "Store.add reads it" in only(check(Store(), **options)).message
    for healthy in (MakesItAgain(), SetsNone(), Supplies()):
        assert topics(check(healthy, **options)) == {"dropped"}


def test_without_fork_the_code_still_counts_and_the_report_says_what_was_not_read(no_fork):
    assert only(check(Store())).path == "obj._lock"
    assert "couldn't be read" in str(check(Shows(_rows=[1], _memo=None)))


@dataclasses.dataclass
class Account:
    name: str
    _balance: object = dataclasses.field(default=0, compare=False, repr=False)
    _memo: dict = dataclasses.field(default_factory=dict, compare=False, repr=False)
    _id: int = dataclasses.field(default_factory=lambda: uuid.uuid4().int, compare=False)

    def __reduce__(self):
        return Account, (self.name,)

    def can_pay(self, price):
        return self._memo.setdefault((self._id, price), self._balance >= price)


def test_a_weak_eq_excuses_an_emptied_container_and_a_new_id_but_no_setting():
    (account := Account("a")).can_pay(1)
    assert {path.partition("[")[0] for _, path in noted(check(account))} == {"obj._memo", "obj._id"}
    for balance in (100, None, (1, 2)):
        assert only(check(Account("a", balance))).path == "obj._balance"


class OpensOnUse(Shows):
    def open(self):
        self._rows = [1]


def test_what_was_none_until_use_filled_it_stays_a_note():
    report = check(OpensOnUse(_rows=None, _memo=None), use=lambda obj: (obj.open(), 1)[1])
    assert topics(report) == {"dropped"}


class Strict(Box):
    _is_strict = False

    @property
    def mode(self):
        return "strict" if self._is_strict else "lax"


class SealsOnDump(Strict):
    def __getstate__(self):
        state, self._is_strict = dict(vars(self)), True
        return state


class RemembersItsDump(Strict):
    def __getstate__(self):
        self._state = {}
        return {}


def test_a_private_attribute_that_appears_fails_if_it_shows():
    assert "mode" in only(planted(Strict(), lambda copy: setattr(copy, "_is_strict", True))).message
    assert not topics(planted(Strict(), lambda copy: setattr(copy, "_other", True)))
    assert ("mutation", "obj._is_strict") in where(check(SealsOnDump()).findings)
    assert check(RemembersItsDump()).ok


class memo:  # its name says nothing
    def __init__(self, function):
        self.function = function

    def __get__(self, obj, _):
        return vars(obj).setdefault(self.function.__name__, self.function(obj))


class cached_default:
    def __get__(self, obj, _):
        return 1


class Computes:
    seed = cached_default()

    @memo
    def total(self):
        return 3

    @functools.cached_property
    def token(self):
        return uuid.uuid4().hex

    @functools.cached_property
    def seen(self):
        return []

    def __reduce__(self):
        return type(self), ()


class DropsItsTable(Computes):
    def __getstate__(self):
        return {"seen": None}


@WAYS
def test_a_descriptor_is_a_cache_if_reading_it_gives_the_lost_value(options):
    assert (obj := Computes()).total == 3
    assert obj.token
    assert noted(check(obj, **options)) == {("cache", "obj.total"), ("cache", "obj.token")}
    for name in ("total", "seed"):
        setattr(changed := Computes(), name, 7)
        assert only(check(changed, **options)).path == f"obj.{name}"


def test_a_descriptors_container_may_come_back_empty_only_if_a_hook_names_it():
    lost, dropped = Computes(), DropsItsTable()
    lost.seen.append(1)
    dropped.seen.append(1)
    assert (only(check(lost)).path, topics(check(dropped))) == ("obj.seen", {"cache"})


class CountsHashes:
    def __init__(self, calls=0):
        self.calls, self.digest = calls, None

    def __hash__(self):
        self.calls, self.digest = self.calls, hash((1, 2))
        return self.digest

    def __reduce__(self):
        return CountsHashes, ()


def test_of_what_hash_assigns_only_its_result_is_left_out():
    hash(obj := CountsHashes())
    assert not noted(check(obj, strict="all"))
    assert only(check(CountsHashes(3))).path == "obj.calls"


class Cell(Box):
    def __hash__(self):
        return 1

    def __setattr__(self, name, value):
        vars(self)[name] = value


class FrozenCell(Cell):
    def __setattr__(self, name, value):
        if not name.startswith("_"):
            raise AttributeError(name)


class SlottedCell:
    __slots__ = ("_value",)

    def __hash__(self):
        return 1

    def put(self, value):
        self._value = value


@pytest.mark.parametrize(
    ("make", "matters"),
    [(lambda: Cell(a=1), True), (lambda: FrozenCell(a=1, _b=1), False), (SlottedCell, True)],
)
def test_sharing_matters_unless_assigning_is_refused(make, matters):
    cell = make()
    split = planted([cell, cell], lambda _: [make(), make()])
    joined = planted([make(), make()], lambda copy: [copy[0], copy[0]])
    assert (split.ok, joined.ok) == (not matters, not matters)


class Reloads(Box):
    def __setstate__(self, state):
        vars(self).update(dict.fromkeys(state, who_am_i()))


class Rehashes:
    def __init__(self, name):
        self.name, self.digest, self._hash_share = name, hash(name), hash(name + "!")

    def __hash__(self):
        return self.digest

    def __reduce__(self):
        return Rehashes, (self.name,)


def test_in_a_new_process_only_its_id_and_what_hash_returns_may_differ():
    assert noted(check(Reloads(owner=os.getpid()), new_process=True)) == {("cache", "obj.owner")}
    assert only(check(Rehashes("a"), new_process=True)).path == "obj._hash_share"


def test_the_childs_own_id_is_no_difference_by_any_name():
    assert not noted(check(Reloads(owner=os.getpid()), EIGHT))
    assert only(check(Reloads(pid=1))).path == "obj.pid"


LIBRARY = """
import dataclasses
@dataclasses.dataclass(frozen=True)
class Marker:
    name: str
UNSET, DEFAULT, METRE = Marker("unset"), Marker("default"), Marker("m")
AUTO, NOTHING = "auto!", []
class Opener:
    def __init__(self, mode):
        self.mode = mode
    def is_open(self):
        is_length = self.mode is METRE or self.mode == METRE
        return is_length or self.mode is UNSET or AUTO is self.mode or self.mode is not NOTHING
"""
_numbers = itertools.count()


@pytest.fixture
def library(monkeypatch):
    module = types.ModuleType(f"library{next(_numbers)}")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return lambda source: (exec(source, vars(module)), module)[1]


def test_a_global_that_the_code_tests_with_is_must_come_back_as_itself(library):
    lib = library(LIBRARY)
    for name in ("UNSET", "AUTO", "NOTHING"):
        assert f"{name} itself" in only(check(lib.Opener(getattr(lib, name)))).message
        assert check(lib.Opener(getattr(lib, name)), ignore="mode").ok
    assert check([lib.Opener(lib.DEFAULT), lib.Opener(lib.METRE), lib.Marker("unset")]).ok
    lib.Marker.__reduce__ = lambda marker: marker.name.upper()
    assert check(lib.Opener(lib.UNSET)).ok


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


class FillsOnDemand:
    def __getattr__(self, name):
        if name != "size":
            raise AttributeError(name)
        return vars(self).setdefault(name, 1)

    def __reduce__(self):
        return FillsOnDemand, ()


def test_what_getattr_supplies_again_is_a_cache():
    obj = FillsOnDemand()
    assert obj.size == 1
    assert noted(check(obj)) == {("cache", "obj.size")}
    obj.size = obj.other = 2
    assert [finding.path for finding in check(obj).findings] == ["obj.size", "obj.other"]
