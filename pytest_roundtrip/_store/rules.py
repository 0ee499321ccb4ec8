"""What counts, between an old copy and the object that today's code builds."""

from .._attempt import attempt
from .._compare.differences import Change, Difference
from .._snapshot.model import NO_OBJECT
from .plain import key_of


def judge(checksums: dict[str, str] | None, difference: Difference) -> Difference:
    """`checksums` are the arrays' as they were recorded, or None where there is no record."""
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
        is_supplied = (
            difference.holder is not NO_OBJECT
            and not (attempt(getattr, difference.holder, place.name)[1])
        )
        if is_supplied:
            return difference.as_equal()
        message = "the old copy lacks this attribute, which today's object has"
        return difference._replace(message=message)
    if (
        change is Change.TYPE
        or change is Change.STALE
        or (place.what and place.name in ("dtype", "shape"))
    ):
        return difference._replace(
            message=f"from today's object to the old copy, {difference.message}"
        )
    if change is Change.ADDED and not place.what:
        return difference._replace(message="only the old copy has this attribute").as_note(
            "metadata"
        )
    message = f"from today's object to the old copy, {difference.message}"
    return difference._replace(message=message).as_note("metadata")
