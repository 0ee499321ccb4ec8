"""What may differ because it is a hash or a process's id is known by its value, not its name."""

import os
from os import getpid as who_am_i

from support import EIGHT, Box, check, noted, only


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
