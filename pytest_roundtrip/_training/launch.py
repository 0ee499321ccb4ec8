"""Start one run, with a process for each rank, watch its folder, and see it to its end."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from typing import Final, NamedTuple

from .._system import files, sockets
from .._system.channel import readable
from .._system.child import Child
from .._system.exits import ChildExit
from .._system.folder_events import FolderEvents, Mask
from .._system.processes import Groups
from .._system.raised import Raised
from .._system.real import pickle, time
from . import ranks, stacks
from .job import AtStep, Crossed, Failed, Finished, HasFinished, RunJob, Stepped, WrongGuess
from .step_order import StepOrder
from .timeline import Timeline
from .warm import Kind, WarmProcesses

_BLAME_SECONDS: Final = 3  # for the rank that made the others fail to say so
_POLL_SECONDS: Final = 0.05


class Failure(NamedTuple):
    kind: str  # load, crash or timeout
    message: str
    output: str
    error: Raised | None = None
    is_exit: bool = False  # the program's own, with another status than 0


@dataclass
class Run:
    ranks: int | None  # None for a single process without torchrun's environment
    timeline: Timeline | None
    finished: dict[int, Finished] = field(default_factory=dict)  # by rank
    failure: Failure | None = None
    closes: int | None = None  # of files in its folder, where those were counted
    crossed: list[str] = field(default_factory=list)  # the targets of refused renames
    has_wrong_imports: bool = False
    steps_together: bool = True  # no rank went on while rank 0 had yet to reach that step

    @property
    def size(self) -> int:
        return self.ranks or 1


class Launch:
    def __init__(self, run: Run, subject: str) -> None:
        self.run, self.subject, self.children = run, subject, list[Child]()
        self.failed: dict[int, Failure] = {}
        self.records: dict[Child, str] = {}  # how the paths of its own files begin
        self.places: dict[int, str] = {}  # by pid, once the run hangs
        self.events: FolderEvents | None = None
        self.groups, self.step_order = Groups([]), StepOrder(self.children)

    def complete(
        self, job: RunJob, warm: WarmProcesses, is_first: bool, timeout: float, counted: str | None
    ) -> None:
        """Do the run. Without a timeline, the closes in the `counted` folder are counted."""
        with ExitStack() as stack:
            self._start(job, warm, is_first, timeout, stack)
            with suppress(OSError):  # the folder is then seen only at the steps
                self._watch(counted, stack)
            for child in self.children:
                child.send(None)
            while not self._take_next():
                pass
            self.run.steps_together = self.step_order.is_kept
            if self.run.timeline and not self.run.failure:
                self.run.timeline.look_at_end()
                self.run.closes = self.run.timeline.closes if self.events else None
            elif self.events:
                self._look()

    def _start(
        self, job: RunJob, warm: WarmProcesses, is_first: bool, timeout: float, stack: ExitStack
    ) -> None:
        # The system chooses the port and rank 0 takes the socket over, so no other run can get it.
        with ExitStack() as listening:
            socket, port = (
                listening.enter_context(sockets.listening()) if self.run.ranks else (0, 0)
            )
            for rank in range(self.run.size):
                kind = Kind(is_first, rank, self.run.ranks)
                variables = warm.variables(kind) | ({"MASTER_PORT": str(port)} if port else {})
                announces = bool(self.run.timeline)
                own = replace(job, files=f"{job.files}{rank}", announces_steps=announces)
                where = warm.environment._replace(environment=variables)
                descriptors = [socket] if port and not rank else []
                child = warm.start_job(kind, own.run, where, timeout, descriptors)
                self.children.append(stack.enter_context(child))
                self.records[child], child.on_hang = own.files, self._ask_for_places

    def _watch(self, counted: str | None, stack: ExitStack) -> None:
        if timeline := self.run.timeline:
            groups = Groups([child.process.pid for child in self.children])
            events = stack.enter_context(closing(FolderEvents(groups.leaders)))
            try:
                timeline.follow(events, groups)
            except OSError:
                events.close()
                raise
            self.events, self.groups = events, groups
        elif counted:
            events = stack.enter_context(closing(FolderEvents([])))
            events.watch(counted)
            self.events, self.run.closes = events, 0

    def _listened_to(self) -> list[Child]:
        ended = self.run.finished.keys() | self.failed.keys()
        return [child for rank, child in enumerate(self.children) if rank not in ended]

    def _take_next(self) -> bool:
        """Take the next event or messages, and say whether the run is over."""
        self.step_order.release()
        children = self._listened_to()
        sources = [child.channel for child in children] + ([self.events] if self.events else [])
        ready = readable(sources, _POLL_SECONDS)
        for child in children:
            if child.channel in ready:  # first, since it was sent before the run was stopped
                message = child.read()
                return self._take(child, message)
        if ready:
            self._look()
        else:  # a writer outside the groups may have stopped them just after they were continued
            self.groups.let_go_on()
        quiet = [child for child in children if not ready or time.monotonic() > child.deadline]
        return any(self._take(child, child.look()) for child in quiet)

    def _look(self) -> None:
        assert self.events is not None
        if (timeline := self.run.timeline) is None:
            closes = sum(bool(event.mask & Mask.CLOSED) for event in self.events.read())
            self.run.closes = (self.run.closes or 0) + closes
            return
        stopped = time.monotonic()
        self.groups.stop()
        timeline.look(self.events.read())
        self.groups.let_go_on()
        for child in self.children:
            child.deadline += time.monotonic() - stopped

    def _take(self, child: Child, message: object) -> bool:
        """Take a rank's message, and say whether the run is over."""
        rank, timeline = self.children.index(child), self.run.timeline
        if isinstance(message, ChildExit) and message.cause == "exit status 0":
            message = Finished(None)
        elif isinstance(message, HasFinished):
            message = pickle.loads(files.read(message.file))
        if isinstance(message, AtStep) and timeline:
            if not rank:
                self._look() if self.events and readable([self.events], 0) else None
                timeline.look_at_step()
            self.step_order.arrive(child)
        elif isinstance(message, Stepped) and timeline:
            if self.step_order.is_kept or not rank:  # another rank may save before rank 0 is done
                timeline.steps = max(timeline.steps, message.steps)
        elif isinstance(message, Crossed):
            self.run.crossed.append(message.target)
        elif isinstance(message, Raised):
            message.raise_here()
        elif isinstance(message, WrongGuess):
            self.run.has_wrong_imports = True
            return True
        elif isinstance(message, Finished):
            self.run.finished[rank] = message
        elif isinstance(message, ChildExit) and message.kind == "timeout":
            self.run.failure = next(iter(self.failed.values()), None) or self._hang(message)
            return True
        elif isinstance(message, Failed | ChildExit):
            self.failed[rank] = failure = self._failure(child, message)
            if not (self.run.size > 1 and failure.error and ranks.only_follows(failure.message)):
                self.run.failure = failure
                return True
            for other in self._listened_to():
                other.deadline = min(other.deadline, time.monotonic() + _BLAME_SECONDS)
        if self._listened_to():
            return False
        self.run.failure = next(iter(self.failed.values()), None)
        return True

    def _who(self, child: Child) -> str:
        return "" if self.run.ranks is None else f"rank {self.children.index(child)}: "

    def _failure(self, child: Child, message: Failed | ChildExit) -> Failure:
        who = self._who(child)
        if isinstance(message, ChildExit):
            return Failure("crash", who + message.describe(child.step), message.printed)
        ended = f"raised {message.error.description}"
        ended = f"exited with status {message.status}" if message.status else ended
        output = files.read_tail(child.output)
        text = f"{who}{self.subject} {ended}"
        return Failure("load", text, output, message.error, bool(message.status))

    def _ask_for_places(self) -> None:
        self.places = stacks.places({c.process.pid: self.records[c] for c in self._listened_to()})

    def _hang(self, ended: ChildExit) -> Failure:
        places = []
        for child in self.children:
            if child in self._listened_to():
                where = self.places.get(child.process.pid)
                places.append(f"{self._who(child)}{where or f'in {child.step}'}")
            else:
                places.append(f"{self._who(child)}had finished")
        return Failure("timeout", f"{ended.cause}; {'; '.join(places)}", ended.printed)
