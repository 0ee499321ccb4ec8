"""The pipeline's step that holds a copy to the original."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Final

from .._attempt import attempt
from .._compare import common_parts, entanglement, sentinels
from .._compare.differ import compare
from .._compare.differences import Change, Difference, Differences, Rules
from .._guard.predict import predicting_crashes
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot import hooks
from .._snapshot.model import NO_OBJECT, NodeKind, Recording, Snapshot
from .._snapshot.parts import Label
from .._snapshot.places import Place, is_within, places_of
from .._text import short_name
from .._use.views import view_for
from . import evidence
from .original import Original
from .own_values import OwnValues
from .result import SerializerResult

_MOST_TRIED: Final = 5
ReadCopy = Callable[[Recording], None]


def _rules(original: Original, codec: Codec) -> Rules:
    return original.rules._replace(
        keeps_storage=codec.keeps_storage,
        judge=codec.judge,
        any_dict=codec.reads_stored_file,
        acceptance=original.acceptance(codec, "mismatch"),
    )


def _differences(
    original: Original, codec: Codec, copy: Recording
) -> tuple[Differences, tuple[str, ...]]:
    """Compare with a copy in this process. Also returns the remarks."""

    def another_copy() -> Recording | None:
        other, _ = original.copy_by(codec)
        view = view_for(original.options.compare)
        return None if other is NO_OBJECT else original.recorder.record(view(other))

    found = compare(original.compared, copy, _rules(original, codec))
    if original.is_printed_only_in_children:  # printing may fill any cache
        return found, ()
    explained = [each.place.steps() for each in found.kept if not each.topic]
    for each in sentinels.lost(original.sentinels, original.compared, copy, original.rules.ignore):
        if not any(is_within(each.place.steps(), steps) for steps in explained):
            found.add(each)
    if codec.reads_stored_file:  # an old copy may rightly differ from today's object
        return found, ()
    return found, evidence.weigh(found, original, copy, another_copy)


def of_live_copy(
    result: SerializerResult, original: Original, codec: Codec, copy: object
) -> tuple[SerializerResult, Recording]:
    options, record = original.options, original.compared
    recording = original.recorder.record(view_for(options.compare)(copy), like=record)
    found, remarks = _differences(original, codec, recording)
    if remarks:
        result = result._replace(remarks=(*result.remarks, *remarks))
    if record.opaque and not (codec.reads_stored_file or codec.loads_into_fresh):
        _add_what_hooks_show(found, original, recording)
    _add_unseen(found, original, codec, recording)
    if not record.inert:
        for difference in entanglement.shared_classes(record, recording, original.rules.ignore):
            found.add(difference)
    result = result.differing("mismatch", found, options.strict, codec.advice)
    if codec.loads_into_fresh or options.compare != "all":
        return result, recording
    if nodes := entanglement.shared_nodes(record, recording, original.rules):
        shared = _shared_state(original, codec, recording, nodes)
        result = result.differing("entangled", shared)._replace(entangled=bool(shared.kept))
    return result, recording


def of_remote_copy(
    result: SerializerResult,
    original: Original,
    codec: Codec,
    snapshot: Snapshot,
    there: OwnValues,
    read_local_copy: Callable[[ReadCopy], None],
) -> SerializerResult:
    """Compare with a copy in another interpreter. One loaded here answers for `==` and `is`."""
    record, rules = original.compared, _rules(original, codec)
    found = compare(record, snapshot, rules)

    def compare_again(local: Recording) -> None:
        nonlocal found, result
        here, remarks = _differences(original, codec, local)
        result = result._replace(remarks=(*result.remarks, *remarks))
        found = compare(record, snapshot, _with_answers(original, rules, here, local, there))
        paths = {each.place.steps() for each in found.kept if not each.topic}
        for each in here.kept:
            if each.evidence and each.place.steps() not in paths:
                found.add(each)

    if None in found.counts or found.excused or original.sentinels:
        read_local_copy(compare_again)
    if not (codec.reads_stored_file or original.is_printed_only_in_children):
        evidence.weigh(found, original, None, None)
    _add_unseen(found, original, codec, snapshot)
    for steps, name in there.stale_hashes:
        place = original.place_at(steps).part(Label(name))
        if not original.rules.ignore.covers_path(place.steps()):
            message = "the cached hash is stale: __hash__ gives another value"
            found.add(Difference(place, message, Change.STALE))
    return result.differing("mismatch", found, original.options.strict, codec.advice)


def _with_answers(
    original: Original, rules: Rules, here: Differences, local: Recording, there: OwnValues
) -> Rules:
    """Return rules that judge each difference as the local copy's was, if that has it too."""
    record, globals_ = original.compared, original.recorder.module_globals
    known = {(each.place.steps(), each.place.what): each for each in (*here.excused, *here.kept)}
    shared = record.nodes_by_id.keys() & local.nodes_by_id.keys()
    nodes = (record.nodes_by_id[key][0] for key in shared)

    def judge(difference: Difference) -> Difference:
        place, attribute = difference.place, difference.attribute
        if attribute and there.is_its_own(attribute):
            difference = difference.as_note("cache")._replace(excused=None)
        elif twin := known.get((place.steps(), place.what)):
            difference = difference.as_note(twin.topic)._replace(excused=None)
            difference = difference.as_finding(twin.evidence) if twin.evidence else difference
        elif difference.change is Change.ORDER:  # it follows from the hash seed
            difference = difference.as_note("layout")
        return rules.judge(difference)

    skipped = {node for node in nodes if globals_.holds(record.objects[node])}
    return rules._replace(judge=judge, skipped=skipped)


def _shared_state(
    original: Original, codec: Codec, copy: Recording, nodes: dict[int, tuple[int, str]]
) -> Differences:
    record, ignore = original.record, original.rules.ignore
    # A user's serializer that copies nothing would make everything look like a singleton.
    judge = codec if codec.runs_only_object_hooks else registry.builtin("deepcopy")

    beside = cache(partial(common_parts.globals_beside, record.classes))
    near = cache(partial(common_parts.memoized_by_methods, record.classes))
    far = cache(partial(common_parts.held_by_modules, original.recorder.module_globals))

    not_singletons = Counter[int]()  # by their class

    def is_memoized(part: object) -> bool:
        return id(part) in near() or id(part) in far()

    def is_held_by_a_class(node: int) -> bool:
        return bool(node) and id(record.objects[node]) in original.held_by_classes

    def is_singleton(node: int) -> bool:
        part = record.objects[node]
        if id(part) not in copy.nodes_by_id or record.forms[node].kind is not NodeKind.RECORD:
            return False
        if not_singletons[id(type(part))] >= _MOST_TRIED:  # each may lead to the whole graph
            return False
        with predicting_crashes():
            data, error = attempt(judge.dumps, part)
            is_itself = error is None and original.load(judge, data)[0] is part
        not_singletons[id(type(part))] += not is_itself
        return is_itself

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
    rules = original.rules._replace(start=Place("state"))
    if None in compare(first, again, rules).counts:  # it gives something else each time
        return None
    lost = next((each for each in compare(first, copied, rules).kept if not each.topic), None)
    return lost and f"its own hook pickles something else for the copy: {lost.text}"
