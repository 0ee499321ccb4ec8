"""Have another interpreter examine a dump, and make findings of what it reports."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Final

from .. import _libraries
from .._diagnose.loads import Rebuilding
from .._guard.shared_memory import shared_memory_kept
from .._guard.steps import DUMP, LOAD, OWN_WORK_SECONDS, READING_COPY, SEARCH
from .._serializers.base import Codec
from .._snapshot.model import Snapshot
from .._system.child import STARTING, Child, Step
from .._system.exits import ChildExit
from .._system.processes import Wait
from .._system.raised import Raised
from .._system.real import os
from .._text import describe_error
from .._use import conditions
from .._use.views import view_for
from .._worker import client, warm_imports
from .._worker.import_environment import ImportEnvironment
from .._worker.jobs import pack
from .._worker.warm_imports import Imports
from . import comparison, failures, loader_workers
from .examine import Trial, examine
from .guard import Guard
from .original import Original
from .own_values import OwnValues
from .result import SerializerResult
from .worker_job import Blocked, LoadFailed, WorkerAnswer, WorkerJob

_FREED: Final = (
    "bad file descriptor: a tensor or pipe that a hook made for the dump was freed before the "
    "worker started"
)

Reply = dict[type, Any]  # the job's last message of each class


def is_needed(original: Original, codec: Codec) -> bool:
    return codec.loads_in_worker or (original.options.new_process and not codec.dump_makes_copy)


def examine_there(
    result: SerializerResult, original: Original, codec: Codec, data: Any, guard: Guard
) -> SerializerResult:
    """Add what becomes of the dump in the other interpreter."""
    suffix = " (in the worker)" if codec.loads_in_worker else " (in a new process)"
    result = result._replace(suffix=suffix)
    reply = _ask_worker(WorkerJob.run, original, codec, data, guard)
    has_crashed = ChildExit in reply and reply[ChildExit].kind == "crash"
    if has_crashed and reply[Step].name == LOAD and codec.replayable:
        replayed = _ask_worker(WorkerJob.replay, original, codec, data, guard)
        reply[Rebuilding] = replayed.get(Rebuilding)
    harm, ended = reply.get(Blocked, Blocked([])).harm, reply.get(ChildExit)
    if Snapshot in reply:
        guard.step(READING_COPY, OWN_WORK_SECONDS)
        result = comparison.of_remote_copy(
            result._replace(loaded=True, **reply.get(WorkerAnswer, WorkerAnswer())._asdict()),
            original,
            codec,
            reply[Snapshot],
            reply.get(OwnValues, OwnValues()),
            lambda read: None if harm or ended else _read_here(original, codec, data, guard, read),
        )
    if harm:
        return failures.with_blocked_actions(result, original.record, harm)
    step = reply.get(Rebuilding)
    if LoadFailed in reply:
        guard.step(SEARCH, OWN_WORK_SECONDS)
        raised = reply[LoadFailed].error
        result = result._replace(remote_error=raised)
        return failures.not_rebuilt(
            result, original, codec, step, raised.description, raised.rebuild()
        )
    if ended:
        guard.step(SEARCH, OWN_WORK_SECONDS)
        culprit, text = original.search.rebuilt_by(codec, step), ended.describe(reply[Step].name)
        return result.failing_at(ended.kind, culprit, text, harmful=True)
    if codec.in_each_worker and result.used and result.used.result is not None:
        return _with_loader_workers(result, original, codec, guard)
    return result


def _with_loader_workers(
    result: SerializerResult, original: Original, codec: Codec, guard: Guard
) -> SerializerResult:
    if original.record.is_on_a_device:
        remark = "the dataset is on a device, so it wasn't tried in a DataLoader's own workers"
        return result._replace(remarks=(*result.remarks, remark))
    guard.step(DUMP)
    data, error = original.dump(
        codec
    )  # anew, since `use` may have written to the first one's memory
    if error is not None:
        return result.failing_at("dump", original.search.root(), describe_error(error), error)
    in_each_worker = pack(codec.in_each_worker, "the loader")
    reply = _ask_worker(WorkerJob.use_in_workers, original, codec, data, guard, in_each_worker)
    if ended := reply.get(ChildExit):
        text = ended.describe("use in a DataLoader's workers")
        return result.failing_at(ended.kind, original.search.root(), text, harmful=True)
    return loader_workers.judge(original, result, reply[loader_workers.InWorkers])


def _read_here(
    original: Original, codec: Codec, data: Any, guard: Guard, read: comparison.ReadCopy
) -> None:
    def record(copy: object) -> Trial:
        read(original.recorder.record(view_for(original.options.compare)(copy)))
        return Trial()

    examine(partial(original.load, codec, data), record, guard)


def _ask_worker(
    method: Callable[..., None],
    original: Original,
    codec: Codec,
    data: Any,
    guard: Guard,
    *arguments: object,
) -> Reply:
    """Have the other interpreter call a method of `WorkerJob`."""
    descriptors = list(data.descriptors) if codec.loads_in_worker else []
    try:
        for descriptor in descriptors:
            os.fstat(descriptor)
    except OSError:
        return {LoadFailed: LoadFailed(Raised.of(OSError(_FREED)))}
    guard.step("starting the other interpreter", client.IMPORT_SECONDS)
    work = partial(method, _job(original, codec, data, guard), *arguments)
    environment = ImportEnvironment.current(original.options.test_modules())
    chain, timeout = _warm_imports(original, codec, data, environment), original.options.timeout
    with shared_memory_kept(original.record):
        reply = _listen(
            client.FOR_LOADS.start_job(work, chain, environment, timeout, descriptors), guard
        )
        if ChildExit in reply and reply[ChildExit].is_due_to_the_fork:
            fresh = client.FOR_LOADS.start_job_without_fork(work, environment, timeout, descriptors)
            return _listen(fresh, guard)
    return reply


def _listen(worker: Child, guard: Guard) -> Reply:
    reply: Reply = {Step: Step(STARTING)}
    with worker:
        for message in worker.messages():
            reply[type(message)] = message
            if type(message) is Step:
                guard.step("waiting for the other interpreter", client.IMPORT_SECONDS)
            elif message is Wait.ENDLESS:
                guard.on_endless_wait_in_worker()
    return reply


def _job(original: Original, codec: Codec, data: Any, guard: Guard) -> WorkerJob:
    options, what = original.options, f"serializer {codec.name!r}"
    use = options.use if original.use_runner and not original.is_second_round else None
    under = original.conditions or {} if use else {}
    if codec.loads_in_worker:
        data = data._replace(keeps_open=None)
    is_known = codec.builtin and not codec.reads_stored_file
    return WorkerJob(
        codec.name,
        None if is_known else pack((codec.loads, codec.replayable), what),
        data if is_known else pack(data, f"what {what} dumped"),
        options.before_load and pack(options.before_load, "`before_load`"),
        pack((original.recorder.layouts.user_adapters, use), "`use` or an adapter"),
        conditions.pack(conditions.only_random(under) if codec.loads_in_worker else under),
        *guard.resources(original.record),
        frozenset(values.digest for values in original.compared.elements.values()),
        options.max_objects,
        options.ignore,
        options.compare,
        options.prints and not original.is_second_round,
    )


def _warm_imports(
    original: Original, codec: Codec, data: Any, environment: ImportEnvironment
) -> Sequence[Imports]:
    options = original.options
    plan = partial(warm_imports.plan, WorkerJob.__module__, environment)
    # No load can give an equal copy without importing these.
    packages = {form.type_name.partition(".")[0] for form in original.record.forms}
    packages.update(codec.libraries)
    if options.before_load:  # it must come before the load's own imports
        return plan(warm_imports.module_of_function(options.before_load), packages)
    modules, pickled = [], None
    if not codec.builtin:
        loads = options.fresh if codec.loads_into_fresh else codec.loads
        modules = warm_imports.module_of_function(loads)
    with suppress(Exception):  # an old file may be damaged
        pickled = codec.pickle_in(data) if codec.pickle_in else None
    if pickled is not None:
        modules, is_plain = warm_imports.of_pickle(pickled)
        if is_plain and options.use:  # nothing in the load could notice what `use` imports
            modules += warm_imports.module_of_function(options.use)
            packages |= set(filter(_libraries.is_imported, _libraries.SLOW_IMPORTS))
    return plan(modules, packages)
