"""Which lost attributes are only notes, and how `strict` makes findings of notes."""

import functools
import operator

import pytest
from support import Box, Drops, check, faults, only, planted, topics


class Cached(Box):
    @functools.cached_property
    def total(self):
        return 3


class Equal(Drops):
    def __eq__(self, other):
        return self.key == other.key


def test_caches_are_notes_or_nothing():
    cached = Cached()
    assert topics(planted(cached, lambda c: vars(c).update(total=3, _index={}))) == set()
    assert cached.total == 3
    assert topics(planted(cached, lambda c: delattr(c, "total"))) == {"cache"}
    assert topics(planted(Box(), lambda c: setattr(c, "_index", None))) == {"cache"}
    assert only(planted(cached, lambda c: setattr(c, "total", 4))).path == "obj.total"


def test_a_private_loss_counts_unless_the_class_says_they_are_equal():
    report = check(Drops(_lost=1))
    assert only(report).path == "obj._lost"
    assert 'ignore=["obj._lost"]' in str(report)
    assert faults(planted(Box(_a=1), lambda c: setattr(c, "_a", None))) == [("mismatch", "obj._a")]
    assert topics(check(Equal(key=1, _lost=1, _inner=Drops(lost=1)))) == {"cache"}
    assert only(check(Equal(key=1, lost=1))).path == "obj.lost"
    assert len(planted(Equal(key=1, _lost=1), lambda c: setattr(c, "key", 2)).findings) == 2


def test_a_part_that_is_also_public_gets_no_excuse():
    part = Drops(lost=1)
    assert only(check(Equal(key=1, _first=part, deep=[[part]]))).path == "obj.deep[0][0].lost"


def test_strict_turns_notes_into_findings():
    with pytest.raises(ZeroDivisionError) as caught:
        operator.truediv(1, 0)
    assert topics(check(caught.value, strict="cache")) == {"metadata"}
    assert only(check(caught.value, strict=True)).path == "obj.__traceback__"


class LazyField:
    def __get__(self, obj, cls):
        return vars(obj)["lost"]

    def __set__(self, obj, value):
        vars(obj)["lost"] = value


class WithField(Drops):
    lost = LazyField()


def test_a_descriptor_that_holds_what_it_is_given_is_no_cache():
    assert only(check(WithField(lost=1))).path == "obj.lost"
