"""What a class's definition says about its instances: caches, equality and mutability."""

from collections import deque
from types import FunctionType, MemberDescriptorType
from typing import Any, Final

from .._libraries import ARRAY_LIBRARIES
from . import code
from .classes import (
    HEAP_TYPE,
    find,
    flags,
    is_native,
    is_stdlib,
    mro,
    namespace,
    package_of,
    until_patched,
)

MUTABLE_CONTAINERS: Final[tuple[Any, ...]] = (dict, list, set, deque, bytearray)
_ITERATOR_HOMES: Final = frozenset(
    {"builtins", "itertools", "collections", "_collections", "array"}
)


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


@until_patched  # scanning is slow for a class as large as Tensor
def cached_names(cls: type) -> frozenset[str]:
    """Return the attributes that a descriptor fills in when they are read."""
    names: set[str] = set()
    for members in (namespace(base) for base in mro(cls) if flags(base) & HEAP_TYPE):
        kinds = {id(type(member)): type(member) for member in members.values()}
        for kind in filter(_fills_the_instance, kinds.values()):
            names.update(name for name, member in members.items() if type(member) is kind)
        if "__attrs_attrs__" in members:  # attrs turns them into slots beside its fields
            fields = {field.name for field in members["__attrs_attrs__"]}
            names.update(set(members.get("__slots__", ())) - fields)
    return frozenset(names)


def _fills_the_instance(kind: type) -> bool:
    """Say whether its `__get__` has the means to store on an instance, as `cached_property` has."""
    names = {name for each in code.codes_named(kind, ["__get__"]) for name in each.co_names}
    return not names.isdisjoint({"__dict__", "vars", "setattr", "__setattr__"})


def is_computed(cls: type, name: str) -> bool:
    """Say whether a descriptor, or `__getattr__` for a public name, may supply the attribute."""
    owner, member = find(cls, name)
    if owner is None or type(member) is MemberDescriptorType:
        fallback = find(cls, "__getattr__")[0]
        return fallback is not None and not (is_foundation(fallback) or name.startswith("_"))
    is_method = type(member) in (FunctionType, classmethod, staticmethod)
    return not is_method and find(type(member), "__get__")[0] is not None


def is_slot(cls: type, name: str) -> bool:
    return type(find(cls, name)[1]) is MemberDescriptorType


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
    is_frozen = getattr(namespace(cls).get("__dataclass_params__"), "frozen", False)
    return is_stdlib(cls) or is_native(owner) or is_frozen or _has_fixed_slots(cls)


def may_be_frozen(cls: type) -> bool:
    """Whether it is hashed by value and has its own `__setattr__`, which only a trial can judge."""
    owner, method = find(cls, "__hash__")
    return owner is not object and method is not None and find(cls, "__setattr__")[0] is not object


def _has_fixed_slots(cls: type) -> bool:
    """Whether no public method or setter assigns its slots.

    They must be private, as a Fraction's, or filled in `__new__`, as sympy's.
    """
    if "__slots__" not in namespace(cls):
        return False
    members = [pair for base in mro(cls) for pair in namespace(base).items()]
    slots = {name for name, member in members if type(member) is MemberDescriptorType}
    if find(cls, "__new__")[0] is object and not all(name.startswith("_") for name in slots):
        return False
    public = (m for name, m in members if not name.startswith("_") or name == "__setitem__")
    changers = (member.fset if type(member) is property else member for member in public)
    codes = (each.__code__ for each in changers if type(each) is FunctionType)
    candidates = (each for each in codes if not slots.isdisjoint(each.co_names))
    return all(slots.isdisjoint(code.uses(each).assigned_to_self) for each in candidates)
