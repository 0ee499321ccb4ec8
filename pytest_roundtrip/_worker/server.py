"""A warm interpreter. It only imports modules, and does each job in a fork of itself."""

import faulthandler
import os
import pickle
import signal
import socket
import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing import reduction, resource_tracker
from multiprocessing.connection import Connection, Listener, wait
from typing import Any, Final, NamedTuple, NoReturn

from .. import _libraries
from .._guard.child import Child
from .._guard.messages import Done, Send, post
from .._guard.raised import Raised
from .surroundings import Surroundings
from .warm_imports import Imports

_MOST_BRANCHES: Final = 6
# Every job needs these. They are named here, and not imported, since they use this package.
_CHECKER: Final = ("dill", "cloudpickle", "pytest_roundtrip._run.new_process")


class Branch(NamedTuple):
    """Asks for the address of a fork of this process that has also made these imports."""

    imports: Imports
    surroundings: Surroundings


class Request(NamedTuple):
    """Asks for `job(descriptors, send)` to run in a process of its own."""

    job: Callable[[list[int], Send], None]
    surroundings: Surroundings
    timeout: float
    descriptors: int  # how many follow the request


def serve(folder: str, forks: bool) -> None:
    faulthandler.enable(all_threads=False)
    key = bytes.fromhex(sys.stdin.readline())
    listener = Listener(os.path.join(folder, "0") if os.name == "posix" else None, authkey=key)
    for name in _CHECKER:
        with suppress(ImportError):
            import_module(name)
    # A tracker of its own would unlink the shared memory that a copy attaches to.
    resource_tracker.register = resource_tracker.unregister = lambda *_: None
    print(listener.address, flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    if forks:
        _Server(listener, folder, key).run()
    with listener.accept() as connection:
        request, descriptors = _read(connection)
        request.surroundings.enter()
        try:
            request.job(descriptors, partial(post, connection))
        except BaseException as error:
            post(connection, Raised.of(error))
        post(connection, Done())


def _read(connection: Connection) -> tuple[Any, list[int]]:
    request = pickle.loads(connection.recv_bytes())
    descriptors: list[int] = []
    while len(descriptors) < getattr(request, "descriptors", 0):
        with socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as sock:
            descriptors += reduction.recvfds(sock, request.descriptors)
    return request, descriptors


class _Server:
    def __init__(self, listener: Listener, folder: str, key: bytes) -> None:
        self.listener, self.folder, self.key = listener, folder, key
        # The least recently used comes first. Each has an address, a pid and a pipe that ends it.
        self.branches: dict[Imports, tuple[str, int, int]] = {}

    def run(self) -> NoReturn:
        sock = self.listener._listener._socket  # type: ignore[attr-defined]
        # Standard input closes when whoever started this process is gone, or is done with it.
        while 0 not in wait([sock, 0]):
            with suppress(EOFError, OSError), self.listener.accept() as connection:
                request, descriptors = _read(connection)
                request.surroundings.enter()
                if type(request) is Branch:
                    post(connection, self._branch(request.imports, connection))
                else:
                    self._do(request, descriptors, connection)
        for imports in list(self.branches):
            self._end(imports)
        os._exit(0)

    def _do(self, request: Request, descriptors: list[int], connection: Connection) -> None:
        send = partial(post, connection)
        with Child(partial(request.job, descriptors), of_test=False) as child:
            for descriptor in descriptors:
                os.close(descriptor)
            if ended := child.listen(request.timeout, send, watching=connection):
                send(ended)
            send(Done())

    def _branch(self, imports: Imports, connection: Connection) -> str:
        if imports in self.branches and os.waitpid(self.branches[imports][1], os.WNOHANG)[0]:
            os.close(self.branches.pop(imports)[2])
        if imports not in self.branches:
            if len(self.branches) >= _MOST_BRANCHES:
                self._end(next(iter(self.branches)))
            self.branches[imports] = self._fork(imports, connection)
        self.branches[imports] = branch = self.branches.pop(imports)
        return branch[0]

    def _fork(self, imports: Imports, connection: Connection) -> tuple[str, int, int]:
        address = os.path.join(self.folder, uuid.uuid4().hex[:8])
        listener, (reader, writer) = Listener(address, authkey=self.key), os.pipe()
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
            _import(imports.modules)
            _Server(listener, self.folder, self.key).run()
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
    if threading.active_count() > 1:
        raise RuntimeError("an import started a thread")
    if devices := _libraries.devices():
        if not (pid := os.fork()):
            os._exit(bool(devices.lost_to_fork()))
        if os.waitpid(pid, 0)[1]:
            raise RuntimeError("an import started a device")
