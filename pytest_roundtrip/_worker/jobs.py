"""What the test's process and the other interpreter say to each other."""

import marshal
from collections.abc import Callable
from io import BytesIO
from types import CodeType
from typing import Any, NamedTuple

from .._attempt import attempt
from .._errors import WorkerError
from .._serializers import registry
from .._system.channel import Channel
from .._system.real import pickle
from .._text import describe_error
from . import import_effects
from .import_environment import ImportEnvironment
from .warm_imports import Imports

Work = Callable[[list[int], Channel], None]  # takes the descriptors that came with it


class Job(NamedTuple):
    """Work for a process of its own. Its descriptors follow it on the channel."""

    work: bytes  # pickled, since loading it needs the environment
    environment: ImportEnvironment
    descriptors: int


def do_job(channel: Channel) -> None:
    job: Job = channel.receive()
    descriptors = channel.receive_descriptors(job.descriptors)
    job.environment.enter()
    import_effects.set_variables(import_effects.written)
    pickle.loads(job.work)(descriptors, channel)


class KeepsFileNames:
    """Mixed into cloudpickle's pickler, which may drop the file names that a traceback needs."""

    def reducer_override(self, obj: object) -> Any:
        if type(obj) is CodeType:
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)  # type: ignore[misc]


def pack(value: object, what: str, mixin: type = KeepsFileNames) -> bytes:
    """Pickle a function of the user's, or data that may hold one. `what` names it in an error."""
    build: Any = registry.builtin("cloudpickle").pickler
    _, error = attempt(build(mixin, file := BytesIO()).dump, value)
    if error is not None:
        raise WorkerError(f"{what} can't be sent to the new interpreter: {describe_error(error)}")
    return file.getvalue()


def unpack(packed: bytes, what: str) -> Any:
    value, error = attempt(pickle.loads, packed)
    if error is not None:
        raise WorkerError(f"{what} can't be loaded in the new interpreter: {describe_error(error)}")
    return value


class Branch(NamedTuple):
    """Asks a warm process to pass the connection to a fork of itself with these imports.

    The answer is None, or the module that a fork can't have.
    """

    imports: Imports
    environment: ImportEnvironment


class Fork(NamedTuple):
    """Asks for a child that waits for a job. The answer is its pid, channel and output."""


class Status(NamedTuple):
    """Asks for the child's exit status."""


class Abort(NamedTuple):
    """Asks to make the child print its stack and end."""


class End(NamedTuple):
    """Asks to end the child. Only without a grace is there an answer, once it is gone."""

    grace_seconds: float
