"""The numbers in a copy that belong to the process that loaded it: its id, and its hashes."""

from typing import NamedTuple

from .._attempt import attempt
from .._compare.differences import Attribute
from .._ignore import Ignore
from .._snapshot import hooks
from .._snapshot.model import Recording
from .._snapshot.places import places_of
from .._system.real import os


class OwnValues(NamedTuple):
    pid: int = 0
    # The attributes that hold what their object's `__hash__` returns, by name and value.
    hashes: frozenset[tuple[str, int]] = frozenset()
    # The steps to each part whose cached hash is stale, with the attribute that holds it.
    stale_hashes: tuple[tuple[tuple[str, ...], str], ...] = ()

    @classmethod
    def of(cls, copy: Recording) -> "OwnValues":
        hashes, stale = set(), {}
        for node in copy.labels:
            part, filled = copy.objects[node], copy.forms[node].filled_by_hash
            hashes |= {pair for pair in copy.parts(node).items() if hooks.is_hash_of(part, pair[1])}
            if filled and (name := attempt(hooks.stale_hash, part, filled)[0]):
                stale[node] = name
        places = places_of(copy, stale, Ignore()).items()
        return cls(os.getpid(), frozenset(hashes), tuple((p.steps(), stale[n]) for n, p in places))

    def is_its_own(self, attribute: Attribute) -> bool:
        """Say whether the copy's attribute holds one of these, and so is rightly another."""
        value = attribute.after
        return type(value) is int and (value == self.pid or (attribute.name, value) in self.hashes)
