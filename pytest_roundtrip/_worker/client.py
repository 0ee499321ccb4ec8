"""Start the warm interpreter, hand it jobs, and make sure that it ends."""

import atexit
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from multiprocessing.connection import Client
from typing import Final

from .._errors import WorkerError
from .._guard.child import can_fork, read_tail
from .._guard.ending import DONE, Death, Message, Send, listen, post
from .job import Job
from .server import DIED

_START_SECONDS: Final = 600  # importing libraries is not the serializer's time
_GRACE_SECONDS: Final = 3
_PROGRAM: Final = (
    "import sys; sys.path[:] = sys.argv[2:]; forks = sys.argv[1] == 'True'; del sys.argv[1:];"
    "from pytest_roundtrip._worker.server import serve; serve(forks)"
)


class _Worker:
    def __init__(self) -> None:
        self.owner, self.forks, self.is_clean = os.getpid(), can_fork(), True
        seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        with ExitStack() as stack:
            self.output = stack.enter_context(tempfile.TemporaryFile())
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(self.forks), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.output,
                env={**os.environ, "PYTHONHASHSEED": seed},
                start_new_session=True,  # Ctrl-C is for the test's process to handle
            )
            stack.callback(self._end_process)
            key = os.urandom(32)
            assert self.process.stdin and self.process.stdout  # noqa: PT018
            with self.process.stdin, self.process.stdout:
                self.process.stdin.write(key.hex().encode() + b"\n")
                self.process.stdin.flush()
                address = self.process.stdout.readline().decode().strip()
            if not address:
                raise WorkerError(
                    f"the new interpreter did not start: {read_tail(self.output)[-500:]}"
                )
            self.connection = stack.enter_context(Client(address, authkey=key))
            self.close = stack.pop_all().close

    def _end_process(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_GRACE_SECONDS)
        self.process.kill()
        self.process.wait()

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def run(self, job: Job, receive: Send) -> Death | None:
        deaths: list[Death] = []

        def sort(message: Message) -> None:
            if message[0] == DIED:
                deaths.append(message[1])
            else:
                receive(message)

        self.is_clean = self.forks
        with suppress(OSError):  # listening shows why
            post(self.connection, job)
        # A worker that forks keeps the time itself, and only its own hang is left to catch.
        timeout = job.timeout + (_GRACE_SECONDS if self.forks else 0)
        for seconds in (_START_SECONDS, timeout):
            ending = listen(self.connection, seconds, self.is_alive, sort)
            if ending != DONE:
                if ending != "timeout":
                    with suppress(subprocess.TimeoutExpired):
                        self.process.wait(_GRACE_SECONDS)
                death = Death.of(self.process.poll(), job.timeout, read_tail(self.output))
                shut_down()
                return death
        return deaths[0] if deaths else None


_running: Final[list[_Worker]] = []


def run(job: Job, receive: Send) -> Death | None:
    """Do the job in an interpreter with none of this one's state, nor any earlier job's."""
    for worker in _running[:]:
        usable = worker.owner == os.getpid() and worker.is_alive() and worker.forks == can_fork()
        if not (usable and (worker.is_clean or job.mode == "rehearse")):
            shut_down()
    if not _running:
        _running.append(_Worker())
    try:
        return _running[0].run(job, receive)
    except BaseException:
        shut_down()
        raise


@atexit.register
def shut_down() -> None:
    while _running:
        worker = _running.pop()
        if worker.owner == os.getpid():  # a forked process must leave its parent's alone
            worker.close()
