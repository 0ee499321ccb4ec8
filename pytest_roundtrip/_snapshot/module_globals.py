"""Which objects are globals of an imported module, or attributes of a class."""

import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from types import ModuleType
from typing import Any, Final

from .._text import module_of, type_name
from . import classes
from .parts import Text

_namespace = vars(ModuleType)["__dict__"].__get__
SCRIPTS: Final = ("__main__", "__mp_main__")


class GlobalName(Text):
    """Stands for a module's global. Another process may know it under fewer names."""

    names: frozenset[str]

    def __eq__(self, other: object) -> bool:
        return type(other) is GlobalName and not self.names.isdisjoint(other.names)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return 0


def globals_of(module: object) -> dict[str, Any]:
    """Read them past any `__getattribute__`, which could make a lazy module import itself."""
    return _namespace(module) if issubclass(type(module), ModuleType) else {}


def globals_named(module: str) -> dict[str, Any]:
    return globals_of(sys.modules.get(module))


def namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    """Without `__main__`, whose globals are a script's variables."""
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and name not in SCRIPTS:
            yield name, _namespace(module)


# By id, from any earlier search. The same few sentinels turn up in check after check.
_found_before: Final[dict[int, GlobalName | None]] = {}


def _is_still_named(obj: object, name: GlobalName) -> bool:
    module, _, attribute = name.rpartition(".")
    return globals_named(module).get(attribute) is obj


class ModuleGlobals:
    """Reads every module, so it does that only when asked, and once."""

    def __init__(self) -> None:
        self._names: dict[int, GlobalName | None] = {}

    @cached_property
    def _values(self) -> dict[int, Any]:
        values = [value for _, namespace in namespaces() for value in list(namespace.values())]
        return dict(zip(map(id, values), values, strict=True))

    def holds(self, obj: object) -> bool:
        return id(obj) in self._values

    def values(self) -> list[Any]:
        return list(self._values.values())

    def name_of(self, obj: object) -> GlobalName | None:
        if (known := _found_before.get(id(obj))) and _is_still_named(obj, known):
            return known
        if id(obj) not in self._names:
            # Its class's module comes first, since reading all of them is slow in a fork.
            home = module_of(type(obj))
            is_at_home = home not in SCRIPTS and _name_among(obj, [(home, globals_named(home))])
            name = is_at_home or (_name_among(obj, namespaces()) if self.holds(obj) else None)
            if name is None:
                return None  # not remembered, since another object may get its id
            self._names[id(obj)] = _found_before[id(obj)] = name
        return self._names[id(obj)]


def _name_among(obj: object, spaces: Iterable[tuple[str, dict[str, Any]]]) -> GlobalName | None:
    names = [
        f"{module}.{name}"
        for module, namespace in spaces
        for name, value in list(namespace.items())
        if value is obj
    ]
    if not names:
        return None
    shown = GlobalName(min(names, key=lambda name: (name.count("."), name)))
    shown.names = frozenset(names)
    return shown


class ClassAttributes:
    """What the classes of one recording hold. A class that travels by value brings its own."""

    def __init__(self, met: list[type]) -> None:
        self._met, self._read = met, 0  # the list grows during the walk
        self._names: dict[int, str] = {}

    def name_of(self, obj: object) -> GlobalName | None:
        for base in (base for cls in self._met[self._read :] for base in classes.mro(cls)):
            if module_of(base) != "__main__" and "<locals>" not in (owner := type_name(base)):
                for name, value in classes.namespace(base).items():
                    self._names.setdefault(id(value), f"{owner}.{name}")
        self._read = len(self._met)
        if id(obj) not in self._names:
            return None
        shown = GlobalName(self._names[id(obj)])
        shown.names = frozenset({self._names[id(obj)]})
        return shown
