"""What counts, between an old copy and the object that today's code builds."""

from collections.abc import Container, Iterator

from .._attempt import attempt
from .._compare.differences import EQUAL, Change, Difference, Differences
from .._snapshot.model import NO_OBJECT, Recording, Snapshot
from .._snapshot.places import has_place, is_within
from .plain import arrays, key_of


def judge(checksums: dict[str, str] | None, difference: Difference) -> Difference:
    """Give a difference its topic. `checksums` are the recorded arrays', if there is a record."""
    place, change = difference.place, difference.change
    if change is Change.ARRAY and difference.values:
        if checksums is None:
            return difference.as_equal()
        checksum, key = difference.values.checksum(), key_of(place)
        # A migration may have moved it.
        if checksum == checksums.get(key) or (
            key not in checksums and checksum in checksums.values()
        ):
            return difference.as_equal()
        return difference._replace(message="they are neither the recorded ones nor today's")
    if change is Change.MISSING and not place.what:
        holder = difference.holder
        if holder is not NO_OBJECT and not attempt(getattr, holder, place.name)[1]:
            return difference.as_equal()  # its class supplies it
        if place.topic in ("cache", "dropped"):  # only a fresh round trip can excuse it
            place = place._replace(topic=None)
        message = "the old copy lacks this attribute, which today's object has"
        return difference._replace(place=place, message=message)
    if change is Change.ADDED and not place.what:
        message = "only the old copy has this attribute"
        return difference._replace(message=message).as_note("metadata")
    difference = difference._replace(
        message=f"from today's object to the old copy, {difference.message}"
    )
    fails = change in (Change.TYPE, Change.STALE) or (
        place.what and place.name in ("dtype", "shape")
    )
    return difference if fails else difference.as_note("metadata")


def lost_arrays(
    recorded: Container[str], today: Recording, old_copy: Snapshot, found: Differences
) -> Iterator[Difference]:
    """Yield the arrays that were recorded, that today's object has, and that the old copy lacks."""
    present = {key_of(place) for place, _ in arrays(old_copy)}
    explained = [each.place.steps() for each in found.kept if each.topic not in ("metadata", EQUAL)]
    for place, _ in arrays(today):
        if key_of(place) in recorded and key_of(place) not in present:
            steps = place.steps()
            if not (
                any(is_within(steps, each) for each in explained) or has_place(old_copy, steps)
            ):
                message = "the old copy lacks this array, which was recorded"
                yield Difference(place._replace(what=""), message, Change.MISSING)
