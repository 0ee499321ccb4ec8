"""Each rule that excuses a difference stops where it would hide a loss."""

import ast
import bz2
import decimal
import itertools
import os

import pytest
from support import AsIs, Box, Drops, check, faults, noted, only, planted, topics

FED = {}


class Stream:
    def __init__(self):
        self.packer = bz2.BZ2Compressor()

    def __getstate__(self):
        return {"fed": FED.get(id(self.packer), 0)}

    def __setstate__(self, state):
        self.packer = bz2.BZ2Compressor()


class Closes(Box):
    def __getstate__(self):
        return {"_handle": None}


def test_neither_a_neighbours_name_nor_many_unread_parts_hide_a_loss(monkeypatch):
    obj = Box(out_size=Closes(_handle=["open"]), first=[Stream() for _ in range(30)], out=Stream())
    assert topics(check(obj)) == {"dropped", "opaque"}
    obj.last = [[lossy := Stream()]]
    monkeypatch.setitem(FED, id(lossy.packer), 5)
    monkeypatch.setitem(FED, id(obj.out.packer), 5)
    assert [finding.path for finding in check(obj).findings] == ["obj.out", "obj.last[0][0]"]


class Space(Box):
    def __eq__(self, other):
        return True


@pytest.mark.parametrize(
    ("value", "is_cache"), [(None, True), (Box(a=2), True), (Drops(a=1), False), ([], False)]
)
def test_a_private_part_of_another_class_is_no_cache(value, is_cache):
    report = planted(Space(_part=Box(a=1)), lambda copy: setattr(copy, "_part", value))
    assert (report.ok, bool(report.notes)) == (is_cache, is_cache)


class Unset:
    __len__ = __iter__ = __call__ = lambda _: 0


class Service(Unset):
    def fetch(self):
        return 1


UNSET, SERVICE = Unset(), Service()


def test_a_sentinel_may_have_special_methods_but_no_others():
    assert "itself" in only(check([UNSET])).message
    assert check([SERVICE, Unset()]).ok


class Formula:
    def __init__(self, text):
        self.text, self.tree, self.context = text, ast.parse(text), decimal.getcontext()

    def __reduce__(self):
        return Formula, (self.text,)


def test_what_the_interpreter_shares_is_not_entangled():
    assert check(formula := Formula("-a + b < c or d")).ok
    assert (
        only(planted(formula, lambda copy: setattr(copy, "tree", formula.tree))).kind == "entangled"
    )
    assert "Add" in only(planted(ast.parse("a + b"), lambda _: ast.parse("a - b"))).message


def drifting(size):
    return lambda obj: 1.0 + size * hasattr(obj, "lost")


@pytest.mark.parametrize(("use", "is_suggested"), [(drifting(2e-7), True), (drifting(1e-4), False)])
def test_a_tolerance_is_suggested_only_on_evidence_of_rounding(use, is_suggested):
    report = check(Drops(lost=1), ignore="lost", use=use)
    assert (report.ok, "would pass" in str(report)) == (False, is_suggested)


def test_a_tolerance_is_not_suggested_beside_another_finding():
    assert "would pass" not in str(check(Drops(lost=1), use=drifting(2e-7)))


def test_what_was_read_only_in_part_shows_in_the_report():
    assert "first 1,000 items" in str(check([], use=lambda _: itertools.count()))
    assert "first 1,000 items" not in str(check([], use=lambda _: iter(range(999))))

    def numbers(unused):
        yield from itertools.repeat(1)

    report = planted([numbers(1)], lambda _: [numbers(2)], AsIs)
    assert noted(report) == {("opaque", "obj[0]")}


def rows(unused, width):
    while True:
        yield [0] * width


def test_endless_generators_of_large_items_are_compared_in_part():
    report = planted([rows(1, 50)], lambda _: [rows(2, 50)], AsIs, max_objects=100_000)
    assert (report.ok, noted(report)) == (True, {("opaque", "obj[0]")})
    assert faults(planted([rows(1, 50)], lambda _: [rows(1, 51)], AsIs, max_objects=100_000)) == [
        ("mismatch", "obj[0]")
    ]


class SortsOnlyItsKeys(dict):
    def __iter__(self):
        return iter(sorted(super().__iter__()))

    def __reduce__(self):
        return type(self), ({key: self[key] for key in self},)


class Sorted(SortsOnlyItsKeys):
    def items(self):
        return [(key, self[key]) for key in self]


@pytest.mark.parametrize("new_process", [False, True])
def test_a_dict_that_shows_an_order_of_its_own_may_store_its_keys_in_another(new_process):
    report = check(Sorted(b=1, a=2), new_process=new_process)
    assert (report.ok, noted(report)) == (True, {("layout", "obj")})


def test_an_order_that_shows_is_not_excused():
    assert only(check(SortsOnlyItsKeys(b=1, a=2))).message == "order: key 'a' now comes before 'b'"
    inner = planted(Sorted(a={1: 1, 2: 2}), lambda _: Sorted(a={2: 2, 1: 1}))
    assert only(inner).path == "obj['a']"


class Shown(Box):
    def __repr__(self):
        return repr(vars(self))


def test_an_object_that_is_not_printed_says_so():
    shared = []
    for _ in range(30):
        shared = [shared, shared]
    assert "was not printed" in str(check(Shown(shared=shared)))
    assert "was not printed" not in str(check(Shown(shared=[])))


class CrashesOnceUsed:
    def __init__(self):
        self.was_used = False

    def __getstate__(self):
        if self.was_used:
            os.abort()
        return vars(self)


def test_the_search_for_rounding_is_guarded_against_what_use_left_behind():
    calls = iter(range(100))

    def use(obj):
        obj.was_used = True
        return 1 + next(calls) * 1e-9

    assert {finding.kind for finding in check(CrashesOnceUsed(), use=use).findings} == {
        "use",
        "crash",
    }
