"""The whole check of one object."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from enum import IntEnum, auto
from typing import Any, Final, NamedTuple

from .._options.merge import Options
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot.model import NO_OBJECT, Recording
from .._snapshot.places import unmatched
from .._snapshot.recorder import Recorder
from .._system.real import os
from .._use import conditions, probes, views
from . import known_faults, live, printing, second_round, sources, usage
from .aligned_copy import AlignedCopy
from .original import Original
from .printing import Printed
from .ranks.check import check_in_ranks, needs_the_group
from .result import Results, SerializerResult
from .round import Round
from .sources import Source

# The random state, the warning filters and the worker belong to the whole process.
ONE_AT_A_TIME: Final = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ONE_AT_A_TIME._at_fork_reinit)  # type: ignore[attr-defined]


class Wanted(IntEnum):
    """How much the caller needs. Each includes those before it, and runs more hooks here."""

    FINDINGS = auto()
    EXCEPTION = auto()  # a real one, as the cause of a failure
    COPY = auto()


class Checked(NamedTuple):
    results: list[SerializerResult]
    copy: Any  # unused, and made before the original was used; NO_OBJECT if there is none
    devices: set[str]  # of the tensors that it met
    classes: list[type]  # of the instances that it met
    unused_ignores: frozenset[str]
    remarks: tuple[str, ...] = ()
    was_used: bool = False
    error: Exception | None = None  # fails the test even if all its findings are accepted


def codecs_for(obj: object, options: Options) -> list[Codec]:
    """Return the serializers that the options name. Raises OptionError if one can't take `obj`."""
    views.require_viewable(obj, options.compare)
    codecs = map(registry.get, options.serializers)
    return [codec.bind(obj, options.fresh) if codec.bind else codec for codec in codecs]


def check(
    obj: object,
    options: Options,
    wanted: Wanted,
    chosen: list[Codec] | None = None,
    recorder: Recorder | None = None,
) -> Checked:
    """Check `obj` with the `chosen` serializers, or those that the options name."""
    __tracebackhide__ = True
    codecs = {codec.name: codec for codec in chosen or codecs_for(obj, options)}
    with ONE_AT_A_TIME, ExitStack() as cleanup:
        # 1. Record the original.
        original = Original.of(obj, options, recorder or Recorder(options.max_objects))
        if options.use or not original.is_inert_under(*codecs.values()):  # hooks may draw too
            original = replace(original, conditions=cleanup.enter_context(conditions.preserved()))
        records = [original.record]

        if needs_the_group(original):
            return _in_ranks(original, codecs, {})

        # 2 to 4. Dump, load, compare, print and drop.
        # Step 5 begins here: a copy is used as soon as its serializer is known to do no harm.
        first = Round(original, [*codecs.values()], cleanup)
        found = {
            r.serializer: live.with_use(original, codecs[r.serializer], r) for r in first.results()
        }
        results, copy = {name: found[name] for name in codecs}, NO_OBJECT
        if any(result.source is Source.NEEDS_PROCESS_GROUP for result in results.values()):
            return _in_ranks(original, codecs, results)
        aligned = AlignedCopy.prepare(original, codecs, results)
        if wanted >= Wanted.COPY:
            pickles = aligned.spare_pickles if aligned else {}
            copy, results = live.unused_copy(original, codecs, results, pickles, cleanup)
        printed = first.print_original(results.values())
        first.finish()
        results = {name: printing.judge(original, each, printed) for name, each in results.items()}
        if wanted >= Wanted.EXCEPTION:
            results = live.with_cause(original, codecs, results)

        # 6, for printing. It comes first, so that printing's changes aren't laid to `use`.
        results, filled = _after_printing(original, printed, codecs, results, cleanup)

        if original.call:
            # 5. Use the original, and hold the copies' results to its own.
            is_stale = original.record.unread_natives or filled
            before = original.recorded_again().record if is_stale else original.record
            results = usage.judge_all(original, codecs, results, aligned)

            # 6, for `use`.
            later = original.as_it_is_now()
            records.append(later.record)
            if second_round.is_changed(before, later, codecs, results, cleanup):
                second = second_round.run(later, codecs, results, cleanup)
                if wanted >= Wanted.EXCEPTION:
                    second = live.with_cause(later, codecs, second)
                results = second_round.merged_after_use(later, codecs, results, second, filled)

        return _conclude(original, records, results.values(), printed, copy)


def _in_ranks(original: Original, codecs: Mapping[str, Codec], tried: Results) -> Checked:
    __tracebackhide__ = True
    results, copy = (
        {name: SerializerResult(name, Source.NEEDS_PROCESS_GROUP) for name in codecs},
        NO_OBJECT,
    )
    if not original.options.hooks_run_only_in_children:
        results, copy = check_in_ranks(original, codecs, tried)
    return _conclude(original, [original.record], results.values(), Printed(), copy)


def _after_printing(
    original: Original,
    printed: Printed,
    codecs: Mapping[str, Codec],
    results: Results,
    cleanup: ExitStack,
) -> tuple[Results, set[tuple[str, ...]]]:
    """Check again if printing changed the original. Also returns the caches that it filled here."""
    if not printed.has_changed_it:
        return results, set()
    if printed.source is Source.CHILD:
        second = second_round.run(
            second_round.as_children_print_it(original), codecs, results, cleanup
        )
        return second_round.merged_after_printing(results, second)[0], set()
    second = second_round.run(original.as_it_is_now(), codecs, results, cleanup)
    return second_round.merged_after_printing(results, second)


def _limits_met(original: Original, results: list[SerializerResult]) -> Iterator[str]:
    if original.options.prints and (why := probes.why_not_printed(original.record)):
        yield f"the object was not printed, because {why}"
    yield from dict.fromkeys(remark for result in results for remark in result.remarks)


def _conclude(
    original: Original,
    records: list[Recording],
    results: Iterable[SerializerResult],
    printed: Printed,
    copy: object,
) -> Checked:
    results = [known_faults.explained(records[0], usage.with_drops_that_matter(r)) for r in results]
    for warning in dict.fromkeys(warning for result in results for warning in result.warnings):
        warning.warn_here()
    unused = frozenset(original.options.ignore) - original.rules.ignore.used
    unused = unused.difference(*(result.ignores_used for result in results))
    for record in records:
        unused = unmatched(record, unused) if unused else unused
    ran = [
        *((result.serializer, result.source) for result in results),
        ("printing", printed.source),
    ]
    return Checked(
        results,
        copy,
        {device for record in records for device in record.devices},
        original.record.classes,
        unused,
        (*sources.remarks(ran), *_limits_met(original, results)),
        was_used=bool(original.call),
    )
