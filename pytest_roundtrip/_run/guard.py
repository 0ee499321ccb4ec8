"""What the pipeline tells the process that it runs in, and learns from it."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Final

from .._guard import owned, pids, threads
from .._guard.harm import Harm, HarmWatch, NewFiles
from .._guard.owned import LogHandler, OwnedResources
from .._guard.steps import DROP, OWN_WORK_SECONDS, SEARCH
from .._snapshot.model import Recording
from .._system import descriptors
from .._system.channel import Send
from .._system.child import Step, run_in_child
from .._system.processes import ForkError
from .._system.raised import Warned
from .._system.real import os
from .original import Original
from .result import SerializerResult

NO_RESOURCES: Final = OwnedResources({}, {}, {})


class Guard:
    """The guard of the test's own process, where nothing can be watched."""

    # Whether `use` runs here, and results keep their real exceptions.
    keeps_live_objects = True

    def step(self, name: str, extra_seconds: float = 0) -> None:
        """Announce a step, which gets `timeout` and this much more."""

    def on_error(self, error: BaseException) -> None:
        """Learn that a dump or a load raised."""

    def on_endless_wait_in_worker(self) -> None:
        """Learn that a load in the other interpreter waits for a thread that isn't there."""

    def search(self, results: Iterator[SerializerResult], timeout: float) -> SerializerResult:
        """Return the last of these results, which come of running the hooks again."""
        *_, last = results
        return last

    def before_drop(self, copy: object) -> None:
        """Learn of a copy that is about to be finalized."""

    def resources(self, record: Recording) -> tuple[OwnedResources, NewFiles | None]:
        """Return what the original owns, and the paths that the dump has made."""
        return NO_RESOURCES if record.inert else owned.resources_of(record), None

    def finish(self) -> tuple[list[Harm], tuple[Warned, ...]]:
        """Finalize the copy. Returns what the serializer did since it began."""
        return [], ()


class WorkerGuard(Guard):
    """The guard of a process that is about to end: it reports each step, and blocks harm."""

    keeps_live_objects = False

    def __init__(self, send: Send, watch: HarmWatch) -> None:
        self.send, self.watch = send, watch
        self.warned: dict[Warned, None] = {}
        warnings.showwarning = self._collect  # type: ignore[assignment]
        threads.report_waits(send)

    def _collect(self, message: object, category: type, file: str, line: int, *_: object) -> None:
        self.warned[Warned.of(message, category, file, line)] = None

    def step(self, name: str, extra_seconds: float = 0) -> None:
        self.watch.enter(name)
        self.send(Step(name, extra_seconds))

    def finish(self) -> tuple[list[Harm], tuple[Warned, ...]]:
        gc.collect()
        warned, self.warned = tuple(self.warned), {}
        return self.watch.finish(), warned


class ChildGuard(WorkerGuard):
    """The guard of a fork of the test's process, which also shares its files and its loggers."""

    def __init__(
        self, send: Send, original: Original, on_error: Callable[[BaseException], None]
    ) -> None:
        record = original.record
        resources = owned.resources_of(record)  # before its files become private copies
        self.appenders = descriptors.make_private(writable=owned.open_files(record))
        super().__init__(send, HarmWatch(resources, owned.descriptors_of(record)))
        self.original, self._on_error = original, on_error
        self.handlers: list[LogHandler] = owned.log_handlers(record)
        pids.keep_subprocesses_running()

    def step(self, name: str, extra_seconds: float = 0) -> None:
        if name == DROP and self.watch.step != DROP:  # a load may have replaced them
            self.handlers = [each for each in self.handlers if each.is_attached()]
        super().step(name, extra_seconds)
        for appender in self.appenders:
            appender.pass_on()

    def on_error(self, error: BaseException) -> None:
        self._on_error(error)

    def search(self, results: Iterator[SerializerResult], timeout: float) -> SerializerResult:
        """Search in a fork, so that nothing that the hooks do then is blamed on the dump."""
        self.step(SEARCH, OWN_WORK_SECONDS)
        found = [next(results)]

        def work(send: Send) -> None:
            self.watch.backups = {}  # those so far are the parent's to put back
            for result in results:
                send(result.as_plain_data())
                self.watch.enter(SEARCH)  # puts back the files that a hook emptied
            self.watch.finish()

        with suppress(ForkError):
            found += (m for m in run_in_child(work, timeout) if type(m) is SerializerResult)
        return found[-1]

    def before_drop(self, copy: object) -> None:
        record = self.original.record
        if os.getppid() in record.cells:
            pids.make_owner(self.original.recorder.record(copy), record, os.getppid())

    def resources(self, record: Recording) -> tuple[OwnedResources, NewFiles | None]:
        return self.watch.resources_now(), self.watch.new

    def finish(self) -> tuple[list[Harm], tuple[Warned, ...]]:
        harm, warned = super().finish()
        removed = {each.position for each in self.handlers if not each.is_attached()}
        harm += (Harm(DROP, at, "remove a handler from the original's logger") for at in removed)
        return harm, warned
