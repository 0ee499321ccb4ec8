"""Which imports can be made ahead of a load without changing what the load sees."""

import io
import sys
from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, Final, NamedTuple

from .._libraries import ARRAY_LIBRARIES, SLOW_IMPORTS
from .._snapshot.classes import imported, is_installed, mro, namespace
from .._system.real import os, pickle
from .._text import module_of
from .import_environment import ImportEnvironment

# Their code makes objects from its arguments, and looks nothing up in a registry.
_PLAIN_PACKAGES: Final = frozenset(
    {*sys.stdlib_module_names, *ARRAY_LIBRARIES, "__builtin__", "copy_reg", "joblib"}
    | {"dill", "cloudpickle", "pytest_roundtrip"}
)
_ALREADY_THERE: Final = (_PLAIN_PACKAGES - {*ARRAY_LIBRARIES, "joblib"}) | {"__main__"}
_LOAD_HOOKS: Final = frozenset(
    {"__setstate__", "__new__", "__reduce__", "__reduce_ex__", "__hash__"}
)
_SERIALIZERS: Final = ("pytest_roundtrip._serializers.dills", "cloudpickle")
_BY_VALUE: Final = frozenset({"_create_function", "_make_function"})

# By a file's path, what changes when it is edited.
Stamps = dict[str, tuple[int, int, int]]


class Setting(NamedTuple):
    """A change that a program makes to its environment."""

    name: str
    value: str | None
    is_by_the_project: bool  # and not by an installed package


class Imports(NamedTuple):
    """Modules that one warm process has imported, with the surroundings that they saw."""

    modules: tuple[str | Setting, ...]  # `module:name` also takes that name from a lazy module
    fingerprint: int = 0
    # Whether the job would make them only later, if at all. They may then fail, but may not seed.
    are_early: bool = False


class _OwnCodeRuns(Exception):
    pass


class _Anything:
    """Stands for every global, and for whatever is made from one."""

    def __new__(cls, *_: object, **__: object) -> Any:
        return object.__new__(cls)

    def _accept(self, *_: object, **__: object) -> None:
        pass

    __init__ = __setstate__ = __setitem__ = append = extend = add = _accept

    def __call__(self, *_: object) -> Any:
        return _Anything()


class _Reader(pickle.Unpickler):
    """Lists a pickle's modules, up to the first whose code could notice a later one's import."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data), buffers=iter(bytes, None))
        self.modules: list[str] = []

    def persistent_load(self, pid: Any) -> Any:
        return _Anything()

    def find_class(self, module: str, name: str) -> Any:
        self.modules.append(module)
        if name in _BY_VALUE or (not _is_plain(module) and _runs_code(imported(module, name))):
            raise _OwnCodeRuns
        return _Anything


def _is_plain(module: str) -> bool:
    return module.partition(".")[0] in _PLAIN_PACKAGES


def _runs_code(target: object) -> bool:
    if not isinstance(target, type):
        return True
    own = (base for base in mro(target) if not _is_plain(module_of(base)))
    return any(not _LOAD_HOOKS.isdisjoint(namespace(base)) for base in own)


def of_pickle(data: bytes) -> tuple[list[str], bool]:
    """Return the modules that are safe to import ahead, and whether the load is all plain."""
    reader = _Reader(data)
    try:
        reader.load()
    except Exception:  # from here on, the real load makes its own imports
        return reader.modules, False
    return reader.modules, True


def module_of_function(function: object) -> list[str]:
    """Return the module that unpickling it imports. One that goes by value needs none."""
    if isinstance(function, FunctionType | type):
        is_named = imported(function.__module__, function.__qualname__) is function
        return [function.__module__] if is_named else []
    return []


def plan(
    job_module: str, where: ImportEnvironment, modules: Iterable[str], packages: set[str]
) -> list[Imports]:
    """Return a chain of warm processes, each a fork of the one before. Checks share its start."""
    names = [
        name
        for name in dict.fromkeys(modules)
        if name in sys.modules and name.partition(".")[0] not in _ALREADY_THERE
    ]
    for name in names:
        packages = packages | _packages_used_by(sys.modules[name])
    slow = (library for library in SLOW_IMPORTS if library in packages)
    chain = [Imports((*slow, job_module, *_SERIALIZERS))]
    first = next((i + 1 for i, name in enumerate(names) if not _is_plain(name)), len(names))
    for group in filter(None, (names[:first], names[first:])):
        is_plain = all(map(_is_plain, group))
        chain.append(Imports(tuple(group), 0 if is_plain else fingerprint(where)))
    return chain


def _packages_used_by(module: ModuleType) -> set[str]:
    """Return those that its globals come from, which importing it would import."""
    names = [module.__name__]
    for value in () if _is_plain(module.__name__) else list(vars(module).values()):
        if type(value) is ModuleType:
            names.append(value.__name__)
        elif issubclass(type(value), type):
            names += map(module_of, mro(value))
    return {name.partition(".")[0] for name in names}


def fingerprint(where: ImportEnvironment) -> int:
    environment = {k: v for k, v in where.environment.items() if k != "PYTEST_CURRENT_TEST"}
    return hash((*where.path, where.directory, frozenset(environment.items())))


def editable_files(modules: Iterable[str]) -> list[str]:
    found = (module for module in map(sys.modules.get, modules) if type(module) is ModuleType)
    return [file for module in found if not is_installed(module) and (file := module.__file__)]


def stamps(files: Iterable[str]) -> Stamps:
    found: Stamps = {}
    for file in files:
        with suppress(OSError):
            status = os.stat(file)
            found[file] = status.st_ino, status.st_mtime_ns, status.st_size
    return found
