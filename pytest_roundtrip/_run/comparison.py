"""The pipeline's step that holds a copy to the original."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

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
from .._snapshot.places import Place, is_within, places_of
from .._text import short_name
from .._use.views import view_for
from .original import Original
from .result import SerializerResult

ReadCopy = Callable[[Recording], None]


def _rules(original: Original, codec: Codec) -> Rules:
    return replace(
        original.rules,
        keeps_storage=codec.keeps_storage,
        judge=codec.judge,
        any_dict=codec.reads_stored_file,
        acceptance=original.acceptance(codec, "mismatch"),
    )


def of_live_copy(
    result: SerializerResult, original: Original, codec: Codec, copy: object
) -> tuple[SerializerResult, Recording]:
    options, record = original.options, original.compared
    recording = original.recorder.record(view_for(options.compare)(copy), like=record)
    found = compare(record, recording, _rules(original, codec))
    if record.opaque and not (codec.reads_stored_file or codec.loads_into_fresh):
        _add_what_hooks_show(found, original, recording)
    _add_unseen(found, original, codec, recording)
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
    _add_unseen(found, original, codec, snapshot)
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
    here = {(d.place.steps(), d.place.what): d.topic for d in compare(record, local, rules).kept}
    shared = record.nodes_by_id.keys() & local.nodes_by_id.keys()
    nodes = (record.nodes_by_id[key][0] for key in shared)

    def judge(difference: Difference) -> Difference:
        place = difference.place
        name = place.name or ""
        if (place.steps(), place.what) in here:
            difference = difference.as_note(here[place.steps(), place.what])
        elif difference.change is Change.ORDER:  # it follows from the hash seed
            difference = difference.as_note("layout")
        elif difference.is_other_class:
            pass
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

    beside = cache(partial(common_parts.globals_beside, record.classes))
    near = cache(partial(common_parts.memoized_by_methods, record.classes))
    far = cache(partial(common_parts.held_by_modules, original.recorder.module_globals))

    def is_memoized(part: object) -> bool:
        return id(part) in near() or id(part) in far()

    def is_held_by_a_class(node: int) -> bool:
        return bool(node) and id(record.objects[node]) in (original.held_by_classes or ())

    def is_singleton(node: int) -> bool:
        part = record.objects[node]
        if id(part) not in copy.nodes_by_id or record.forms[node].kind is not NodeKind.RECORD:
            return False
        with predicting_crashes():
            data, error = attempt(judge.dumps, part)
            return error is None and original.load(judge, data)[0] is part

    def is_among(ids: Callable[[], set[int]], node: int) -> bool:
        part = record.objects[node]
        may_be_shared = id(part) in copy.nodes_by_id or node in record.elements
        return bool(node) and may_be_shared and id(part) in ids()

    is_beside, is_near, is_far = (partial(is_among, ids) for ids in (beside, near, far))
    tests = is_held_by_a_class, is_beside, is_singleton, is_near, is_far
    found = Differences(original.acceptance(codec, "entangled"))
    for difference in entanglement.shared_state(record, copy, nodes, ignore, tests, is_memoized):
        found.add(difference)
    return found


def _unread(found: Differences, original: Original, copy: Snapshot) -> dict[int, Place]:
    """Return the parts that couldn't be read, except those that are shared or differ anyway."""
    record = original.compared
    in_copy = copy.nodes_by_id if isinstance(copy, Recording) else {}
    nodes = {node for node in record.opaque if id(record.objects[node]) not in in_copy}
    explained = {each.place.steps() for each in found.kept}
    unread = places_of(record, nodes, original.rules.ignore)
    return {node: place for node, place in unread.items() if place.steps() not in explained}


def _add_what_hooks_show(found: Differences, original: Original, copy: Recording) -> None:
    """Ask the hook of each part that holds an unread one whether the copy is the same."""
    record, explained = original.compared, [each.place.steps() for each in found.kept]
    for holder, place in _holders(record, set(_unread(found, original, copy)), original).items():
        partner = holder if found.partners is None else found.partners.get(holder)
        if partner is None or any(is_within(steps, place.steps()) for steps in explained):
            continue
        if message := _by_hook(original, record.objects[holder], copy.objects[partner]):
            found.add(Difference(place.inside(record.objects[holder]), message))


def _add_unseen(found: Differences, original: Original, codec: Codec, copy: Snapshot) -> None:
    """Add what the differ can't see: the parts that weren't read, and the format's own findings."""
    record = original.compared
    for node, place in _unread(found, original, copy).items() if record.opaque else ():
        name = short_name(record.forms[node].type_name)
        message = f"the state of this {name} can't be read, so a loss in it would go unseen"
        found.add(Difference(place._replace(topic="opaque"), message))
    for difference in list(codec.more_differences(record, copy, found)):
        if not original.rules.ignore.covers_path(difference.place.steps()):
            found.add(difference)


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
