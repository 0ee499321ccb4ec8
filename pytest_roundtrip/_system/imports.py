"""Do something to a module once it is imported, in a process that may never need it."""

import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Final

Action = Callable[[ModuleType], object]


def on_import(name: str, action: Action) -> None:
    """Call `action` with the module: now if it is imported, or else once its code has run."""
    if (module := sys.modules.get(name)) is not None:
        action(module)
        return
    _FINDER.waiting.setdefault(name, []).append(action)
    sys.meta_path[:] = [_FINDER, *(finder for finder in sys.meta_path if finder is not _FINDER)]


class _Finder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Action]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, _: object = None
    ) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for the real one until the module's code runs."""

    def __init__(self, real: Loader) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self.real
        self.real.exec_module(module)
        for action in _FINDER.waiting.pop(name, ()):
            action(sys.modules.get(name, module))  # a lazy module puts another in its place


_FINDER: Final = _Finder()
