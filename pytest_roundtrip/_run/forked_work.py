"""What a forked child does: it guards itself, and then runs each task that its parent sends."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

from .. import _libraries
from .._guard.pids import asks_for_the_pid
from .._guard.steps import OWN_WORK_SECONDS, READING_ORIGINAL, SEARCH
from .._serializers.base import Codec
from .._system.channel import Channel, Send
from .._system.child import Child, Step, sender
from .._system.real import os
from .._text import message_of
from .._use import probes
from .._worker import client
from . import new_process, pipeline
from .guard import ChildGuard
from .original import Original
from .printing import PrintOriginal
from .result import SerializerResult
from .sources import Source


class QuickTrial(NamedTuple):
    """The task of running a serializer's `quick_trial`."""

    serializer: str


# A list names serializers to run in turn, as long as each result `is_clean`.
Task = list[str] | QuickTrial | PrintOriginal


@dataclass(frozen=True)
class ChildSetup:
    original: Original
    codecs: Sequence[Codec]
    # Tensors with their twins on the host. None while the child needs no stand-in for a device.
    host_tensors: list[Any] | None = None
    # Locks to release, since other threads held them only for a moment. None before the search.
    locks: list[Any] | None = None
    is_alone: bool = True  # no other child works on the object meanwhile

    def start(self) -> Child:
        """Fork a child that waits for tasks. Raises ForkError if the system refuses."""
        return start_child([self])

    def before_fork(self) -> None:
        if any(new_process.is_needed(self.original, codec) for codec in self.codecs):
            client.FOR_LOADS.start()  # now, so that it outlives the child
        self.original.flush_files()
        _libraries.load_for_children()
        _ = self.original.sentinels  # a library's code is then read once, and not in each child

    def prepare(self, send: Send) -> ChildGuard:
        """In the child: undo what the fork did to the test's state, and put up the guard."""
        send(Step(READING_ORIGINAL, OWN_WORK_SECONDS))
        for lock in self.locks or ():
            lock._at_fork_reinit()
        if self.original.conditions:
            random.setstate(self.original.conditions["random"])  # a fork seeds it anew
        _libraries.prepare_child()
        if devices := _libraries.devices():
            devices.on_device_call(partial(_leave, send, Source.NEEDS_DEVICE))
            if self.host_tensors is not None:
                devices.move_to_host(self.host_tensors)
        if ranks := _libraries.ranks():
            ranks.on_collective(partial(_leave, send, Source.NEEDS_PROCESS_GROUP))
        guard = ChildGuard(send, self.original, partial(_leave_if_device_error, send))
        guard.watch.may_back_up = self.is_alone
        return guard

    def serve(self, channel: Channel) -> int | None:
        """In the child: run tasks, until the parent sends another object's number, or None."""
        send = sender(channel)
        try:
            return self._run_tasks(channel.receive, send)
        except Exception as error:
            if self.host_tensors is not None:  # the host is a poor stand-in, so it may be to blame
                _leave(send, Source.NEEDS_DEVICE)
            _leave_if_device_error(send, error)
            raise

    def _run_tasks(self, receive: Callable[[], Task | int | None], send: Send) -> int | None:
        guard, original = self.prepare(send), self.original
        codecs = {codec.name: codec for codec in self.codecs}
        if self.host_tensors is not None:
            original = original.with_options(use=None)
        if original.is_printed_only_in_children:
            probes.run(original.record, lambda action: guard.step(f"{action} the original"))
            guard.step(READING_ORIGINAL, OWN_WORK_SECONDS)
        original = original.recorded_again()  # what the fork itself changed is no mutation
        while not isinstance(task := receive(), int | None):
            if isinstance(task, PrintOriginal):
                send(printed := task.run(original, codecs, guard))
                if printed.has_changed_it:
                    original = original.printed_in_each_child().recorded_again()
                continue
            for codec in _codecs_of(task, codecs):
                result = pipeline.run_serializer(original, codec, guard, original)
                send(result := result._replace(source=self._source(result, codec, guard)))
                if not result.is_clean:
                    break
        guard.watch.stop()
        return task

    def _source(self, result: SerializerResult, codec: Codec, guard: ChildGuard) -> Source:
        kinds = {finding.kind for finding in result.findings}
        if self.host_tensors is not None and not result.is_harmful:
            # A load that raised on the host might get further, and crash, on the device.
            return Source.NEEDS_DEVICE if "load" in kinds else Source.CHILD_WITHOUT_DEVICE
        if kinds != {"mismatch"} or result.is_harmful or codec.loads_in_worker:
            return Source.CHILD
        guard.step(SEARCH)
        is_from_pid = asks_for_the_pid(partial(self.original.copy_by, codec))
        guard.finish()
        return Source.CHILD_WITH_OTHER_PID if is_from_pid else Source.CHILD


def _codecs_of(task: list[str] | QuickTrial, codecs: dict[str, Codec]) -> list[Codec]:
    if isinstance(task, QuickTrial):
        return list(filter(None, [codecs[task.serializer].quick_trial]))
    return [codecs[name] for name in task]


def start_child(setups: Sequence[ChildSetup]) -> Child:
    """Fork a child that is ready for the first object, and moves on when it is sent a number."""

    def serve(channel: Channel) -> None:
        number: int | None = 0
        while number is not None:
            number = setups[number].serve(channel)

    for setup in setups:
        setup.before_fork()
    return Child.fork(serve, setups[0].original.options.timeout)


def _leave(send: Send, source: Source) -> NoReturn:
    send(source)
    os._exit(0)


def _leave_if_device_error(send: Send, error: BaseException) -> None:
    if _libraries.is_fork_error(message_of(error)):
        _leave(send, Source.NEEDS_DEVICE)
