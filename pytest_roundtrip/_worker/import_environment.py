"""Let the other interpreter import what the test's process can."""

import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import NamedTuple

from .._system.real import os

# A module's file, and its search path if it is a package.
Location = tuple[str | None, list[str] | None]


class ImportEnvironment(NamedTuple):
    path: list[str]
    directory: str
    environment: dict[str, str]
    # A test runner may import test modules from files that aren't on the path.
    test_modules: dict[str, Location]

    @classmethod
    def current(cls, test_modules: Iterable[str]) -> "ImportEnvironment":
        located: dict[str, Location] = {}
        for full_name in test_modules:
            name = full_name
            while name and name not in located and (module := sys.modules.get(name)):
                search = getattr(module, "__path__", None)
                located[name] = getattr(module, "__file__", None), search and list(search)
                name = name.rpartition(".")[0]
        return cls(list(map(str, sys.path)), os.getcwd(), dict(os.environ), located)

    def enter(self) -> None:
        sys.path[:] = self.path
        sys.path_importer_cache.clear()
        os.chdir(self.directory)
        present = dict(os.environ)
        for name in present.keys() - self.environment.keys():
            del os.environ[name]
        os.environ.update(self.environment.items() - present.items())
        sys.meta_path[:] = [self, *(f for f in sys.meta_path if type(f) is not ImportEnvironment)]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a test module, as an entry of `sys.meta_path`."""
        if name not in self.test_modules:
            return None
        file, search = self.test_modules[name]
        if file is not None:
            return spec_from_file_location(name, file, submodule_search_locations=search)
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = list(search or ())
        return spec
