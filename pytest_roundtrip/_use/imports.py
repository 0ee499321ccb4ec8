"""Set a library up when it is imported, in a process that may never need it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from .. import _libraries

SetUp = Callable[[str, ModuleType], None]  # takes a library's name and its runtime


def on_import(set_up: SetUp) -> None:
    """Call `set_up` for each library that has a runtime: now, or once it is imported."""
    for name, runtime in _libraries.runtimes():
        set_up(name, runtime)
    on_later_import(set_up)


def on_later_import(set_up: SetUp) -> None:
    sys.meta_path.insert(0, _Finder(set_up))


class _Finder:
    def __init__(self, set_up: SetUp) -> None:
        self.set_up = set_up

    def find_spec(
        self, name: str, path: Sequence[str] | None, _: object = None
    ) -> ModuleSpec | None:
        if name not in _libraries.RUNTIMES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and (loader := spec.loader):
            execute = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                self.set_up(name, _libraries.load(_libraries.RUNTIMES[name]))

            loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
