"""Agree with the other ranks, through the process group's store."""

from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import Any, Final, TypeVar

from ... import _libraries
from ..._errors import WorkerError
from ..._guard.steps import DUMP, LOAD, OWN_WORK_SECONDS, SEARCH, USE
from ..._system.real import os, pickle, time
from ..._text import describe_error
from ..._use import conditions
from ..result import SerializerResult
from ..unguarded import Abandoned, ThreadGuard, TimedOut, run_in_thread

T = TypeVar("T")

_POLL_SECONDS: Final = 0.002
_GRACE_SECONDS: Final = 5  # for a step to end by itself, once another rank has failed
_FAILED: Final = b"failed"

_checks: Final = Counter[str]()  # by test, so that a rank that left a test early is soon in step


class AnotherRankFailed(Abandoned):
    """Ends this rank's work, whose next collective nobody would join."""


class Peers:
    def __init__(self, timeout: float) -> None:
        test = os.environ.get("PYTEST_CURRENT_TEST", "")
        _checks[test] += 1
        self.store = _libraries.process_group().Store(f"roundtrip/{test}/{_checks[test]}")
        self.rank: int = self.store.rank
        self.ranks = range(self.store.size)
        self.timeout, self.numbers = timeout, count()

    def gather(self, value: T) -> list[T]:
        """Return each rank's value. Raises WorkerError if one has left the check, or never came."""
        number = next(self.numbers)
        self.store.put(f"{number}/{self.rank}", pickle.dumps(value))
        # The slowest may have to run out of time first.
        deadline = time.monotonic() + self.timeout + OWN_WORK_SECONDS
        found = []
        for rank in self.ranks:
            while (data := self.store.get(f"{number}/{rank}")) is None:
                if error := self.store.get(f"error/{rank}"):
                    raise WorkerError(f"rank {rank} left the check with {error.decode()}")
                if time.monotonic() > deadline:
                    raise WorkerError(
                        f"rank {rank} did not reach this step of the check in time; every rank "
                        "must make the call for an object that needs the process group"
                    )
                time.sleep(_POLL_SECONDS)
            found.append(pickle.loads(data))
        return found

    def leave(self, error: BaseException) -> None:
        self.store.put(
            f"error/{self.rank}", describe_error(error).encode(errors="backslashreplace")
        )

    def in_step(
        self, work: Callable[["RankGuard"], T], has_failed: Callable[[T], bool]
    ) -> T | None:
        """Do the same work on all ranks. Returns None if another rank's failure cut it short.

        Raises TimedOut if a step hangs.
        """
        self.gather(None)
        guard, modes = RankGuard(self, next(self.numbers)), conditions.current()

        def run(_: ThreadGuard) -> T:
            conditions.restore(modes)  # a thread has its own device and grad mode
            return work(guard)

        outcome = _FAILED
        try:
            result = run_in_thread(run, guard)
            outcome = _FAILED if has_failed(result) else b"passed"
        except AnotherRankFailed:
            return None
        except TimedOut:
            if guard.others_failed():
                return None
            raise
        finally:
            self.store.put(f"{guard.number}/ended/{self.rank}", outcome)
        return result


class RankGuard(ThreadGuard):
    """Begins a step that may call a collective only when all ranks are about to."""

    keeps_live_objects = True

    def __init__(self, peers: Peers, number: int) -> None:
        super().__init__(peers.timeout)
        self.peers, self.number, self.begun = peers, number, Counter[str]()
        self.others = [rank for rank in peers.ranks if rank != peers.rank]

    def _ended(self, rank: int) -> bytes | None:
        outcome: bytes | None = self.peers.store.get(f"{self.number}/ended/{rank}")
        return outcome

    def others_failed(self) -> bool:
        return any(self._ended(rank) == _FAILED for rank in self.others)

    def is_late(self) -> bool:
        if self.others_failed():  # this rank may be in a collective that the other has left
            self.deadline = min(self.deadline, time.monotonic() + _GRACE_SECONDS)
        return super().is_late()

    def step(self, name: str, extra_seconds: float = 0) -> None:
        if name in (DUMP, LOAD, USE) and not self._all_begin(name):
            raise AnotherRankFailed
        super().step(name, extra_seconds)

    def search(self, results: Any, timeout: float) -> SerializerResult:
        first: SerializerResult = next(results)
        return (
            super().search(iter([first, *results]), timeout) if self._all_begin(SEARCH) else first
        )

    def _all_begin(self, name: str) -> bool:
        """Wait until each other rank has come to a step or has ended, and say if it is this one."""
        self.begun["steps"] += 1
        key, store = f"{self.number}/step/{self.begun['steps']}", self.peers.store
        super().step(f"waiting for the other ranks before the {name}", OWN_WORK_SECONDS)
        store.put(f"{key}/{self.peers.rank}", name.encode())
        for rank in self.others:
            while (theirs := store.get(f"{key}/{rank}") or self._ended(rank)) is None:
                time.sleep(_POLL_SECONDS)
            if (store.get(f"{key}/{rank}") or theirs) != name.encode():
                return False
        return True
