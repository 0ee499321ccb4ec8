"""Run a large object's serializers in children that work at the same time."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from typing import Final

from .._serializers.base import Codec
from .._system import capacity
from .._system.child import Child, Step, receive
from .._system.processes import ForkError, Wait, can_fork
from .forked_work import ChildSetup, QuickTrial
from .original import Original
from .result import SerializerResult
from .sources import Source

# Each takes about as long to check as this many bytes of values.
_BYTES_PER_CELL: Final = 200
_BYTES_PER_ARRAY: Final = 16_000
_BYTES_PER_NATIVE: Final = 32_000  # a guess, for one that only a child may read
_WORTH_A_SECOND_CHILD: Final = 1 << 19
_WORTH_A_FORK: Final = 1 << 22
_PEAK_FACTOR: Final = 16  # at protocol 0, of one child's memory over the object's
_MOST_AT_ONCE: Final = 4


def quick_trials(original: Original, codecs: Iterable[Codec]) -> set[str]:
    """Name the slow serializers that a child need only try, since `use` makes them run here too."""
    record = original.record
    in_arrays = sum(values.size for values in record.elements.values())
    is_worth_it = in_arrays > max(_WORTH_A_FORK, _BYTES_PER_CELL * len(record.cells))
    if not (is_worth_it and original.are_copies_used):
        return set()
    return {codec.name for codec in codecs if codec.quick_trial}


def clean_results(
    original: Original,
    codecs: list[Codec],
    trials: Collection[str],
    cleanup: ExitStack,
    on_idle: Callable[[Child], None],
) -> Iterator[SerializerResult]:
    """Yield each result as it comes, until something goes wrong.

    Two hooks may have got in each other's way, so what fails must be run again alone.
    `on_idle` gets each child that has only clean results, once nothing is left for it.
    """
    # A trial is quick, but the real run that waits for it is slow.
    slowest_first = sorted(codecs, key=lambda codec: not (codec.is_slow or codec.name in trials))
    waiting = deque(codec.name for codec in slowest_first)
    tasks: Counter[Child] = Counter()  # that each child has yet to answer

    def give_next(child: Child) -> str:
        name = waiting.popleft()
        child.send(QuickTrial(name) if name in trials else [name])
        tasks[child] += 1
        return name

    with suppress(ForkError):
        for _ in range(_number_of_children(original, codecs)):
            child = cleanup.enter_context(ChildSetup(original, codecs, is_alone=False).start())
            original.options.on_progress(give_next(child))
    if original.are_copies_used:  # this process will be too busy with them to hand out tasks
        for child in islice(cycle([*tasks]), len(waiting)):
            give_next(child)
    while tasks:
        child, message = receive([*tasks])
        if type(message) is Step or message is Wait.LIMITED:
            continue
        tasks[child] -= 1
        if not (is_a_verdict := _is_a_verdict(message, original)):
            waiting.clear()
        if waiting:
            original.options.on_progress(give_next(child))
        if not is_a_verdict:
            is_waiting = tasks.pop(child) == 0 and isinstance(message, SerializerResult)
            (child.dismiss if is_waiting else child.close)()
            continue
        if not tasks[child]:
            del tasks[child]
            on_idle(child)
        yield message


def _is_a_verdict(message: object, original: Original) -> bool:
    """Say whether it is a result that another child's hooks can't have caused."""
    if not isinstance(message, SerializerResult) or message.source is not Source.CHILD:
        return False
    return not (message.entangled or message.is_harmful) and (
        original.record.inert or not message.findings
    )


def _number_of_children(original: Original, codecs: list[Codec]) -> int:
    """Return how many the object is large enough to pay for, within the cores and the memory."""
    record, options = original.record, original.options
    size = _BYTES_PER_CELL * len(record.cells) + _BYTES_PER_NATIVE * len(record.opaque)
    size += sum(values.size + _BYTES_PER_ARRAY for values in record.elements.values())
    if size < (_WORTH_A_SECOND_CHILD if original.needs_guard(*codecs) else _WORTH_A_FORK):
        return 0
    # Without a guard to wait for, the copies that are used are checked where they are made.
    is_repeated = (original.are_copies_used and record.inert) or record.is_on_a_device
    is_plain = all(codec.runs_only_object_hooks for codec in codecs)
    if is_repeated or options.new_process or options.crash_guard == "never" or not is_plain:
        return 0
    fitting = (capacity.free_bytes() or 0) // (_PEAK_FACTOR * size) if can_fork() else 0
    count = min(capacity.spare_cores(), fitting, len(codecs), _MOST_AT_ONCE)
    # With `use`, the test's process takes a core, to use a copy from each cleared serializer.
    return count - original.are_copies_used if count > 1 else 0
