"""The global state that a use's result depends on: above all, the random generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from .. import _libraries
from .._system.real import pickle
from .imports import on_later_import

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

    def restore_later(name: str, runtime: ModuleType) -> None:
        if name in packed:
            runtime.set_state(pickle.loads(packed[name]))

    on_later_import(restore_later)
    wanted = (name for name in packed if name == "random" or _libraries.is_imported(name))
    return {name: pickle.loads(packed[name]) for name in wanted}
