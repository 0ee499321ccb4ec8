"""Run tasks in a forked child, and in a new one whenever the last can't be used again."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from .. import _libraries
from .._diagnose.crashes import crashing_part
from .._errors import WorkerError
from .._guard import threads
from .._guard.steps import DUMP, LOAD, READING_ORIGINAL
from .._log import log
from .._serializers.base import Codec
from .._system.child import STARTING, Child
from .._system.exits import ChildExit
from .._system.processes import ForkError, Wait, can_fork, can_see_lock_waits
from .forked_work import ChildSetup, Task
from .original import Original
from .printing import Printed, PrintOriginal
from .result import SerializerResult
from .sources import Source


class _Died(NamedTuple):
    step: str
    exit: ChildExit


# A source in place of an answer says why no child can give one.
_Outcome = SerializerResult | Printed | Source | _Died
# Gives a child that is ready for the object, and that its owner will use again.
Borrow = Callable[[], Child]


class ForkedExecutor:
    def __init__(
        self, original: Original, codecs: list[Codec], cleanup: ExitStack, borrow: Borrow | None
    ) -> None:
        """`cleanup` reaps the children that are done, so that they exit while the check goes on."""
        devices = _libraries.devices()
        staged = devices.stage(original.record) if devices else []
        is_on_device = bool(staged) or original.record.is_on_a_device
        self.setup = ChildSetup(original, codecs, staged if is_on_device else None)
        self.cleanup = cleanup
        # A child swaps the object's open files for private copies, which the next would inherit.
        self.borrow = None if is_on_device or original.files else borrow
        self.child: Child | None = None
        self.borrowed: Child | None = None
        self.is_going_on = False  # the child has begun the next task by itself

    def run(self, codec: Codec, following: list[str]) -> SerializerResult:
        """Run one serializer. The result's source says whether that is the verdict.

        If it is clean, the child goes on to the `following` ones, which must be asked for next.
        """
        outcome, search = self._do([codec.name, *following]), self.setup.original.search
        if isinstance(outcome, SerializerResult):
            self.is_going_on = outcome.is_clean and bool(following)
            return outcome
        if isinstance(outcome, Source):
            return SerializerResult(codec.name, outcome)
        assert isinstance(outcome, _Died)
        step, ended = outcome
        culprit = search.root()
        if ended.kind == "crash":  # for a hang, looking for the part would take as long again
            self._find_briefly_held_locks()
            culprit = crashing_part(search, codec, step, lambda send: self.setup.prepare(send).step)
        result = SerializerResult(codec.name, Source.CHILD)
        return result.failing_at(ended.kind, culprit, ended.describe(step), harmful=True)

    def print_original(self, task: PrintOriginal) -> Printed:
        outcome = self._do(task)
        if isinstance(outcome, _Died):
            return Printed(ended=(outcome.exit.kind, outcome.exit.describe(outcome.step)))
        if isinstance(outcome, Source):
            return Printed(source=outcome)
        assert isinstance(outcome, Printed)
        is_on_host = self.setup.host_tensors is not None
        return outcome._replace(source=Source.CHILD_WITHOUT_DEVICE if is_on_host else Source.CHILD)

    def take_over(self, child: Child) -> None:
        """Keep an idle child of the same object for the next task, which saves a fork."""
        if self.child is None and self.setup.host_tensors is None:
            self.child = child
        else:
            child.dismiss()

    def go_on_after_printing(self) -> None:
        """Have each new child print the original first, as the present one has."""
        self.setup = replace(self.setup, original=self.setup.original.printed_in_each_child())

    def finish(self) -> None:
        """Let the child exit, unless it is a borrowed one."""
        if self.child is not self.borrowed:
            self._dismiss()

    def _dismiss(self) -> None:
        if self.child:
            self.child.dismiss()
        self.child = None

    def _start(self) -> Child:
        if self.borrow and not self.borrowed:  # only once, since a later one is set up otherwise
            self.borrowed = self.borrow()
            return self.borrowed
        return self.cleanup.enter_context(self.setup.start())

    def _do(self, task: Task) -> _Outcome:
        if not can_fork():
            return Source.NO_FORK
        while True:
            try:
                self.child = self.child or self._start()
                if not self.is_going_on:
                    self.child.send(task)
                self.is_going_on = False
                outcome = _answer_of(self.child)
            except ForkError as error:
                if self.setup.original.options.crash_guard == "always":
                    raise WorkerError(f"the crash guard got no process: {error}") from error
                outcome = Source.FORK_REFUSED
            is_retried = self._change_setup_for(outcome)
            if self.child and isinstance(outcome, Source | _Died):
                self.child.close()
                self.child = None
            elif is_retried or (isinstance(outcome, SerializerResult) and outcome.is_harmful):
                self._dismiss()  # its original has changed
            if not is_retried:
                return outcome
            log.debug("trying %s again, in a child that is set up otherwise", task)

    def _change_setup_for(self, outcome: _Outcome) -> bool:
        """Say whether a child that is set up otherwise could do better, and if so, arrange it."""
        setup, original = self.setup, self.setup.original
        untried = original.record.unread_natives - original.recorder.is_readable.keys()
        match outcome:
            case Source.NEEDS_DEVICE if setup.host_tensors is None:
                self.setup = replace(setup, host_tensors=[])
            case Source.NEEDS_THREADS:
                self._find_briefly_held_locks()
            case _Died(exit=ChildExit(kind="timeout")) if not can_see_lock_waits():
                self._find_briefly_held_locks()
            case _Died(step) if step == READING_ORIGINAL and untried:
                original.recorder.is_readable |= dict.fromkeys(untried, False)
                return True
            # Sharing a part may be right, if a class held it before the first dump.
            case SerializerResult(entangled=True, findings=[_, *_]) if (
                not original.knows_common_parts
            ):
                self.setup = replace(setup, original=original.knowing_common_parts())
        return self.setup is not setup

    def _find_briefly_held_locks(self) -> None:
        if self.setup.locks is None and threads.others_are_running():
            self.setup = replace(self.setup, locks=threads.briefly_held_locks())


def _answer_of(child: Child) -> _Outcome:
    waited_in: set[str] = set()
    message: Any = None
    for message in child.messages():
        if message is Wait.ENDLESS and threads.others_are_running():
            return Source.NEEDS_THREADS
        if message is Wait.LIMITED and threads.others_are_running():
            waited_in.add(child.step if child.step in (DUMP, LOAD) else "use")
        if isinstance(message, SerializerResult) and _raised_after_waiting(message, waited_in):
            return Source.NEEDS_THREADS
        if isinstance(message, SerializerResult | Printed | Source):
            return message
    if child.step == STARTING:
        raise ForkError("the forked child did not start")
    if message.is_due_to_the_fork or _libraries.is_fork_error(message.output):
        return Source.NEEDS_DEVICE
    return _Died(child.step, message)


def _raised_after_waiting(result: SerializerResult, steps: set[str]) -> bool:
    raised_in = {DUMP if finding.kind == "refusal" else finding.kind for finding in result.findings}
    raised_in.update("use" for each in result.probed if each.raised)
    return not (result.is_harmful or raised_in.isdisjoint(steps))
