"""What the pipeline tells the process that it runs in, and learns from it."""

import gc
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple

from .._guard import descriptors, owned, processes
from .._guard.descriptors import Appender
from .._guard.harm import DROP, USE, Harm, HarmWatch
from .._guard.messages import Send, Step
from .._guard.owned import LogHandler, OwnedResources
from .._guard.raised import Warned
from .._snapshot.model import NO_OBJECT, Recording
from .original import Original

OWN_WORK_SECONDS: Final = 30  # the checker's own steps get this much beyond `timeout`


class Provisional(NamedTuple):
    """A result that stands if the child dies while it looks for more."""

    result: Any


class Guard:
    """As it stands this is the test's own process, where nothing can be watched."""

    is_active = False

    def step(self, serializer: str | None, name: str, extra_seconds: float = 0) -> None:
        pass

    def keep(self, result: Any) -> None:
        pass

    def saw(self, error: BaseException) -> None:
        pass

    def before_drop(self, copy: object, original: Original) -> None:
        pass

    def own_paths(self) -> frozenset[str]:
        return frozenset()

    def belongings(self) -> OwnedResources | None:
        return None

    def finish(self) -> tuple[list[Harm], tuple[Warned, ...]]:
        """Finalize the copy. Returns what the serializer did since it began."""
        return [], ()


class ChildGuard(Guard):
    is_active = True

    def __init__(self, send: Send, watch: HarmWatch, appenders: Sequence[Appender] = ()) -> None:
        self.send, self.watch, self.appenders = send, watch, appenders
        self.on_error: Callable[[BaseException], None] = lambda _: None
        self.parent: int | None = None  # its pid, if the original has that number
        self.handlers: list[LogHandler] = []
        self.warned: dict[Warned, None] = {}
        warnings.showwarning = self._collect  # type: ignore[assignment]

    @classmethod
    def in_fork(cls, send: Send, record: Recording) -> "ChildGuard":
        resources = owned.resources_of(record)  # before its files become private copies
        appenders = descriptors.make_private(writable=owned.open_files(record))
        guard = cls(send, HarmWatch(resources, owned.descriptors_of(record)), appenders)
        guard.parent = os.getppid() if os.getppid() in record.cells else None
        guard.handlers = owned.log_handlers(record)
        processes.keep_subprocesses_running()
        return guard

    @classmethod
    def in_worker(
        cls, send: Send, owned: OwnedResources, own_paths: frozenset[str]
    ) -> "ChildGuard":
        return cls(send, HarmWatch(owned, {}, own_paths))

    def _collect(self, message: object, category: type, file: str, line: int, *_: object) -> None:
        self.warned[Warned.of(message, category, file, line)] = None

    def step(self, serializer: str | None, name: str, extra_seconds: float = 0) -> None:
        self.watch.enter(name)
        for appender in self.appenders:
            appender.pass_on()
        self.send(Step(serializer, name, extra_seconds))

    def keep(self, result: Any) -> None:
        self.send(Provisional(result))

    def saw(self, error: BaseException) -> None:
        self.on_error(error)

    def before_drop(self, copy: object, original: Original) -> None:
        # A load may replace them.
        self.handlers = [each for each in self.handlers if each.is_attached()]
        if self.parent and copy is not NO_OBJECT:
            processes.make_owner(original.recorder.record(copy), original.record, self.parent)

    def own_paths(self) -> frozenset[str]:
        return frozenset(self.watch.own_paths)

    def belongings(self) -> OwnedResources | None:
        return self.watch.belongings

    def finish(self) -> tuple[list[Harm], tuple[Warned, ...]]:
        gc.collect()
        self.watch.enter(USE)
        harm, self.watch.harm = self.watch.harm, []
        removed = {each.position for each in self.handlers if not each.is_attached()}
        harm += (Harm(DROP, at, "remove a handler from the original's logger") for at in removed)
        warned, self.warned = tuple(self.warned), {}
        return harm, warned
