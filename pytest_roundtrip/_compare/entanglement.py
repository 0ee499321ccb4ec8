"""Find mutable state that a copy shares with the original's own parts."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, Final

from .._options.ignore import Ignore
from .._snapshot.classes import mro, namespace
from .._snapshot.model import Kind, Snapshot
from .._text import module_of, short_name
from .differences import Differences
from .places import place_of, places

_CONTAINERS: Final = (list, tuple, set, frozenset)
_HOLDING_DEPTH: Final = 3
_MOST_TRIED: Final = 50


def shared_state(
    original: Snapshot, copy: Snapshot, ignore: Ignore, is_singleton: Callable[[Any], bool]
) -> Differences:
    found = Differences()
    shared = _shared_nodes(original, copy)
    if not shared:
        return found
    own = _own_nodes(original, copy, is_singleton)
    covered: set[int] = set()
    for node, place in places(copy, ignore, skip=frozenset({Kind.CLASS})):
        if node in shared and shared[node][0] in own and node not in covered:
            mine, what = shared[node]
            name = short_name(original.forms[mine].type_name)
            whose = place_of(original, mine).path if len(found.kept) < _MOST_TRIED else "part"
            found.add(
                place._replace(topic=None), f"the copy's {name} {what} the original's {whose}"
            )
            covered.update(_reachable(copy, node, lambda below: below not in covered))
    return found


def _shared_nodes(original: Snapshot, copy: Snapshot) -> dict[int, tuple[int, str]]:
    """By the copy's node: the original's, and what the two have in common."""
    shared = {}
    memory = {e.memory: node for node, e in original.elements.items() if e.memory is not None}
    for node, elements in copy.elements.items():
        if elements.memory in memory:
            shared[node] = memory[elements.memory], "shares memory with"
    for key in original.nodes_by_id.keys() & copy.nodes_by_id.keys():
        (mine,), (theirs,) = original.nodes_by_id[key], copy.nodes_by_id[key]
        form = original.forms[mine]
        # A sentinel or a lock has no state to get mixed up.
        if form.mutable and form.owned and (form.kind is not Kind.RECORD or original.labels[mine]):
            shared[theirs] = mine, "is"
    return shared


def _reachable(snapshot: Snapshot, start: int, admits: Callable[[int], bool]) -> set[int]:
    seen, reached, pending = set(), set(), [start]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if admits(node):
                reached.add(node)
                pending += snapshot.child_nodes(node)
    return reached


def _own_nodes(original: Snapshot, copy: Snapshot, is_singleton: Callable[[Any], bool]) -> set[int]:
    held = _held_by_classes_and_modules(original.objects)

    def is_own(node: int) -> bool:
        obj, form = original.objects[node], original.forms[node]
        if not form.owned or id(obj) in held:
            return False
        return not (id(obj) in copy.nodes_by_id and form.kind is Kind.RECORD and is_singleton(obj))

    return _reachable(original, 0, is_own)


def _held_by_classes_and_modules(objects: list[Any]) -> set[int]:
    root = objects[0]
    classes = {
        id(base): base
        for cls in {id(type(o)): type(o) for o in objects}.values()
        for base in mro(cls)
    }
    level = [value for cls in classes.values() for value in namespace(cls).values()]
    held: set[int] = set()
    for _ in range(_HOLDING_DEPTH):
        level = [value for value in level if id(value) not in held and value is not root]
        held.update(map(id, level))
        level = [item for value in level for item in _items(value)]
    # A module's globals aren't searched in depth, or most things would belong to one.
    for name in {module_of(cls) for cls in classes.values()} - {"__main__"}:
        held.update(map(id, getattr(sys.modules.get(name), "__dict__", {}).values()))
    return held - {id(root)}


def _items(value: object) -> Iterable[object]:
    if issubclass(type(value), dict):
        return dict.values(value)  # type: ignore[arg-type]
    return value if any(type(value) is kind for kind in _CONTAINERS) else ()  # type: ignore[return-value]
