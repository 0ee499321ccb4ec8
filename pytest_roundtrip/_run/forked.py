"""The executor that runs the pipeline in forked children. What a child reports is the result."""

import os
import warnings
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from .. import _libraries
from .._attempt import attempt
from .._diagnose.crashes import crashing_part
from .._diagnose.search import Culprit
from .._guard import owned, threads
from .._guard.child import Child, ForkError, Idle
from .._guard.messages import ChildExit, Step
from .._guard.raised import Raised
from .._serializers.base import Codec
from .._worker import client
from . import new_process, pipeline
from .forked_work import READING, Damaged, Imported, NeedsDevice, Shared, Work
from .guard import Provisional
from .original import Original
from .printing import Printed
from .result import SerializerResult


class Forked(NamedTuple):
    results: dict[str, SerializerResult]
    # These did no harm, but their verdict needs the test's own device or pid.
    harmless: set[str]
    printed: Printed | None


class _Interrupted(Exception):
    pass


@dataclass
class _Progress:
    """What one child has said so far."""

    step: Step = Step(None, READING)  # noqa: RUF009
    provisional: SerializerResult | None = None


def run_forked(
    original: Original,
    codecs: list[Codec],
    children: ExitStack,
    at_once: int = 1,
    prints: bool = False,
    prints_first: bool = False,
) -> Forked:
    """A serializer that no child could run has no result, and is not among the harmless.

    `children` ends those that are done, so that they exit while the check goes on.
    """
    executor = _Executor(original, codecs, children, at_once, prints, prints_first)
    with suppress(ForkError):
        executor.run()
    return Forked(executor.results, executor.harmless, executor.printed)


class _Executor:
    def __init__(
        self,
        original: Original,
        codecs: list[Codec],
        children: ExitStack,
        at_once: int,
        prints: bool,
        prints_first: bool,
    ) -> None:
        self.original, self.codecs, self.children = original, codecs, children
        self.at_once, self.prints, self.prints_first = at_once, prints, prints_first
        self.timeout = original.options.timeout
        self.results: dict[str, SerializerResult] = {}
        self.harmless: set[str] = set()
        self.unforkable: set[str] = set()
        self.printed: Printed | None = None
        # Looking at the original after each serializer is slow, so at first a child looks once.
        self.looks_each_time = len(codecs) == 1
        self.locks = threads.PassingLocks()
        self.devices = _libraries.devices()
        self.staged = self.devices.stage(original.record) if self.devices else []
        self.on_host = bool(self.staged) or original.record.is_on_a_device

    def run(self) -> None:
        owned.flush(self.original.files)
        while (waiting := self._waiting()) or self.prints:
            if any(new_process.is_needed(self.original, codec) for codec in waiting):
                client.start()
            self._run_children(waiting)

    def _waiting(self) -> list[Codec]:
        settled = self.results.keys() | self.harmless | self.unforkable
        return [codec for codec in self.codecs if codec.name not in settled]

    def _run_children(self, waiting: list[Codec]) -> None:
        count = 1 if self.looks_each_time else max(min(self.at_once, len(waiting)), 1)
        # Each child takes the next serializer's number from this pipe.
        queue, writer = os.pipe()
        order = list(range(len(waiting)))
        if count > 1:  # dill is by far the slowest, so it must not start last
            order.sort(key=lambda number: not waiting[number].name.startswith("dill"))
        os.write(writer, bytes(order))
        os.close(writer)
        with ExitStack() as stack:
            stack.callback(os.close, queue)
            children = []
            for number in range(count):
                work = partial(
                    self._work().run, waiting, queue, self.prints and not number, count > 1
                )
                child = Child(work, self.locks.current(), threads.others_are_running())
                children.append(stack.enter_context(child))
            for child in children:
                self._listen(child)
            if all(child.is_done for child in children):
                self.children.enter_context(stack.pop_all())

    def _work(self) -> Work:
        return Work(
            self.original,
            self.codecs,
            list(self.results.values()),
            self.devices,
            self.staged,
            self.on_host,
            self.looks_each_time,
            self.prints_first,
        )

    def _listen(self, child: Child) -> None:
        progress = _Progress()
        try:
            ended = child.listen(self.timeout, partial(self._receive, progress))
        except _Interrupted:
            return
        if ended is None:
            return
        if self._is_device_error(ended.output):
            self._needs_device(progress.step)
        else:
            self._died(progress, ended)

    def _receive(self, progress: _Progress, message: Any) -> None:
        match message:
            case Step():
                progress.step = message
            case Provisional(result):
                progress.provisional = result
            case SerializerResult(harmful=False) if self.on_host or message.may_be_from_pid:
                names = self.harmless if _got_through(message) else self.unforkable
                names.add(message.serializer)
            case SerializerResult():
                self.results[message.serializer] = message
            case Printed():
                self.prints = False
                self.printed = None if self.on_host or self.harmless else message
            case Shared():
                self.original = self.original.knowing_common_parts()
            case Imported(modules) if not self.original.options.child_only:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # the child's are repeated
                    for module in modules:
                        attempt(import_module, module)
            case Damaged():
                self.looks_each_time = True
            case NeedsDevice():
                self._needs_device(progress.step)
                raise _Interrupted
            case Idle(in_threading=True):
                self._give_up(progress.step)
                raise _Interrupted
            case Idle() if not self.locks.searched:
                self.locks.search()
                raise _Interrupted
            case Raised() if self.on_host or self._is_device_error(message.traceback):
                self._needs_device(progress.step)
                raise _Interrupted
            case Raised():
                message.raise_here()

    def _is_device_error(self, text: str) -> bool:
        return bool(self.devices and self.devices.is_fork_error(text))

    def _needs_device(self, step: Step) -> None:
        if self.on_host:
            self._give_up(step)
        self.on_host = True

    def _give_up(self, step: Step) -> None:
        """No child can get through this step."""
        self.looks_each_time = True
        if step.serializer is not None:
            self.unforkable.add(step.serializer)
        elif step.name == READING:
            self.unforkable.update(codec.name for codec in self._waiting())
            self.prints = False
        else:
            self._stop_printing(Printed(None))

    def _stop_printing(self, printed: Printed) -> None:
        self.prints, self.printed = False, printed
        if self.prints_first:
            self.results |= {codec.name: SerializerResult(codec.name) for codec in self._waiting()}

    def _died(self, progress: _Progress, ended: ChildExit) -> None:
        name, step, _ = progress.step
        self.looks_each_time = True
        if name is not None:
            codec = next(codec for codec in self.codecs if codec.name == name)
            kept = progress.provisional
            if not (step == pipeline.SEARCH and kept and kept.serializer == name):
                culprit = self._culprit(codec, step, ended)
                kept = SerializerResult(name).failing_at(ended.kind, culprit, ended.describe(step))
            self.results[name] = replace(kept, harmful=True)
        elif step != READING:
            self._stop_printing(Printed(None, ended=(ended.kind, ended.describe(step))))
        elif (
            untried := self.original.record.unread_natives
            - self.original.recorder.is_readable.keys()
        ):
            self.original.recorder.is_readable |= dict.fromkeys(untried, False)
        else:
            root, text = self.original.search.root(), ended.describe(step)
            for codec in self._waiting():
                result = SerializerResult(codec.name, harmful=True)
                self.results[codec.name] = result.failing_at(ended.kind, root, text)
            self.prints, self.printed = False, Printed(None)

    def _culprit(self, codec: Codec, step: str, ended: ChildExit) -> Culprit:
        if ended.kind == "timeout":  # looking for the part would take as long again
            return self.original.search.root()
        self.locks.search()
        return crashing_part(
            self.original.search,
            codec,
            step,
            lambda send: self._work().prepare(send)[1].step,
            self.locks.found,
        )


def _got_through(result: SerializerResult) -> bool:
    """A load that raised on the host might get further, and crash, on the device."""
    return all(finding.kind != "load" for finding in result.findings)
