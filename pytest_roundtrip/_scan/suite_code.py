"""Tell a test's own code from the library's. A failure in the first is not the library's fault."""

import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any, Final

from .._snapshot.classes import is_importable, is_native, mro
from .._snapshot.module_globals import globals_of
from .._system.real import os
from .._text import module_of

_TEST_FOLDERS: Final = frozenset({"test", "tests"})
_MOCKS: Final = ("unittest.mock", "mock.mock")


def is_in_a_test_folder(module: str, file: str) -> bool:
    folders = module.split(".")[: None if os.path.basename(file) == "__init__.py" else -1]
    return not _TEST_FOLDERS.isdisjoint(folders)


class SuiteCode:
    """What pytest collected, its `conftest.py` files, and the helpers beside them."""

    def __init__(self, packages: tuple[str, ...]) -> None:
        self.prefixes = tuple(f"{package}." for package in packages)
        self.files: set[str] = set()
        self.folders: set[str] = set()
        self._by_module: dict[str, bool] = {}

    def add(self, file: str) -> None:
        if file not in self.files:
            self.files.update((file, real := os.path.realpath(file)))
            self.folders.add(os.path.dirname(real))
            self._by_module.clear()

    def is_scanned(self, cls: type) -> bool:
        """Say whether the class is the scanned library's own."""
        return self._is_scanned_module(module_of(cls))

    def is_the_packages(self, part: Any) -> bool:
        """Say whether it is an instance or a function of the scanned library."""
        if type(part) is FunctionType:
            return self._is_scanned_module(str(part.__globals__.get("__name__")))
        return self.is_an_instance(part)

    def is_an_instance(self, part: object) -> bool:
        """A class is none of the library's instances, even if its metaclass is the library's."""
        return self.is_scanned(type(part)) and not issubclass(type(part), type | ModuleType)

    def _is_scanned_module(self, name: str) -> bool:
        return f"{name}.".startswith(self.prefixes) and not self.has_module(name)

    def has_code(self, code: CodeType) -> bool:
        return code.co_filename.startswith("<doctest") or code.co_filename in self.files

    def has_module(self, name: str) -> bool:
        if name not in self._by_module:
            self._by_module[name] = (
                name == "__main__" or name.startswith("_pytest") or self._has_file(name)
            )
        return self._by_module[name]

    def _has_file(self, module: str) -> bool:
        file = getattr(sys.modules.get(module), "__file__", None)
        if not isinstance(file, str):
            return False
        if (file := os.path.realpath(file)) in self.files:
            return True
        if f"{module}.".startswith(self.prefixes):
            return is_in_a_test_folder(module, file)
        # Helpers may have folders of their own, but a project's root also holds its environment.
        below = (each + os.sep for each in self.folders if os.path.basename(each) in _TEST_FOLDERS)
        return os.path.dirname(file) in self.folders or file.startswith(tuple(below))


class OwnCode:
    """What is one test's own: the suite's code, and what only that test has made."""

    def __init__(self, suite: SuiteCode, variables: Iterable[object], in_doctest: bool) -> None:
        self.suite, self.in_doctest = suite, in_doctest
        # Nothing can be pickled by the name of a module that the test made and didn't register.
        names = (globals_of(each).get("__name__") for each in variables)
        self.made_modules = {n for n in names if type(n) is str and n not in sys.modules}

    def holds(self, part: object) -> bool:
        """Say whether it is a mock, or a test's own class, instance, function or generator."""
        if type(part) is GeneratorType:
            return self.suite.has_code(part.gi_code)
        if type(part) is FunctionType:
            return self.suite.has_code(part.__code__) or self._has_module(str(part.__module__))
        return self._defines(part if issubclass(type(part), type) else type(part))

    def _defines(self, cls: Any) -> bool:
        if any(name in _MOCKS or self._has_module(name) for name in map(module_of, mro(cls))):
            return True
        # A doctest's classes claim the module that it documents.
        if not self.in_doctest or "<locals>" in (name := cls.__qualname__):
            return False
        return not (is_native(cls) or is_importable(cls, module_of(cls), name))

    def _has_module(self, name: str) -> bool:
        return self.suite.has_module(name) or name in self.made_modules
