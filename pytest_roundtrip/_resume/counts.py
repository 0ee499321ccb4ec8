"""Name the counters that ended lower, as one does that starts again at a resume."""

from typing import Final

from .._text import clip
from .endings import Change
from .roles import Role

_MOST_SHOWN: Final = 3


def suspects(changes: list[Change]) -> list[Change]:
    """Return one count from each of a few objects, with torch's own last.

    A framework's count is left out, unless the object that holds it has an array that differs too.
    """
    arrays = (c.place.steps() for c in changes if c.role is Role.ARRAY)
    holders = set(map(_holder, arrays))
    if all(change.role < Role.ARRAY for change in changes):
        return []  # the findings are about plain values already
    by_holder: dict[tuple[str, ...], Change] = {}
    for change in sorted(changes, key=lambda change: change.role is Role.STATE):
        steps = change.place.steps()
        if change.is_lower_count and (change.role > Role.BOOKKEEPING or steps[:-1] in holders):
            by_holder.setdefault(_holder(steps), change)
    return list(by_holder.values())[:_MOST_SHOWN]


def _holder(steps: tuple[str, ...]) -> tuple[str, ...]:
    """Return the steps to the last object on the way. A value in plain containers has none."""
    return steps[: max((at for at, step in enumerate(steps) if step[0] == "."), default=len(steps))]


def describe(count: Change) -> str:
    return f"{clip(count.place.path, 160)}: {count.text}"
