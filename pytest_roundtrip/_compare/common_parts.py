"""What classes, modules and memoizing functions hold is nobody's own part, and may be shared."""

import contextvars
import functools
import gc
import sys
from collections.abc import Iterable
from itertools import chain
from types import FrameType, FunctionType, ModuleType
from typing import Any, Final
from weakref import WeakValueDictionary

from .._snapshot.classes import attributes, mro, namespace, package_of
from .._snapshot.module_globals import SCRIPTS, ModuleGlobals, globals_named, namespaces
from .._snapshot.traits import is_foundation
from .._text import module_of

_MEMOIZED: Final = type(functools.cache(int))
_DEPTH: Final = 3
_MOST_ITEMS: Final = 10_000
_MOST_REACHED: Final = 2_000_000


def held_by_classes(classes: Iterable[type], root: object) -> set[int]:
    """Return the ids of class attributes, context variables, and what the classes' modules keep.

    A module keeps hand-made caches, and prototypes whose parts new instances start with. This is
    asked before the first dump, since what a dump itself puts there doesn't count.
    """
    bases = {id(base): base for cls in classes for base in mro(cls) if not is_foundation(base)}
    level = [value for base in bases.values() for value in namespace(base).values()]
    kept = [v for name in set(map(module_of, bases.values())) for v in _globals_in(name)]
    level += filter(_may_be_a_table, kept)
    held = _held([*level, *contextvars.copy_context().values()])  # such as decimal's context
    prototypes = (value for value in kept if id(type(value)) in bases and value is not root)
    return held.union(id(part) for each in prototypes for part in attributes(each).values())


def _globals_in(module: str) -> list[Any]:
    return list(globals_named(module).values())


def _may_be_a_table(value: object) -> bool:
    kind = type(value)
    return kind is FunctionType or kind is WeakValueDictionary or issubclass(kind, dict)


def reached_from_libraries(classes: list[type], root: object) -> set[int]:
    """Return the ids of all that these classes lead to, and the modules of other libraries.

    The object's own library is that of its first class. This is slow, and is asked before the dump.
    """
    level: list[Any] = [cls for cls in classes if not is_foundation(cls)]
    packages = list(dict.fromkeys(map(package_of, level)))
    level += (each for name, each in namespaces() if name.partition(".")[0] in packages[1:])
    held = {id(root), id(sys.modules), id(globals_named("__main__"))}
    held.update(id(each) for _, each in namespaces())  # a function leads to its globals
    while level and len(held) < _MOST_REACHED:
        fresh = {id(part): part for part in gc.get_referents(*level) if id(part) not in held}
        held.update(fresh)
        level = [part for part in fresh.values() if _leads_on(part, packages)]
    return held


def _leads_on(part: Any, packages: list[str]) -> bool:
    """Keep the search from running through other code into the whole process."""
    if issubclass(type(part), type):
        return package_of(part) in packages
    return not issubclass(type(part), ModuleType | FrameType)


def globals_beside(classes: Iterable[type]) -> set[int]:
    """Return the ids of the globals of these classes' modules, as a quick part of all globals."""
    modules = set(map(module_of, classes)).difference(SCRIPTS)
    return {id(value) for name in modules for value in _globals_in(name)}


def memoized_by_methods(classes: Iterable[type]) -> set[int]:
    bases = {id(base): base for cls in classes for base in mro(cls)}
    members = [member for base in bases.values() for member in namespace(base).values()]
    members += [v.__func__ for v in members if type(v) is staticmethod or type(v) is classmethod]
    return _memoized_by(members)


def held_by_modules(module_globals: ModuleGlobals) -> set[int]:
    """Every module's globals, and what its functions have memoized. This is slow."""
    values = module_globals.values()
    return {*map(id, values), *_memoized_by(values)}


def _memoized_by(values: list[Any]) -> set[int]:
    """What `functools.cache` and `lru_cache` have returned."""
    functions = (value for value in values if type(value) is FunctionType)
    # A library's own decorator often wraps one of those.
    wrapped = gc.get_referents(*(cell for each in functions for cell in each.__closure__ or ()))
    caches = [value for value in (*values, *wrapped) if type(value) is _MEMOIZED]
    return _held(gc.get_referents(*caches))


def _held(level: list[Any]) -> set[int]:
    held: set[int] = set()
    for _ in range(_DEPTH - 1):
        fresh = dict(zip(map(id, level), level, strict=True))
        level = list(chain.from_iterable(map(_items, map(fresh.get, fresh.keys() - held))))
        held.update(fresh)
    return held.union(map(id, level))


def _items(value: Any) -> Iterable[object]:
    kind = type(value)
    if kind is tuple or kind is list or kind is set or kind is frozenset:
        return value if len(value) <= _MOST_ITEMS else ()
    if kind is FunctionType:  # a decorator keeps its table in a closure, a default or an attribute
        if not (value.__closure__ or value.__defaults__ or value.__dict__):
            return ()
        places = (*(value.__closure__ or ()), value.__defaults__, value.__dict__)
        return [part for part in gc.get_referents(*places) if issubclass(type(part), dict)]
    if issubclass(kind, dict):
        return dict.values(value) if dict.__len__(value) <= _MOST_ITEMS else ()
    return list(value.values()) if kind is WeakValueDictionary else ()
