"""A warm interpreter. It only imports modules, and does each job in a fork of itself."""

import codecs
import faulthandler
import gc
import inspect
import os
import pickle
import signal
import socket
import sys
import threading
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from multiprocessing import reduction, resource_tracker
from multiprocessing.connection import Connection, Listener, Pipe, wait
from typing import Any, Final, NamedTuple, NoReturn

from .. import _libraries
from .._guard.child import Child
from .._guard.messages import Done, Send, post
from .._guard.raised import Raised
from .._serializers import registry
from .._snapshot.classes import imported
from .._snapshot.layouts import Layouts
from .._snapshot.recorder import Recorder
from .import_environment import ImportEnvironment
from .warm_imports import Imports, Stamps, editable_files, stamps

_MOST_BRANCHES: Final = 6
_MOST_SPARES: Final = 9  # one more than a check with the default serializers takes
_PAUSE_SECONDS: Final = 0.05
_UNUSED_SECONDS: Final = 10
_MOST_AT_ONCE: Final = 200  # descriptors in one message
# Every job needs it. It is named here, and not imported, since it uses this package.
_JOBS: Final = "pytest_roundtrip._run.new_process"


class Branch(NamedTuple):
    """Asks for the address of a fork of this process that has also made these imports."""

    imports: Imports
    surroundings: ImportEnvironment


class Request(NamedTuple):
    """Asks for `job(descriptors, send)` to run in a process of its own."""

    job: bytes  # pickled, so that only its own process loads it
    surroundings: ImportEnvironment
    timeout: float
    descriptors: int  # how many follow the request


def serve(folder: str, forks: bool) -> None:
    faulthandler.enable(all_threads=False)
    key = bytes.fromhex(sys.stdin.readline())
    # Only the user can enter the folder. A Windows pipe has no folder, and needs the key.
    is_posix = os.name == "posix"
    listener = Listener(os.path.join(folder, "0")) if is_posix else Listener(authkey=key)
    import_module(_JOBS)
    registry.warm_up()
    codecs.lookup("latin1")  # protocols 0 to 2 store bytes in it, and each job would import it
    # A tracker of its own would unlink the shared memory that a copy attaches to.
    resource_tracker.register = resource_tracker.unregister = lambda *_: None
    print(listener.address, flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    if forks:
        _Server(listener, folder, {}).run()
    with listener.accept() as connection:
        post(connection, Done())
        try:
            _do_job(connection, partial(post, connection))
        except BaseException as error:
            post(connection, Raised.of(error))
        post(connection, Done())


def send_request(connection: Connection, request: Request, descriptors: Sequence[int]) -> None:
    post(connection, request)
    for at in range(0, len(descriptors), _MOST_AT_ONCE):
        with socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as sock:
            reduction.sendfds(sock, list(descriptors[at : at + _MOST_AT_ONCE]))


def _read(connection: Connection) -> tuple[Any, list[int]]:
    request = pickle.loads(connection.recv_bytes())
    descriptors: list[int] = []
    while len(descriptors) < getattr(request, "descriptors", 0):
        with socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as sock:
            descriptors += reduction.recvfds(sock, _MOST_AT_ONCE)
    return request, descriptors


def _do_job(connection: Connection, send: Send) -> None:
    request, descriptors = _read(connection)
    request.surroundings.enter()
    pickle.loads(request.job)(descriptors, send)


class _Server:
    def __init__(self, listener: Listener, folder: str, files: Stamps) -> None:
        self.listener, self.folder, self.files = listener, folder, files
        # The least recently used comes first. Each has an address, a pid and a pipe that ends it.
        self.branches: dict[Imports, tuple[str, int, int]] = {}
        # Forked ahead, so that no job waits for a fork.
        self.spares: list[tuple[Child, Connection]] = []
        self.exiting = ExitStack()
        # Each job empties this cache, and freeing what it holds would copy a thousand pages.
        self.finders = list(sys.path_importer_cache.values())
        sys.path_importer_cache.clear()

    def run(self) -> NoReturn:
        gc.freeze()
        sock = self.listener._listener._socket  # type: ignore[attr-defined]
        # Standard input closes when whoever started this process is gone, or is done with it.
        while 0 not in (ready := wait([sock, 0], self._patience())):
            if not ready:
                self._while_idle()
                continue
            if stamps(self.files) != self.files:  # a new branch will import them again
                break
            with suppress(EOFError, OSError), self.listener.accept() as connection:
                post(connection, Done())
                request, descriptors = _read(connection)
                if type(request) is Branch:
                    post(connection, self._branch(request, connection))
                else:
                    self._do(request, descriptors, connection)
        for imports in list(self.branches):
            self._end(imports)
        os._exit(0)

    def _patience(self) -> float | None:
        if not self.spares:
            return None
        return _PAUSE_SECONDS if len(self.spares) < _MOST_SPARES else _UNUSED_SECONDS

    def _while_idle(self) -> None:
        """Get ready for a whole check, or stop holding processes that nobody wants."""
        self.exiting.close()
        if len(self.spares) < _MOST_SPARES:
            self.spares.append(self._fork_spare())
            return
        while self.spares:
            child, requests = self.spares.pop()
            with child:
                requests.close()

    def _fork_spare(self, client: Connection | None = None) -> tuple[Child, Connection]:
        near, far = Pipe()

        def work(send: Send) -> None:
            near.close()
            if client:
                client.close()
            else:  # a fork starts with its libraries' code unmapped, and there is time to map it
                Recorder(1000).record([runtime.sample() for _, runtime in _libraries.runtimes()])
            _do_job(far, send)

        with far:
            return Child(work, of_test=False), near

    def _do(self, request: Request, descriptors: list[int], connection: Connection) -> None:
        send = partial(post, connection)
        child, requests = self.spares.pop(0) if self.spares else self._fork_spare(connection)
        with ExitStack() as stack:
            stack.enter_context(child)
            with requests:
                send_request(requests, request, descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
            if not self.spares:
                self.spares.append(self._fork_spare(connection))
                self.exiting.close()
            if ended := child.listen(request.timeout, send, watching=connection):
                send(ended)
            send(Done())
            self.exiting.enter_context(stack.pop_all())  # no job waits for an exit either

    def _branch(self, request: Branch, connection: Connection) -> str:
        imports = request.imports
        if imports.modules and not imports.fingerprint and sys.modules.keys() >= {*imports.modules}:
            return str(self.listener.address)
        if imports in self.branches and os.waitpid(self.branches[imports][1], os.WNOHANG)[0]:
            os.close(self.branches.pop(imports)[2])
        if imports not in self.branches:
            if len(self.branches) >= _MOST_BRANCHES:
                self._end(next(iter(self.branches)))
            request.surroundings.enter()
            self.branches[imports] = self._fork(imports, connection)
        self.branches[imports] = branch = self.branches.pop(imports)
        return branch[0]

    def _fork(self, imports: Imports, connection: Connection) -> tuple[str, int, int]:
        address = os.path.join(self.folder, uuid.uuid4().hex[:8])
        listener, (reader, writer) = Listener(address), os.pipe()
        if pid := os.fork():
            listener._listener._unlink.cancel()  # type: ignore[attr-defined]
            listener._listener._socket.close()  # type: ignore[attr-defined]
            os.close(reader)
            return address, pid, writer
        try:
            os.dup2(reader, 0)
            for descriptor in (reader, writer, *(branch[2] for branch in self.branches.values())):
                os.close(descriptor)
            connection.close()
            self.listener._listener._socket.close()  # type: ignore[attr-defined]
            before = set(sys.modules)
            _import(imports.modules)
            files = stamps(editable_files(sys.modules.keys() - before))
            _Server(listener, self.folder, self.files | files).run()
        finally:
            os._exit(1)

    def _end(self, imports: Imports) -> None:
        _, pid, pipe = self.branches.pop(imports)
        os.close(pipe)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _import(modules: tuple[str, ...]) -> None:
    """Raises if a fork would not get all that the imports did. The job then makes them itself."""
    switch = "PYTORCH_NVML_BASED_CUDA_CHECK"  # or asking whether there is a GPU starts the driver
    os.environ[switch] = "1"
    for name in modules:
        import_module(name)
    for library in _libraries.SLOW_IMPORTS:
        _libraries.adapter_modules(library)
    list(_libraries.runtimes())
    # Or each job would study these classes again.
    common = (imported(*name.rsplit(".", 1)) for name in _libraries.INERT)
    for cls in filter(inspect.isclass, common):
        Layouts().of(cls)
    if threading.active_count() > 1:
        raise RuntimeError("an import started a thread")
    if devices := _libraries.devices():
        if not (pid := os.fork()):
            os._exit(bool(devices.lost_to_fork()))
        if os.waitpid(pid, 0)[1]:
            raise RuntimeError("an import started a device")
