"""Carry an exception or a warning out of another process, without loading the user's pickles."""

import traceback
import warnings
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from .._snapshot.classes import imported, mro
from .._text import describe_error, message_of, module_of
from .real import pickle

# The id, module and name of a class, and of each of its bases.
Lineage = tuple[tuple[int, str, str], ...]


class OtherProcessError(Exception):
    """The traceback of an error in another process."""


class Raised(NamedTuple):
    classes: Lineage
    text: str
    description: str
    traceback: str
    packed: bytes | None  # a built-in exception with plain arguments goes whole

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        kind, packed = type(error), None
        if module_of(kind) == "builtins" and all(type(arg) in (str, int) for arg in error.args):
            with suppress(Exception):
                packed = None if vars(error) else pickle.dumps(error)
        frames = describe_error(error)
        with suppress(Exception):  # it reads the sources through `os`, which a test may have mocked
            frames = "".join(traceback.format_exception(error))
        return cls(_lineage(kind), message_of(error), describe_error(error), frames, packed)

    def rebuild(self) -> Any:
        if self.packed:
            return pickle.loads(self.packed)
        kind = _nearest(self.classes)
        try:
            error = kind(self.text) if module_of(kind) == "builtins" else kind.__new__(kind)
        except TypeError:
            return RuntimeError(self.description)
        error.args = (self.text,)
        if kind.__name__ in ("Skipped", "Failed", "XFailed"):  # what a test runner reads
            error.__init__(self.text)
        elif message_of(error) != self.text and module_of(kind) != "builtins":
            members = {"__str__": lambda _: self.text, "__module__": module_of(kind)}
            with suppress(TypeError):  # its own text needs attributes that it lacks here
                error.__class__ = type(kind.__name__, (kind,), members | {"__slots__": ()})
        return error

    def raise_here(self) -> NoReturn:
        raise self.rebuild() from OtherProcessError(f"\n{self.traceback}")


def _lineage(cls: type) -> Lineage:
    return tuple((id(base), module_of(base), base.__qualname__) for base in mro(cls))


def _nearest(lineage: Lineage) -> Any:
    """Return the first of these classes that this process has."""
    return next(filter(None, (_find(*entry) for entry in lineage)))


def _find(identity: int, module: str, name: str) -> Any:
    """A class from before the fork is at the same address here, even if it has no import name."""
    named = imported(module, name)
    if isinstance(named, type) and issubclass(named, BaseException):
        return named
    pending: list[type] = [BaseException]
    while pending:
        if id(kind := pending.pop()) == identity and kind.__qualname__ == name:
            return kind
        pending += type.__subclasses__(kind)
    return None


class Warned(NamedTuple):
    category: Lineage
    text: str
    file: str
    line: int

    @classmethod
    def of(cls, message: object, category: type, file: str, line: int) -> "Warned":
        return cls(_lineage(category), str(message), file, line)

    def warn_here(self) -> None:
        warnings.warn_explicit(self.text, _nearest(self.category), self.file, self.line)
