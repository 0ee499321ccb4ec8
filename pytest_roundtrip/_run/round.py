"""One round: run each serializer on the object as it is now, wherever that is safe."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial

from .._guard.predict import predicting_crashes
from .._log import log
from .._serializers.base import Codec
from .._system.child import Child
from . import printing, side_by_side
from .forked import Borrow, ForkedExecutor
from .guard import Guard
from .inline import run_inline
from .original import Original
from .printing import Printed, PrintOriginal
from .result import Results, SerializerResult
from .sources import Source
from .unguarded import TimedOut, in_thread, run_unguarded


class Round:
    def __init__(
        self,
        original: Original,
        codecs: list[Codec],
        cleanup: ExitStack,
        borrow: Borrow | None = None,
    ) -> None:
        self.original, self.cleanup, self.borrow = original, cleanup, borrow
        self.codecs = {codec.name: codec for codec in codecs}
        self.needs_guard = original.needs_guard(*codecs)

    def results(self) -> Iterator[SerializerResult]:
        """Yield each serializer's result as soon as it is known, in any order."""
        original, codecs, left = self.original, [*self.codecs.values()], dict(self.codecs)
        trials = side_by_side.quick_trials(original, codecs)
        on_idle = self._forked.take_over if self.needs_guard else Child.dismiss
        for result in side_by_side.clean_results(original, codecs, trials, self.cleanup, on_idle):
            codec = left.pop(result.serializer)
            log.debug("%s: it is large, so children ran the serializers side by side", codec.name)
            original.trust_natives()
            if original.are_copies_used:
                original.options.on_progress(codec.name)
            yield run_inline(self._here, codec) if codec.name in trials else result
        for codec in left.values():
            result = self._run(codec)
            if result.is_harmful and result.source is not Source.CHILD:
                self._hold_later_copies_to_what_is_left()
            log.debug("%s: %s (%s)", codec.name, result.source.name, result.source.value)
            yield result

    def all_results(self) -> Results:
        """Run a round in which the original isn't printed."""
        results = {result.serializer: result for result in self.results()}
        self._finish()
        return results

    def after_printing_in_a_child(self, codecs: list[Codec]) -> "Round":
        """Return the next round, which goes on in the child that has printed the original."""
        later = Round(self.original.printed_in_each_child(), codecs, self.cleanup)
        self._forked.go_on_after_printing()
        later._forked, later.needs_guard = self._forked, True
        return later

    def _run(self, codec: Codec) -> SerializerResult:
        self.original.options.on_progress(codec.name)
        if not self.needs_guard:
            return run_inline(self._here, codec)
        tried = self._forked.run(codec)
        if not (tried.source.is_unguarded or tried.is_harmful):
            self.original.trust_natives()
        # What needs the process group runs later, in step with the other ranks.
        is_settled = tried.source in (Source.CHILD, Source.NEEDS_PROCESS_GROUP)
        if is_settled or self.original.options.hooks_run_only_in_children:
            return tried
        if tried.source.is_unguarded:
            return replace(run_unguarded(self._here, codec), source=tried.source)
        with predicting_crashes():
            return replace(run_inline(self._here, codec), source=tried.source)

    def _hold_later_copies_to_what_is_left(self) -> None:
        """Damage done in this process stays, and is no later serializer's loss."""
        if "_here" in vars(self):
            self._here = self._here.recorded_again()

    def print_original(self, results: Collection[SerializerResult]) -> Printed:
        """Print the original where its copies were printed, once a child has survived that."""
        task = printing.task_for(self.original, results, self.codecs)
        printed = self._print(task, results) if task else Printed([])
        if not (printed.has_changed_it and printed.source is Source.CHILD):
            self._finish()
        return printed

    def _print(self, task: PrintOriginal, results: Collection[SerializerResult]) -> Printed:
        options = self.original.options
        printed = self._forked.print_original(task) if self.needs_guard else Printed()
        sources = {printed.source, *(result.source for result in results)}
        if printed.ended or options.hooks_run_only_in_children or sources == {Source.CHILD}:
            return printed
        print_here = partial(task.run, self._here, self.codecs)
        if not printed.source.is_unguarded:
            return print_here(Guard())
        try:
            return in_thread(print_here, options.timeout)._replace(source=printed.source)
        except TimedOut as error:
            return printed._replace(ended=("timeout", str(error)))

    def _finish(self) -> None:
        """Let the child exit while the check goes on."""
        if self.needs_guard:
            self._forked.finish()

    @cached_property
    def _forked(self) -> ForkedExecutor:
        return ForkedExecutor(self.original, [*self.codecs.values()], self.cleanup, self.borrow)

    @cached_property
    def _here(self) -> Original:
        """The original as the test's process needs it, once it may run the hooks."""
        original = self.original
        if original.is_inert_under(*self.codecs.values()):
            return original
        whole = original.recorded_again() if original.record.unread_natives else original
        return whole.knowing_common_parts()
