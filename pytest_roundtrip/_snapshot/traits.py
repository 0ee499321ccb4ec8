"""What a class's definition says about its instances: hooks, caches and mutability."""

import copyreg
from types import MemberDescriptorType
from typing import Final, NamedTuple
from weakref import finalize

from .._libraries import VETTED
from .classes import (
    HEAP_TYPE,
    find,
    fingerprint,
    flags,
    is_native,
    is_stdlib,
    mro,
    namespace,
    package_of,
)

DUMP_HOOKS: Final = frozenset(
    {"__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__", "__getnewargs_ex__"}
    | {"__deepcopy__"}
)
# Everything of a class's own that a dump or a load can run.
_HOOKS: Final = DUMP_HOOKS | {
    *("__setstate__", "__new__", "__del__", "__getattr__", "__getattribute__"),
    *("__torch_function__", "__torch_dispatch__"),
}
_CONTAINER_HOOKS: Final = _HOOKS | {
    *("__init__", "__iter__", "__setitem__", "append", "extend", "items"),
}
_REBUILT_BY_CALLS: Final = frozenset({"list", "dict", "set", "collections.deque", "BaseException"})

# Classes whose hooks are known to leave the original alone.
_HARMLESS: Final = frozenset(
    {"torch.Tensor", "torch.nn.parameter.Parameter", "torch.nn.modules.module.Module"}
)
_HARMLESS_HOOKS: Final = frozenset({"__setstate__", "__new__"})

_scanned: Final[dict[tuple[int, ...], frozenset[str]]] = {}


class Hooks(NamedTuple):
    may_change_original: bool
    may_crash: bool


def is_vetted(cls: type) -> bool:
    if package_of(type(cls)).startswith("pybind11"):
        return False
    package = package_of(cls)
    return package in VETTED or (is_stdlib(cls) and package not in ("ctypes", "_ctypes"))


def hooks_of(cls: type, names: list[str]) -> Hooks:
    """`names` are those of the class and its bases, without `object`."""
    wanted = _HOOKS if _REBUILT_BY_CALLS.isdisjoint(names) else _CONTAINER_HOOKS
    changes = False
    crashes = not is_vetted(cls) and any(c is cls for c in copyreg.dispatch_table)
    for base, name in zip(mro(cls), names, strict=False):
        defined = namespace(base).keys() & wanted
        if not is_vetted(base):
            crashes = crashes or bool(defined) or is_native(base)
        elif defined - _HARMLESS_HOOKS and name not in _HARMLESS:
            changes = changes or not (is_stdlib(base) or is_native(base))
    return Hooks(changes or crashes, crashes)


def cached_names(cls: type) -> frozenset[str]:
    """Attributes that a `cached_property`, or a library's own version of it, fills in."""
    # Scanning is slow for a class as large as Tensor.
    key = fingerprint(cls)
    if key not in _scanned:
        _scanned[key] = _scan_for_cached_names(cls)
        finalize(cls, _scanned.pop, key)
    return _scanned[key]


def _scan_for_cached_names(cls: type) -> frozenset[str]:
    names: set[str] = set()
    for members in (namespace(base) for base in mro(cls) if flags(base) & HEAP_TYPE):
        for kind in filter(_is_cached_property, set(map(type, members.values()))):
            names.update(name for name, member in members.items() if type(member) is kind)
        if "__attrs_attrs__" in members:  # attrs turns them into slots beside its fields
            fields = {field.name for field in members["__attrs_attrs__"]}
            names.update(set(members.get("__slots__", ())) - fields)
    return frozenset(names)


def _is_cached_property(kind: type) -> bool:
    name = kind.__name__.lower()
    if not ("cache" in name or "lazy" in name) or "lru" in name or not hasattr(kind, "__get__"):
        return False
    # One that takes assignments holds what it was given, and can't compute that again.
    return "property" in name or not hasattr(kind, "__set__")


def has_own_eq(cls: type) -> bool:
    owner, method = find(cls, "__eq__")
    if owner is None or method is None:
        return False
    # What is inherited from a container or a number sees none of a subclass's attributes.
    return not (is_vetted(owner) and is_native(owner)) and package_of(owner) != "collections"


def is_value(cls: type) -> bool:
    """Whether instances are immutable, so that nobody can tell if they are shared."""
    owner, method = find(cls, "__hash__")
    if owner is None or owner is object or method is None:
        return False
    return is_stdlib(cls) or is_native(owner) or _guards_assignment(cls) or _has_fixed_slots(cls)


def _guards_assignment(cls: type) -> bool:
    owner = find(cls, "__setattr__")[0] or object
    # attrs also writes one to run validators.
    return owner is not object and not namespace(owner).get("__attrs_own_setattr__")


def _has_fixed_slots(cls: type) -> bool:
    """By convention: they are private, as a Fraction's, or filled in `__new__`, as sympy's."""
    if "__slots__" not in namespace(cls):
        return False
    return find(cls, "__new__")[0] is not object or not any(
        type(member) is MemberDescriptorType and not name.startswith("_")
        for base in mro(cls)
        for name, member in namespace(base).items()
    )
