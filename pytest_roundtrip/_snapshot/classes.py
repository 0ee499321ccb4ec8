"""Look at a class, and read its instances' attributes, without running their code."""

import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import wraps
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    WrapperDescriptorType,
)
from typing import Any, Final, TypeVar
from weakref import finalize

from .._text import module_of, type_name
from .parts import Parts, Text, fact

T = TypeVar("T")
HEAP_TYPE: Final = 1 << 9

# Through `type`, so that a metaclass's own attribute hooks don't run.
mro: Final[Callable[[type], tuple[type, ...]]] = vars(type)["__mro__"].__get__
namespace: Final[Callable[[type], Mapping[str, Any]]] = vars(type)["__dict__"].__get__
flags: Final[Callable[[type], int]] = vars(type)["__flags__"].__get__


def fingerprint(cls: type) -> int:
    """Return a number that changes when a test adds or replaces a member of the class or a base."""
    patchable = (namespace(base) for base in mro(cls) if flags(base) & HEAP_TYPE)
    return hash(tuple(tuple(map(id, members.values())) for members in patchable))


def until_patched(compute: Callable[[type], T]) -> Callable[[type], T]:
    """Remember the answer for each class until that changes. The answer must not hold the class."""
    answers: dict[int, tuple[int, T]] = {}

    @wraps(compute)
    def remembered(cls: type) -> T:
        known, now = answers.get(id(cls)), fingerprint(cls)
        if known is None:
            finalize(cls, answers.pop, id(cls), None)
        if known is None or known[0] != now:
            answers[id(cls)] = known = now, compute(cls)
        return known[1]

    return remembered


def package_of(cls: type) -> str:
    return module_of(cls).partition(".")[0]


def is_stdlib(cls: type) -> bool:
    package = package_of(cls)
    # Extensions that name no module land in `builtins`, as heap types.
    if package == "builtins":
        return not flags(cls) & HEAP_TYPE
    return package in sys.stdlib_module_names


def find(cls: type, name: str) -> tuple[type | None, Any]:
    """Return the class that defines `name`, and the definition."""
    for base in mro(cls):
        if name in namespace(base):
            return base, namespace(base)[name]
    return None, None


def is_native(cls: type) -> bool:
    if not flags(cls) & HEAP_TYPE:
        return True
    for member in namespace(cls).values():
        kind = type(member)
        if kind is BuiltinFunctionType and member.__self__ is cls:
            return True
        is_method = kind is MethodDescriptorType or kind is WrapperDescriptorType
        if is_method and member.__objclass__ is cls:
            return True
    return False


def has_python_repr(cls: type) -> bool:
    return type(find(cls, "__repr__")[1]) is FunctionType


def imported(module: object, qualname: str) -> Any:
    """Return what has this name in a module that is already imported, or None."""
    found: Any = sys.modules.get(module) if isinstance(module, str) else None
    for name in qualname.split("."):
        try:
            found = getattr(found, name)
        except Exception:
            return None
    return found


def is_importable(obj: object, module: object, qualname: str) -> bool:
    """Say whether every serializer would store just the name."""
    found = None if module == "__main__" else imported(module, qualname)
    return found is obj or getattr(found, "__func__", None) is obj


def attribute_reader(cls: type) -> Callable[[Any], Parts]:
    """Make the function that copies an instance's `__dict__` and slots."""
    storage = [namespace(base).get("__dict__") for base in mro(cls)]
    real = [d for d in storage if type(d) in (GetSetDescriptorType, MemberDescriptorType)]
    get_dict = real[0].__get__ if real else None  # type: ignore[union-attr]
    slots = [
        (name, member.__get__)
        for base in reversed(mro(cls))
        if "__slots__" in namespace(base)
        for name, member in namespace(base).items()
        if type(member) is MemberDescriptorType
    ]

    def read(obj: object) -> Parts:
        found: Parts = {}
        if get_dict is not None:
            stored = get_dict(obj)
            if stored is obj:
                found[fact("__dict__")] = Text("the object itself")
            found.update(dict.items(stored) if type(stored) is not dict else stored)
        for name, get in slots:
            with suppress(AttributeError):
                found[name] = get(obj)
        return found

    return read


_slotless: Final[dict[int, bool]] = {}
# A reader keeps its class alive, so a local class gets no lasting one, and their number is bounded.
_MOST_READERS: Final = 4096
_readers: Final[dict[int, tuple[type, Callable[[Any], Parts]]]] = {}


def attributes(obj: object, without: Iterable[str] = ()) -> Parts:
    """Return an instance's `__dict__` and slots, for adapters."""
    cls = type(obj)
    if id(cls) not in _slotless:
        has_dict = type(find(cls, "__dict__")[1]) is GetSetDescriptorType
        _slotless[id(cls)] = has_dict and not any(namespace(b).get("__slots__") for b in mro(cls))
        finalize(cls, _slotless.pop, id(cls))
    if _slotless[id(cls)]:
        found: Parts = dict(object.__getattribute__(obj, "__dict__"))
    else:
        found = _reader_of(cls)(obj)
    for name in without:
        found.pop(name, None)
    return found


def _reader_of(cls: type) -> Callable[[Any], Parts]:
    if id(cls) in _readers:
        return _readers[id(cls)][1]
    read = attribute_reader(cls)
    if len(_readers) < _MOST_READERS and "<locals>" not in type_name(cls):
        _readers[id(cls)] = cls, read
    return read


def is_installed(module: object) -> bool:
    # `vars` would make a lazy module import itself.
    file = str(object.__getattribute__(module, "__dict__").get("__file__", sys.base_prefix))
    return file.startswith(sys.base_prefix) or "site-packages" in file
