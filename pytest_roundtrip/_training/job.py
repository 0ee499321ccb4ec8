"""What a run's process does: it calls the program as if started by hand, and says how it ended."""

import _thread
import atexit
import errno
import gc
import io
import random
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Final, NamedTuple, NoReturn

from .. import _libraries
from .._attempt import from_the_users_frame
from .._guard.steps import OWN_WORK_SECONDS
from .._snapshot.module_globals import globals_of
from .._snapshot.recorder import Recorder
from .._system import files
from .._system.channel import Channel
from .._system.child import Step, exit_when_orphaned, sender
from .._system.imports import on_import
from .._system.raised import Raised
from .._system.real import os, pickle
from .._use import conditions
from .._worker.client import IMPORT_SECONDS
from .._worker.jobs import unpack
from .._worker.warm_imports import Setting
from . import endings, packages, patches, stacks, steps
from .endings import Summary
from .variables import VariableWatch

TRAINING: Final = "the run"
READING: Final = "reading what train returned"


class Finished(NamedTuple):
    """It goes through a file, since a process may be stopped in the middle of a long message."""

    ending: Summary | None  # None if the process left at once, with status 0
    imported: tuple[str | Setting, ...] = ()


class HasFinished(NamedTuple):
    file: str


class Failed(NamedTuple):
    error: Raised
    status: str | None  # if it is the program's own exit


class AtStep(NamedTuple):
    """An optimizer is about to step. The run waits for an answer."""


class Stepped(NamedTuple):
    steps: int  # so far


class Crossed(NamedTuple):
    """A rename to this path was refused, as one between two file systems is."""

    target: str


class WrongGuess(NamedTuple):
    """The program sets a variable that the warm process's imports might have depended on."""


@dataclass(frozen=True)
class RunJob:
    program_and_adapters: bytes
    patches: list[patches.Patch]
    folder: str
    max_objects: int
    needs_sums: bool
    other_file_system: str | None  # the temporary folder, if it counts as one
    is_forked: bool
    has_warm_imports: bool = False
    harmless: frozenset[tuple[str, str | None]] = frozenset()  # earlier runs have made these
    known_digests: frozenset[bytes | None] = frozenset()
    checkpoint: str | None = None
    is_restart: bool = False
    files: str = ""  # how the paths of the run's own records begin
    announces_steps: bool = False

    def run(self, descriptors: list[int], channel: Channel) -> None:
        """With a descriptor, this is rank 0, which serves the ranks' store on that socket."""
        if not self.is_forked:  # a fork is ended by its warm process
            _thread.start_new_thread(exit_when_orphaned, (os.getppid(),))
        stacks.write_on_request(self.files)
        process = _Process(self, channel)
        for descriptor in descriptors:
            on_import("torch", lambda _: process.serve_store(descriptor))  # noqa: B023
        process.run()
        threading.Event().wait()  # the other ranks may still need this one's store and sockets


class _Process:
    def __init__(self, job: RunJob, channel: Channel) -> None:
        self.job, self.channel, self.pid = job, channel, os.getpid()
        self._send, self.sending = sender(channel), threading.RLock()
        self.variables = VariableWatch(job.harmless, self._on_wrong_guess)
        self.step_watch: Any = None
        self.steps = 0
        channel.receive()  # until then, the folder isn't watched

    def send(self, message: object) -> None:
        with self.sending:
            if os.getpid() == self.pid:  # and not a data loader's worker
                self._send(message)

    def leave(self, message: object) -> NoReturn:
        self.send(message)
        os._exit(0)

    def serve_store(self, descriptor: int) -> None:
        self.store = _libraries.load("torch.ranks").serve_store(descriptor)

    def run(self) -> None:
        os.dup2(2, 1)
        for stream in (sys.stdout, sys.stderr):  # on Windows, only a console takes all characters
            stream.reconfigure(encoding="utf-8", errors=stream.errors, line_buffering=True)  # type: ignore[union-attr]
        self.send(Step("loading the program", IMPORT_SECONDS))
        random.seed()
        conditions.on_library_import(lambda runtime: runtime.seed_anew())
        on_import("torch", self._watch_steps)
        sys.addaudithook(self._audit)
        program, adapters = unpack(self.job.program_and_adapters, "`train` or an adapter")
        patches.apply(self.job.patches, lambda error: self.leave(Raised.of(error)))
        self.send(Step(TRAINING))
        result = None
        try:
            result = program.call(self.job.folder, self.job.checkpoint, self.job.is_restart)
        except BaseException as error:
            if not (isinstance(error, SystemExit) and error.code in (None, 0)):
                self._fail(error)
                return
        if os.getpid() != self.pid:
            os._exit(0)
        if adapter := _libraries.training():
            adapter.prepare_exit()
        _finish_as_a_program_does()
        self.send(Step(READING, OWN_WORK_SECONDS))
        imported = self.variables.finish()
        optimizers = self.step_watch.finish() if self.step_watch else []
        recorder, file = Recorder(self.job.max_objects, adapters), self.job.files + ".ending"
        ending = endings.write(result, optimizers, recorder, self.job.known_digests, file)
        del result, optimizers, program
        self._drop_globals()
        files.write_unsynced(
            file := self.job.files + ".finished", pickle.dumps(Finished(ending, imported))
        )
        self.send(HasFinished(file))

    def _fail(self, error: BaseException) -> None:
        status = None
        if isinstance(error, SystemExit):
            status = str(error.code if isinstance(error.code, int) else 1)
            if not isinstance(error.code, int):
                print(error.code, file=sys.__stderr__)
        _flush([sys.__stdout__, sys.__stderr__])
        self.send(Failed(Raised.of(from_the_users_frame(error)), status))

    def _watch_steps(self, _: ModuleType) -> None:
        watch = _libraries.load("torch.steps").StepWatch
        observer = steps.Digest, conditions.random_digests, self.job.needs_sums
        self.step_watch = watch(self._before_step, self._after_step, *observer)

    def _before_step(self) -> None:
        if self.job.announces_steps and os.getpid() == self.pid:
            with self.sending:
                self.send(AtStep())
                self.channel.receive()

    def _after_step(self, **fields: Any) -> bool:
        record = steps.StepRecord(**fields)
        if record.is_real and os.getpid() == self.pid:
            steps.append(self.job.files + ".steps", record)
            self.steps += 1
            if self.job.announces_steps:
                self.send(Stepped(self.steps))
        return record.is_real

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv"):
            name, value = (*map(os.fsdecode, arguments), None)[:2]
            self.variables.note(str(name), value, sys._getframe(1))
        elif event in ("os.rename", "os.link") and (temporary := self.job.other_file_system):
            source, target = (os.path.abspath(os.fsdecode(path)) for path in arguments[:2])
            inside = {os.path.realpath(p).startswith(temporary + os.sep) for p in (source, target)}
            if len(inside) > 1 and set(arguments[2:]) <= {-1, None}:
                self.send(Crossed(target))
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV), source, None, target)

    def _on_wrong_guess(self) -> None:
        if self.job.has_warm_imports and os.getpid() == self.pid:
            self.leave(WrongGuess())

    def _drop_globals(self) -> None:
        """Run the finalizers, and flush the open files, as the interpreter's own end would."""
        gc.collect()
        own = (name for name in sys.modules if name not in self.variables.warm_modules)
        for name in reversed(["__main__", *own]):
            names = globals_of(sys.modules.get(name))
            if not packages.is_library_file(str(names.get("__file__", "<frozen"))):
                for key in [k for k, v in names.items() if k[:2] != "__" and not _is_code(v)]:
                    names[key] = None
        gc.collect()
        _flush([each for each in gc.get_objects() if issubclass(type(each), io.IOBase.__mro__[1])])


def _is_code(value: object) -> bool:
    return issubclass(type(value), (type, ModuleType, type(_is_code), type(len), str, int))


def _finish_as_a_program_does() -> None:
    """Wait for the threads and run the exit handlers, which may still be writing a checkpoint."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    _flush([sys.__stdout__, sys.__stderr__])


def _flush(streams: list[Any]) -> None:
    for stream in streams:
        with suppress(Exception):
            stream.flush()
