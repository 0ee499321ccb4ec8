"""Start runs, each with one process for each rank, and see them to their end."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Final, NamedTuple

from .._system import files, sockets
from .._system.child import Child, receive
from .._system.exits import ChildExit
from .._system.raised import Raised
from .._system.real import time
from .._worker import client
from .._worker.import_environment import ImportEnvironment
from .._worker.warm_imports import Imports
from . import ranks
from .job import Failed, Finished, RunJob

_BLAME_SECONDS: Final = 3  # for the rank that made the others fail to say so


class Failure(NamedTuple):
    kind: str  # load, crash or timeout
    message: str
    output: str
    error: Raised | None = None


@dataclass
class Run:
    name: str  # of its checkpoint, as reports give it
    job: RunJob
    ranks: int | None  # None for a single process without torchrun's environment
    finished: dict[int, Finished] = field(default_factory=dict)  # by rank
    failure: Failure | None = None

    @property
    def size(self) -> int:
        return self.ranks or 1

    def steps_file(self, rank: int) -> str:
        return f"{self.job.steps_file}{rank}"


class Launcher(NamedTuple):
    chain: list[Imports]
    environment: ImportEnvironment
    timeout: float
    on_start: Callable[[Run], None]

    def complete(self, runs: Iterable[Run], at_once: int = 1) -> None:
        """Do the runs. After one that hangs, no other is started."""
        waiting, active = deque(runs), list[_Active]()
        try:
            while waiting or active:
                while waiting and len(active) < at_once:
                    self.on_start(waiting[0])
                    active.append(_Active(waiting.popleft()))
                    active[-1].start(self)
                child, message = receive([c for each in active for c in each.listened_to()])
                current = next(each for each in active if child in each.children)
                if current.take(child, message):
                    active.remove(current)
                    current.close()
                    if current.run.failure and current.run.failure.kind == "timeout":
                        waiting.clear()
        finally:
            with ExitStack() as stack:
                for each in active:
                    stack.callback(each.close)


class _Active:
    def __init__(self, run: Run) -> None:
        self.run, self.children = run, list[Child]()
        self.failed: dict[int, Failure] = {}

    def start(self, launcher: Launcher) -> None:
        run, (chain, environment, timeout, _) = self.run, launcher
        if run.ranks is None:
            job = replace(run.job, steps_file=run.steps_file(0))
            self.children.append(client.start_job(job.run, chain, environment, timeout))
            return
        # The system chooses the port and rank 0 takes the socket over, so no other run can get it.
        with sockets.listening() as (descriptor, port):
            for rank in range(run.ranks):
                job = replace(run.job, steps_file=run.steps_file(rank))
                variables = ranks.variables(rank, run.ranks, port, environment.environment)
                descriptors = [] if rank else [descriptor]
                self.children.append(
                    client.start_job(job.run, chain, environment, timeout, descriptors, variables)
                )

    def listened_to(self) -> list[Child]:
        ended = self.run.finished.keys() | self.failed.keys()
        return [child for rank, child in enumerate(self.children) if rank not in ended]

    def take(self, child: Child, message: object) -> bool:
        """Take a rank's message, and say whether the run is over."""
        rank = self.children.index(child)
        if isinstance(message, Finished):
            self.run.finished[rank] = message
        elif isinstance(message, ChildExit) and message.kind == "timeout":
            self.run.failure = next(iter(self.failed.values()), None) or self._timeout(
                child, message
            )
            return True
        elif isinstance(message, Failed | ChildExit):
            self.failed[rank] = failure = self._failure(child, message)
            if not (self.run.size > 1 and failure.error and ranks.only_follows(failure.message)):
                self.run.failure = failure
                return True
            for other in self.listened_to():
                other.deadline = min(other.deadline, time.monotonic() + _BLAME_SECONDS)
        if self.listened_to():
            return False
        self.run.failure = next(iter(self.failed.values()), None)
        return True

    def _who(self, child: Child) -> str:
        return "" if self.run.ranks is None else f"rank {self.children.index(child)}: "

    def _failure(self, child: Child, message: Failed | ChildExit) -> Failure:
        if isinstance(message, ChildExit):
            return Failure(
                "crash", self._who(child) + message.describe(child.step), message.printed
            )
        text = f"{self._who(child)}train raised {message.error.description}"
        return Failure("load", text, files.read_tail(child.output), message.error)

    def _timeout(self, late: Child, ended: ChildExit) -> Failure:
        places = []
        for child in self.children:
            if child in self.listened_to():
                where = (ended if child is late else child.stop()).where()
                places.append(f"{self._who(child)}{where or f'in {child.step}'}")
            else:
                places.append(f"{self._who(child)}had finished")
        return Failure("timeout", f"{ended.cause}; {'; '.join(places)}", ended.printed)

    def close(self) -> None:
        with ExitStack() as stack:
            for child in self.children:
                stack.enter_context(child)
