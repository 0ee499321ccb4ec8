"""One pass over the serializers: record the original, rehearse, then dump, load and compare."""

import sys
from functools import partial
from typing import Any, Final

from .._options.merge import Options
from .._serializers import registry
from .._serializers.base import Serializer
from .._snapshot.model import Snapshot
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
        record = camera.take(obj) if options.crash_guard == "never" else camera.take_cautiously(obj)
        if untried := record.unread_natives - camera.is_safe.keys():
            camera.is_safe |= dict.fromkeys(untried, survives_reading(obj, camera, options.timeout))
            record = camera.take(obj)
        self.trial = Trial(obj, record, options, camera)
        self.conditions: conditions.Conditions | None = None
        self.remote: Remote | None = None
        # Of the last serializer: its name, with its data if that is safe to load again, or with
        # the snapshot of its copy if only the probes have touched that.
        self.last_data: tuple[str, bytes] | None = None
        self.last_copy: tuple[str, Snapshot] | None = None

    def run(
        self, serializers: list[Serializer], under: conditions.Conditions | None
    ) -> list[Outcome]:
        self.conditions = under
        rehearsal = None
        if self._needs_guard(serializers):
            rehearsal = Rehearsal(self.trial, serializers)
            rehearsal.run(self._perform)
        if self.options.new_process:
            self.remote = Remote(
                self.trial, under, self.uses, rehearsal.unloadable if rehearsal else {}
            )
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
        outcome, self.last_data, self.last_copy = Outcome(serializer.name), None, None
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
        elif snapshot.objects:
            self.last_copy = serializer.name, snapshot

    def unused_copy(self, outcome: Outcome) -> Any:
        """A copy by this outcome's serializer, at the least cost. A failure is added to it."""
        serializer = registry.get(outcome.serializer)
        if (copy := self._untouched_copy(serializer.name)) is not FAILED:
            return copy
        local = Outcome(serializer.name, outcome.findings)
        name, data = self.last_data or ("", None)
        if name != serializer.name:
            data = self.trial.dump(serializer, local)
        copy = FAILED if data is FAILED else self.trial.load(serializer, data, local)
        return None if copy is FAILED else copy

    def _untouched_copy(self, name: str) -> Any:
        last, self.last_copy = self.last_copy, None
        if last is None or last[0] != name:
            return FAILED
        snapshot, copy = last[1], last[1].objects[0]
        if not (self.options.probe and probes.planned(snapshot)):
            return copy
        is_whole = not snapshot.has_hidden_state and snapshot.is_identical(self.camera.take(copy))
        return copy if is_whole else FAILED
