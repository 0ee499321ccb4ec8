"""A note on a cache or on dropped state becomes a finding on evidence, and only then."""

import dataclasses
import functools
import os
import threading
import time
import uuid
from pathlib import Path

import pytest
from support import Box, check, count_forks, noted, only, planted, topics, where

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
