"""See the crashes that can be foreseen without a child, and raise in their place."""

import copyreg
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import Any

from .._snapshot.classes import HEAP_TYPE, flags, mro, namespace
from .._system.real import os
from .patches import wrap_in_module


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
    """Raise `PredictedCrash` in place of a crash, in this thread and one that calls the result."""
    watched = [(os.getpid(), threading.get_ident())]

    def checked(cause: Callable[..., str | None], real: Callable[..., Any], *args: object) -> Any:
        if (os.getpid(), threading.get_ident()) in watched and (crash := cause(*args)):
            raise PredictedCrash(crash)
        return real(*args)

    causes: list[tuple[Any, str, Callable[..., str | None]]] = [
        (copyreg, "_reduce_ex", _pybind11_abort),
        (sys.modules["os"], "_exit", "exit status {}".format),
        (sys.modules["os"], "abort", lambda: "SIGABRT"),
    ]
    with ExitStack() as stack:
        stack.callback(watched.clear)
        for module, name, cause in causes:
            if type(getattr(module, name)) in (FunctionType, BuiltinFunctionType):  # not a mock
                stack.callback(wrap_in_module(module, name, partial(checked, cause)))
        yield lambda: watched.append((os.getpid(), threading.get_ident()))
