"""One pass over the serializers: record the original, rehearse, then dump, load and compare."""

import sys
from functools import partial
from typing import Any, Final

from .._options.merge import Options
from .._serializers.base import Serializer
from .._snapshot.walk import Camera
from .._use import calls, conditions, probes
from .outcome import Outcome
from .rehearsal import Rehearsal, survives_reading
from .remote import Remote
from .trial import FAILED, Trial

_SAFE_DEPTH: Final = 5000


class Round:
    def __init__(self, obj: object, options: Options, camera: Camera, uses: bool) -> None:
        """`uses` says whether the copies are going to be used."""
        self.options, self.camera, self.uses = options, camera, uses
        camera.cautious = options.crash_guard != "never"
        record = camera.take(obj)
        self.has_unvetted_natives = record.skipped_natives
        if not record.skipped_natives:
            camera.cautious = False
        elif survives_reading(obj, camera, options.timeout):
            camera.cautious = False
            record = camera.take(obj)
        self.trial = Trial(obj, record, options, camera)
        self.conditions: conditions.Conditions | None = None
        self.remote: Remote | None = None
        # What the last serializer dumped, if it is safe to load again.
        self.last_data: tuple[str, bytes] | None = None

    def run(
        self, serializers: list[Serializer], under: conditions.Conditions | None
    ) -> list[Outcome]:
        self.conditions = under
        rehearsal = None
        if self._needs_guard(serializers):
            rehearsal = Rehearsal(self.trial, serializers, self.has_unvetted_natives)
            rehearsal.run(self._perform)
        if self.options.new_process:
            self.remote = Remote(self.trial, under, self.uses)
        outcomes = [(rehearsal and rehearsal.verdict(s)) or self._perform(s) for s in serializers]
        if self.remote:
            self.remote.flush()
        return outcomes

    def _needs_guard(self, serializers: list[Serializer]) -> bool:
        if self.options.crash_guard != "auto":
            return self.options.crash_guard == "always"
        record = self.trial.record
        # With the recursion limit lifted, a deep graph overflows the C stack.
        may_overflow = min(sys.getrecursionlimit(), len(record.forms)) > _SAFE_DEPTH
        return record.may_crash or may_overflow or not all(s.builtin for s in serializers)

    def _perform(self, serializer: Serializer) -> Outcome:
        outcome, self.last_data = Outcome(serializer.name), None
        data = self.trial.dump(serializer, outcome)
        if data is FAILED:
            return outcome
        if serializer.builtin and not serializer.local:
            self.last_data = serializer.name, data
        if self.remote and not serializer.local:
            self.remote.add(serializer, data, outcome)
        elif (copy := self.trial.load(serializer, data, outcome)) is not FAILED:
            self._examine(serializer, copy, outcome)
        return outcome

    def _examine(self, serializer: Serializer, copy: Any, outcome: Outcome) -> None:
        trial, options = self.trial, self.options
        snapshot = self.camera.take(copy)
        outcome.has_copy = True
        outcome.add("mismatch", trial.differences(serializer, snapshot), options.strict)
        shared = trial.entanglement(serializer, snapshot)
        outcome.add("entangled", shared)
        # Using such a copy would use the original.
        if not self.uses or shared.kept or copy is trial.obj:
            return
        if options.probe:
            outcome.probed = probes.run(snapshot)
        if options.use and self.conditions:
            outcome.use_copy = partial(
                calls.on_copy, options.use, copy, self.camera, self.conditions
            )
