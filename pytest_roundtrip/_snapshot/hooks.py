"""What a class's own pickling hooks and `__hash__` say, read from their code."""

import dis
import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, Final

from .classes import attributes, find, mro, namespace
from .parts import Probe

DUMP_HOOKS: Final = frozenset(
    {"__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__", "__getnewargs_ex__"}
    | {"__deepcopy__"}
)
_COLLECTIONS: Final = (tuple, list, set, frozenset, dict)


def _codes(cls: type, names: Iterable[str]) -> Iterator[CodeType]:
    """Yield the code of these methods, in the class and its bases, with the code nested in them."""
    functions = (namespace(base).get(name) for base in mro(cls) for name in names)
    unwrapped = (inspect.unwrap(f) for f in functions if type(f) is FunctionType)
    pending = [f.__code__ for f in unwrapped if type(f) is FunctionType]
    while pending:
        yield (code := pending.pop())
        pending += (constant for constant in code.co_consts if type(constant) is CodeType)


def _strings(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if type(value) is str:
            yield value
        elif any(type(value) is kind for kind in _COLLECTIONS):
            yield from (item for item in value if type(item) is str)  # type: ignore[attr-defined]


def has_python_dump_hook(cls: type) -> bool:
    return any(_codes(cls, DUMP_HOOKS))


def named_by_hooks(cls: type) -> frozenset[str]:
    """Return the strings in its hooks, and in the class-level collections that they read."""
    names: set[str] = set()
    for code in _codes(cls, (*DUMP_HOOKS, "__setstate__")):
        names.update(_strings(code.co_consts))
        members = (find(cls, name)[1] for name in code.co_names)
        names.update(_strings(member for member in members if type(member) is not str))
    return frozenset(names)


def declaring_class(cls: type, attribute: str) -> type:
    """Return the furthest base whose own methods set the attribute, to stand for all its heirs."""
    for base in reversed(mro(cls)):
        for member in namespace(base).values():
            code = member.__code__ if type(member) is FunctionType else None
            if code and attribute in code.co_names and attribute in _assigned(code):
                return base
    return cls


@lru_cache(1024)
def _assigned(code: CodeType) -> set[str]:
    return {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_ATTR"}


def hash_caches(cls: type, cached: frozenset[str]) -> frozenset[str]:
    """Return the attributes that `__hash__` fills when they are empty."""
    owner, method = find(cls, "__hash__")
    if owner is None or type(method) is not FunctionType:
        return frozenset()
    code = method.__code__
    spelt_out = set(_strings(code.co_consts)) if "setattr" in " ".join(code.co_names) else set()
    hashes = {name for name in (spelt_out | (cached & set(code.co_names))) if "hash" in name}
    return frozenset(filter(str.isidentifier, _assigned(code) | hashes))


def stale_hash(obj: Any, caches: frozenset[str]) -> str | None:
    """Return the cache whose value `__hash__` would not give again."""
    state = attributes(obj)
    for name in caches:
        if not isinstance(cached := state.get(name), int):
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
