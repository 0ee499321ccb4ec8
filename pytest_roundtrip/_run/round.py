"""One round: run each serializer on the object as it is now, wherever that is safe."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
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
        self._printing: PrintOriginal | None = None
        self._printed = Printed()  # what a child made of that
        self._recorded_here: Original | None = None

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
        while left:
            codec = left.pop(next(iter(left)))
            # With `use`, this process runs hooks in between, and a child's could get in their way.
            result = self._run(codec, [] if original.are_copies_used else [*left])
            if result.is_harmful and result.source is not Source.CHILD:
                # Damage done in this process stays, and is no later serializer's loss.
                self._recorded_here = self._recorded_here and self._recorded_here.recorded_again()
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

    def _run(self, codec: Codec, following: list[str]) -> SerializerResult:
        self.original.options.on_progress(codec.name)
        if not self.needs_guard:
            return run_inline(self._here, codec)
        tried = self._forked.run(codec, following)
        if not (tried.source.is_unguarded or tried.is_harmful):
            self.original.trust_natives()
        # What needs the process group runs later, in step with the other ranks.
        is_settled = tried.source in (Source.CHILD, Source.NEEDS_PROCESS_GROUP)
        if is_settled or self.original.options.hooks_run_only_in_children:
            return tried
        if tried.source.is_unguarded:
            return run_unguarded(self._here, codec)._replace(source=tried.source)
        with predicting_crashes():
            return run_inline(self._here, codec)._replace(source=tried.source)

    def print_in_a_child(self, results: Collection[SerializerResult]) -> None:
        """Try printing the original. Unless that changes it, the child then exits."""
        task = self._printing = printing.task_for(self.original, results, self.codecs)
        if task is None:
            self._printed = Printed([])
        elif self.needs_guard:
            self._printed = self._forked.print_original(task)
        if not (self._printed.has_changed_it and self._is_settled_by_children(results)):
            self._finish()

    def print_original(self, results: Collection[SerializerResult]) -> Printed:
        """Print the original where its copies were printed, now that a child has tried it."""
        task, printed = self._printing, self._printed
        if task is None or self._is_settled_by_children(results):
            return printed
        print_here = partial(task.run, self._here, self.codecs)
        if not printed.source.is_unguarded:
            return print_here(Guard())
        try:
            return in_thread(print_here, self.original.options.timeout)._replace(
                source=printed.source
            )
        except TimedOut as error:
            return printed._replace(ended=("timeout", str(error)))

    def _is_settled_by_children(self, results: Collection[SerializerResult]) -> bool:
        sources = {self._printed.source, *(result.source for result in results)}
        only_there = self.original.options.hooks_run_only_in_children
        return bool(self._printed.ended) or only_there or sources == {Source.CHILD}

    def _finish(self) -> None:
        """Let the child exit while the check goes on."""
        if self.needs_guard:
            self._forked.finish()

    @cached_property
    def _forked(self) -> ForkedExecutor:
        return ForkedExecutor(self.original, [*self.codecs.values()], self.cleanup, self.borrow)

    @property
    def _here(self) -> Original:
        """The original as the test's process needs it, once it may run the hooks."""
        if self._recorded_here is None:
            original = self.original
            if not original.is_inert_under(*self.codecs.values()):
                whole = original.recorded_again() if original.record.unread_natives else original
                original = whole.knowing_common_parts()
            self._recorded_here = original
        return self._recorded_here
