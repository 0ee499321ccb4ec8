"""The result of a comparison, and the rules that one follows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from .._options.ignore import Ignore
from .._snapshot.elements import EXACT, Tolerance
from .._snapshot.model import Snapshot
from .places import Place

_MOST_KEPT: Final = 200  # for each topic; the rest are only counted


class Difference(NamedTuple):
    path: str
    message: str
    topic: str | None = None
    # The `ignore=` that would accept it, where that is a likely answer.
    ignorable: str | None = None


@dataclass
class Differences:
    kept: list[Difference] = field(default_factory=list)
    counts: dict[str | None, int] = field(default_factory=dict)  # by topic

    def add(self, place: Place, message: str, ignorable: str | None = None) -> None:
        self.counts[place.topic] = count = self.counts.get(place.topic, 0) + 1
        if count <= _MOST_KEPT:
            text = f"{place.what}: {message}" if place.what else message
            self.kept.append(Difference(place.path, text, place.topic, ignorable))

    def left_out(self, topic: str | None) -> int:
        return max(self.counts.get(topic, 0) - _MOST_KEPT, 0)


def _never(left: int, right: int, place: Place) -> bool:
    return False


@dataclass(frozen=True)
class Rules:
    ignore: Ignore
    # Records a class or function by its definition.
    define: Callable[[Any], Snapshot]
    root: str = "obj"
    tolerance: Tolerance = EXACT
    # Both sides are one object, before and after a dump.
    same_object: bool = False
    # Whether lost sharing between tensors is a finding.
    keeps_storage: bool = False
    # Whether a class's own `==` vouches for two nodes whose private state differs at a place.
    vouches: Callable[[int, int, Place], bool] = _never
