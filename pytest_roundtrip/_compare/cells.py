"""Say how two cells differ."""

import math
from typing import Final

from .._snapshot import values
from .._snapshot.elements import Elements, Tolerance, rounding_of_number
from .._snapshot.model import NEGATIVE_ZERO, Cell, Snapshot, is_node
from .._snapshot.module_globals import GlobalName
from .._snapshot.parts import Text
from .._snapshot.places import Place
from .._text import short_name
from .differences import Change, Difference

ABSENT: Final = Text("<absent>")
_LONG_TEXT: Final = 60
# A Python float is often the `.item()` of a single-precision tensor.
_EPSILON: Final = 2**-23

Side = tuple[Snapshot, Cell]


def same_atom(before: Cell, after: Cell) -> bool:
    return type(before) is type(after) and type(before) is not tuple and before == after


def describe(left: Side, right: Side, place: Place, tolerance: Tolerance) -> Difference | None:
    """Describe it, or return None if it is within the tolerance, or is reported elsewhere."""
    before, after = left[1], right[1]
    if isinstance(before, Elements) and isinstance(after, Elements):
        found = before.difference(after, tolerance)
        return found and Difference(place, found[0], Change.ARRAY, rounding=found[1], values=after)
    a, b = (0.0 if same_atom(cell, NEGATIVE_ZERO) else cell for cell in (before, after))
    rounding = None
    if type(a) is type(b) is float:
        allowed = tolerance.atol + tolerance.rtol * abs(a)
        if any(tolerance) and abs(a - b) <= allowed < math.inf:
            return None
        rounding = rounding_of_number(abs(a), abs(a - b), _EPSILON)
    message, change = _message(left, right)
    is_set = bool(place.name and not place.what) and after is not None and after is not ABSENT
    change = change if place.name else _of_item(change)
    types = {values.type_of(*left), values.type_of(*right)} - {"Text", "NoneType"}
    return Difference(
        place, message, change, rounding=rounding, is_set=is_set, is_other_class=len(types) > 1
    )


def _of_item(change: Change) -> Change:
    return change if change is Change.TYPE else Change.VALUE


def _message(left: Side, right: Side) -> tuple[str, Change]:
    before, after = left[1], right[1]
    is_text = type(before) is type(after) and type(before) in (str, bytes)
    if is_text and max(len(before), len(after)) > _LONG_TEXT:
        return values.first_difference(before, after), Change.VALUE
    was, now = values.show(*left), values.show(*right)
    if after is ABSENT and type(before) is GlobalName:
        return f"was {was} itself, and is now another object", Change.VALUE
    if after is ABSENT:
        return f"missing; was {was}", Change.MISSING
    if before is ABSENT:
        return f"added; is {now}", Change.ADDED
    types = values.type_of(*left), values.type_of(*right)
    if types[0] == types[1] or {"Text", "NoneType"}.intersection(types):
        is_part = types[0] != types[1] and (is_node(before) or is_node(after))
        return f"{was} became {now}", Change.TYPE if is_part else Change.VALUE
    change = Change.VALUE if {"bool", "int", "float"}.issuperset(types) else Change.TYPE
    short = tuple(map(short_name, types))
    names = short if short[0] != short[1] else types
    return f"type {names[0]} became {names[1]}: {was} became {now}", change
