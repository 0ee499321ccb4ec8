"""The state that an object written in C exposes."""

import re
import struct
from collections.abc import Callable, Iterator
from itertools import islice
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, Final

from .._attempt import attempt
from .._text import type_name
from .classes import is_native, is_stdlib, namespace, package_of
from .parts import OPAQUE, Label, Parts, Text, fact

_REDUCTION: Final = tuple(map(fact, ("constructor", "arguments", "state", "items", "entries")))
_SIMPLE: Final = frozenset(map(id, (type(None), bool, int, float, str, bytes)))
# These say where an object lives, or what happened to it, so a healthy copy differs in them.
_NOT_STATE: Final = re.compile(
    r"(^|_)(address|addr|ptr|pointer|handle|fd|fileno|id|pid|nbytes|capacity|refcount)$"
    r"|^(total_changes|newlines|_finalizing)$"
)
_MOST_ITEMS: Final = 10_000_000  # since a native iterator may be endless
_POINTER: Final = struct.calcsize("P")


def holds_state(cls: type) -> bool:
    """Whether instances have room for more than a `__dict__` and weak references."""
    extras = (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    return bool(cls.__itemsize__) or cls.__basicsize__ > object.__basicsize__ + extras * _POINTER


def state_reader(bases: list[type]) -> Callable[[Any], Parts]:
    """Read what the native `bases` would pickle, and the attributes that they expose."""

    def hook(name: str) -> Any:
        methods = (namespace(base).get(name) for base in bases)
        return next((m for m in methods if m and type(m) is not FunctionType), None)

    reduce, reduce_ex = hook("__reduce__"), hook("__reduce_ex__")
    # `random.Random` and its like leave pickling to a subclass, which calls one of the last two.
    names = ("__getstate__", "__getnewargs__", "__getnewargs_ex__", "getstate", "get_state")
    getters = {fact(name.strip("_")[3:].strip("_")): hook(name) for name in names if hook(name)}
    fields = {
        name: member
        for base in reversed(bases)
        for name, member in namespace(base).items()
        if type(member) in (GetSetDescriptorType, MemberDescriptorType)
        and not name.startswith("__")
        and not _NOT_STATE.search(name)
    }
    public = {} if is_stdlib(bases[0]) else {n: m for n, m in fields.items() if n[0] != "_"}
    packages = {name: package_of(member.__objclass__) for name, member in public.items()}
    nothing = OPAQUE if holds_state(bases[0]) else {}

    def pickled_state(obj: object) -> Parts:
        if reduce_ex is not None:  # at old protocols it may leave some state out
            return _reduction(obj, reduce_ex(obj, 4))
        if reduce is not None:
            return _reduction(obj, reduce(obj))
        return {label: get(obj) for label, get in getters.items()}

    def is_setting(obj: object, name: str, value: object) -> bool:
        """Say whether a field holds a plain value, or a lasting native part of the same library."""
        if id(type(value)) in _SIMPLE:
            return True
        is_own = package_of(type(value)) == packages[name] and is_native(type(value))
        return is_own and attempt(public[name].__get__, obj)[0] is value

    def read(obj: object) -> Parts:
        try:
            state = _with_attributes(pickled_state(obj))
        except Exception:  # it refuses to be pickled
            state = {}
        if not state:
            return {_label(n): _field(obj, member) for n, member in fields.items()} or nothing
        # A setting that the pickle forgets shows only here.
        values = {
            n: attempt(member.__get__, obj)[0] for n, member in public.items() if n not in state
        }
        return state | {Label(n): v for n, v in values.items() if is_setting(obj, n, v)}

    return read


def _label(name: str) -> Label | str:
    return name if name.startswith("_") else Label(name)


def _with_attributes(parts: Parts) -> Parts:
    """A state that is a dict of attributes follows the rules for any other attributes."""
    state = parts.get(_REDUCTION[2])
    if type(state) is dict and state and all(type(k) is str and k.isidentifier() for k in state):
        del parts[_REDUCTION[2]]
        return parts | state
    return parts


def _reduction(obj: object, reduced: Any) -> Parts:
    if isinstance(reduced, str):
        return {fact("name"): reduced}
    parts: Parts = {}
    for label, value in zip(_REDUCTION, reduced, strict=False):
        if label.name in ("items", "entries") and isinstance(value, Iterator):
            parts[label] = items = list(islice(value, _MOST_ITEMS))
            if len(items) == _MOST_ITEMS:
                parts |= OPAQUE
        elif value is not None and value is not type(obj) and not _is_instance_dict(obj, value):
            parts[label] = value
    return parts


def _is_instance_dict(obj: object, value: object) -> bool:
    try:
        return value is object.__getattribute__(obj, "__dict__")
    except AttributeError:
        return False


def _field(obj: object, descriptor: Any) -> object:
    try:
        value = descriptor.__get__(obj)
        # A getter that builds a new object each time could lead on without end.
        if id(type(value)) in _SIMPLE or descriptor.__get__(obj) is value:
            return value
    except Exception as error:
        return Text(f"<raises {type(error).__name__}>")
    if type(value) in (tuple, list) and all(id(type(item)) in _SIMPLE for item in value):
        return value
    return Text(f"<{type_name(type(value))}>")
