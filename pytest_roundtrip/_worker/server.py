"""A warm interpreter. It only imports modules, and forks a child for each job."""

import codecs
import faulthandler
import gc
import inspect
import random
import sys
from contextlib import suppress
from typing import Final, NamedTuple, NoReturn

from .. import _libraries
from .._snapshot.classes import imported
from .._snapshot.layouts import Layouts
from .._snapshot.recorder import Recorder
from .._system import processes
from .._system.channel import Channel, readable
from .._system.child import Child, serve
from .._system.processes import Process
from .._system.real import time
from . import import_effects, nesting
from .jobs import Abort, Branch, End, Fork, Status, do_job
from .warm_imports import Imports, Stamps, editable_files, stamps

_MOST_BRANCHES: Final = 6
_REAP_SECONDS: Final = 0.05
_EXIT_SECONDS: Final = 1  # for a branch to end its own children


def serve_one_job() -> None:
    serve(do_job, _set_up())


def serve_forks() -> NoReturn:
    control = _set_up()
    codecs.lookup("latin1")  # protocols 0 to 2 store bytes in it, and each job would import it
    _Server(control, {}).run()


def _set_up() -> Channel:
    faulthandler.enable(all_threads=False)
    nesting.mark_as_another_interpreter()
    return Channel.from_standard_streams()


class _Branch(NamedTuple):
    process: Process
    control: Channel
    needed: dict[str, str | None]  # the variables that its imports read, once it has said so

    def serves(self, variables: dict[str, str]) -> bool:
        with suppress(EOFError, OSError):
            if readable([self.control], 0):
                self.needed.update(self.control.receive())
        is_alike = all(variables.get(name) == value for name, value in self.needed.items())
        return is_alike and self.process.status() is None


class _Server:
    """Takes connections from `control`, until whoever started it is gone."""

    def __init__(self, control: Channel, files: Stamps) -> None:
        self.control, self.files = control, files
        self.branches: dict[Imports, _Branch] = {}  # the least recently used first
        self.random = random.getstate()  # an import may have set it, and a fork seeds it anew
        self.clients: dict[Channel, Process | None] = {}  # each with the child that it was given
        self.exiting: dict[Process, float] = {}  # each with the time at which it is killed
        self.spare: Child | None = None  # forked ahead, so that the next job needn't wait
        # Each job empties this cache, and freeing what it holds would copy a thousand pages.
        self.finders = list(sys.path_importer_cache.values())
        sys.path_importer_cache.clear()

    def run(self) -> NoReturn:
        gc.freeze()
        with suppress(EOFError, OSError):
            while True:
                seconds = _REAP_SECONDS if self.exiting else None
                for channel in readable([self.control, *self.clients], seconds):
                    if channel is self.control:
                        self._accept()
                    else:
                        self._answer(channel)
                self._reap()
        for process in filter(None, (*self.clients.values(), *self.exiting)):
            process.end()
        for imports in list(self.branches):
            self._end_branch(imports)
        processes.exit_now(0)

    def _accept(self) -> None:
        client = Channel(*self.control.receive_descriptors(1))
        if stamps(self.files) != self.files:  # a new branch will import them again
            raise EOFError
        self.clients[client] = None
        with suppress(OSError):
            client.send(None)

    def _answer(self, client: Channel) -> None:
        process = self.clients[client]
        try:
            match client.receive():
                case Branch() as request:
                    self._pass_on(client, request)
                case Fork():
                    self._give_child(client)
                case Status() if process:
                    client.send(process.status())
                case Abort() if process:
                    process.abort()
                    client.send(None)
                case End(seconds) if process and seconds:
                    self.exiting[process] = time.monotonic() + seconds
                    self.clients[client] = None
                case End() if process:
                    self.clients[client] = None
                    process.end()
                    client.send(None)
        except (EOFError, OSError):
            if process := self.clients.pop(client, None):
                process.end()
            client.close()

    def _reap(self) -> None:
        for process, deadline in list(self.exiting.items()):
            if process.status() is not None or time.monotonic() > deadline:
                del self.exiting[process]
                process.end()

    def _give_child(self, client: Channel) -> None:
        child, self.spare = self.spare or self._fork_child(), None
        self.clients[client] = child.process
        try:
            client.send(child.process.pid)
            client.send_descriptors([child.channel.reader, child.output])
        finally:
            child.release()
        self.spare = self._fork_child()

    def _fork_child(self) -> Child:
        def work(channel: Channel) -> None:
            self._close_inherited()
            if not readable([channel], 0):  # a fork's libraries are unmapped, and there is time
                Recorder(1000).record([runtime.sample() for _, runtime in _libraries.runtimes()])
            random.setstate(self.random)
            do_job(channel)

        return Child.fork(work, timeout=0)

    def _close_inherited(self) -> None:
        for channel in (self.control, *self.clients, *(b.control for b in self.branches.values())):
            channel.close()
        if self.spare:
            self.spare.release()

    def _pass_on(self, client: Channel, request: Branch) -> None:
        imports = request.imports
        if not imports.fingerprint and sys.modules.keys() >= set(imports.modules):
            client.send(None)
            return
        variables = request.environment.environment
        if imports in self.branches and not self.branches[imports].serves(variables):
            self._end_branch(imports)
        if imports not in self.branches:
            if len(self.branches) >= _MOST_BRANCHES:
                self._end_branch(next(iter(self.branches)))
            self.branches[imports] = self._fork_branch(request)
        self.branches[imports] = branch = self.branches.pop(imports)
        branch.control.send_descriptors([client.reader])
        del self.clients[client]
        client.close()

    def _fork_branch(self, request: Branch) -> _Branch:
        near, far = Channel.pair()

        def work() -> None:
            near.close()
            self._close_inherited()
            random.setstate(self.random)
            request.environment.enter()
            import_effects.set_variables(import_effects.written)
            before = set(sys.modules)
            gc.disable()  # collections take a quarter of the time of importing torch
            refused = import_effects.make(request.imports)
            gc.enable()
            gc.collect()
            if refused:
                Channel(*far.receive_descriptors(1)).send(refused)
                return
            _prepare_libraries()
            far.send(import_effects.needed)
            _Server(far, self.files | stamps(editable_files(sys.modules.keys() - before))).run()

        try:
            return _Branch(processes.fork(work), near, {})
        finally:
            far.close()

    def _end_branch(self, imports: Imports) -> None:
        branch = self.branches.pop(imports)
        branch.control.close()
        branch.process.end(_EXIT_SECONDS)


def _prepare_libraries() -> None:
    """Load the adapters and study the commonest classes, or each job would do that again."""
    for library in _libraries.SLOW_IMPORTS:
        _libraries.adapter_modules(library)
    common = (imported(*name.rsplit(".", 1)) for name in _libraries.INERT)
    for cls in filter(inspect.isclass, common):
        Layouts().of(cls)
