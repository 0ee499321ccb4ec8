"""The result of a comparison, and the rules that one follows."""

import math
from collections import Counter
from collections.abc import Callable, Container, Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Final, NamedTuple

from .._ignore import Ignore
from .._snapshot.elements import EXACT, Elements, Rounding, Tolerance
from .._snapshot.model import Recording
from .._snapshot.places import Place

_MOST_KEPT: Final = 200  # for each topic; the rest are only counted

# The topic of a difference in form that the live objects showed to be none in substance.
EQUAL: Final = "equal"


class Change(Enum):
    VALUE = auto()
    TYPE = auto()
    MISSING = auto()  # an attribute; a key or a member is a change of value
    ADDED = auto()
    ARRAY = auto()  # its values
    ORDER = auto()
    STALE = auto()  # a cached hash
    SPLIT = auto()  # one array came back as two


class Attribute(NamedTuple):
    """A named part on the way to a difference."""

    above: "Attribute | None"
    place: Place  # of its holder
    mine: Any  # the holder in the original
    theirs: Any  # and in the copy, if that is in this process
    name: Any  # a Label where an adapter has named it
    before: Any  # its value in the original, or ABSENT
    after: Any  # and in the copy; NO_OBJECT for a part that isn't in this process

    def way(self) -> list["Attribute"]:
        """Return the attributes from the root to this one."""
        way = [self]
        while way[-1].above:
            way.append(way[-1].above)
        return way[::-1]


class Difference(NamedTuple):
    place: Place
    message: str
    change: Change = Change.VALUE
    private: bool = False  # a private attribute leads to it
    rounding: Rounding | None = None
    values: Elements | None = None  # the copy's, where they differ
    of_tensor: bool = False  # the original has a tensor there
    is_set: bool = False  # an attribute now has another value, which isn't None
    is_other_class: bool = False  # and neither side is None
    attribute: Attribute | None = None  # the last one on the way
    is_emptied: bool = False  # it lies in a container that has come back empty
    # The attribute that the rules for caches excuse, unless evidence speaks against that.
    excused: Attribute | None = None
    evidence: str = ""  # that the difference matters

    @property
    def topic(self) -> str | None:
        return self.place.topic

    @property
    def text(self) -> str:
        text = f"{self.place.what}: {self.message}" if self.place.what else self.message
        return f"{text}; {self.evidence}" if self.evidence else text

    def as_note(self, topic: str | None) -> "Difference":
        return self._replace(place=self.place._replace(topic=self.topic or topic))

    def as_finding(self, evidence: str) -> "Difference":
        return self._replace(place=self.place._replace(topic=None), excused=None, evidence=evidence)

    def as_equal(self) -> "Difference":
        return self._replace(place=self.place._replace(topic=EQUAL), excused=None)


# Gives the entry of `xfail` or of the baseline that accepts a difference, or None.
Acceptance = Callable[[Difference], Hashable]


@dataclass
class Differences:
    """Keeps the first few on each topic. What an entry accepts takes no room from the rest."""

    acceptance: Acceptance | None = None
    kept: list[Difference] = field(default_factory=list)
    counts: Counter[str | None] = field(default_factory=Counter)  # by topic
    # Each mutable node's partner in the copy, or None if the two snapshots are identical.
    partners: dict[int, int] | None = None
    excused: list[Difference] = field(default_factory=list)  # all of them
    most_units: float = 0  # of rounding in any that is no note; infinite if one is more than that
    _by_entry: Counter[tuple[str | None, Hashable]] = field(default_factory=Counter)

    def add(self, difference: Difference) -> None:
        topic = difference.topic
        group = topic, self.acceptance(difference) if self.acceptance and topic != EQUAL else None
        self.counts[topic] += 1
        if not topic:
            units = difference.rounding.units if difference.rounding else math.inf
            self.most_units = max(self.most_units, units)
        elif difference.excused:
            self.excused.append(difference)
        self._by_entry[group] += 1
        if self._by_entry[group] <= _MOST_KEPT:
            self.kept.append(difference)

    def fail(self, evidence: Mapping[int, str]) -> None:
        """Make findings of the excused differences at these positions."""
        failing = {id(self.excused[position]) for position in evidence}
        self.kept = [each for each in self.kept if id(each) not in failing]
        for position, text in evidence.items():
            self.add(self.excused[position].as_finding(text))

    def only_notes(self) -> "Differences":
        notes = Differences(self.acceptance)
        for each in self.kept:
            if each.topic:
                notes.add(each)
        return notes

    def left_out(self, topic: str | None) -> int:
        """Return how many that no entry accepts were only counted."""
        return max(self._by_entry.get((topic, None), 0) - _MOST_KEPT, 0)


class Rules(NamedTuple):
    ignore: Ignore
    # Records a class or function by its definition.
    define: Callable[[Any], Recording]
    # Whether two live iterators have the same items left; None if they do as far as was read.
    same_items: Callable[[Any, Any], bool | None]
    # The ids of those parts of a recording that refuse to be assigned to.
    frozen_in: Callable[[Recording], Container[int]]
    start: Place | None = None  # where the two roots are, if not at `obj`
    tolerance: Tolerance = EXACT
    # Both sides are one object, before and after a dump.
    same_object: bool = False
    # Whether private attributes are passed over.
    only_public: bool = False
    # Whether lost sharing between tensors is a finding.
    keeps_storage: bool = False
    # Whether a dict is compared with an OrderedDict by their items.
    any_dict: bool = False
    # The original as it was before `use` ran on it.
    before_use: Recording | None = None
    # Nodes of the original that are equal, and are not entered.
    skipped: Container[int] = ()
    acceptance: Acceptance | None = None
    # A format's own say: it may give a difference a topic.
    judge: Callable[[Difference], Difference] = lambda difference: difference
