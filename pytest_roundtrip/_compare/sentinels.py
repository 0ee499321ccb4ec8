"""Find the parts that are a module's global, and that the library's code tests with `is`."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, Final, NamedTuple

from .._ignore import Ignore
from .._snapshot import classes, code
from .._snapshot.model import NodeKind, Recording, is_node
from .._snapshot.module_globals import globals_of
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


def sentinels_in(record: Recording) -> list[Sentinel]:
    packages = frozenset(classes.package_of(c) for c in record.classes if not is_foundation(c))
    modules = _modules_of(packages, len(sys.modules)) if packages else ()
    held = {*record.nodes_by_id, *map(id, record.cells)} - _SINGLETONS if modules else set()
    found: dict[int, Sentinel] = {}
    for module in modules:
        names = globals_of(sys.modules.get(module))
        for name in _variables_of(module, len(names)):
            is_new = id(value := names.get(name)) in held and id(value) not in found
            if is_new and _is_sentinel(name, value, modules):
                found[id(value)] = Sentinel(value, f"{module}.{name}")
    return [each for each in found.values() if not _is_found_by_equality(each.value, record)]


@lru_cache(4096)
def _variables_of(module: str, _: int) -> list[str]:
    """Name the globals that pickle copies. The second argument is how many there are in all."""
    names = list(globals_of(sys.modules.get(module)).items())
    return [n for n, v in names if not (n[:2] == "__" or issubclass(type(v), _NAMED_BY_PICKLE))]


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
    operators = _comparisons(name, id(value), modules)
    return "is" in operators and not ("==" in operators and has_own_eq(type(value)))


@lru_cache(1024)
def _comparisons(name: str, identity: int, modules: tuple[str, ...]) -> set[str]:
    operators = set()
    for module in modules:
        if codes := _comparing_code(module, len(globals_of(sys.modules.get(module)))).get(name):
            names = globals_of(sys.modules.get(module))
            visible = (names, *map(globals_of, list(names.values())))
            if any(id(each.get(name)) == identity for each in visible):
                operators |= {op for each in codes for op, n in code.comparisons(each) if n == name}
    return operators


@lru_cache(4096)
def _comparing_code(module: str, _: int) -> dict[str, list[CodeType]]:
    """Return a module's own code that compares, by the names in it. A test's doesn't count."""
    values = list(globals_of(sys.modules.get(module)).values())
    members = [m for m in values if type(m) is FunctionType and m.__module__ == module]
    own = (m for m in values if issubclass(type(m), type) and module_of(m) == module)
    members += [member for cls in own for member in classes.namespace(cls).values()]
    found = defaultdict(list)
    for each in (each for member in members for each in code.codes_of(member)):
        if code.compares(each) and _REWRITTEN_ASSERT not in each.co_names:
            for name in each.co_names:
                found[name].append(each)
    return found


def lost(
    sentinels: list[Sentinel], original: Recording, copy: Recording, ignore: Ignore
) -> Iterator[Difference]:
    kept = {*copy.nodes_by_id, *map(id, copy.cells)} if sentinels else set()
    for value, name in (each for each in sentinels if id(each.value) not in kept):
        if node := original.nodes_by_id.get(id(value)):
            places = list(places_of(original, node, ignore).values())
        else:
            at = next(n for n, c in enumerate(original.cells) if c is value and not is_node(c))
            places = [place_of_cell(original, at)]
        for place in (each for each in places if not ignore.covers_path(each.steps())):
            message = f"was {name} itself, and is now another object"
            yield Difference(place, message, evidence="the code tests for that one with `is`")
