"""The automatic uses: print the object, and whatever its parts' adapters ask for."""

import re
from collections.abc import Callable
from typing import Final, NamedTuple
from weakref import WeakKeyDictionary

from .._attempt import attempt, without_machinery
from .._ignore import Ignore
from .._snapshot.classes import has_python_repr
from .._snapshot.model import Recording
from .._snapshot.parts import PRINT, Probe
from .._snapshot.places import places_of
from .._text import describe_error

_FEW_REVISITS: Final = 8
_SPARE_STEPS: Final = 50_000
_printable: Final[WeakKeyDictionary[Recording, bool]] = WeakKeyDictionary()


class Probed(NamedTuple):
    """A probe that raised, or whose result is compared."""

    steps: tuple[str, ...]
    probe: Probe
    text: str
    raised: bool
    error: BaseException | None = None


def prints_root(snapshot: Recording) -> bool:
    if snapshot.unsafe_to_read or not snapshot.objects:
        return False
    return has_python_repr(type(snapshot.objects[0])) and _is_printable(snapshot)


def why_not_printed(snapshot: Recording) -> str | None:
    if snapshot.unsafe_to_read:
        return "one of its tensors has no memory to read"
    has_own_text = bool(snapshot.objects) and has_python_repr(type(snapshot.objects[0]))
    is_endless = has_own_text and not _is_printable(snapshot)
    return "its shared parts would make the text grow without end" if is_endless else None


def planned(snapshot: Recording) -> list[tuple[int, Probe]]:
    probes = [] if snapshot.unsafe_to_read else snapshot.probes
    printed = any(node == 0 and probe.action == PRINT.action for node, probe in probes[:1])
    return [(0, PRINT), *probes] if not printed and prints_root(snapshot) else probes


def run(snapshot: Recording, announce: Callable[[str], None] = lambda _: None) -> list[Probed]:
    """Run the probes. `announce` is given each kind of action before it starts."""
    found: list[tuple[int, Probe, str, BaseException | None]] = []
    action = None
    for node, probe in planned(snapshot):
        if probe.action != action:
            announce(action := probe.action)
        result, error = attempt(probe.run, snapshot.objects[node])
        if error is not None:
            found.append((node, probe, describe_error(error), without_machinery(error)))
        elif probe.compared:
            found.append((node, probe, re.sub(r"0x[0-9a-f]+", "0x", result), None))
    if not found:
        return []
    places = places_of(snapshot, {entry[0] for entry in found}, Ignore())
    return [
        Probed(places[node].steps(), probe, text, error is not None, error)
        for node, probe, text, error in found
    ]


def _is_printable(snapshot: Recording) -> bool:
    """Say whether `repr`, which repeats a shared part at each place, would soon end."""
    if snapshot.revisits <= _FEW_REVISITS:
        return True
    if snapshot not in _printable:
        _printable[snapshot] = _has_short_text(snapshot)
    return _printable[snapshot]


def _has_short_text(snapshot: Recording) -> bool:
    limit = _SPARE_STEPS + 10 * len(snapshot.forms)
    steps = cycles = 0
    costs: dict[int, int] = {}  # a part that reaches no cycle costs the same at each place
    open_nodes = {0: (snapshot.child_nodes(0), steps, cycles)}  # a stack
    while open_nodes and steps < limit:
        steps += 1
        node = next(reversed(open_nodes))
        children, steps_before, cycles_before = open_nodes[node]
        if (child := next(children, None)) is None:
            open_nodes.popitem()
            if cycles == cycles_before:
                costs[node] = steps - steps_before
        elif child in costs:
            steps += costs[child]
        elif child in open_nodes:  # `repr` stops at a cycle
            cycles += 1
        elif snapshot.forms[child].owned:
            open_nodes[child] = (snapshot.child_nodes(child), steps, cycles)
    return not open_nodes
