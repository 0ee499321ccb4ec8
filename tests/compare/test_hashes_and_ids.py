"""A hash, a process's id and a part's id may differ. Each is known by its value, not its name."""

import os
from os import getpid as who_am_i

import pytest
from support import EIGHT, Box, check, noted, only, planted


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


class Ledger:
    """Knows its parts by their ids, which it renews on load."""

    def __init__(self, first, second, notes=("a", "b")):
        self.first, self.second, self.chosen = first, second, id(first)
        self.notes = {id(first): notes[0], id(second): notes[1]}

    def __reduce__(self):
        return Ledger, (self.first, self.second)


@pytest.mark.parametrize("options", [{}, {"new_process": True}])
def test_a_parts_id_may_become_that_of_its_copy(options):
    assert not noted(check(Ledger([1], [1]), strict="all", **options))
    lost = check(Ledger([1], [1], notes="ac"), **options)
    assert only(lost).message.startswith("'c' became 'b'")


def test_the_id_of_another_part_is_a_difference():
    def choose_the_other(copy):
        copy.chosen = id(copy.second)
        return copy

    assert only(planted(Ledger([1], [1]), choose_the_other)).path == "obj.chosen"
