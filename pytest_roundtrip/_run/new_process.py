"""The executor that loads, records, prints and uses a copy in another interpreter."""

import os
import pickle
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple

from .. import _context, _libraries
from .._attempt import attempt
from .._diagnose.loads import Rebuilding, watch_load
from .._diagnose.search import rebuilding
from .._errors import WorkerError
from .._guard import owned
from .._guard.harm import DROP, USE, Harm, Refused
from .._guard.messages import ChildExit, Send, Step
from .._guard.owned import OwnedResources
from .._guard.raised import Raised
from .._ignore import Ignore
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot import hooks
from .._snapshot.model import Recording, Snapshot
from .._snapshot.places import places_of
from .._snapshot.recorder import Recorder
from .._text import describe_error
from .._use import conditions, probes
from .._use.calls import Call, Used
from .._use.probes import Probed
from .._worker import client, warm_imports
from .._worker.import_environment import ImportEnvironment
from .guard import OWN_WORK_SECONDS, ChildGuard, Guard
from .original import Original, view_for

_NOTHING: Final = OwnedResources({}, {}, {})


class Reply(NamedTuple):
    """The job sends one after each step, so that a crash loses nothing that came before."""

    snapshot: Snapshot | None = None
    stale_hashes: list[tuple[tuple[str, ...], str]] = []  # noqa: RUF012
    probed: tuple[Probed, ...] = ()
    used: Used | None = None
    error: Raised | None = None  # of the load
    rebuilding: Rebuilding | None = None
    harm: list[Harm] = []  # noqa: RUF012
    exit: ChildExit | None = None
    step: str = "load"


def is_needed(original: Original, codec: Codec) -> bool:
    return codec.to_worker or (original.options.new_process and not codec.dump_makes_copy)


def suffix(codec: Codec) -> str:
    return " (in the worker)" if codec.to_worker else " (in a new process)"


def _pack(value: object, what: str) -> bytes:
    packed, error = attempt(registry.builtin("cloudpickle").dumps, value)
    if error is not None:
        raise WorkerError(f"{what} can't be sent to the new interpreter: {describe_error(error)}")
    return packed  # type: ignore[no-any-return]


def _unpack(packed: bytes, what: str) -> Any:
    value, error = attempt(pickle.loads, packed)
    if error is not None:
        raise WorkerError(f"{what} can't be loaded in the new interpreter: {describe_error(error)}")
    return value


def load(original: Original, codec: Codec, data: Any, guard: Guard, uses: bool = True) -> Reply:
    descriptors = list(data.descriptors) if codec.to_worker else []
    for descriptor in descriptors:
        try:
            os.fstat(descriptor)
        except OSError:
            cause = (
                "a tensor or pipe that a hook made for the dump was freed before the worker started"
            )
            return Reply(error=Raised.of(OSError(f"bad file descriptor: {cause}")))
    guard.step(codec.name, "starting the other interpreter", client.IMPORT_SECONDS)
    job = _job(original, codec, data, guard, uses and original.before_use is None)
    where = ImportEnvironment.current(_context.current().test_modules())
    chain = _warm_imports(original, codec, data, where)
    fields: dict[str, Any] = {}

    def receive(message: object) -> None:
        if type(message) is Step:
            fields["step"] = message.name
            guard.step(codec.name, "waiting for the other interpreter", client.IMPORT_SECONDS)
        elif type(message) is Rebuilding:
            fields["rebuilding"] = message
        elif type(message) is dict:
            fields.update(message)

    timeout = original.options.timeout
    saved = [(view, bytes(view)) for view in _shared_values(original.record)] if job.use else []
    ended = client.run(job.run, chain, where, timeout, receive, descriptors)
    for view, contents in saved:  # the worker's use has written to the original's own
        view[:] = contents
    if ended and ended.kind == "crash" and fields.get("step") == "load" and codec.replayable:
        client.run(replace(job, replays=True).run, chain, where, timeout, receive)
    return Reply(**fields, exit=ended)


def _shared_values(record: Recording) -> list[memoryview]:
    from multiprocessing.sharedctypes import SynchronizedBase

    return [memoryview(each.get_obj()).cast("B") for each in record.instances(SynchronizedBase)]


def _job(original: Original, codec: Codec, data: Any, guard: Guard, uses: bool) -> "_Job":
    options, record = original.options, original.record
    use = options.use if uses and original.conditions else None
    what = f"serializer {codec.name!r}"
    if codec.to_worker:
        data = data._replace(keeps_open=None)
    is_known = codec.builtin and not codec.stored
    resources = _NOTHING if record.inert else guard.belongings() or owned.resources_of(record)
    return _Job(
        codec.name,
        None if is_known else _pack((codec.loads, codec.replayable), what),
        data if is_known else _pack(data, f"what {what} dumped"),
        options.before_load and _pack(options.before_load, "`before_load`"),
        _pack((original.recorder.layouts.user_adapters, use), "`use` or an adapter"),
        use and conditions.pack(original.conditions or {}),
        resources,
        guard.own_paths(),
        frozenset(values.digest for values in original.compared.elements.values()),
        options.max_objects,
        options.ignore,
        options.compare,
        uses and options.probe and options.compare == "all",
    )


def _warm_imports(
    original: Original, codec: Codec, data: Any, where: ImportEnvironment
) -> list[Any]:
    options, record = original.options, original.record
    # No load can give an equal copy without importing these.
    packages = {form.type_name.partition(".")[0] for form in record.forms}
    packages |= {"torch"} if codec.name.startswith("torch") else set()
    if options.before_load:  # it must come before the load's own imports
        return warm_imports.plan(
            warm_imports.module_of_function(options.before_load), packages, where
        )
    modules = (
        []
        if codec.builtin
        else warm_imports.module_of_function(
            options.fresh if codec.loads_into_fresh else codec.loads
        )
    )
    pickled = None
    with suppress(Exception):  # an old file may be damaged
        pickled = codec.pickle_in(data) if codec.pickle_in else None
    if pickled is not None:
        modules, is_plain = warm_imports.of_pickle(pickled)
        if is_plain and options.use:  # nothing in the load could notice what `use` imports
            modules += warm_imports.module_of_function(options.use)
            packages |= set(filter(_libraries.is_imported, _libraries.SLOW_IMPORTS))
    return warm_imports.plan(modules, packages, where)


@dataclass(frozen=True)
class _Job:
    """What the other interpreter does. Whatever could import a module stays packed until needed."""

    name: str
    loads: bytes | None  # None for a built-in serializer
    data: Any
    before_load: bytes | None
    adapters_and_use: bytes
    use: dict[str, bytes] | None  # the conditions to call it under
    owned: OwnedResources
    own_paths: frozenset[str]
    known_digests: frozenset[bytes | None]
    max_objects: int
    ignore: tuple[str, ...]
    compare: str
    probe: bool
    replays: bool = False  # report each step of a load that crashed

    def run(self, descriptors: list[int], send: Send) -> None:
        guard = ChildGuard.in_worker(send, self.owned, self.own_paths)
        send(Step(self.name, "before_load", OWN_WORK_SECONDS))
        if self.before_load and (error := attempt(_unpack(self.before_load, "`before_load`"))[1]):
            raise WorkerError(f"`before_load` raised {describe_error(error)}")
        held = self._steps(descriptors, guard, send)
        guard.step(self.name, DROP)
        del held
        send({"harm": guard.finish()[0]})

    def _steps(self, descriptors: list[int], guard: ChildGuard, send: Send) -> object:
        if self.loads is None:
            codec = registry.builtin(self.name)
            data = self.data._replace(received=descriptors) if codec.to_worker else self.data
        else:
            loads, replayable = _unpack(self.loads, f"serializer {self.name!r}")
            codec = Codec(self.name, id, loads, replayable=replayable)
            data = _unpack(self.data, f"what serializer {self.name!r} dumped")
        guard.step(self.name, "load")
        if self.replays:
            return attempt(watch_load, data, send)
        copy, error = attempt(codec.loads, data)
        if error is not None:
            if not isinstance(error, Refused):
                send({"error": Raised.of(error)})
                send({"rebuilding": rebuilding(codec, data, error)})
            return error
        guard.step(self.name, "reading the copy", OWN_WORK_SECONDS)
        adapters, use = _unpack(self.adapters_and_use, "`use` or an adapter")
        recorder, view = Recorder(self.max_objects, adapters), view_for(self.compare)
        recording = recorder.record(view(copy))
        send({"snapshot": recording.detached(self.known_digests)})
        guard.step(self.name, "hashing the copy")
        send({"stale_hashes": _stale_hashes(recording, recorder)})
        if self.probe:
            probed = probes.run(
                recording, lambda action: guard.step(self.name, f"{action} the copy")
            )
            send({"probed": tuple(each._replace(error=None) for each in probed)})
        if self.use:
            guard.step(self.name, USE)
            call = Call(use, conditions.unpack(self.use), recorder, self.ignore, view)
            send({"used": call.on_copy(copy).detached()})
        return copy, recording


def _stale_hashes(recording: Recording, recorder: Recorder) -> list[tuple[tuple[str, ...], str]]:
    stale = {}
    for node, probe in recording.probes:
        if probe is hooks.HASH:
            part = recording.objects[node]
            caches = recorder.layouts.of(type(part)).hash_caches
            if name := attempt(hooks.stale_hash, part, caches)[0]:
                stale[node] = name
    found = places_of(recording, stale, Ignore()).items()
    return [(place.steps(), stale[node]) for node, place in list(found)[:20]]
