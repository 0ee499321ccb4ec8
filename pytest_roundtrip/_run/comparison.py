"""The pipeline's step that holds a copy to the original."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, Final

from .._attempt import attempt
from .._compare import common_parts, entanglement
from .._compare.differ import compare
from .._compare.differences import Change, Difference, Differences, Rules
from .._guard.predict import predicting_crashes
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot import hooks
from .._snapshot.model import NodeKind, Recording, Snapshot
from .._snapshot.parts import Label
from .._snapshot.places import Place, places_of
from .._text import short_name
from .._use.views import view_for
from .original import Original
from .result import SerializerResult

_DEFINITIONS: Final = (NodeKind.CLASS, NodeKind.FUNCTION)
_MOST_OPAQUE: Final = 20
# Protocol 0 alone can make bytes six times as long.
_SIZE_FACTOR: Final = 10
_SIZE_ALLOWANCE: Final = 1 << 16

ReadCopy = Callable[[Recording], None]


def _rules(original: Original, codec: Codec) -> Rules:
    return replace(
        original.rules, keeps_storage=codec.keeps_storage, judge=codec.judge, any_dict=codec.stored
    )


def of_live_copy(
    result: SerializerResult, original: Original, codec: Codec, copy: object
) -> tuple[SerializerResult, Recording]:
    options, record = original.options, original.compared
    recording = original.recorder.record(view_for(options.compare)(copy), like=record)
    found = compare(record, recording, _rules(original, codec))
    if record.opaque and not codec.stored:
        _add_opaque(found, original, recording, asks_hooks=not codec.loads_into_fresh)
    if not record.inert:
        for difference in entanglement.shared_classes(record, recording, original.rules.ignore):
            found.add(difference)
    result = result.differing("mismatch", found, options.strict, codec.advice)
    if codec.loads_into_fresh or options.compare != "all":
        return result, recording
    if nodes := entanglement.shared_nodes(record, recording):
        shared = _shared_state(original, codec, recording, nodes)
        result = replace(result.differing("entangled", shared), entangled=bool(shared.kept))
    return result, recording


def of_remote_copy(
    result: SerializerResult,
    original: Original,
    codec: Codec,
    snapshot: Snapshot,
    stale_hashes: list[tuple[tuple[str, ...], str]],
    read_local_copy: Callable[[ReadCopy], None],
) -> SerializerResult:
    record, rules = original.compared, _rules(original, codec)
    found = compare(record, snapshot, rules)

    def compare_again(local: Recording) -> None:
        nonlocal found
        found = compare(record, snapshot, _with_local_answers(original, rules, local))

    if None in found.counts:
        read_local_copy(compare_again)
    if record.opaque and not codec.stored:
        _add_opaque(found, original, snapshot, asks_hooks=False)
    for steps, name in stale_hashes:
        place = original.place_at(steps).part(Label(name))
        if not original.rules.ignore.covers_path(place.steps()):
            found.add(
                Difference(
                    place, "the cached hash is stale: __hash__ gives another value", Change.STALE
                )
            )
    return result.differing("mismatch", found, original.options.strict, codec.advice)


def _with_local_answers(original: Original, rules: Rules, local: Recording) -> Rules:
    """Let a copy that was loaded here answer for `==` and `is`, which stay in one process."""
    record, globals_ = original.compared, original.recorder.module_globals
    here = {(d.place.path, d.place.what): d.topic for d in compare(record, local, rules).kept}
    shared = record.nodes_by_id.keys() & local.nodes_by_id.keys()
    nodes = (record.nodes_by_id[key][0] for key in shared)

    def judge(difference: Difference) -> Difference:
        place = difference.place
        name = place.name or ""
        if (place.path, place.what) in here:
            difference = difference.as_note(here[place.path, place.what])
        elif difference.change is Change.ORDER:  # it follows from the hash seed
            difference = difference.as_note("layout")
        elif (difference.private and "hash" in name) or "pid" in name.split("_"):  # rightly anew
            difference = difference.as_note("cache")
        return rules.judge(difference)

    skipped = {node for node in nodes if globals_.holds(record.objects[node])}
    return replace(rules, judge=judge, skipped=skipped)


def _shared_state(
    original: Original, codec: Codec, copy: Recording, nodes: dict[int, tuple[int, str]]
) -> Differences:
    record, ignore = original.record, original.rules.ignore
    # A user's serializer that copies nothing would make everything look like a singleton.
    judge = codec if codec.runs_only_object_hooks else registry.builtin("deepcopy")

    near = cache(partial(common_parts.memoized_by_methods, record.classes))
    far = cache(partial(common_parts.held_by_modules, original.recorder.module_globals))

    def is_memoized(part: object) -> bool:
        return id(part) in near() or id(part) in far()

    def is_singleton(part: object) -> bool:
        with predicting_crashes():
            data, error = attempt(judge.dumps, part)
            return error is None and original.load(judge, data)[0] is part

    def is_common(node: int) -> bool:
        part = record.objects[node]
        if node and id(part) in (original.held_by_classes or ()):
            return True
        is_shared = id(part) in copy.nodes_by_id
        if is_shared and record.forms[node].kind is NodeKind.RECORD and is_singleton(part):
            return True
        may_be_shared = is_shared or node in record.elements
        return bool(node) and may_be_shared and is_memoized(part)

    return entanglement.shared_state(record, copy, nodes, ignore, is_common, is_memoized)


def _add_opaque(found: Differences, original: Original, copy: Snapshot, asks_hooks: bool) -> None:
    """Say what couldn't be read, unless the hook of the part that holds it can tell."""
    record, ignore = original.compared, original.rules.ignore
    in_copy = copy.nodes_by_id if isinstance(copy, Recording) else {}
    nodes = {node for node in record.opaque if id(record.objects[node]) not in in_copy}
    unread = dict(list(places_of(record, nodes, ignore).items())[:_MOST_OPAQUE])
    explained = {each.place.path for each in found.kept}
    unread = {node: place for node, place in unread.items() if place.path not in explained}
    if not unread:
        return
    if asks_hooks and isinstance(copy, Recording):
        for holder, place in _holders(record, set(unread), original).items():
            partner = holder if found.partners is None else found.partners.get(holder)
            if partner is None or any(d.place.path.startswith(place.path) for d in found.kept):
                continue
            if message := _by_hook(original, record.objects[holder], copy.objects[partner]):
                found.add(Difference(place.inside(record.objects[holder]), message))
    for node, place in unread.items():
        name = short_name(record.forms[node].type_name)
        message = f"the state of this {name} can't be read, so a loss in it would go unseen"
        found.add(Difference(place._replace(topic="opaque"), message))


def _holders(record: Recording, unread: set[int], original: Original) -> dict[int, Place]:
    holders = {
        node
        for node in record.labels
        if (node in unread or not unread.isdisjoint(record.child_nodes(node)))
        and hooks.has_python_dump_hook(type(record.objects[node]))
    }
    return places_of(record, holders, original.rules.ignore)


def _by_hook(original: Original, mine: Any, theirs: Any) -> str | None:
    states = [
        attempt(lambda each=each: each.__reduce_ex__(4)[1:3]) for each in (mine, mine, theirs)
    ]
    if any(error for _, error in states):
        return None
    first, again, copied = (original.recorder.record(state) for state, _ in states)
    rules = replace(original.rules, start=Place("state"))
    if None in compare(first, again, rules).counts:  # it gives something else each time
        return None
    lost = next((each for each in compare(first, copied, rules).kept if not each.topic), None)
    return lost and f"its own hook pickles something else for the copy: {lost.text}"


def with_size_note(result: SerializerResult, original: Original, data: Any) -> SerializerResult:
    if type(data) is not bytes or len(data) < _SIZE_ALLOWANCE or original.options.compare != "all":
        return result
    record = original.record
    shown = sum(values.size for values in record.elements.values()) + 16 * len(record.cells)
    if len(data) > _SIZE_FACTOR * shown + _SIZE_ALLOWANCE:
        shown += sum(_length(cell) for cell in record.cells)
    is_all_shown = not (record.opaque or any(form.kind in _DEFINITIONS for form in record.forms))
    if len(data) <= _SIZE_FACTOR * shown + _SIZE_ALLOWANCE or not is_all_shown:
        return result
    message = (
        f"the dump is over {10 ** (len(str(len(data) // shown)) - 1):,} times as large as the data "
        "that the object shows; a view is saved with all of its base, unless it is cloned"
    )
    found, place = Differences(), original.search.root().place._replace(topic="size")
    found.add(Difference(place, message))
    return result.differing("mismatch", found, original.options.strict)


def _length(cell: object) -> int:
    return (
        len(cell)
        if isinstance(cell, str | bytes)
        else cell.bit_length() // 3
        if type(cell) is int
        else 0
    )
