"""Decide, once for each class, how its instances are read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any, Final

from .. import _libraries
from .._errors import AdapterError
from .._text import module_of, type_name
from . import classes, native, registry, stdlib, traits
from .model import Form, Kind
from .parts import CLASS, Adapter, Parts

Read = Callable[[Any], Parts]


@dataclass(frozen=True)
class Layout:
    form: Form
    read: Read
    hooks: traits.Hooks
    adapter: Adapter | None
    is_users: bool
    # Reading calls native code that nobody has vetted; this reads all the rest.
    read_cautiously: Read | None


# Of libraries' own classes. Each is held, so that its id stays its own.
_lasting: Final[dict[tuple[int, ...], tuple[type, Layout]]] = {}


class Layouts:
    """Lives for one check, since tests patch classes between checks."""

    def __init__(self, user_adapters: dict[str, registry.UserParts] | None = None) -> None:
        # By name, because a copy's class may have been rebuilt by value or in another process.
        self.user_adapters = user_adapters or {}
        self._known: dict[int, tuple[type, Layout]] = {}

    def of(self, cls: type) -> Layout:
        if id(cls) not in self._known:
            self._known[id(cls)] = cls, self._reuse_or_build(cls)
        return self._known[id(cls)][1]

    def _reuse_or_build(self, cls: type) -> Layout:
        bases = classes.mro(cls)
        if self.user_adapters or any(map(registry.registered_for, bases)):
            return self._build(cls)
        if (key := classes.fingerprint(cls)) in _lasting:
            return _lasting[key][1]
        layout = self._build(cls)
        if all(map(traits.is_vetted, bases)) and not _is_pickled_by_value(cls):
            _lasting[key] = cls, layout
        return layout

    def _adapters(self, cls: type, names: list[str]) -> list[tuple[Adapter, bool]]:
        """Those that apply, nearest class first, and whether each is a user's."""
        found = []
        for base, name in zip(classes.mro(cls), names, strict=False):
            if parts := registry.registered_for(base) or self.user_adapters.get(name):
                self.user_adapters[name] = parts
                found.append((registry.checked(name, parts), True))
            elif known := _library_adapter(name) or _library_adapter(_injected_hook(base)):
                found.append((known if isinstance(known, Adapter) else known(cls), False))
        return found

    def _build(self, cls: type) -> Layout:
        bases = classes.mro(cls)[:-1]
        names = list(map(type_name, bases))
        contents = next(filter(None, map(stdlib.CONTENTS.get, names)), None)
        adapters = self._adapters(cls, names)
        adapter, is_users = adapters[0] if adapters else (None, False)
        cautious = None
        if adapter is None:
            read, cautious = _general_readers(cls, contents)
        elif is_users:
            read = _joined(adapter.parts, contents)
        else:
            read = _with_fallback(cls, [found for found, _ in adapters], contents)

        renamed = adapter and adapter.type_name
        name, by_value = renamed or type_name(cls), not renamed and _is_pickled_by_value(cls)
        if by_value:
            # The class is then compared by its definition, of which the bare name is a part.
            name, read = cls.__name__, _joined(read, lambda _: {CLASS: cls})
        form = Form(
            Kind.RECORD,
            name,
            mutable=adapter.mutable if adapter and not is_users else not traits.is_value(cls),
            owned=adapter is None or adapter.owned,
            labels=adapter.labels if adapter else {},
            cached=traits.cached_names(cls),
            has_own_eq=traits.has_own_eq(cls),
            by_value=by_value,
        )
        return Layout(form, read, traits.hooks_of(cls, names), adapter, is_users, cautious)


def _injected_hook(cls: type) -> str:
    """A decorator leaves no base class to know a class by, but it does leave its hook."""
    hook = classes.namespace(cls).get("__getstate__")
    return f"{hook.__module__}.{hook.__qualname__}" if type(hook) is FunctionType else ""


def _library_adapter(name: str) -> Any:
    package = name.partition(".")[0]
    return _loaded_adapters(package, _libraries.is_imported(package)).get(name)


@cache
def _loaded_adapters(package: str, is_imported: bool) -> dict[str, Any]:
    found: dict[str, Any] = dict(stdlib.ADAPTERS)
    for module in _libraries.adapter_modules(package) if is_imported else ():
        found |= module.ADAPTERS
    return found


def _is_pickled_by_value(cls: type) -> bool:
    return not (
        classes.is_importable(cls, module_of(cls), cls.__qualname__) or classes.is_native(cls)
    )


def _joined(first: Read, second: Read | None) -> Read:
    return first if second is None else lambda obj: first(obj) | second(obj)


def _general_readers(cls: type, contents: Read | None) -> tuple[Read, Read | None]:
    read = _joined(classes.attribute_reader(cls), contents)
    natives = [base for base in classes.mro(cls)[:-1] if classes.is_native(base)]
    # A library's native subclass of a standard type, such as a Timestamp, has state of its own.
    if contents is not None:
        natives = [base for base in natives if not classes.is_stdlib(base)]
    if not natives:
        return read, None
    vetted = all(map(traits.is_vetted, natives))
    return _joined(read, native.state_reader(natives)), None if vetted else read


def _with_fallback(cls: type, adapters: list[Adapter], contents: Read | None) -> Read:
    """Another release of a library may have other private names; a base's adapter then serves."""

    def read(obj: object) -> Parts:
        for adapter in adapters:
            try:
                return adapter.parts(obj)
            except AdapterError:
                raise
            except Exception:
                continue
        return _general_readers(cls, contents)[0](obj)

    return read
