"""Start a job in a process with none of this one's state, and that has done no other job."""

import atexit
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import takewhile
from typing import Any, Final

from .._errors import WorkerError
from .._system import files, processes
from .._system.channel import Channel, readable
from .._system.child import Child
from .._system.real import os, pickle
from . import nesting
from .import_environment import ImportEnvironment
from .jobs import Abort, Branch, End, Fork, Job, Status, Work
from .warm_imports import Imports

IMPORT_SECONDS: Final = 300  # importing libraries is not the serializer's time
_ANSWER_SECONDS: Final = 30
_PROGRAM: Final = (
    "import sys; _, *sys.path[:] = sys.argv; del sys.argv[1:];"
    "from pytest_roundtrip._worker import server; server.{}()"
)
_running: Final[set["Interpreter"]] = set()


class Interpreter:
    """A warm interpreter. Forks that are made after `start` can use it too."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        """Without `variables`, it gets this process's, with another hash seed."""
        self.variables = variables
        self.root: Child | None = None
        self.owner = 0  # the process that started it
        self.refused: dict[Imports, str] = {}  # each with the module that a fork can't have

    def start(self) -> None:
        """Start it, unless it runs."""
        is_own = self.owner == os.getpid()
        if self.root is None or (is_own and self.root.process.status() is not None):
            self.shut_down()
            self.root, self.owner = self._start("serve_forks", IMPORT_SECONDS), os.getpid()
            _running.add(self)

    def shut_down(self) -> None:
        root, self.root = self.root, None
        _running.discard(self)
        if root and self.owner == os.getpid():  # a forked process must leave its parent's alone
            root.close()

    def start_job(
        self,
        work: Work,
        chain: Sequence[Imports],
        environment: ImportEnvironment,
        timeout: float,
        descriptors: Sequence[int] = (),
    ) -> Child:
        """Start `work` in a fork of the warm process that has made the imports of `chain`."""
        if not processes.can_fork():
            return self.start_job_without_fork(work, environment, timeout, descriptors)
        self.start()
        try:
            child = self._take_child(chain, environment, timeout)
        except (EOFError, OSError):  # it was killed, and hadn't ended yet
            self.shut_down()
            self.start()
            try:
                child = self._take_child(chain, environment, timeout)
            except (EOFError, OSError):
                printed = files.read_tail(self.root.output)[-500:] if self.root else ""
                raise WorkerError(f"the new interpreter did not start: {printed}") from None
        return _with_job(child, work, environment, descriptors)

    def start_job_without_fork(
        self, work: Work, where: ImportEnvironment, timeout: float, descriptors: Sequence[int] = ()
    ) -> Child:
        """Start `work` in a new interpreter, which makes all its imports itself."""
        return _with_job(self._start("serve_one_job", timeout), work, where, descriptors)

    @contextmanager
    def warming_up(self, chain: Sequence[Imports], where: ImportEnvironment) -> Iterator[None]:
        """Have the chain's imports made meanwhile, and wait for them at the end."""
        self.start()
        chain = list(takewhile(lambda imports: imports not in self.refused, chain))
        with closing(self._connect([], where)) as connection:
            with suppress(OSError):
                for imports in chain:
                    connection.send(Branch(imports, where))
            yield
            with suppress(EOFError, OSError):
                for imports in chain:
                    self._await_branch(connection, imports)

    def _await_branch(self, connection: Channel, imports: Imports) -> None:
        if module := _answer(connection, IMPORT_SECONDS):
            self.refused[imports] = module
            raise EOFError

    def _start(self, function: str, timeout: float) -> Child:
        nesting.refuse_during_an_import()
        seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        variables = self.variables or {**os.environ, "PYTHONHASHSEED": seed}
        return start_python(["-c", _PROGRAM.format(function), *sys.path], variables, timeout)

    def _connect(self, chain: Sequence[Imports], environment: ImportEnvironment) -> Channel:
        """Connect to the last warm process of the chain whose imports work ahead of a fork."""
        assert self.root is not None
        connection, far = Channel.pair()
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            try:
                self.root.channel.send_descriptors([far.reader])
            finally:
                far.close()
            _answer(connection, IMPORT_SECONDS)
            for position, imports in enumerate(chain):
                if imports in self.refused:
                    break
                try:
                    connection.send(Branch(imports, environment))
                    self._await_branch(connection, imports)
                except (EOFError, OSError):  # the job makes these imports itself
                    return self._connect(chain[:position], environment)
            on_failure.pop_all()
        return connection

    def _take_child(
        self, chain: Sequence[Imports], environment: ImportEnvironment, timeout: float
    ) -> Child:
        connection = self._connect(chain, environment)
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            connection.send(Fork())
            process = _RemoteProcess(_answer(connection, IMPORT_SECONDS), connection)
            channel, output = connection.receive_descriptors(2)
            on_failure.pop_all()
        return Child(process, Channel(channel), output, timeout)


FOR_LOADS: Final = Interpreter()


@atexit.register
def shut_down() -> None:
    for each in list(_running):
        each.shut_down()


def start_python(
    arguments: Sequence[object], variables: Mapping[str, str], timeout: float
) -> Child:
    (near, far), output = Channel.pair(), files.open_scratch()
    try:
        process = processes.start_python(list(map(str, arguments)), variables, far, output)
    except OSError as error:
        near.close()
        os.close(output)
        raise WorkerError(f"the new interpreter did not start: {error}") from error
    finally:
        far.close()
    return Child(process, near, output, timeout)


def _with_job(
    child: Child, work: Work, environment: ImportEnvironment, descriptors: Sequence[int]
) -> Child:
    with ExitStack() as on_failure:
        on_failure.enter_context(child)
        packed = pickle.dumps(work, pickle.HIGHEST_PROTOCOL)
        child.send(Job(packed, environment, len(descriptors)), descriptors)
        on_failure.pop_all()
    return child


def _answer(connection: Channel, seconds: float) -> Any:
    if not readable([connection], seconds):
        raise TimeoutError
    return connection.receive()


class _RemoteProcess:
    """A child of a warm process, which signals and reaps it on request."""

    def __init__(self, pid: int, connection: Channel) -> None:
        self.pid, self._connection = pid, connection

    def _ask(self, request: object) -> int | None:
        try:
            self._connection.send(request)
            answer: int | None = _answer(self._connection, _ANSWER_SECONDS)
        except (EOFError, OSError):  # the warm process is gone, and took the child along
            return 1
        return answer

    def status(self) -> int | None:
        return self._ask(Status())

    def abort(self) -> None:
        self._ask(Abort())

    def end(self, grace_seconds: float = 0) -> None:
        try:
            if grace_seconds:
                with suppress(OSError):
                    self._connection.send(End(grace_seconds))
            else:
                self._ask(End(0))
        finally:
            self._connection.close()
