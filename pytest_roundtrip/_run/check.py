"""The whole check of one object."""

import os
import threading
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._attempt import without_machinery
from .._errors import OptionError
from .._options.merge import Options
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot.model import NO_OBJECT, Recording
from .._snapshot.places import unmatched
from .._snapshot.recorder import Recorder
from .._text import type_name
from .._use import conditions, probes
from . import inline, new_process, pipeline, placement, printing, usage
from .original import Original
from .result import SerializerResult

# The random state, the warning filters and the worker belong to the whole process.
ONE_AT_A_TIME: Final = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ONE_AT_A_TIME._at_fork_reinit)  # type: ignore[attr-defined]


class Checked(NamedTuple):
    results: list[SerializerResult]
    copy: Any  # unused, and made before the original was used; NO_OBJECT if there is none
    devices: set[str]  # of the tensors that it met
    classes: list[type]  # of the instances that it met
    unused_ignores: frozenset[str]
    remarks: tuple[str, ...] = ()
    was_used: bool = False


def codecs_for(obj: object, options: Options) -> list[Codec]:
    if options.compare == "weights" and not (
        _libraries.is_imported("torch") and _libraries.load("torch_training").has_weights(obj)
    ):
        raise OptionError(
            'compare="weights" needs a module, an exported program, or a dict with one; '
            f"got a {type_name(type(obj))}"
        )
    codecs = map(registry.get, options.serializers)
    return [codec.bind(obj, options.fresh) if codec.bind else codec for codec in codecs]


def check(
    obj: object,
    options: Options,
    live: bool,
    codecs: list[Codec] | None = None,
    wants_copy: bool = True,
) -> Checked:
    """With `live`, a failure has a real exception as its cause, and there is a copy to return."""
    __tracebackhide__ = True
    codecs = codecs_for(obj, options) if codecs is None else codecs
    with ONE_AT_A_TIME, ExitStack() as stack:
        original = Original.of(obj, options, Recorder(options.max_objects))
        # Hooks and constructors may draw random numbers too.
        if options.use or not original.is_inert_under(*codecs):
            original = replace(original, conditions=stack.enter_context(conditions.preserved()))
        return _Check(original, codecs, stack, live).run(live and wants_copy)


class _Check:
    def __init__(
        self, original: Original, codecs: list[Codec], children: ExitStack, live: bool
    ) -> None:
        self.original, self.options, self.children = original, original.options, children
        self.codecs = {codec.name: codec for codec in codecs}
        self.wants_cause = live
        self.results: dict[str, SerializerResult] = {}
        self.records = [original.record]
        self.ran_here: set[str] = set()

    def run(self, wants_copy: bool) -> Checked:
        __tracebackhide__ = True
        original, options, codecs = self.original, self.options, list(self.codecs.values())
        prints = options.probe and options.compare == "all"
        placed = placement.run_all(original, codecs, self.children, prints, keeps_last=wants_copy)
        self.results = {result.serializer: result for result in placed.results}
        self.ran_here = self.results.keys() - placed.in_child
        if placed.printed:
            self._judge_printing(placed.printed)
        self._add_cause(original, self.results)
        if original.call:
            for name in placed.in_child:
                self._use_a_copy(name)
        copy = self._unused_copy() if wants_copy else NO_OBJECT

        printed = placed.printed
        if prints and printed is None and (self.ran_here or not options.child_only):
            whole = original.recorded_again() if original.record.unread_natives else original
            printed = printing.print_original(whole, placed.results, codecs, pipeline.UNGUARDED)
            self._judge_printing(printed)
        filled = (
            self._after_printing(placed.printed is None) if printed and printed.changed else set()
        )
        if original.call:
            self._use_the_original(filled)

        self._repeat_warnings()
        results = list(map(usage.with_drops_that_matter, self.results.values()))
        devices = {device for record in self.records for device in record.devices}
        return Checked(
            results,
            copy,
            devices,
            original.record.classes,
            self._unused_ignores(),
            (),
            bool(original.call),
        )

    def _judge_printing(self, printed: printing.Printed) -> None:
        for name, result in self.results.items():
            self.results[name] = printing.judge(self.original, result, printed)

    def _copy_here(self, original: Original, name: str) -> Any:
        """A failure that the child didn't meet is added to the result."""
        self.ran_here.add(name)
        codec = self.codecs[name]
        copy, error = inline.make_copy(original, codec)
        if error is not None:
            (again,) = inline.run_inline(placement.without_new_process(original), [codec])
            known = self.results[name]
            self.results[name] = replace(known, findings=(*known.findings, *again.findings))
        return copy

    def _use_a_copy(self, name: str) -> None:
        original, result = self.original, self.results[name]
        if (
            original.call
            and result.loaded
            and not (result.harmful or result.entangled or result.used)
        ):
            with inline.freeing_the_device(original):
                if (copy := self._copy_here(original, name)) is not NO_OBJECT:
                    used = inline.off_the_device(original, original.call.on_copy(copy))
                    self.results[name] = replace(self.results[name], used=used)
                del copy

    def _unused_copy(self) -> Any:
        usable = [r for r in self.results.values() if r.loaded and not r.harmful]
        # One that is expected to fail may yet do so in use. A baseline may accept any of them.
        rank = {
            r.serializer: (not r.findings, r.serializer not in self.options.xfail) for r in usable
        }
        result = max(reversed(usable), key=lambda each: rank[each.serializer], default=None)
        if result is None or (
            result.findings
            and not (self.options.has_baseline or self.codecs[result.serializer].stored)
        ):
            return NO_OBJECT
        if result.copy is not NO_OBJECT:
            return result.copy
        codec = self.codecs[result.serializer]
        if new_process.is_needed(self.original, codec):  # so far it has loaded only there
            local, plain = (
                placement.without_new_process(self.original),
                replace(codec, to_worker=False),
            )
            if placement.needs_guard(local, [plain]):
                (tried,) = placement.run_all(local, [plain], self.children).results
                if tried.harmful:
                    findings = (*result.findings, *tried.findings)
                    self.results[codec.name] = replace(result, findings=findings, harmful=True)
                    return NO_OBJECT
        return self._copy_here(self.original, codec.name)

    def _add_cause(self, original: Original, results: dict[str, SerializerResult]) -> None:
        """Meet one of a child's exceptions again, for its traceback and for `--pdb`."""
        candidates = [
            (finding, result)
            for result in results.values()
            for finding in result.findings
            if finding.kind in ("dump", "load", "refusal", "use")
            and not result.harmful
            and result.serializer not in self.options.xfail
        ]
        if not (self.wants_cause and candidates):
            return
        self.wants_cause = False
        messages = Counter(finding.message for finding, _ in candidates)
        finding, result = max(candidates, key=lambda pair: messages[pair[0].message])
        if finding._error is not None:
            return
        if result.remote_error:
            error = result.remote_error.rebuild()
        elif result.suffix:
            return
        else:
            self.ran_here.add(result.serializer)
            copy, error = inline.make_copy(original, self.codecs[result.serializer])
            if error is None and finding.kind == "use":
                probed = probes.run(original.recorder.record(copy))
                error = next((each.error for each in probed if each.error), None)
        if error is not None:
            found = replace(finding, _error=without_machinery(error))
            findings = tuple(found if each is finding else each for each in result.findings)
            results[result.serializer] = replace(result, findings=findings)

    def _worth_repeating(self) -> list[Codec]:
        """A serializer that could not dump or load has nothing new to show."""
        results = self.results.values()
        return [
            self.codecs[r.serializer]
            for r in results
            if not r.harmful and (r.loaded or not r.findings)
        ]

    def _after_printing(self, printed_here: bool) -> set[str]:
        """Returns the paths that differ only since the printing: caches that it filled."""
        later = self._later(self.original.record if not printed_here else None)
        codecs = self._worth_repeating()
        filled: set[str] = set()
        results = placement.run_all(later, codecs, self.children, prints_first=not printed_here)
        for result in results.results if codecs else ():
            caches = [f for f in result.findings if f.kind == "mismatch" and not f._detail.stale]
            filled.update(each.path for each in (*caches, *result.notes))
            findings = [finding for finding in result.findings if finding not in caches]
            self.results[result.serializer] = self.results[result.serializer].with_later(findings)
        return filled if printed_here else set()

    def _later(self, record: Recording | None = None) -> Original:
        """The original as it is now, for a round whose copies are compared and not used."""
        first = self.original
        record = record or first.recorder.record(first.obj, self.options.crash_guard != "never")
        self.records.append(record)
        return replace(first, record=record, before_use=first.record)

    def _use_the_original(self, filled_by_printing: set[str]) -> None:
        __tracebackhide__ = True
        original = self.original
        assert original.call is not None
        is_stale = original.record.unread_natives or filled_by_printing
        before = original.recorded_again().record if is_stale else original.record
        expected = original.call.on_original(original.obj)
        for name, result in self.results.items():
            self.results[name] = usage.judge(original, result, expected)
        del expected

        later, codecs = self._later(), self._worth_repeating()
        if before.is_identical(later.record) and not later.record.unread_natives:
            if not later.record.has_hidden_state:
                return
            if reference := printing.reference_dump(list(self.results.values())):
                one = [self.codecs[reference.serializer]]
                (again,) = placement.run_all(later, one, self.children).results
                if again.dump_digest == reference.dump_digest:
                    return
        results = placement.run_all(later, codecs, self.children).results if codecs else []
        by_name = {result.serializer: result for result in results}
        self._add_cause(later, by_name)
        for name, result in by_name.items():
            result = self._with_use_if_dropped(later, result)
            findings, notes = (
                [
                    each
                    for each in group
                    if each.kind != "mismatch" or each.path not in filled_by_printing
                ]
                for group in (result.findings, result.notes)
            )
            known = self.results[name]
            merged = known.with_later(findings, notes)
            left_out = max(known.left_out, result.left_out * (merged.findings != known.findings))
            ignores = known.ignores_used | result.ignores_used
            self.results[name] = replace(merged, left_out=left_out, ignores_used=ignores)

    def _with_use_if_dropped(self, later: Original, result: SerializerResult) -> SerializerResult:
        """Only the first round's copies were used, and those had nothing to drop."""
        known = {note.path for note in self.results[result.serializer].notes}
        is_new = any(note.topic == "dropped" and note.path not in known for note in result.notes)
        if not (is_new and later.call) or result.harmful or result.entangled or result.suffix:
            return result
        copy, _ = inline.make_copy(later, self.codecs[result.serializer])
        used = None if copy is NO_OBJECT else later.call.on_copy(copy)
        return usage.raised(later, result, used) if used and used.result is None else result

    def _repeat_warnings(self) -> None:
        """Those of the serializers that ran only in a child."""
        results = self.results.values()
        shown = {each for r in results if r.serializer in self.ran_here for each in r.warnings}
        for warning in dict.fromkeys(each for r in results for each in r.warnings):
            if warning not in shown:
                warning.warn_here()

    def _unused_ignores(self) -> frozenset[str]:
        unused = frozenset(self.options.ignore) - self.original.rules.ignore.used
        unused = unused.difference(*(result.ignores_used for result in self.results.values()))
        for record in self.records:
            unused = unmatched(record, unused) if unused else unused
        return unused
