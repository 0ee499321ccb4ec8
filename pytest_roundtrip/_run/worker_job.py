"""What the other interpreter does with a dump, and what it reports."""

from dataclasses import dataclass
from functools import partial
from multiprocessing import resource_tracker
from typing import Any, NamedTuple

from .._attempt import attempt
from .._diagnose.loads import watch_load
from .._diagnose.search import rebuilding
from .._errors import WorkerError
from .._guard.harm import Harm, HarmWatch, NewFiles, Refused
from .._guard.owned import OwnedResources
from .._guard.steps import DROP, LOAD, OWN_WORK_SECONDS, SEARCH
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot.model import Snapshot
from .._snapshot.recorder import Recorder
from .._system.channel import Channel, Send
from .._system.child import Step, sender
from .._system.raised import Raised
from .._text import describe_error
from .._use import conditions
from .._use.probes import Probed
from .._use.runner import Used, UseRunner
from .._use.views import view_for
from .._worker.jobs import unpack
from . import loader_workers
from .examine import Trial, examine
from .guard import WorkerGuard
from .own_values import OwnValues


class WorkerAnswer(NamedTuple):
    probed: tuple[Probed, ...] = ()
    used: Used | None = None


class LoadFailed(NamedTuple):
    error: Raised


class Blocked(NamedTuple):
    harm: list[Harm]


@dataclass(frozen=True)
class WorkerJob:
    """Sends a `Snapshot`, a `Rebuilding` and the classes above as soon as it has each.

    Whatever could import a module stays packed until it is needed.
    """

    serializer: str
    loads: bytes | None  # None for a built-in serializer
    data: Any
    before_load: bytes | None
    adapters_and_use: bytes
    conditions: dict[str, bytes]  # to call `use` under
    resources: OwnedResources
    new_files: NewFiles | None
    known_digests: frozenset[bytes | None]
    max_objects: int
    ignore: tuple[str, ...]
    compare: str
    prints_copy: bool

    def run(self, descriptors: list[int], channel: Channel) -> None:
        guard, codec, data = self._prepare(descriptors, send := sender(channel))
        load, record = partial(attempt, codec.loads, data), partial(self._record, guard, send)
        error, probed, used = examine(load, record, guard)
        if error is None:
            send(WorkerAnswer(tuple(each._replace(error=None) for each in probed), used))
        elif not isinstance(error, Refused):
            send(LoadFailed(Raised.of(error)))
            guard.step(SEARCH)
            send(rebuilding(codec, data, error))
        guard.step(DROP)
        del error, probed
        send(Blocked([harm for harm in guard.finish()[0] if harm.step != SEARCH]))

    def use_in_workers(
        self, in_each_worker: bytes, descriptors: list[int], channel: Channel
    ) -> None:
        """Give the copy to a data loader, whose workers call `use`."""
        guard, codec, data = self._prepare(descriptors, send := sender(channel))

        def record(_: object) -> Trial:
            adapters, use = unpack(self.adapters_and_use, "`use` or an adapter")
            how = unpack(in_each_worker, "the loader"), use, Recorder(self.max_objects, adapters)
            return Trial(
                use=lambda copy: send(loader_workers.use_in_workers(*how, self.ignore, copy))
            )

        if error := examine(partial(attempt, codec.loads, data), record, guard).error:
            send(loader_workers.failed(error))

    def replay(self, descriptors: list[int], channel: Channel) -> None:
        """Report each step of a load that crashed."""
        guard, _, data = self._prepare(descriptors, send := sender(channel))
        guard.step(LOAD)
        attempt(watch_load, data, send)

    def _prepare(self, descriptors: list[int], send: Send) -> tuple[WorkerGuard, Codec, Any]:
        # A tracker of its own would unlink the shared memory that a copy attaches to.
        resource_tracker.register = resource_tracker.unregister = lambda *_: None
        guard = WorkerGuard(send, HarmWatch(self.resources, {}, self.new_files))
        send(Step("before_load", OWN_WORK_SECONDS))  # unwatched, as it is the test's own code
        if self.before_load and (error := attempt(unpack(self.before_load, "`before_load`"))[1]):
            raise WorkerError(f"`before_load` raised {describe_error(error)}")
        if self.loads is None:
            codec = registry.builtin(self.serializer)
            data = self.data._replace(received=descriptors) if codec.loads_in_worker else self.data
            return guard, codec, data
        what = f"serializer {self.serializer!r}"
        loads, replayable = unpack(self.loads, what)
        codec = Codec(self.serializer, id, loads, replayable=replayable)
        return guard, codec, unpack(self.data, f"what {what} dumped")

    def _record(self, guard: WorkerGuard, send: Send, copy: object) -> Trial:
        adapters, use = unpack(self.adapters_and_use, "`use` or an adapter")
        recorder, view = Recorder(self.max_objects, adapters), view_for(self.compare)
        recording = recorder.record(view(copy))
        snapshot: Snapshot = recording.detached(self.known_digests)
        send(snapshot)
        guard.step("hashing the copy")
        send(OwnValues.of(recording))

        def use_copy(copy: object) -> Used:
            call = UseRunner(use, conditions.unpack(self.conditions), recorder, self.ignore, view)
            return call.on_copy(copy).detached()

        return Trial(recording if self.prints_copy else None, use and use_copy)
