"""What counts, between an old copy and the object that today's code builds."""

from collections.abc import Container, Iterator

from .._attempt import attempt
from .._compare.cells import same_atom
from .._compare.differences import EQUAL, Change, Difference, Differences
from .._snapshot.model import NO_OBJECT, Recording, Snapshot
from .._snapshot.parts import Text
from .._snapshot.places import has_place, is_within
from .._snapshot.values import atom
from .._text import clip
from .plain import arrays, digest, key_of, plain_values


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
        holder = difference.attribute.theirs if difference.attribute else NO_OBJECT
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


def changed_values(
    recorded: Container[str], today: Recording, old_copy: Snapshot, found: Differences
) -> Iterator[Difference]:
    """Yield the plain values that were stored, that today's object has, and the old copy hasn't.

    The notes that said as much are withdrawn.
    """
    noted = {each.place.steps(): each for each in found.kept if each.topic}
    if not (recorded and noted):
        return
    explained = {each.place.steps() for each in found.kept if not each.topic}
    lacking = {steps: d.attribute for steps, d in noted.items() if d.change is Change.MISSING}
    now = {key_of(place): value for place, value in plain_values(old_copy)}
    for place, value in plain_values(today):
        steps = place.steps()
        way = {steps[:length] for length in range(len(steps) + 1)}
        if way & explained or not way & noted.keys() or digest(place, value) not in recorded:
            continue
        other: object = now.get(key_of(place), Text("no such value"))
        if way & lacking.keys():  # its class supplies it, which only a copy in this process shows
            attribute = lacking.get(steps)
            if attribute is None or attribute.theirs is NO_OBJECT:
                continue
            other = attempt(getattr, attribute.theirs, place.name)[0]
        if not same_atom(value, other):
            found.kept = [each for each in found.kept if each is not noted.get(steps)]
            message = f"{_shown(value)} was stored, as today, but the old copy has {_shown(other)}"
            yield Difference(place, message)


def _shown(value: object) -> str:
    is_plain = isinstance(value, str | bytes | int | float | None)
    return clip(atom(value), 80) if is_plain else f"a {type(value).__name__}"
