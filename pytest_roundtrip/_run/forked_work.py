"""What a forked child does, and what it tells the executor besides its results."""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any, Final, NamedTuple

from .._guard.messages import Send, Step
from .._guard.processes import PidWatch
from .._serializers.base import Codec
from .._text import message_of
from .._use import probes
from . import pipeline, printing
from .guard import OWN_WORK_SECONDS, ChildGuard
from .original import Original
from .result import SerializerResult

READING: Final = "reading the original"


class Damaged(NamedTuple):
    """One of the serializers so far changed the original."""


class Shared(NamedTuple):
    """A copy shares a part with the original. That may be right, if a class held it before."""


class Imported(NamedTuple):
    """What hooks imported without harm. Each later child would pay for that again."""

    modules: list[str]


class NeedsDevice(NamedTuple):
    """Something asked for an accelerator, which the fork has lost."""


@dataclass(frozen=True)
class Work:
    original: Original
    codecs: list[Codec]  # all of the check's
    earlier: list[SerializerResult]  # from other children
    devices: ModuleType | None
    staged: list[Any]
    on_host: bool
    looks_each_time: bool
    prints_first: bool

    def prepare(self, send: Send) -> tuple[Original, ChildGuard]:
        send(Step(None, READING, OWN_WORK_SECONDS))
        original, guard = self.original, ChildGuard.in_fork(send, self.original.record)
        if (devices := self.devices) and (self.on_host or devices.lost_to_fork()):

            def leave_if_device_error(error: BaseException) -> None:
                if devices.is_fork_error(message_of(error)):
                    _leave(send)

            devices.on_device_call(partial(_leave, send))
            guard.on_error = leave_if_device_error
            if self.on_host:
                devices.move_to_host(self.staged)
                original = replace(original, options=replace(original.options, use=None))
        return original, guard

    def run(self, waiting: list[Codec], queue: int, prints: bool, shares: bool, send: Send) -> None:
        original, guard = self.prepare(send)
        modules_before = len(sys.modules)  # listing them would copy many of the parent's pages
        if self.prints_first:
            probes.run(original.record, lambda action: guard.step(None, f"{action} the original"))
        # What the fork itself changed is no mutation. If it shows, the next child records anew.
        if (
            self.looks_each_time
            or self.on_host
            or self.prints_first
            or original.record.unread_natives
        ):
            guard.step(None, READING, OWN_WORK_SECONDS)
            original = original.recorded_again()
        results, pid = [], PidWatch()
        for codec in _taken(waiting, queue):
            result = pipeline.run_serializer(original, codec, guard)
            if result.entangled and result.findings and original.held_by_classes is None:
                send(Shared())
                return
            if self.looks_each_time or result.findings:
                guard.step(codec.name, READING, OWN_WORK_SECONDS)
                result = pipeline.with_mutations(result, original, original.recorded_again().record)
            if pid.was_asked and {finding.kind for finding in result.findings} == {"mismatch"}:
                result = replace(result, may_be_from_pid=not original.options.child_only)
            results.append(result)
            if self.looks_each_time:
                send(result)
                if result.harmful:
                    return
            # Side by side, two hooks may have got in each other's way.
            elif result.harmful or (shares and result.findings and not original.record.inert):
                send(Damaged())
                return
        if not self.looks_each_time:
            guard.step(None, READING, OWN_WORK_SECONDS)
            now = original.recorded_again().record if not original.record.inert else original.record
            if pipeline.with_mutations(SerializerResult(""), original, now).harmful:
                send(Damaged())
                return
            for result in results:
                send(result)
        if prints:
            send(printing.print_original(original, [*self.earlier, *results], self.codecs, guard))

        if len(sys.modules) > modules_before:
            # Only parts of packages that are in use, which can't be strangers to the test.
            names = list(sys.modules)
            old, new = set(names[:modules_before]), names[modules_before:]
            send(Imported([name for name in new if name.partition(".")[0] in old]))


def _taken(waiting: list[Codec], queue: int) -> Iterator[Codec]:
    return (waiting[number[0]] for number in iter(partial(os.read, queue, 1), b""))


def _leave(send: Callable[[Any], None]) -> None:
    send(NeedsDevice())
    os._exit(0)
