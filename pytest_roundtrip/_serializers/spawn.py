"""What `multiprocessing` does to send an object to a spawned worker, as a `DataLoader` has it do.

The dump runs as it does while a process is being spawned, so locks and shared values can go, and
the descriptors that it asks for are passed to the worker.
"""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing import context, process, reduction, spawn
from operator import attrgetter
from typing import Any, NamedTuple

from .. import _libraries
from .._compare.differences import Difference
from .._errors import OptionError
from .._system.real import os
from . import pickles
from .base import Codec

# Of the load in progress: by the sender's number for each descriptor, the number here.
_received: dict[int, int] = {}


class Sent(NamedTuple):
    pickle: bytes
    descriptors: list[int]  # the sender's numbers
    preparation: dict[str, Any]
    keeps_open: object = None  # in the sender
    received: list[int] | None = None  # in the worker, its own numbers


class _Descriptor(NamedTuple):
    number: int

    def detach(self) -> int:
        return os.dup(_received[self.number])


class _Launch:
    """Stands where `multiprocessing` keeps the process that it is about to start."""

    DupFd = _Descriptor

    def __init__(self) -> None:
        self.descriptors: list[int] = []

    def duplicate_for_child(self, number: int) -> int:
        self.descriptors.append(number)
        return number


def _while_spawning(dump: Callable[[], object]) -> list[int]:
    context.set_spawning_popen(launch := _Launch())  # type: ignore[arg-type]
    try:
        dump()
    finally:
        context.set_spawning_popen(None)
    return launch.descriptors


def _dumps(obj: object) -> Sent:
    pickler: Any = reduction.ForkingPickler(file := io.BytesIO())
    stand_ins = None
    if _libraries.is_imported("torch"):
        stand_ins = _libraries.load("torch.sharing").StandIns()
        pickler.reducer_override = stand_ins.reduce
    descriptors = _while_spawning(partial(pickler.dump, obj))
    del pickler  # its memo holds what the hooks made
    if stand_ins:
        stand_ins.release_temporaries()
    # Not `get_preparation_data`, which settles this process's start method.
    preparation = {"authkey": bytes(process.current_process().authkey), "name": "SpawnProcess-1"}
    return Sent(file.getvalue(), descriptors, preparation, stand_ins)


def _loads(sent: Sent) -> Any:
    if sent.received is not None:
        spawn.prepare(sent.preparation | {"start_method": "spawn"})
        process.current_process().daemon = True
        vars(process)["_parent_process"] = vars(process)["_ParentProcess"]("MainProcess", 0, -1)
    _received.update(zip(sent.descriptors, sent.received or sent.descriptors, strict=True))
    try:
        return reduction.ForkingPickler.loads(sent.pickle)
    finally:
        _received.clear()


def _pickler(mixin: type, file: Any) -> Any:
    class Spawning(reduction.ForkingPickler):
        def dump(self, obj: object) -> None:
            dump = super().dump
            _while_spawning(lambda: dump(obj))

    return pickles.watched(Spawning, 4)(mixin, file)


def _judge(difference: Difference) -> Difference:
    """Tensors arrive in shared memory by design."""
    is_shared = difference.place.name == "memory" and difference.topic == "layout"
    return difference.as_equal() if is_shared else difference


def _why_too_large(sent: Sent) -> str | None:
    # Linux passes 253 in one message, and the server and a DataLoader each send four of their own.
    most = 253 - 8
    if len(sent.descriptors) <= most:
        return None
    return (
        f"it needs {len(sent.descriptors):,} descriptors, and forkserver, the default on Linux "
        f"from Python 3.14, takes {most}; each tensor needs one, so join the small ones"
    )


def codec(name: str) -> Codec:
    if os.name != "posix":
        raise OptionError(f"serializer {name!r} passes descriptors, which needs Linux or macOS")

    def bind(obj: object, _: object) -> Codec:
        loader = (
            _libraries.load("torch.loader_workers") if _libraries.is_imported("torch") else None
        )
        if loader and loader.is_dataset(obj):
            return replace(made, in_each_worker=loader.in_each_worker)
        return made

    made = Codec(
        name,
        _dumps,
        _loads,
        _pickler,
        pickle_in=attrgetter("pickle"),
        loads_in_worker=True,
        judge=_judge,
        bind=bind,
        why_too_large=_why_too_large,
    )
    return made
