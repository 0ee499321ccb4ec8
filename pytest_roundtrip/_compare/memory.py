"""Which arrays and tensors share memory."""

from collections.abc import Iterator

from .._snapshot.model import Snapshot
from .._snapshot.places import Place
from .differences import Difference


def changed_sharing(
    left: Snapshot,
    right: Snapshot,
    partners: dict[int, int],
    places: dict[int, Place],
    keeps_storage: bool,
) -> Iterator[Difference]:
    first_left: dict[int, int] = {}
    first_right: dict[int, int] = {}
    for i, j in partners.items():
        if i not in left.aliases and j not in right.aliases:
            continue
        was = first_left.setdefault(left.aliases.get(i, i), i)
        now = first_right.setdefault(right.aliases.get(j, j), i)
        if was == now:
            continue
        other, verb = (was, "no longer") if was != i else (now, "now")
        promised = keeps_storage and all(
            n in left.elements and left.elements[n].is_tensor for n in (i, other)
        )
        topic = places[i].topic or places[other].topic or (None if promised else "storage")
        message = f"storage: {verb} shared with {places[other].path}"
        yield Difference(places[i]._replace(topic=topic), message)
