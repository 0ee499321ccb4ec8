"""The global state that a use's result depends on: above all, the random generators."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .. import _libraries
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
    sys.meta_path.insert(0, _RestoreOnImport(packed))
    wanted = (name for name in packed if name == "random" or _libraries.is_imported(name))
    return {name: pickle.loads(packed[name]) for name in wanted}


class _RestoreOnImport:
    def __init__(self, packed: dict[str, bytes]) -> None:
        self.packed = packed

    def find_spec(
        self, name: str, path: Sequence[str] | None, _: object = None
    ) -> ModuleSpec | None:
        if name not in self.packed or name not in _libraries.RUNTIMES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and (loader := spec.loader):
            execute = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                runtime = _libraries.load(_libraries.RUNTIMES[name])
                runtime.set_state(pickle.loads(self.packed[name]))

            loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
