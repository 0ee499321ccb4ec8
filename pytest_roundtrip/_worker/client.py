"""Start the warm interpreter, hand it jobs, and make sure that it ends."""

import atexit
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing import connection as connections
from os import getpid  # bound now, since a child watches who calls `os.getpid`
from typing import Any, Final

from .._errors import WorkerError
from .._guard.child import can_fork, read_tail, require_own_child
from .._guard.messages import ChildExit, Send, is_ready, listen, post
from .._guard.raised import Raised
from .import_environment import ImportEnvironment
from .server import Branch, Request, send_request
from .warm_imports import Imports

IMPORT_SECONDS: Final = 300  # importing libraries is not the serializer's time
_GRACE_SECONDS: Final = 3
_PROGRAM: Final = (
    "import sys; _, folder, forks, *sys.path[:] = sys.argv; del sys.argv[1:];"
    "from pytest_roundtrip._worker.server import serve; serve(folder, forks == 'True')"
)


class _Worker:
    def __init__(self) -> None:
        self.owner, self.forks, self.key = getpid(), can_fork(), os.urandom(32)
        self.last_chain: Sequence[Imports] | None = None
        self.last_address = ""
        seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        with ExitStack() as stack:
            self.output = stack.enter_context(tempfile.TemporaryFile())
            stack.callback(shutil.rmtree, folder := tempfile.mkdtemp(prefix="rt"), True)
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, folder, str(self.forks), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.output,
                env={**os.environ, "PYTHONHASHSEED": seed},
                start_new_session=True,  # Ctrl-C is for the test's process to handle
            )
            require_own_child(self.process.pid)
            stack.callback(self._end_processes)
            assert self.process.stdin and self.process.stdout  # noqa: PT018
            with self.process.stdout:
                self.process.stdin.write(self.key.hex().encode() + b"\n")
                self.process.stdin.flush()
                self.address = self.process.stdout.readline().decode().strip()
            if not self.address:
                raise WorkerError(
                    f"the new interpreter did not start: {read_tail(self.output)[-500:]}"
                )
            self.close = stack.pop_all().close

    def _end_processes(self) -> None:
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()  # type: ignore[union-attr]

    def connect(self, address: str, seconds: float) -> connections.Connection:
        """A process that is still importing answers only when it is done."""
        with ExitStack() as stack:
            key = None if os.name == "posix" else self.key
            connection = stack.enter_context(connections.Client(address, authkey=key))
            if not is_ready(connection, seconds):
                raise TimeoutError
            connection.recv_bytes()
            stack.pop_all()
        return connection

    def warmest(self, chain: Sequence[Imports], where: ImportEnvironment) -> connections.Connection:
        """To the last process of the chain whose imports work ahead of a fork."""
        if chain == self.last_chain:  # as for most of a check's serializers
            with suppress(EOFError, OSError):
                return self.connect(self.last_address, IMPORT_SECONDS)
        address, connection = self.address, self.connect(self.address, IMPORT_SECONDS)
        for imports in chain if self.forks else ():
            with connection:
                post(connection, Branch(imports, where))
                branch = pickle.loads(connection.recv_bytes())
            try:
                address, connection = branch, self.connect(branch, IMPORT_SECONDS / 4)
            except (EOFError, OSError):
                return self.connect(address, IMPORT_SECONDS)
        self.last_chain, self.last_address = chain, address
        return connection


_running: Final[list[_Worker]] = []


def start() -> None:
    """Call it before a fork, so that the child can use the worker, and the parent keeps it."""
    for worker in _running[:]:
        is_usable = worker.owner == getpid() and worker.process.poll() is None
        if not (is_usable and worker.forks == can_fork()):
            shut_down()
    if not _running:
        _running.append(_Worker())


def _connect(chain: Sequence[Imports], where: ImportEnvironment) -> connections.Connection:
    if not _running or _running[0].owner == getpid():
        start()
    try:
        return _running[0].warmest(chain, where)
    except (EOFError, ConnectionError):  # it was killed, and hadn't ended yet
        shut_down()
        start()
        return _running[0].warmest(chain, where)


def run(
    job: Callable[[list[int], Send], None],
    chain: Sequence[Imports],
    where: ImportEnvironment,
    timeout: float,
    receive: Send,
    descriptors: Sequence[int] = (),
) -> ChildExit | None:
    """Do the job in a process with none of this one's state, and that has done no other job."""
    connection = _connect(chain, where)
    worker, exits = _running[0], list[ChildExit]()

    def sort(message: Any) -> None:
        if type(message) is Raised:
            message.raise_here()
        (exits.append if type(message) is ChildExit else receive)(message)

    try:
        with connection:
            request = Request(
                pickle.dumps(job, pickle.HIGHEST_PROTOCOL), where, timeout, len(descriptors)
            )
            send_request(connection, request, descriptors)
            # A worker that forks keeps the time itself, and only its own hang is left to catch.
            seconds = timeout + _GRACE_SECONDS * worker.forks
            ending = listen(connection, seconds, lambda: True, sort)
        if ending == "done":
            return exits[0] if exits else None
        status = None if ending == "timeout" else 1
        if ending == "died" and not worker.forks:
            status = worker.process.wait()
        return ChildExit.of(status, timeout, read_tail(worker.output))
    finally:
        if not worker.forks:
            shut_down()


@atexit.register
def shut_down() -> None:
    while _running:
        worker = _running.pop()
        if worker.owner == getpid():  # a forked process must leave its parent's alone
            worker.close()
