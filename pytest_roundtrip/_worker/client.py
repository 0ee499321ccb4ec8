"""Start a job in a process with none of this one's state, and that has done no other job."""

import atexit
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, Final

from .._errors import WorkerError
from .._system import files, processes
from .._system.channel import Channel, readable
from .._system.child import Child
from .._system.real import os, pickle
from .import_environment import ImportEnvironment
from .jobs import Abort, Branch, End, Fork, Job, Status, Work
from .warm_imports import Imports

IMPORT_SECONDS: Final = 300  # importing libraries is not the serializer's time
_ANSWER_SECONDS: Final = 30
_PROGRAM: Final = (
    "import sys; _, *sys.path[:] = sys.argv; del sys.argv[1:];"
    "from pytest_roundtrip._worker import server; server.{}()"
)

# The warm interpreter, by the pid of the process that started it.
_warm: Final[dict[int, Child]] = {}


def start_job(
    work: Work,
    chain: Sequence[Imports],
    environment: ImportEnvironment,
    timeout: float,
    descriptors: Sequence[int] = (),
    variables: dict[str, str] | None = None,
) -> Child:
    """Start `work` in a fork of the warm process that has made the imports of `chain`.

    `variables` take the place of the environment's, for the work alone.
    """
    own = environment._replace(environment=variables or environment.environment)
    if not processes.can_fork():
        return start_job_without_fork(work, own, timeout, descriptors)
    if not _warm or os.getpid() in _warm:
        start()
    try:
        child = _take_child(chain, environment, timeout)
    except (EOFError, OSError):  # it was killed, and hadn't ended yet
        shut_down()
        start()
        try:
            child = _take_child(chain, environment, timeout)
        except (EOFError, OSError):
            printed = files.read_tail(_warm[os.getpid()].output)[-500:]
            raise WorkerError(f"the new interpreter did not start: {printed}") from None
    return _with_job(child, work, own, descriptors)


def warm_up(chain: Sequence[Imports], environment: ImportEnvironment) -> bool:
    """Make the chain's imports now, and say whether all of them work ahead of a fork."""
    if processes.can_fork():
        start()
        with suppress(EOFError, OSError):
            connection, length = _connect(chain, environment)
            connection.close()
            return length == len(chain)
    return False


def start_job_without_fork(
    work: Work, environment: ImportEnvironment, timeout: float, descriptors: Sequence[int] = ()
) -> Child:
    """Start `work` in a new interpreter, which makes all its imports itself."""
    return _with_job(_start_interpreter("serve_one_job", timeout), work, environment, descriptors)


def _with_job(
    child: Child, work: Work, environment: ImportEnvironment, descriptors: Sequence[int]
) -> Child:
    with ExitStack() as on_failure:
        on_failure.enter_context(child)
        packed = pickle.dumps(work, pickle.HIGHEST_PROTOCOL)
        child.send(Job(packed, environment, len(descriptors)), descriptors)
        on_failure.pop_all()
    return child


def _start_interpreter(function: str, timeout: float) -> Child:
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    arguments = ["-c", _PROGRAM.format(function), *map(str, sys.path)]
    (near, far), output = Channel.pair(), files.open_scratch()
    try:
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        return Child(
            processes.start_python(arguments, environment, far, output), near, output, timeout
        )
    except OSError as error:
        near.close()
        os.close(output)
        raise WorkerError(f"the new interpreter did not start: {error}") from error
    finally:
        far.close()


def start() -> None:
    """Start the warm interpreter if need be. Forks that are made later can use it too."""
    if (own := _warm.get(os.getpid())) is None or own.process.status() is not None:
        shut_down()
        _warm[os.getpid()] = _start_interpreter("serve_forks", IMPORT_SECONDS)


@atexit.register
def shut_down() -> None:
    while _warm:
        owner, worker = _warm.popitem()
        if owner == os.getpid():  # a forked process must leave its parent's alone
            worker.close()


def _connect(chain: Sequence[Imports], environment: ImportEnvironment) -> tuple[Channel, int]:
    """Connect to the last warm process of the chain that works, and say how far along it is."""
    connection, far = Channel.pair()
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        try:
            next(iter(_warm.values())).channel.send_descriptors([far.reader])
        finally:
            far.close()
        _answer(connection, IMPORT_SECONDS)
        for position, imports in enumerate(chain):
            try:
                connection.send(Branch(imports, environment))
                _answer(connection, IMPORT_SECONDS / 4)
            except (EOFError, OSError):  # these imports fail ahead of a fork, so the job makes them
                return _connect(chain[:position], environment)
        on_failure.pop_all()
    return connection, len(chain)


def _take_child(chain: Sequence[Imports], environment: ImportEnvironment, timeout: float) -> Child:
    connection, _ = _connect(chain, environment)
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        connection.send(Fork())
        process = _RemoteProcess(_answer(connection, IMPORT_SECONDS), connection)
        channel, output = connection.receive_descriptors(2)
        on_failure.pop_all()
    return Child(process, Channel(channel), output, timeout)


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
