"""In a warm process: make imports, and learn whether a fork would get all that they did."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, Final

from .. import _libraries
from .._system import processes
from .._system.real import os
from .._use import conditions
from .warm_imports import Imports, Setting

# An allocator's thread, which its library starts again in a fork.
_HARMLESS_THREADS: Final = frozenset({"jemalloc_bg_thd"})
_UNWATCHED: Final = frozenset({"PYTEST_CURRENT_TEST", *_libraries.IMPORT_ONLY_ENVIRONMENT})

# Of all imports in this process and those that it was forked from:
read: Final[set[str]] = set()  # the variables that they read
needed: Final[dict[str, str | None]] = {}  # and the values that a job's environment must give
written: Final[dict[str, str | None]] = {}
assumed: Final[list[Setting]] = []  # that a program would have made before them


def make(imports: Imports) -> str | None:
    """Import the modules. Returns the first whose effect a fork can't have, if there is one."""
    os.environ.update(_libraries.IMPORT_ONLY_ENVIRONMENT)
    drawn: dict[str, int] = {}
    conditions.on_library_import(lambda runtime: drawn.update(runtime.random_digests()))
    drawn |= conditions.random_digests()
    for name in imports.modules:
        if isinstance(name, Setting):
            assumed.append(name)
            set_variables({name.name: name.value})
        elif name not in sys.modules:
            with _watching_variables(), suppress(*[Exception] if imports.are_early else []):
                module, _, attribute = name.partition(":")
                getattr(import_module(module), attribute or "__name__")
            has_drawn = imports.are_early and drawn != conditions.random_digests()
            if has_drawn or _has_threads():
                return name
    return imports.modules[0] if _has_started_a_device() else None  # type: ignore[return-value]


def set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def _watching_variables() -> Iterator[None]:
    kind: Any = type(sys.modules["os"].environ)
    get, iterate, before = kind.__getitem__, kind.__iter__, dict(os.environ)
    listed: set[str] = set()  # a copy of the whole environment reads each, and means none

    def get_and_note(environment: Any, name: Any) -> Any:
        if type(name) is str and name not in listed | _UNWATCHED:
            read.add(name)
            if name not in written and all(name != each.name for each in assumed):
                needed[name] = before.get(name)
        listed.discard(name)
        return get(environment, name)

    def iterate_and_note(environment: Any) -> Any:
        for name in iterate(environment):
            listed.add(name)
            yield name

    kind.__getitem__, kind.__iter__ = get_and_note, iterate_and_note
    try:
        yield
    finally:
        kind.__getitem__, kind.__iter__ = get, iterate
        after = dict(os.environ)
        written.update({n: after.get(n) for n in before | after if before.get(n) != after.get(n)})


def _has_threads() -> bool:
    """Say whether there are threads that a fork would lack, as OpenMP's are."""
    if threading.active_count() > 1:
        return True
    if not set(processes.other_threads()) - _HARMLESS_THREADS:
        return False
    processes.fork(bool).end(60)  # OpenBLAS ends its threads for a fork, and starts them again
    return bool(set(processes.other_threads()) - _HARMLESS_THREADS)


def _has_started_a_device() -> bool:
    if not (devices := _libraries.devices()):
        return False
    trial = processes.fork(lambda: os._exit(bool(devices.lost_to_fork())))
    status = processes.wait_for_exit(trial, 60)
    trial.end()
    return status != 0
