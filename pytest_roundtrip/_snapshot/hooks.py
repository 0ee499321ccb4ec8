"""What a class's own pickling hooks and `__hash__` say, read from their code."""

from contextlib import suppress
from types import FunctionType
from typing import Any, Final

from .._attempt import attempt
from . import code
from .classes import attributes, find
from .parts import Probe

DUMP_HOOKS: Final = frozenset(
    {"__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__", "__getnewargs_ex__"}
    | {"__deepcopy__"}
)
HOOKS: Final = DUMP_HOOKS | {"__setstate__"}


def has_python_dump_hook(cls: type) -> bool:
    return any(code.codes_named(cls, DUMP_HOOKS))


def named_by_hooks(cls: type) -> frozenset[str]:
    """Return the strings in its hooks, and in the class-level collections that they read."""
    names: set[str] = set()
    for hook in code.codes_named(cls, HOOKS):
        names.update(code.strings(hook.co_consts))
        members = (find(cls, name)[1] for name in hook.co_names)
        names.update(code.strings(member for member in members if type(member) is not str))
    return frozenset(names)


def filled_by_hash(cls: type, cached: frozenset[str]) -> frozenset[str]:
    """Return the attributes that `__hash__` may assign, one of which may cache its result."""
    if type(method := find(cls, "__hash__")[1]) is not FunctionType:
        return frozenset()
    uses, names = code.uses(method.__code__), method.__code__.co_names
    assigns_by_name = any("setattr" in name or name in ("__dict__", "vars") for name in names)
    spelt_out = filter(str.isidentifier, uses.spelt_out) if assigns_by_name else ()
    return frozenset(code.assigned(method.__code__)).union(cached & uses.read, spelt_out)


def is_hash_of(obj: object, value: object) -> bool:
    """Say whether this is what the object's own `__hash__` returns."""
    method = find(type(obj), "__hash__")[1]
    return type(value) is int and type(method) is FunctionType and attempt(method, obj)[0] == value


def stale_hash(obj: Any, caches: frozenset[str]) -> str | None:
    """Return the cache whose value `__hash__` would not give again."""
    state = attributes(obj)
    for name in caches:
        if not is_hash_of(obj, cached := state.get(name)):
            continue
        before, fresh = hash(obj), None
        with suppress(Exception):  # an empty cache is None in some classes, and absent in others
            object.__setattr__(obj, name, None)
            fresh = hash(obj)
        if fresh is None:
            with suppress(Exception):
                object.__delattr__(obj, name)
                fresh = hash(obj)
        object.__setattr__(obj, name, cached)
        if fresh not in (None, before):
            return name
    return None


# Fills the cache, which is what makes it go stale, and shows a copy that can't fill it.
HASH: Final = Probe("hashing", hash)
