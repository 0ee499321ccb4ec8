"""A recording as JSON that needs none of the user's classes: a value for each path."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, Final

from xxhash import xxh3_64_hexdigest

from .._errors import OptionError
from .._snapshot.elements import Elements, Tolerance
from .._snapshot.model import NEGATIVE_ZERO, Cell, NodeKind, Recording, Snapshot, is_node
from .._snapshot.parts import Numbers
from .._snapshot.places import Place, branches, places
from .._text import clip

MOST_VALUES: Final = 1_000_000
_STEP: Final = r"""\.\w+|\[b?'(?:[^'\\]|\\.)*'\]|\[b?"(?:[^"\\]|\\.)*"\]|\[.*?\](?=$|[.\[ ])"""
_DEEPEST: Final = 100
_DEFINITIONS: Final = frozenset({NodeKind.CLASS, NodeKind.FUNCTION})
# These depend on where and how the result was computed.
_SKIPPED: Final = frozenset({"device", "requires_grad", "ragged size", "ragged symbol"})


def key_of(place: Place) -> str:
    return f"{place.path} {place.what}".rstrip()


def split(key: str) -> tuple[list[str], str]:
    """Return the steps of a result's key after `use(obj)`, and the aspect that it names."""
    steps = re.match(rf"(?:{_STEP})*", rest := key.removeprefix("use(obj)"))
    end = steps.end() if steps else 0
    return re.findall(_STEP, rest[:end]), rest[end:].strip()


def arrays(snapshot: Snapshot) -> Iterator[tuple[Place, Elements]]:
    for node, place in places(snapshot):
        if node in snapshot.elements and place.topic is None:
            cells = branches(snapshot, node, place)
            yield from ((below, cell) for below, cell in cells if isinstance(cell, Elements))


def plain_values(snapshot: Snapshot) -> Iterator[tuple[Place, Cell]]:
    """Yield each value that is no array and has no parts."""
    if not snapshot.forms:
        yield Place(), snapshot.cells[0]
    for node, place in places(snapshot, skip=_DEFINITIONS):
        for below, cell in branches(snapshot, node, place):
            is_plain = not (is_node(cell) or isinstance(cell, Elements) or _is_key(below, place))
            if is_plain and not (below.topic or (below.what and below.name in _SKIPPED)):
                yield below, cell


def _is_key(place: Place, above: Place) -> bool:
    return place.trail is not above.trail and place.trail[1].startswith("[<key #")


def digest(place: Place, value: Cell) -> str:
    """Return a short digest of a plain value and its path, which every release must repeat."""
    spelt = [hex(value)] if type(value) is int else _atom(value)  # a long one has no decimal form
    return xxh3_64_hexdigest(json.dumps([key_of(place), spelt]).encode())


def flatten(record: Recording, start: Place, with_arrays: bool = True) -> dict[str, Any]:
    found: dict[str, Any] = {}
    count = 0
    for key, value in _values(record, record.cells[0], start, (), with_arrays):
        found[key], count = value, count + (len(value) if isinstance(value, list) else 1)
        if count > MOST_VALUES:
            raise _too_large()
    return found


def _too_large() -> OptionError:
    return OptionError(
        f"the result of use= is too large to store: the limit is {MOST_VALUES:,} values, nested "
        f"{_DEEPEST} deep; return a part of it"
    )


def _values(
    record: Recording, cell: Cell, place: Place, above: tuple[int, ...], with_arrays: bool
) -> Iterator[tuple[str, Any]]:
    if place.topic or (place.what and place.name in _SKIPPED) or place.name == "__class__":
        return
    if isinstance(cell, Elements):
        if math.prod(cell.shape) > MOST_VALUES and with_arrays:
            raise _too_large()
        yield key_of(place), list(map(_atom, cell.numbers())) if with_arrays else None
    elif not is_node(cell):
        yield key_of(place), _atom(cell)
    elif len(above) > _DEEPEST:
        raise _too_large()
    elif cell[0] in above or record.forms[cell[0]].kind in _DEFINITIONS:
        yield key_of(place), "<not recorded>"
    elif record.forms[cell[0]].kind is NodeKind.SET:
        members = (
            dict(_values(record, member, Place(""), (*above, cell[0]), with_arrays))
            for member in record.children(cell[0])
        )
        yield key_of(place), sorted(json.dumps(m.get("", m), sort_keys=True) for m in members)
    elif not record.children(cell[0]):
        yield key_of(place), []
    else:
        for below, child in branches(record, cell[0], place):
            if not _is_key(below, place):
                yield from _values(record, child, below, (*above, cell[0]), with_arrays)


def _atom(value: object) -> Any:
    if isinstance(value, str):
        return -0.0 if value is NEGATIVE_ZERO else str(value)
    if isinstance(value, Numbers):
        return list(value)
    if isinstance(value, bytes):
        return f"bytes {value.hex()}"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, int | float | None) else str(value)


def differences(
    recorded: dict[str, Any], now: dict[str, Any], tolerance: Tolerance
) -> Iterator[tuple[str, str]]:
    """Yield each key whose value differs, with a message."""
    for key in recorded | now:
        if key not in recorded or key not in now:
            value = clip(repr(recorded.get(key, now.get(key))), 80)
            yield key, f"missing; was {value}" if key in recorded else f"added; is {value}"
            continue
        before, after = recorded[key], now[key]
        if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
            pairs = enumerate(zip(before, after, strict=True))
            unequal = [at for at, pair in pairs if not _are_close(*pair, tolerance)]
            if unequal and len(before) > 1 and not key.endswith(" shape"):
                at = unequal[0]
                counted = f"{len(unequal):,} of {len(before):,} elements differ"
                yield key, f"{counted}, first number {at:,}: {before[at]!r} became {after[at]!r}"
            elif unequal:
                yield key, f"{before!r} became {after!r}"
        elif not _are_close(before, after, tolerance):
            yield key, f"{clip(repr(before), 80)} became {clip(repr(after), 80)}"


def _are_close(before: Any, after: Any, tolerance: Tolerance) -> bool:
    if type(before) is type(after) is float:
        return abs(before - after) <= tolerance.atol + tolerance.rtol * abs(before)
    return type(before) is type(after) and bool(before == after)
