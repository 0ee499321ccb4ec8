"""The state that an object written in C exposes."""

from collections.abc import Callable, Iterator
from itertools import islice
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, Final

from .._text import type_name
from .classes import namespace
from .parts import Label, Parts, Text, fact

_REDUCTION: Final = tuple(map(fact, ("constructor", "arguments", "state", "items", "entries")))
_SIMPLE: Final = (type(None), bool, int, float, str, bytes)
# These describe a handle's past and not its state, so a reopened one rightly differs.
_HISTORY: Final = frozenset({"total_changes", "newlines", "_finalizing"})
_MOST_ITEMS: Final = 10_000_000


def state_reader(bases: list[type]) -> Callable[[Any], Parts]:
    """Read what the native `bases` would pickle or, if they refuse, their attributes."""

    def hook(name: str) -> Any:
        methods = (namespace(base).get(name) for base in bases)
        return next((m for m in methods if m and type(m) is not FunctionType), None)

    reduce, reduce_ex = hook("__reduce__"), hook("__reduce_ex__")
    # `random.Random` and its like leave pickling to a subclass, which calls one of the last two.
    names = ("__getstate__", "__getnewargs__", "getstate", "get_state")
    getters = {fact(name.strip("_")[3:].strip("_")): hook(name) for name in names if hook(name)}
    fields = [
        (name, member)
        for base in reversed(bases)
        for name, member in namespace(base).items()
        if type(member) in (GetSetDescriptorType, MemberDescriptorType)
        and not name.startswith("__")
        and name not in _HISTORY
    ]

    def pickled_state(obj: object) -> Parts:
        if reduce_ex is not None:  # at old protocols it may leave some state out
            return _reduction(obj, reduce_ex(obj, 4))
        if reduce is not None:
            return _reduction(obj, reduce(obj))
        return {label: get(obj) for label, get in getters.items()}

    def read(obj: object) -> Parts:
        try:
            state = pickled_state(obj)
        except Exception:
            state = {}
        return state or {Label(name): _field(obj, member) for name, member in fields}

    return read


def _reduction(obj: object, reduced: Any) -> Parts:
    if isinstance(reduced, str):
        return {fact("name"): reduced}
    parts: Parts = {}
    for label, value in zip(_REDUCTION, reduced, strict=False):
        if label.name in ("items", "entries") and isinstance(value, Iterator):
            parts[label] = list(islice(value, _MOST_ITEMS))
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
        if type(value) in _SIMPLE or descriptor.__get__(obj) is value:
            return value
    except Exception as error:
        return Text(f"<raises {type(error).__name__}>")
    if type(value) is tuple and all(type(item) in _SIMPLE for item in value):
        return value
    return Text(f"<{type_name(type(value))}>")
