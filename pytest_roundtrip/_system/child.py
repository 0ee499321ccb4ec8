"""A process that does some work silently, reports its steps, and leaves nothing behind."""

import _thread
import ctypes
import faulthandler
import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Final, NamedTuple

from . import files, processes, time_limit
from .channel import Channel, Send, readable
from .exits import ChildExit
from .processes import ForkError, Process
from .raised import Raised
from .real import os, signal, time

if sys.platform != "win32":
    import resource

STARTING: Final = "starting the process"
_START_SECONDS: Final = 300  # other libraries' imports and fork handlers run then
_EXIT_SECONDS: Final = 10
_STACK_SECONDS: Final = 0.5  # for a hung child to print its stack
_POLL_SECONDS: Final = 0.05
_PR_SET_PDEATHSIG: Final = 1
# Looked up now: a child could wait forever for the loader's lock.
_prctl: Final = getattr(ctypes.CDLL(None), "prctl", None) if sys.platform == "linux" else None
_to_parent: Final[dict[int, Send]] = {}  # by the pid of the child


class Step(NamedTuple):
    """What the child is about to do. Its time starts anew."""

    name: str
    extra_seconds: float = 0  # for work that isn't the object's own
    undo: Callable[[], None] | None = None  # to call once the child has ended, however it ends


class Done(NamedTuple):
    """The child's work has returned."""


class Child:
    """The parent's side. Closing it ends the child, and whatever the child started."""

    def __init__(self, process: Process, channel: Channel, output: int, timeout: float) -> None:
        """`output` is the file that the child prints to, and `timeout` the time for one step."""
        self.process, self.channel, self.output, self.timeout = process, channel, output, timeout
        self.step, self.deadline = STARTING, time.monotonic() + _START_SECONDS
        self.is_exiting = False
        self.undos: list[Callable[[], None]] = []
        self.on_hang: Callable[[], None] = lambda: None  # called while it still lives

    @classmethod
    def fork(cls, work: Callable[[Channel], object], timeout: float) -> "Child":
        """Call `work` in a fork of this process. Raises ForkError if the system refuses one."""
        parent = os.getpid()

        def run() -> None:
            near.close()
            _isolate(parent, output)
            serve(work, far)

        with ExitStack() as on_failure:
            try:
                near, far = Channel.pair()
                on_failure.callback(near.close)
                on_failure.callback(far.close)
                on_failure.callback(os.close, output := files.open_scratch())
            except OSError as error:
                raise ForkError(*error.args) from error
            process = processes.fork(run)
            on_failure.pop_all()
        far.close()
        return cls(process, near, output, timeout)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_waiting(self) -> bool:
        """Whether it can take another task, since it was neither dismissed nor closed."""
        return self.output >= 0 and not self.is_exiting

    def close(self) -> None:
        if self.output < 0:
            return
        try:  # one that exits by itself lets coverage tools save
            self.process.end(_EXIT_SECONDS if self.is_exiting else 0)
        finally:
            self.release()
            while self.undos:
                self.undos.pop()()

    def release(self) -> None:
        """Close this process's descriptors for the child, which goes on."""
        self.channel.close()
        os.close(self.output)
        self.output = -1

    def dismiss(self) -> None:
        """Tell a child that waits for a task that there is none left."""
        self.send(None)
        self.is_exiting = True

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        with suppress(OSError):  # it has died, which `receive` reports
            self.channel.send(message)
            self.channel.send_descriptors(descriptors)
        self.deadline = max(self.deadline, time.monotonic() + self.timeout)

    def messages(self) -> Iterator[Any]:
        """Yield all that the child sends until it is done. If it dies, a `ChildExit` is last."""
        while type(message := receive([self])[1]) is not Done:
            yield message
            if type(message) is ChildExit:
                return

    def read(self) -> Any:
        try:
            message = self.channel.receive()
        except EOFError:
            return self._exit(processes.wait_for_exit(self.process, _EXIT_SECONDS))
        if type(message) is Step:
            self.step = message.name
            self.undos += filter(None, [message.undo])
            self.deadline = time.monotonic() + self.timeout + message.extra_seconds
        elif time.monotonic() > self.deadline + self.timeout and type(message) is not Done:
            return self.stop()  # it keeps talking, and never finishes
        self.is_exiting |= type(message) is Done
        return message

    def look(self) -> ChildExit | processes.Wait | None:
        """Return what there is to say of a child that is silent."""
        # A grandchild can hold the channel open, so its end is not the only sign of death.
        status, is_late = self.process.status(), time.monotonic() > self.deadline
        if readable([self.channel], 0):
            return None
        if status is not None:
            return self._exit(status)
        return self.stop() if is_late else processes.lock_wait(self.process.pid)

    def stop(self) -> ChildExit:
        """End the child as one that hangs, and return where it was."""
        self.on_hang()
        self.process.abort()
        processes.wait_for_exit(self.process, _STACK_SECONDS)
        return self._exit(None)

    def _exit(self, status: int | None) -> ChildExit:
        return ChildExit.of(status, self.timeout, files.read_tail(self.output))


def receive(children: Sequence[Child]) -> tuple[Child, Any]:
    """Wait for the next message from any of the children. An error of their work is raised here.

    A child that dies or runs out of time gives a `ChildExit`, and one that is blocked a `Wait`.
    """
    while True:
        time_limit.enforce()
        ready = readable([child.channel for child in children], _POLL_SECONDS)
        for child in children:
            if child.channel in ready:
                message = child.read()
            elif (ready and time.monotonic() < child.deadline) or (message := child.look()) is None:
                continue
            if type(message) is Raised:
                message.raise_here()
            return child, message


def run_in_child(work: Callable[[Send], object], timeout: float) -> Iterator[Any]:
    """Call `work(send)` in a fork, and yield what it sends, as `Child.messages` does."""

    def run(channel: Channel) -> None:
        (send := sender(channel))(Step("working"))
        work(send)

    with Child.fork(run, timeout) as child:
        for message in child.messages():
            if message is processes.Wait.ENDLESS:
                yield child.stop()
                return
            if type(message) not in (Step, processes.Wait):
                yield message


def sender(channel: Channel) -> Send:
    """Return a child's function for sending to its parent."""
    pid = os.getpid()

    def send(message: object) -> None:
        if os.getpid() != pid:  # a hook forked, and both came back
            os._exit(0)
        channel.send(message)

    return send


def tell_parent(step: Step) -> None:
    """Announce a step from anywhere in a child's work."""
    if send := _to_parent.get(os.getpid()):  # a hook's own fork has nobody to tell
        send(step)


def serve(work: Callable[[Channel], object], channel: Channel) -> None:
    """Do a child's work, and tell the parent how it ended."""
    _to_parent[os.getpid()] = send = sender(channel)
    try:
        work(channel)
    except BaseException as error:
        send(Raised.of(error))
    send(Done())


def _isolate(parent: int, output: int) -> None:
    os.setpgid(0, 0)
    if _prctl:  # a parent that is killed can't end its child
        _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    else:
        _thread.start_new_thread(exit_when_orphaned, (parent,))
    gc.freeze()  # a collection would copy every page, and finalize the parent's garbage
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    # The stream objects stay, since serializers know them by their identity.
    nowhere = os.open(os.devnull, os.O_RDWR)
    targets = {0: nowhere, 1: nowhere, 2: output}
    for stream, source in ((sys.stdout, nowhere), (sys.stderr, output)):
        with suppress(Exception):
            targets[stream.fileno()] = source
    for target, source in targets.items():
        os.dup2(source, target)
    # pytest's own fault handler writes to the terminal, past any redirection.
    faulthandler.enable(output, all_threads=False)


def exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
    os._exit(1)
