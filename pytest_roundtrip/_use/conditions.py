"""The global state that a use's result depends on: above all, the random generators."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from .. import _libraries
from .._system.imports import on_import
from .._system.real import pickle

Conditions = dict[str, Any]


def current() -> Conditions:
    states = {name: runtime.get_state() for name, runtime in _libraries.runtimes()}
    return {"random": random.getstate(), **states}


def restore(conditions: Conditions) -> None:
    random.setstate(conditions["random"])
    for name, runtime in _libraries.runtimes():
        if name in conditions:
            runtime.set_state(conditions[name])


@contextmanager
def preserved() -> Iterator[Conditions]:
    conditions = current()
    try:
        yield conditions
    finally:
        restore(conditions)


def seeded() -> Conditions:
    """Return conditions that are the same in every run."""
    with preserved():
        random.seed(0)
        for _, runtime in _libraries.runtimes():
            runtime.seed()
        return current()


def only_random(conditions: Conditions) -> Conditions:
    runtimes = dict(_libraries.runtimes())
    return {n: runtimes[n].only_random(s) if n in runtimes else s for n, s in conditions.items()}


def pack(conditions: Conditions) -> dict[str, bytes]:
    """Pickle each library's apart, since loading one imports that library."""
    return {name: pickle.dumps(state) for name, state in conditions.items()}


def unpack(packed: dict[str, bytes]) -> Conditions:
    """Load them in another process. A library that only the use imports gets its state then."""

    for name in packed.keys() & _libraries.RUNTIMES.keys():
        if not _libraries.is_imported(name):
            on_import(name, partial(_restore_packed, name, packed[name]))
    wanted = (name for name in packed if name == "random" or _libraries.is_imported(name))
    return {name: pickle.loads(packed[name]) for name in wanted}


def _restore_packed(library: str, packed: bytes, _: ModuleType) -> None:
    _libraries.load(_libraries.RUNTIMES[library]).set_state(pickle.loads(packed))


def on_library_import(set_up: Callable[[Any], object]) -> None:
    """Call `set_up` with each library's runtime: now, or once the library is imported."""
    for name, runtime in _libraries.RUNTIMES.items():
        on_import(name, lambda _, runtime=runtime: set_up(_libraries.load(runtime)))  # type: ignore[misc]


def random_digests() -> dict[str, int]:
    """Return a digest of each global generator's state, by whose it is."""
    states = {"Python's random": hash(random.getstate()[1])}
    for _, runtime in _libraries.runtimes():
        states |= runtime.random_digests()
    return states
