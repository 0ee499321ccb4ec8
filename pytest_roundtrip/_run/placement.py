"""Choose the executor for each serializer."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import Final, NamedTuple

from .._guard.child import can_fork
from .._serializers.base import Codec
from . import inline
from .forked import Forked, run_forked
from .original import Original
from .printing import Printed
from .result import SerializerResult

_SAFE_DEPTH: Final = 5000
# Each takes about as long to check as this many bytes of values.
_BYTES_PER_CELL: Final = 200
_BYTES_PER_ARRAY: Final = 16_000
_BYTES_PER_NATIVE: Final = 32_000  # a guess, for one that only a child may read
_WORTH_A_SECOND_CHILD: Final = 1 << 19
_WORTH_A_FORK: Final = 1 << 22
_PEAK_FACTOR: Final = 16  # at protocol 0, of one child's memory over the object's
_MOST_AT_ONCE: Final = 4


class Placed(NamedTuple):
    results: list[SerializerResult]
    in_child: set[str]  # the serializers that have not run in the test's process
    printed: Printed | None  # None if the original is still to be printed, which is safe


def needs_guard(original: Original, codecs: list[Codec]) -> bool:
    if original.options.crash_guard != "auto":
        return original.options.crash_guard == "always"
    record = original.record
    # With the recursion limit lifted, a deep graph overflows the C stack.
    may_overflow = min(sys.getrecursionlimit(), len(record.forms)) > _SAFE_DEPTH
    return may_overflow or not original.is_inert_under(*codecs)


def run_all(
    original: Original,
    codecs: list[Codec],
    children: ExitStack,
    prints: bool = False,
    prints_first: bool = False,
    keeps_last: bool = False,
) -> Placed:
    is_guarded = needs_guard(original, codecs)
    at_once = _side_by_side(
        original, codecs, _WORTH_A_SECOND_CHILD if is_guarded else _WORTH_A_FORK
    )
    if not is_guarded and at_once == 1:
        return Placed(inline.run_inline(original, codecs, keeps_last), set(), None)
    forked = Forked({}, set(), None)
    if can_fork():
        forked = run_forked(original, codecs, children, at_once, prints, prints_first)
        if forked.results or forked.harmless:
            is_readable = original.recorder.is_readable
            is_readable |= {
                name: is_readable.get(name, True) for name in original.record.unread_natives
            }
    results, left = dict(forked.results), []
    for codec in codecs:
        if codec.name not in results and not original.options.child_only:
            is_cleared = codec.name in forked.harmless or not is_guarded
            if not is_cleared and (harm := inline.try_without_fork(original, codec)):
                results[codec.name] = harm
            else:
                left.append(codec)
    if left:
        whole = original.recorded_again() if original.record.unread_natives else original
        results |= {each.serializer: each for each in inline.run_inline(whole, left, predicts=True)}
    in_child = forked.results.keys() - {codec.name for codec in left}
    return Placed(
        [results[codec.name] for codec in codecs if codec.name in results], in_child, forked.printed
    )


def _side_by_side(original: Original, codecs: list[Codec], least_size: int) -> int:
    """How many children the object is large enough to pay for, within the free memory."""
    record, options = original.record, original.options
    size = _BYTES_PER_CELL * len(record.cells)
    size += sum(values.size + _BYTES_PER_ARRAY for values in record.elements.values())
    size += _BYTES_PER_NATIVE * len(record.opaque)
    if size < least_size or len(codecs) < 2 or options.crash_guard == "never":
        return 1
    # The copies that are used, and those on a device, have to be made here anyway.
    is_repeated = (options.use and record.inert) or record.is_on_a_device
    if (
        is_repeated
        or options.new_process
        or not all(codec.runs_only_object_hooks for codec in codecs)
    ):
        return 1
    if sys.platform != "linux" or "PYTEST_XDIST_WORKER" in os.environ:  # it has the other cores
        return 1
    free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(min(len(os.sched_getaffinity(0)), free // (_PEAK_FACTOR * size), _MOST_AT_ONCE), 1)


def without_new_process(original: Original) -> Original:
    return replace(original, options=replace(original.options, new_process=False, use=None))
