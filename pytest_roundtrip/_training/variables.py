"""In a run: notice changes to the environment that should have come before the warm imports."""

import builtins
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import FrameType
from typing import Any

from .._guard.patches import wrap_in_module
from .._snapshot.module_globals import globals_of
from .._system.real import os
from .._worker import import_effects
from .._worker.warm_imports import Setting
from . import packages

Values = frozenset[tuple[str, str | None]]


class VariableWatch:
    def __init__(self, harmless: Values, on_wrong_guess: Callable[[], object]) -> None:
        self.on_wrong_guess, self.warm_modules = on_wrong_guess, set(sys.modules)
        self.harmless = harmless | {
            s[:2] for s in import_effects.assumed if not s.is_by_the_project
        }
        self.settings: dict[tuple[int, str], Setting] = {}  # by the number of modules before it
        self.before: dict[tuple[int, str], str | None] = {}
        self.too_late: set[str] = set()  # for an import that may still follow
        self.at_the_start, self.import_watch = dict(os.environ), ExitStack()

    def note(self, name: str, value: str | None, frame: FrameType) -> None:
        """Take in a change that the frame is about to make."""
        stack = list(_frames_from(frame))
        callers = (f for f in stack if f.f_globals.get("__name__") not in ("os", "collections.abc"))
        is_own = not packages.is_library_file(next(callers).f_code.co_filename)
        importing = (f.f_code.co_filename for f in stack if f.f_code.co_name == "<module>")
        is_on_import = not is_own and packages.is_library_file(next(importing, ""))
        if os.environ.get(name) == value or is_on_import:
            return
        key = len(sys.modules), name
        self.settings[key] = Setting(name, value, is_own)
        if self.before.setdefault(key, os.environ.get(name)) == value:
            del self.settings[key]
        if name in import_effects.read:
            is_harmless = (name, value) in self.harmless
        else:  # native code may have read it, which only the project's own is likely to count on
            is_harmless = not is_own or name in dict(self.harmless)
        if is_harmless or value == self.at_the_start.get(name):
            self.too_late.discard(name)
        elif is_own:
            self.on_wrong_guess()
        else:
            self.too_late.add(name)
        self._watch_imports()

    def _watch_imports(self) -> None:
        """A library may change a variable for a while. That matters only if an import follows."""
        self.import_watch.close()
        if self.too_late:
            for module, name in (builtins, "__import__"), (importlib._bootstrap, "_gcd_import"):
                self.import_watch.callback(wrap_in_module(module, name, self._on_import))

    def _on_import(self, real: Any, *arguments: Any, **options: Any) -> Any:
        self.on_wrong_guess()
        return real(*arguments, **options)

    def finish(self) -> tuple[str | Setting, ...]:
        """Return the modules that this run has imported itself, and its settings, in order."""
        self.import_watch.close()
        assumed = {each.name for each in import_effects.assumed if each.is_by_the_project}
        if self.too_late or assumed - {name for _, name in self.before}:
            self.on_wrong_guess()
        found: list[tuple[int, str | Setting]] = [(n, s) for (n, _), s in self.settings.items()]
        for number, (name, module) in enumerate(list(sys.modules.items())):
            is_new = name not in self.warm_modules
            if is_new and getattr(globals_of(module).get("__spec__"), "name", None) == name:
                found.append((number, name))
        return tuple(each for _, each in sorted(found, key=lambda pair: pair[0]))


def _frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back
