"""See the crashes that can be foreseen without a child, and raise in their place."""

import copyreg
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from .._snapshot.classes import HEAP_TYPE, flags, mro, namespace


class PredictedCrash(BaseException):
    """Not an Exception, so that no hook swallows it."""


def _pybind11_abort(obj: object, protocol: int) -> str | None:
    # copyreg calls the nearest native base with the object, and pybind11's base then throws in C++.
    bases = (b for b in mro(type(obj)) if not flags(b) & HEAP_TYPE or _has_native_new(b))
    if next(bases).__name__ == "pybind11_object":
        return "SIGABRT (pybind11 aborts at protocols 0 and 1)"
    return None


def _has_native_new(cls: type) -> bool:
    return getattr(namespace(cls).get("__new__"), "__self__", None) is cls


@contextmanager
def predicting_crashes() -> Iterator[Callable[[], None]]:
    """For this thread, and one that calls what is yielded, but not for a hook's children."""
    watched = [(os.getpid(), threading.get_ident())]

    def stand_in(module: ModuleType, name: str, cause: Callable[..., str | None]) -> Any:
        real = getattr(module, name)

        def checked(*args: object) -> Any:
            if (os.getpid(), threading.get_ident()) in watched and (crash := cause(*args)):
                raise PredictedCrash(crash)
            return real(*args)

        # A hook can hand this to the pickler, which stores it by name.
        checked.__module__, checked.__qualname__ = module.__name__, name
        setattr(module, name, checked)
        return module, name, real

    replaced = [
        stand_in(copyreg, "_reduce_ex", _pybind11_abort),
        stand_in(os, "_exit", "exit status {}".format),
        stand_in(os, "abort", lambda: "SIGABRT"),
    ]
    try:
        yield lambda: watched.append((os.getpid(), threading.get_ident()))
    finally:
        watched.clear()
        for module, name, real in replaced:
            setattr(module, name, real)
