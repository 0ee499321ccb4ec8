"""The steps of a check, in the order in which the manual lists them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from enum import IntEnum, auto
from typing import Any, NamedTuple

from .._log import log
from .._serializers.base import Codec
from .._snapshot.model import NO_OBJECT, Recording
from .._snapshot.places import unmatched
from .._use import probes
from . import further_copies, known_faults, live, printing, second_round, sources, usage
from .forked import Borrow
from .original import Original
from .printing import Printed
from .result import Results, SerializerResult
from .round import Round
from .sources import Source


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


class Steps:
    """Each step adds to `results`."""

    first: Round

    def __init__(
        self, original: Original, codecs: list[Codec], wanted: Wanted, cleanup: ExitStack
    ) -> None:
        self.original, self.wanted, self.cleanup = original, wanted, cleanup
        self.codecs = {codec.name: codec for codec in codecs}
        self.results: Results = {}
        self.records = [original.record]
        self.copy: Any = NO_OBJECT
        self.spare: further_copies.SpareDump | None = None
        self.printed = Printed()
        self.filled_by_printing: set[tuple[str, ...]] = set()  # the paths of caches

    def run_serializers(self, borrow: Borrow | None) -> None:
        """Dump, load, compare, print and drop. A copy is used once that is known to do no harm."""
        original, codecs = self.original, self.codecs
        self.first = Round(original, [*codecs.values()], self.cleanup, borrow)
        found = {
            each.serializer: live.run_use_on_copy(original, codecs[each.serializer], each)
            for each in self.first.results()
        }
        self.results = {name: found[name] for name in codecs}
        if not self.needs_the_group:
            self.first.print_in_a_child(self.results.values())

    def take_the_rest(self) -> Checked:
        """Take the steps that follow `run_serializers`."""
        __tracebackhide__ = True
        self.spare = further_copies.prepare(self.original, self.codecs, self.results)
        self.keep_a_copy()
        self.print_original()
        self.repeat_after_printing()  # before `use`, so that printing's changes aren't laid to it
        if self.original.use_runner:
            before = self.record_before_use()
            self.results = usage.judge_all(self.original, self.codecs, self.results, self.spare)
            self.repeat_after_use(before)
        return self.conclude()

    def keep_a_copy(self) -> None:
        chosen = live.result_to_copy(self.original, self.codecs, self.results)
        examined = chosen.copy if chosen and not chosen.findings else None
        # First, so that a device never holds this copy beside a new one.
        self._update(lambda result: result if result.copy is None else result._replace(copy=None))
        if self.wanted >= Wanted.COPY and examined is not None:
            self.copy = examined
        elif self.wanted >= Wanted.COPY:
            pickles = self.spare.pickles if self.spare else {}
            self.copy, self.results = live.unused_copy(
                self.original, self.codecs, self.results, pickles, self.cleanup
            )

    def print_original(self) -> None:
        self.printed = self.first.print_original(self.results.values())
        self._update(lambda result: printing.judge(self.original, result, self.printed))
        self.results = self._with_real_exception(self.original, self.results)

    def repeat_after_printing(self) -> None:
        if not self.printed.has_changed_it:
            return
        log.debug("printing has changed it, so the serializers run again")
        again = [self.codecs[name] for name in second_round.worth_repeating(self.results)]
        if self.printed.source is Source.CHILD:  # the object here is as it was
            second = self.first.after_printing_in_a_child(again).all_results()
            self.results, _ = second_round.merged_after_printing(self.results, second)
        else:
            second = Round(self.original.as_it_is_now(), again, self.cleanup).all_results()
            merged = second_round.merged_after_printing(self.results, second)
            self.results, self.filled_by_printing = merged

    def record_before_use(self) -> Recording:
        original = self.original
        is_stale = original.record.unread_natives or self.filled_by_printing
        return original.recorded_again().record if is_stale else original.record

    def repeat_after_use(self, before: Recording) -> None:
        later, codecs = self.original.as_it_is_now(), self.codecs
        self.records.append(later.record)
        if not second_round.is_changed(before, later, codecs, self.results, self.cleanup):
            return
        log.debug("`use` has changed it, so the serializers run again")
        again = [codecs[name] for name in second_round.worth_repeating(self.results)]
        second = self._with_real_exception(later, Round(later, again, self.cleanup).all_results())
        self.results = second_round.merged_after_use(
            later, codecs, self.results, second, self.filled_by_printing
        )

    def conclude(self) -> Checked:
        original = self.original
        self._update(usage.with_drops_that_matter)
        self._update(lambda result: known_faults.explained(self.records[0], result))
        results = [*self.results.values()]
        for warning in dict.fromkeys(warning for result in results for warning in result.warnings):
            warning.warn_here()
        return Checked(
            results,
            self.copy,
            {device for record in self.records for device in record.devices},
            original.record.classes,
            self._unused_ignores(),
            tuple(self._remarks()),
            was_used=bool(original.use_runner),
        )

    @property
    def needs_the_group(self) -> bool:
        return any(each.source is Source.NEEDS_PROCESS_GROUP for each in self.results.values())

    def leave_all_to_the_group(self) -> None:
        self.results = {n: SerializerResult(n, Source.NEEDS_PROCESS_GROUP) for n in self.codecs}

    def _update(self, change: Callable[[SerializerResult], SerializerResult]) -> None:
        self.results = {name: change(result) for name, result in self.results.items()}

    def _with_real_exception(self, original: Original, results: Results) -> Results:
        if self.wanted < Wanted.EXCEPTION:
            return results
        return live.attach_real_exception(original, self.codecs, results)

    def _unused_ignores(self) -> frozenset[str]:
        unused = frozenset(self.original.options.ignore) - self.original.rules.ignore.used
        unused = unused.difference(*(result.ignores_used for result in self.results.values()))
        for record in self.records:
            unused = unmatched(record, unused) if unused else unused
        return unused

    def _remarks(self) -> Iterator[str]:
        """Say what ran without the guard, and what was left out."""
        original, results = self.original, self.results.values()
        ran = [(result.serializer, result.source) for result in results]
        yield from sources.remarks([*ran, ("printing", self.printed.source)])
        if original.options.prints and (why := probes.why_not_printed(original.record)):
            yield f"the object was not printed, because {why}"
        yield from dict.fromkeys(remark for result in results for remark in result.remarks)
