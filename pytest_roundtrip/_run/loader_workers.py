"""Use a dataset as each of a data loader's workers would, and see what only shows there."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .. import _libraries
from .._attempt import attempt
from .._compare.differences import Difference, Differences
from .._ignore import Ignore
from .._snapshot.classes import mro
from .._snapshot.places import places
from .._snapshot.recorder import Recorder
from .._system.real import pickle
from .._text import describe_error, type_name
from .._use.runner import with_items
from .original import Original
from .result import SerializerResult

_Steps = tuple[str, ...]


class _InWorker(NamedTuple):
    error: str | None
    advanced: dict[_Steps, bytes | None]  # the state of each generator that `use` drew from


class InWorkers(NamedTuple):
    each: list[_InWorker]


def use_in_workers(
    in_each_worker: Callable[..., list[Any]],
    use: Callable[[Any], object],
    recorder: Recorder,
    ignore: tuple[str, ...],
    dataset: object,
) -> InWorkers:
    """In the other interpreter: have the workers call `use`."""
    answers, error = attempt(in_each_worker, dataset, partial(_use, use, recorder, Ignore(ignore)))
    return failed(error) if error else InWorkers(answers)


def failed(error: BaseException) -> InWorkers:
    return InWorkers([_InWorker(describe_error(error), {})])


def _use(
    use: Callable[[Any], object], recorder: Recorder, ignore: Ignore, dataset: Any
) -> _InWorker:
    record = recorder.record(dataset, cautious=True)
    generators = {
        place.steps(): record.objects[node]
        for node, place in places(record, ignore)
        if not _libraries.GENERATORS.isdisjoint(map(type_name, mro(type(record.objects[node]))))
    }
    before = {steps: _state(generator) for steps, generator in generators.items()}
    _, error = attempt(lambda: with_items(use(dataset), dataset))
    if error is not None and not isinstance(error, StopIteration):  # its shard may be empty
        return _InWorker(describe_error(error), {})
    after = {steps: _state(generator) for steps, generator in generators.items()}
    return _InWorker(None, {steps: now for steps, now in after.items() if now != before[steps]})


def _state(generator: Any) -> bytes | None:
    if hasattr(generator, "manual_seed"):  # its pickle would hold a tensor's address
        return bytes(generator.get_state().tolist())
    return attempt(pickle.dumps, generator)[0]  # type: ignore[no-any-return]


def judge(original: Original, result: SerializerResult, workers: InWorkers) -> SerializerResult:
    """Add a finding if a worker raised, and a note on each generator that they all repeat."""
    result, suffix = result._replace(suffix=""), result.suffix
    for number, worker in enumerate(workers.each):
        if worker.error:
            message = f"use() raised {worker.error} (in worker {number} of a DataLoader with two)"
            failed = result.failing("use", original.search.root().place, message)
            return failed._replace(suffix=suffix)
    found, (first, second) = Differences(), workers.each
    for steps, state in first.advanced.items():
        if second.advanced.get(steps) == state:
            message = (
                "each of a DataLoader's workers draws the same numbers from this generator; "
                "seed it from get_worker_info().seed"
            )
            found.add(Difference(original.place_at(steps), message).as_note("repeats"))
    return result.differing("mismatch", found, original.options.strict)._replace(suffix=suffix)
