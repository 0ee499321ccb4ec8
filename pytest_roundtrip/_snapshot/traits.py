"""What a class's definition says about its instances: caches, equality and mutability."""

from types import FunctionType, MemberDescriptorType
from typing import Final
from weakref import finalize

from .._libraries import ARRAY_LIBRARIES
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

_ITERATOR_HOMES: Final = frozenset(
    {"builtins", "itertools", "collections", "_collections", "array"}
)

_scanned: Final[dict[int, tuple[int, frozenset[str]]]] = {}  # by a class's id, with its fingerprint


def is_foundation(cls: type) -> bool:
    """Whether it comes with Python or an array library, and so is nobody's own class."""
    return package_of(cls) in ARRAY_LIBRARIES or is_stdlib(cls)


def is_builtin_iterator(cls: type) -> bool:
    is_pythons = package_of(cls) in _ITERATOR_HOMES and is_stdlib(cls) and is_native(cls)
    return is_pythons and find(cls, "__next__")[0] is not None


def may_be_sentinel(cls: type) -> bool:
    """Whether an instance without attributes would have nothing but its identity."""
    return not any(
        is_native(base)
        or any(
            type(member) is FunctionType and not (name[:2] == name[-2:] == "__")
            for name, member in namespace(base).items()
        )
        for base in mro(cls)[:-1]
    )


def cached_names(cls: type) -> frozenset[str]:
    """Attributes that a `cached_property`, or a library's own version of it, fills in."""
    # Scanning is slow for a class as large as Tensor.
    if id(cls) not in _scanned:
        finalize(cls, _scanned.pop, id(cls))
    elif _scanned[id(cls)][0] == fingerprint(cls):
        return _scanned[id(cls)][1]
    _scanned[id(cls)] = fingerprint(cls), (names := _scan_for_cached_names(cls))
    return names


def _scan_for_cached_names(cls: type) -> frozenset[str]:
    names: set[str] = set()
    for members in (namespace(base) for base in mro(cls) if flags(base) & HEAP_TYPE):
        kinds = {id(type(member)): type(member) for member in members.values()}
        for kind in filter(_is_cached_property, kinds.values()):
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
    return not (is_foundation(owner) and is_native(owner)) and package_of(owner) != "collections"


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
