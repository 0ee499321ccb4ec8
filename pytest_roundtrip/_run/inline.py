"""The executor that runs the pipeline in the test's own process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Final

from .. import _libraries
from .._attempt import attempt
from .._errors import WorkerError
from .._guard import threads
from .._guard.messages import ChildExit
from .._guard.predict import predicting_crashes
from .._serializers.base import Codec
from .._snapshot.model import NO_OBJECT
from .._use.calls import Used
from . import new_process, pipeline
from .original import Original
from .result import SerializerResult

_LEFTOVER_BYTES: Final = 1 << 20


def run_inline(
    original: Original, codecs: list[Codec], keeps_last: bool = False, predicts: bool = False
) -> list[SerializerResult]:
    """`predicts` turns the crashes that can be foreseen into findings."""
    if not original.is_inert_under(*codecs):
        original = original.knowing_common_parts()
    results, latest = [], original
    for codec in codecs:
        is_inert = original.is_inert_under(codec)
        keeps = keeps_last and is_inert and codec is codecs[-1] and not original.call
        with freeing_the_device(original), predicting_crashes() if predicts else nullcontext():
            result = pipeline.run_serializer(original, codec, keeps_copy=keeps)
            if result.used:
                result = replace(result, used=off_the_device(original, result.used))
        if not is_inert:
            before, latest = latest, latest.recorded_again()
            result = pipeline.with_mutations(result, before, latest.record)
        results.append(result)
    return results


def make_copy(original: Original, codec: Codec) -> tuple[Any, BaseException | None]:
    """For a serializer that is known to do no harm."""
    data, error = pipeline.dump(original, codec)
    if error is None:
        copy, error = pipeline.load(original, codec, data)
    return (copy, None) if error is None else (NO_OBJECT, error)


def off_the_device(original: Original, used: Used) -> Used:
    """A result waits until the original has been used, and may hold the whole copy."""
    return used.detached()._replace(error=used.error) if original.record.is_on_a_device else used


@contextmanager
def freeing_the_device(original: Original) -> Iterator[None]:
    """A copy with a cycle stays until a collection, which is too slow to run every time."""
    devices = _libraries.devices() if original.record.is_on_a_device else None
    before = devices.memory_in_use() if devices else 0
    yield
    if devices and devices.memory_in_use() > before + _LEFTOVER_BYTES:
        gc.collect()


def try_without_fork(original: Original, codec: Codec) -> SerializerResult | None:
    """The result, if the dump hangs in a thread, or the load does harm in another interpreter."""
    result, dumped = SerializerResult(codec.name, harmful=True), []
    timeout = original.options.timeout
    with predicting_crashes() as watch_this_thread:

        def dump() -> None:
            watch_this_thread()
            dumped.append(pipeline.dump(original, codec))

        if not threads.finishes_in_a_thread(dump, timeout):
            message = ChildExit.of(None, timeout).describe("dump")
            return result.failing_at("timeout", original.search.root(), message)
    if (
        not dumped
        or dumped[0][1]
        or codec.dump_makes_copy
        or new_process.is_needed(original, codec)
    ):
        return None
    try:  # unlike the object, its bytes can go to another interpreter
        reply = new_process.load(original, codec, dumped[0][0], pipeline.UNGUARDED, uses=False)
    except WorkerError:
        return None
    if reply.harm:
        return pipeline.with_blocked_actions(result, original.record, reply.harm)
    if reply.exit is None:
        return None
    numbering = attempt(original.search.numbering, codec)[0] or {}
    culprit = original.search.rebuilt_part(reply.rebuilding, numbering)
    return result.failing_at(reply.exit.kind, culprit, reply.exit.describe(reply.step))
