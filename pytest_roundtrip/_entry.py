"""The entry point. Being separate lets users also name the plugin in `pytest_plugins`.

PYTEST_DONT_REWRITE
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

import pytest


class _PlainImports:
    """pytest would rewrite each of our modules, in every run where it can't write bytecode."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_roundtrip._") else None


_FINDER = _PlainImports()


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    sys.meta_path.insert(0, _FINDER)
    # Naming it in `pytest_plugins` would make pytest scan every entry point again.
    from ._plugin import hooks

    if not pluginmanager.is_registered(hooks):
        pluginmanager.register(hooks, hooks.__name__)


def pytest_unconfigure() -> None:
    # Left in place, it keeps pytest alive through one more collection when Python exits.
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)
