"""Run a serializer in the test's own process."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Final

from .. import _libraries
from .._serializers.base import Codec
from .._snapshot.model import Recording
from .._use.runner import Used
from . import pipeline
from .guard import Guard
from .original import Original
from .result import SerializerResult

_LEFTOVER_BYTES: Final = 1 << 20


def run_inline(original: Original, codec: Codec, guard: Guard | None = None) -> SerializerResult:
    # An earlier serializer's damage is real here, and is not this one's doing.
    before = original if original.is_inert_under(codec) else original.recorded_again()
    with freeing_the_device(original):
        result = pipeline.run_serializer(original, codec, guard or Guard(), before)
        if result.used:  # before the collection, since it holds the copy
            result = result._replace(used=without_the_copy(original, result.used))
    return result


def without_the_copy(original: Original, used: Used) -> Used:
    """Let go of a result that may hold the whole copy, as it waits for the original's.

    In the host's memory, that is done for a graph of plain tensors, which needs no live object.
    """
    result = used.result
    has_graph = isinstance(result, Recording) and result.inert and _has_graph(result)
    is_let_go = has_graph or original.record.is_on_a_device
    return used.detached()._replace(error=used.error) if is_let_go else used


def _has_graph(record: Recording) -> bool:
    return any(values.upstream for values in record.elements.values())


def freeing_the_device(original: Original) -> AbstractContextManager[None]:
    """Collect a copy with a cycle, if it stays on the device. Always collecting is too slow."""
    devices = _libraries.devices() if original.record.is_on_a_device else None
    return _collecting_leftovers(devices.memory_in_use) if devices else nullcontext()


@contextmanager
def _collecting_leftovers(memory_in_use: Callable[[], int]) -> Iterator[None]:
    before = memory_in_use()
    yield
    if memory_in_use() > before + _LEFTOVER_BYTES:
        gc.collect()
