"""Decide, once for each class, how its instances are read."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any, Final

from .. import _libraries
from .._text import module_of, short_name, type_name
from . import classes, hooks, inert, native, registry, stdlib, stdlib_streams, traits
from .model import Form, NodeKind
from .parts import CLASS, OPAQUE, Adapter, Label, Parts, Probe, fact

Read = Callable[[Any], Parts]

_SENTINEL: Final = fact("identity")


@dataclass(frozen=True)
class Layout:
    form: Form
    read: Read
    # `read` calls native code that nobody has vetted; this reads all the rest.
    read_cautiously: Read | None
    adapter: Adapter | None
    is_users: bool
    inert: bool
    hides_state: bool
    probe: Probe | None
    # Where it matters that an instance is a module's global: the label for that name.
    identity: Label | None


# By the id of an importable class: the class, so that the id stays its own, and its fingerprint.
_lasting: Final[dict[int, tuple[type, int, Layout]]] = {}
_MOST_LASTING: Final = 4096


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
        if self.user_adapters or any(map(registry.registered_for, classes.mro(cls))):
            return self._build(cls)
        fingerprint, known = classes.fingerprint(cls), _lasting.get(id(cls))
        if known and known[1] == fingerprint:
            return known[2]
        layout = self._build(cls)
        if len(_lasting) < _MOST_LASTING and not _is_pickled_by_value(cls):
            _lasting[id(cls)] = cls, fingerprint, layout
        return layout

    def _adapters(self, cls: type, names: list[str]) -> list[tuple[Adapter, bool]]:
        """Those that apply, nearest class first, and whether each is a user's."""
        found = []
        for base, known_as in zip(classes.mro(cls), names, strict=False):
            name = type_name(base)
            if parts := registry.registered_for(base) or self.user_adapters.get(name):
                self.user_adapters[name] = parts
                found.append((registry.checked(name, parts), True))
            elif known := _library_adapter(known_as) or _library_adapter(_injected_hook(base)):
                found.append((known if isinstance(known, Adapter) else known(cls), False))
        return found

    def _build(self, cls: type) -> Layout:
        names = list(map(_own_name, classes.mro(cls)[:-1]))
        # Some have a twin in pure Python, which keeps its contents in attributes.
        natives = (n for n, b in zip(names, classes.mro(cls), strict=False) if classes.is_native(b))
        contents = next(filter(None, map(stdlib.CONTENTS.get, natives)), None)
        adapters = self._adapters(cls, names)
        adapter, is_users = adapters[0] if adapters else (None, False)
        cached, is_inert, cautious = traits.cached_names(cls), inert.is_inert(cls), None
        if adapter is None or adapter.parts is None:
            read, cautious = _general_readers(cls, contents)
        elif is_users:
            read = _joined(adapter.parts, contents)
        else:
            read = _with_fallback(cls, [found for found, _ in adapters], contents)
        filled_by_hash = frozenset() if adapter else hooks.filled_by_hash(cls, cached)

        renamed = adapter and adapter.type_name
        name, by_value = renamed or type_name(cls), not renamed and _is_pickled_by_value(cls)
        if by_value:
            # The class is then compared by its definition, of which the bare name is a part.
            name, read = cls.__name__, _joined(read, lambda _: {CLASS: cls})
        form = Form(
            NodeKind.RECORD,
            name,
            mutable=adapter.mutable if adapter and not is_users else not traits.is_value(cls),
            owned=adapter is None or adapter.owned,
            labels=adapter.labels if adapter else {},
            cached=cached,
            filled_by_hash=filled_by_hash,
            may_be_frozen=(adapter is None or is_users) and traits.may_be_frozen(cls),
            has_own_eq=traits.has_own_eq(cls),
            by_value=by_value,
            native=cautious is not None
            or (classes.is_native(cls) and not traits.is_foundation(cls)),
            iterator=traits.is_builtin_iterator(cls),
        )
        if adapter is not None:
            identity = adapter.identity
        else:
            identity = _SENTINEL if not cautious and traits.may_be_sentinel(cls) else None
        return Layout(
            form,
            read,
            read_cautiously=None if is_inert else cautious,
            adapter=adapter,
            is_users=is_users,
            inert=is_inert and (adapter is None or adapter.complete),
            hides_state=adapter is not None and not adapter.complete,
            probe=hooks.HASH if filled_by_hash else adapter.probe if adapter else None,
            identity=identity,
        )


def _own_name(cls: type) -> str:
    """Its qualified name, or nothing if that name belongs to another class."""
    holder = classes.imported(module_of(cls), cls.__qualname__)
    is_namesake = isinstance(holder, type) and holder is not cls and not classes.is_native(cls)
    # dill rebuilds some classes by value, and those are still the library's own.
    return "" if is_namesake and not _has_same_code(cls, holder) else type_name(cls)


def _has_same_code(cls: type, other: type) -> bool:
    mine, theirs = (
        {name: f.__code__.co_code for name, f in members.items() if type(f) is FunctionType}
        for members in map(classes.namespace, (cls, other))
    )
    return bool(mine) and mine == theirs


def _injected_hook(cls: type) -> str:
    """A decorator leaves no base class to know a class by, but it does leave its hook."""
    hook = classes.namespace(cls).get("__getstate__")
    return f"{hook.__module__}.{hook.__qualname__}" if type(hook) is FunctionType else ""


def _library_adapter(name: str) -> Any:
    package = name.partition(".")[0]
    adapters = _loaded_adapters(package, _libraries.is_imported(package))
    return adapters.get(name) or adapters.get(_moved_from(name, adapters))


def _moved_from(name: str, adapters: dict[str, Any]) -> str:
    """Return the adapter's name for a class that this release exports, but defines elsewhere."""
    package, bare = name.partition(".")[0], short_name(name)
    exported = vars(sys.modules.get(package, object)).get(bare)
    if not (isinstance(exported, type) and type_name(exported) == name):
        return ""
    alike = (n for n in adapters if n.startswith(f"{package}.") and short_name(n) == bare)
    return next((n for n in alike if classes.imported(*n.rsplit(".", 1)) in (None, exported)), "")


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
    state = native.state_reader(natives)
    if traits.is_builtin_iterator(cls):
        return (lambda it: _or_else(state(it), stdlib_streams.held_by_iterator, it)), read
    return _joined(read, state), read


def _or_else(parts: Parts, read: Read, obj: object) -> Parts:
    return read(obj) if parts is OPAQUE else parts


def _with_fallback(cls: type, adapters: list[Adapter], contents: Read | None) -> Read:
    """Read by the nearest adapter that finds its names, or else by the general rules.

    Another release of a library may have other names, and a broken copy may lack some. Any other
    error is the adapter's own, and is not hidden.
    """

    def read(obj: object) -> Parts:
        for parts in filter(None, (adapter.parts for adapter in adapters)):
            try:
                return parts(obj)
            except (AttributeError, KeyError) as error:
                missing = error.name if isinstance(error, AttributeError) else error.args[0]
                if not isinstance(missing, str):
                    raise
        found = _general_readers(cls, contents)[0](obj)
        # Of a native part they read only what it pickles, which can't show what it loses.
        held = (kind for kind in map(type, found.values()) if not traits.is_foundation(kind))
        bases = (base for base in classes.mro(cls) if not classes.is_stdlib(base))
        return found | OPAQUE if any(map(classes.is_native, (*bases, *held))) else found

    return read
