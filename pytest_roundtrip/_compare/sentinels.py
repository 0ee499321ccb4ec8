"""Find the parts that are a module's global, and that the library's code tests with `is`."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, Final, NamedTuple

from .._ignore import Ignore
from .._snapshot import classes, code
from .._snapshot.model import NodeKind, Recording, is_node
from .._snapshot.module_globals import globals_named, globals_of
from .._snapshot.places import place_of_cell, places_of
from .._snapshot.traits import has_own_eq, is_foundation
from .._text import module_of
from .differences import Difference

_NAMED_BY_PICKLE: Final = (type, FunctionType, ModuleType)
_SINGLETONS: Final = frozenset(map(id, (None, True, False, "", b"", (), *range(-5, 257))))
_REWRITTEN_ASSERT: Final = "@pytest_ar"


class Sentinel(NamedTuple):
    value: Any
    name: str


class Finder:
    """Lives for one check. It reads a library's globals once, since a fork pays for each page."""

    def __init__(self) -> None:
        self._globals: dict[frozenset[str], dict[int, list[tuple[str, str]]]] = {}

    def sentinels_in(self, record: Recording) -> list[Sentinel]:
        packages = frozenset(classes.package_of(c) for c in record.classes if not is_foundation(c))
        if not packages:
            return []
        modules = _modules_of(packages, len(sys.modules))
        if packages not in self._globals:
            self._globals[packages] = _globals_by_id(modules)
        by_id, found = self._globals[packages], []
        for key in sorted(by_id.keys() & (_held_by(record) - _SINGLETONS), key=by_id.__getitem__):
            for module, name in by_id[key]:
                value = globals_named(module).get(name)
                if id(value) == key and _is_sentinel(name, value, modules):
                    found.append(Sentinel(value, f"{module}.{name}"))
                    break
        return [each for each in found if not _is_found_by_equality(each.value, record)]


def _globals_by_id(modules: tuple[str, ...]) -> dict[int, list[tuple[str, str]]]:
    """Return the modules and names of the globals that pickle copies."""
    found = defaultdict(list)
    for module in modules:
        space = globals_named(module)
        for name in _module_of_size(module, len(space)).variables:
            found[id(space.get(name))].append((module, name))
    return found


def _held_by(record: Recording) -> set[int]:
    return {*record.nodes_by_id, *map(id, record.cells)}


def _read(module: str) -> "_Module":
    return _module_of_size(module, len(globals_named(module)))


@lru_cache(4096)
def _module_of_size(name: str, _: int) -> "_Module":
    return _Module(name)


class _Module:
    """What is known of a module, until it gets another global."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.variables: list[str] = []  # the globals that pickle copies
        self.imported: list[str] = []  # those that are modules
        for key, value in list(globals_named(name).items()):
            if not issubclass(type(value), _NAMED_BY_PICKLE):
                self.variables += [] if key[:2] == "__" else [key]
            elif issubclass(type(value), ModuleType):
                self.imported.append(key)

    def can_name(self, name: str, identity: int) -> bool:
        own = globals_named(self.name)
        spaces = (own, *(globals_of(own.get(each)) for each in self.imported))
        return any(name in each and id(each[name]) == identity for each in spaces)

    @cached_property
    def comparing_code(self) -> dict[str, list[CodeType]]:
        """Its own code that compares, by the names in it. A test's doesn't count."""
        values = list(globals_named(self.name).values())
        members = [m for m in values if type(m) is FunctionType and m.__module__ == self.name]
        own = (m for m in values if issubclass(type(m), type) and module_of(m) == self.name)
        members += [member for cls in own for member in classes.namespace(cls).values()]
        found = defaultdict(list)
        for each in (each for member in members for each in code.codes_of(member)):
            if code.compares(each) and _REWRITTEN_ASSERT not in each.co_names:
                for name in each.co_names:
                    found[name].append(each)
        return found


def _is_found_by_equality(value: object, record: Recording) -> bool:
    """Say whether its class has an `__eq__`, which the object relies on by using such keys."""
    if not has_own_eq(type(value)) or is_foundation(type(value)):
        return False
    mappings = (
        record.children(n) for n, f in enumerate(record.forms) if f.kind is NodeKind.MAPPING
    )
    keys = (cell for cells in mappings for cell in cells[: len(cells) // 2] if is_node(cell))
    return any(type(record.objects[key[0]]) is type(value) for key in keys)


@lru_cache(64)
def _modules_of(packages: frozenset[str], _: int) -> tuple[str, ...]:
    """The second argument is the number of modules, so that an import renews the answer."""
    return tuple(name for name in list(sys.modules) if name.partition(".")[0] in packages)


def _is_sentinel(name: str, value: object, modules: tuple[str, ...]) -> bool:
    """Say whether it is tested with `is`. That is only a shortcut if `==` serves for it too."""
    is_compared = partial(_is_compared, name, id(value), modules)
    return is_compared("is") and not (has_own_eq(type(value)) and is_compared("=="))


@lru_cache(1024)
def _is_compared(name: str, identity: int, modules: tuple[str, ...], operator: str) -> bool:
    users = (each for each in map(_read, modules) if each.can_name(name, identity))
    codes = (each for user in users for each in user.comparing_code.get(name, ()))
    return any(name in code.compared_with(operator, each) for each in codes)


def lost(
    sentinels: list[Sentinel], original: Recording, copy: Recording, ignore: Ignore
) -> Iterator[Difference]:
    """Yield a difference for each of these that the original holds, and the copy doesn't."""
    gone = _held_by(original) - _held_by(copy) if sentinels else set()
    for value, name in (each for each in sentinels if id(each.value) in gone):
        if node := original.nodes_by_id.get(id(value)):
            places = list(places_of(original, node, ignore).values())
        else:
            at = next(n for n, c in enumerate(original.cells) if c is value and not is_node(c))
            places = [place_of_cell(original, at)]
        for place in (each for each in places if not ignore.covers_path(each.steps())):
            message = f"was {name} itself, and is now another object"
            yield Difference(place, message, evidence="the code tests for that one with `is`")
