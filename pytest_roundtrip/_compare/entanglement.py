"""Find mutable state that a copy shares with the original's own parts."""

from collections.abc import Callable, Iterator, Sequence

from .._ignore import Ignore
from .._snapshot.model import NodeKind, Recording
from .._snapshot.places import places, places_of
from .._text import short_name
from .differences import Difference, Rules


def shared_state(
    original: Recording,
    copy: Recording,
    shared: dict[int, tuple[int, str]],
    ignore: Ignore,
    common_tests: Sequence[Callable[[int], bool]],
    is_memoized: Callable[[object], bool],
) -> Iterator[Difference]:
    """Yield those of `shared_nodes` that matter.

    Each of `common_tests` knows some nodes that are nobody's own. The slow ones come last.
    """
    own = {node for node, form in enumerate(original.forms) if form.owned}
    for is_common in common_tests:
        own = _without(original, own, is_common)
        if not any(mine in own for mine, _ in shared.values()):
            return
    # What the copy holds only through a memoized object isn't its own either.
    reached = reachable(
        copy, 0, lambda n: not (n and copy.forms[n].owned and is_memoized(copy.objects[n]))
    )
    covered = shared.keys() - reached
    found = []
    for node, place in places(copy, ignore, skip=frozenset({NodeKind.CLASS})):
        if node in shared and shared[node][0] in own and node not in covered:
            found.append((place._replace(topic=None), *shared[node]))
            covered.update(reachable(copy, node, lambda below: below not in covered))
    owners = places_of(original, {mine for _, mine, _ in found}, Ignore())
    for place, mine, what in found:
        name = short_name(original.forms[mine].type_name)
        yield Difference(place, f"the copy's {name} {what} the original's {owners[mine].path}")


def _without(original: Recording, own: set[int], is_common: Callable[[int], bool]) -> set[int]:
    return reachable(original, 0, lambda node: node in own and not is_common(node))


def shared_nodes(original: Recording, copy: Recording, rules: Rules) -> dict[int, tuple[int, str]]:
    """By the copy's node: the original's, and what the two have in common."""
    shared = {}
    memory = {e.memory: node for node, e in original.elements.items() if e.memory is not None}
    for node, elements in copy.elements.items():
        if elements.memory in memory:
            shared[node] = memory[elements.memory], "shares memory with"
        elif elements.upstream:
            for address in elements.upstream() & memory.keys():
                shared[node] = memory[address], "sends its gradient to"
    for key in original.nodes_by_id.keys() & copy.nodes_by_id.keys():
        (mine,), (theirs,) = original.nodes_by_id[key], copy.nodes_by_id[key]
        form = original.forms[mine]
        # A sentinel or a lock has no state to get mixed up.
        if (
            form.mutable
            and form.owned
            and (form.kind is not NodeKind.RECORD or original.labels[mine])
            and not (form.may_be_frozen and key in rules.frozen_in(original))
        ):
            shared[theirs] = mine, "is"
    return shared


def reachable(recording: Recording, start: int, admits: Callable[[int], bool]) -> set[int]:
    seen, reached, pending = set(), set(), [start]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if admits(node):
                reached.add(node)
                pending += recording.child_nodes(node)
    return reached


def shared_classes(original: Recording, copy: Recording, ignore: Ignore) -> list[Difference]:
    """Notes on classes that both have, and that were made for one of the original's parts."""
    candidates = [
        node
        for node, form in enumerate(original.forms)
        if form.kind is NodeKind.CLASS and id(original.objects[node]) in copy.nodes_by_id
    ]
    if not candidates:
        return []
    found, own = [], reachable(original, 0, lambda n: original.forms[n].kind is not NodeKind.CLASS)
    for node in candidates:
        cls = original.objects[node]
        held = reachable(original, node, lambda _: True)
        instances = {n for n in held if type(original.objects[n]) is cls}
        for each, place in places(original, ignore) if instances & own else ():
            if each in instances & own and original.forms[each].mutable:
                message = f"its class {cls.__name__} refers to the original, and the copy shares it"
                found.append(Difference(place._replace(topic="identity"), message))
                break
    return found
