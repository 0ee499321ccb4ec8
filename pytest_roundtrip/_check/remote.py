"""Have the other interpreter load, record and use the copies, and judge what it sends back."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Final

from .. import _context, _libraries
from .._attempt import attempt
from .._compare.places import Place
from .._errors import WorkerError
from .._guard.ending import START, Death, Message
from .._serializers import registry
from .._serializers.base import Serializer
from .._text import describe_error
from .._use.conditions import Conditions
from .._worker import client, job
from .._worker.imports import Surroundings
from .._worker.job import Job, Parcel
from .outcome import Outcome
from .trial import Trial, fail_at

_WHERE: Final = " (in a new process)"
_BATCH_BYTES: Final = 1 << 28


def _pack(value: object, what: str) -> bytes:
    packed, error = attempt(registry.get("cloudpickle").dumps, value)
    if error is not None:
        raise WorkerError(f"{what} can't be sent to the new interpreter: {describe_error(error)}")
    return packed  # type: ignore[no-any-return]


def _parcel(serializer: Serializer, data: Any) -> Parcel:
    if serializer.builtin:
        return Parcel(serializer.name, data)
    what = f"serializer {serializer.name!r}"
    return Parcel(serializer.name, _pack(data, f"what {what} dumped"), _pack(serializer, what))


def _job(parcels: list[Parcel], timeout: float, mode: str = "check") -> Job:
    surroundings = Surroundings.current(_context.current().test_modules())
    libraries = list(filter(_libraries.is_imported, _libraries.PRELOADED))
    return Job(parcels, surroundings, libraries, timeout, mode)


def _died(trial: Trial, parcel: Parcel, outcome: Outcome, death: Death, phase: str) -> None:
    serializer = registry.get(parcel.name)
    steps: list[Message] = [(job.STEP, parcel.name, None)]
    if death.kind == "crash" and phase == "load" and serializer.replayable:
        client.run(_job([parcel], trial.options.timeout, "replay"), steps.append)
    step = [message for message in steps if message[0] == job.STEP][-1][2]
    fail_at(outcome, death.kind, trial.search.rebuilt_part(serializer, step), death.describe(phase))


def rehearse_load(trial: Trial, serializer: Serializer, data: Any) -> Outcome | None:
    """The outcome, if the load crashes or hangs."""
    parcel, error = attempt(_parcel, serializer, data)
    if error is not None:
        return None
    death = client.run(_job([parcel], trial.options.timeout, "rehearse"), lambda _: None)
    if death is None:
        return None
    outcome = Outcome(serializer.name)
    _died(trial, parcel, outcome, death, "load")
    return outcome


class Remote:
    def __init__(
        self,
        trial: Trial,
        conditions: Conditions | None,
        uses: bool,
        unloadable: dict[str, Outcome],
    ) -> None:
        """`unloadable` has the serializers whose load would crash or hang this process."""
        self.unloadable = unloadable
        self.trial, self.conditions, self.uses = trial, conditions, uses
        self.waiting: dict[str, tuple[Parcel, Outcome, Any]] = {}
        self.at = ("", "load")

    def add(self, serializer: Serializer, data: Any, outcome: Outcome) -> None:
        if serializer.loads_alone:
            self.flush()
        outcome.where = _WHERE
        self.waiting[serializer.name] = _parcel(serializer, data), outcome, data
        sent = (parcel.data for parcel, _, _ in self.waiting.values())
        if serializer.loads_alone or sum(map(len, sent)) > _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        while self.waiting:
            names = list(self.waiting)
            self.at = names[0], "load"
            messages: list[Message] = []
            death = client.run(self._checking_job(), messages.append)
            for message in messages:
                self._receive(*message)
            if death is not None:
                name, phase = self.at
                _died(self.trial, *self.waiting[name][:2], death, phase)
                names = names[: names.index(name) + 1]
            for name in names:
                _, outcome, _ = self.waiting.pop(name)
                if name in self.unloadable and not (death and name == names[-1]):
                    outcome.findings += self.unloadable[name].findings

    def _checking_job(self) -> Job:
        trial, options = self.trial, self.trial.options
        functions = trial.camera.layouts.user_adapters, options.use if self.uses else None
        return replace(
            _job([parcel for parcel, _, _ in self.waiting.values()], options.timeout),
            max_objects=options.max_objects,
            probe=self.uses and options.probe,
            conditions=self.conditions,
            known_digests=frozenset(values.digest for values in trial.record.elements.values()),
            packed_functions=_pack(functions, "`use` or an adapter"),
        )

    def _receive(self, kind: str, name: str, *content: Any) -> None:
        if kind == job.BROKEN:
            raise (content[0] or WorkerError)(content[1])
        trial, serializer = self.trial, registry.get(name)
        _, outcome, data = self.waiting[name]
        if kind == START:
            self.at = name, "load"
        elif kind == job.LOAD_FAILED:
            text, step, packed = content
            error = attempt(pickle.loads, packed)[0]
            cause = error if isinstance(error, BaseException) else RuntimeError(text)
            trial.load_failed(serializer, outcome, step, text, cause)
        elif kind == job.LOADED:
            self.at, outcome.has_copy = (name, "use"), True
            differences = trial.differences(serializer, content[0], self._vouches(serializer, data))
            outcome.add("mismatch", differences, trial.options.strict)
        elif kind == job.PROBED:
            outcome.probed = content[0]
        else:
            outcome.use_copy = lambda: content[0]

    def _vouches(self, serializer: Serializer, data: Any) -> Callable[[int, int, Place], bool]:
        """`==` can't reach across processes, so a local copy answers for the same difference."""

        @cache
        def topics_here() -> dict[str, str | None]:
            if serializer.name in self.unloadable:
                return {}
            copy, error = attempt(serializer.loads, data)
            if error is not None:
                return {}
            found = self.trial.differences(serializer, self.trial.camera.take(copy))
            return {difference.path: difference.topic for difference in found.kept}

        def vouches(_i: int, _j: int, place: Place) -> bool:
            if place.path in topics_here():
                return topics_here()[place.path] == "cache"
            return "hash" in (place.name or "")  # one that is computed anew there rightly differs

        return vouches
