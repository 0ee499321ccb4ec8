"""Take one serializer through its steps: dump, examine the copy, and look at the original."""

from dataclasses import replace
from functools import partial
from typing import Any, Final

from xxhash import xxh3_128_digest

from .._guard.harm import Refused
from .._guard.steps import DROP, DUMP, OWN_WORK_SECONDS
from .._serializers.base import Codec
from .._system.real import time
from . import comparison, evidence, failures, new_process, sizes
from .examine import Trial, examine
from .guard import Guard
from .original import Original
from .result import SerializerResult

# Of the notes, only a lost gradient is damage when it happens to the original.
_DAMAGING_TOPICS: Final = ("grad",)


def run_serializer(
    original: Original, codec: Codec, guard: Guard, before: Original
) -> SerializerResult:
    """Return what one serializer makes of the object.

    The copy is held to `original`, and the object itself to `before`, its latest recording.
    """
    started = time.monotonic()
    result = _dump_and_examine(original, codec, guard)
    if not guard.keeps_live_objects:
        result = result.as_plain_data()  # an exception would keep the copy from being finalized
    harm, warned = guard.finish()
    result = failures.with_blocked_actions(result, original.record, harm)
    if not original.is_inert_under(codec):
        guard.step("reading the original after the dump", OWN_WORK_SECONDS)
        result = _with_mutations(result, before, codec)
    ignores = frozenset(original.rules.ignore.used | before.rules.ignore.used)
    return result._replace(
        warnings=warned, ignores_used=ignores, seconds=time.monotonic() - started
    )


def _dump_and_examine(original: Original, codec: Codec, guard: Guard) -> SerializerResult:
    result, timeout = SerializerResult(codec.name), original.options.timeout
    guard.step(DUMP)
    data, error = original.dump(codec)
    if error is not None:
        guard.on_error(error)
        if not isinstance(error, Refused):
            result = guard.search(failures.of_dump(original, codec, error), timeout)
    elif codec.name in original.options.raises:
        error = examine(partial(original.load, codec, data), lambda _: Trial(), guard).error
        error = None if isinstance(error, Refused) else error
        result = failures.of_missing_refusal(original, codec, error)
    else:
        if original.record.has_hidden_state and type(data) is bytes:
            result = result._replace(dump_digest=xxh3_128_digest(data))
        if not codec.reads_stored_file:
            result = sizes.with_size_notes(result, original, codec, data)
        load = (
            new_process.examine_there if new_process.is_needed(original, codec) else _examine_here
        )
        result = load(result, original, codec, data, guard)
    guard.step(DROP)  # the data or the error may hold a copy, or half of one
    return result


def _examine_here(
    result: SerializerResult, original: Original, codec: Codec, data: Any, guard: Guard
) -> SerializerResult:
    def compare(copy: object) -> Trial:
        nonlocal result
        result, recording = comparison.of_live_copy(result, original, codec, copy)
        result = result._replace(loaded=True, entangled=result.entangled or copy is original.obj)
        if result.entangled or original.is_second_round:
            return Trial()
        if guard.keeps_live_objects and _stays_as_new(original, codec):
            result = result._replace(copy=copy)
        call = original.use_runner if guard.keeps_live_objects else None
        return Trial(recording if original.options.prints else None, call.on_copy if call else None)

    error, probed, used = examine(partial(original.load, codec, data), compare, guard)
    if error is None or isinstance(error, Refused):
        return result._replace(probed=probed, used=used)
    failure = failures.of_load(result, original, codec, data, error)
    return guard.search(failure, original.options.timeout)


def _stays_as_new(original: Original, codec: Codec) -> bool:
    """Say whether this is the last copy, and examining it runs no code that could change it."""
    options = original.options
    is_last = codec.name == options.serializers[-1]
    return is_last and options.use is None and original.is_inert_under(codec)


def _with_mutations(result: SerializerResult, before: Original, codec: Codec) -> SerializerResult:
    """Add how the serializer changed the original."""
    is_refusal = result.serializer in before.options.raises and not result.findings
    changes = before.changes_in(now := before.recorded_again().record, codec)
    remarks = evidence.weigh(changes, before, now, None)
    damage = SerializerResult(result.serializer).differing(
        "refusal" if is_refusal else "mutation", changes, _DAMAGING_TOPICS
    )
    found = (
        replace(
            each,
            message=f"the dump changed the original: {each.message}",
            topic=None,
            _detail=each._detail._replace(harmful=True),
        )
        for each in damage.findings
    )
    return result._replace(findings=(*found, *result.findings), remarks=result.remarks + remarks)
