"""What a run's process does: it calls `train`, and reports how that ended."""

import atexit
import multiprocessing.util
import random
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._attempt import from_the_users_frame
from .._guard.steps import OWN_WORK_SECONDS
from .._snapshot.recorder import Recorder
from .._system.channel import Send
from .._system.child import Step
from .._system.raised import Raised
from .._system.real import os
from .._use.imports import on_import
from .._worker import warm_imports
from .._worker.client import IMPORT_SECONDS
from .._worker.jobs import unpack
from . import roles, steps
from .roles import Ending

TRAINING: Final = "the run"
READING: Final = "reading what train returned"


class Finished(NamedTuple):
    ending: Ending | None  # None if `train` returned nothing
    modules: list[str]  # the installed ones that the run has imported
    peak_bytes: int
    used_a_device: bool


class Failed(NamedTuple):
    error: Raised


@dataclass(frozen=True)
class RunJob:
    train_and_adapters: bytes
    folder: str
    checkpoint: str | None
    steps_file: str
    seed: int
    threads: int
    needs_sums: bool
    max_objects: int
    known_digests: frozenset[bytes | None]

    def run(self, descriptors: list[int], send: Send) -> None:
        """With a descriptor, this is rank 0, which serves the ranks' store on that socket."""
        os.dup2(2, 1)
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        atexit._clear()  # those are the warm process's
        send(Step("loading train", IMPORT_SECONDS))
        random.seed(self.seed)
        on_import(self._prepare_library)
        store = descriptors and _libraries.load("torch_ranks").serve_store(*descriptors)
        train, adapters = unpack(self.train_and_adapters, "`train` or an adapter")

        send(Step(TRAINING))
        try:
            result = train(Path(self.folder), self.checkpoint and Path(self.checkpoint))
            _finish_as_a_program_does()
        except BaseException as error:
            _flush()
            send(Failed(Raised.of(from_the_users_frame(error))))
        else:
            send(Step(READING, OWN_WORK_SECONDS))
            send(self._finished(result, Recorder(self.max_objects, adapters)))
        # The other ranks may still need this one's store and sockets.
        threading.Event().wait()
        del store

    def _prepare_library(self, _: str, runtime: ModuleType) -> None:
        runtime.seed(self.seed)
        runtime.limit_threads(self.threads)
        runtime.watch_steps(self._on_step, steps.Digest, _random_states, self.needs_sums)

    def _on_step(self, **fields: Any) -> None:
        steps.append(self.steps_file, steps.StepRecord(**fields))

    def _finished(self, result: object, recorder: Recorder) -> Finished:
        devices = _libraries.devices()
        return Finished(
            None if result is None else roles.ending_of(result, recorder, self.known_digests),
            warm_imports.installed_modules(),
            _peak_bytes(),
            bool(devices and devices.is_any_in_use()),
        )


def _random_states() -> dict[str, int]:
    states = {"Python's random": hash(random.getstate()[1])}
    for _, runtime in _libraries.runtimes():
        states |= runtime.random_digests()
    return states


def _finish_as_a_program_does() -> None:
    """Wait for the threads and run the exit handlers, which may still be writing a checkpoint."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    multiprocessing.util._exit_function()  # type: ignore[attr-defined]
    _flush()


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
