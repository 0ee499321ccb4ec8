"""Find the library's objects among a test's variables."""

import gc
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from types import CodeType, CoroutineType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any, Final

from .._snapshot.classes import attributes
from .._text import type_name
from .suite_code import OwnCode

_MOST_LOOKED_AT: Final = 2000  # in one test
MOST_ITEMS: Final = 50  # of one container
_DEEPEST: Final = 3
_CONTAINERS: Final[tuple[Any, ...]] = (dict, list, tuple, set, frozenset, deque)
ATOMS: Final = frozenset(map(id, (int, float, complex, str, bytes, type(None))))
_PLAIN: Final = frozenset(map(id, _CONTAINERS))
_LIMIT: Final = (
    f"containers were searched only {_DEEPEST} deep and {MOST_ITEMS} items wide, "
    f"or for {_MOST_LOOKED_AT:,} objects in all"
)
_HOLDERS_LIMIT: Final = (
    f"an object of another package was searched only for its first {_MOST_LOOKED_AT:,} parts"
)
_VALUES_LIMIT: Final = (
    f"second values were looked for only in an object's first {_MOST_LOOKED_AT:,} parts"
)
_ENDS: Final = (
    *(type, ModuleType, FunctionType, CodeType, FrameType, GeneratorType, CoroutineType),
    logging.Logger,
)


def reachable(
    variables: Mapping[str, object], on_limit: Callable[[str], None]
) -> Iterator[tuple[str, object]]:
    """Yield the variables and what they hold, each with the expression that gives it."""
    pending = deque((name, value, 0) for name, value in variables.items() if name.isidentifier())
    seen: set[int] = set()
    while pending:
        spelling, obj, depth = pending.popleft()
        if id(obj) in seen or id(type(obj)) in ATOMS:
            continue
        if len(seen) >= _MOST_LOOKED_AT:
            on_limit(_LIMIT)
            return
        seen.add(id(obj))
        yield spelling, obj
        held = _held(spelling, obj)
        if depth < _DEEPEST:
            pending += ((each, item, depth + 1) for each, item in islice(held, MOST_ITEMS))
        if any(id(type(item)) not in ATOMS for _, item in islice(held, MOST_ITEMS)):
            on_limit(_LIMIT)


def container_of(obj: object) -> Any:
    if id(cls := type(obj)) in _PLAIN:
        return cls
    if not issubclass(cls, _CONTAINERS):
        return None
    return next(base for base in _CONTAINERS if issubclass(cls, base))


def _held(spelling: str, obj: Any) -> Iterator[tuple[str, object]]:
    name, base = type_name(type(obj)), container_of(obj)
    if base is dict:
        for index, (key, value) in enumerate(dict.items(obj)):
            is_short = (type(key) is str and len(key) < 80) or (
                type(key) is int and abs(key) < 10**9
            )
            yield (
                f"{spelling}[{key!r}]" if is_short else f"list({spelling}.values())[{index}]",
                value,
            )
    elif base:
        indexed = f"list({spelling})" if base in (set, frozenset) else spelling
        yield from ((f"{indexed}[{at}]", item) for at, item in enumerate(base.__iter__(obj)))
    elif name in ("_pytest._code.code.ExceptionInfo", "pytest.ExceptionInfo"):
        yield f"{spelling}.value", (attributes(obj).get("_excinfo") or (None, None))[1]
    elif name == "unittest.case._AssertRaisesContext":
        yield f"{spelling}.exception", attributes(obj).get("exception")
    elif spelling == "self" or name == "types.SimpleNamespace":
        of_class = vars(type(obj)) if spelling == "self" else {}  # what setup_class built
        named = {
            **attributes(obj),
            **{n: v for n, v in of_class.items() if n not in attributes(obj)},
        }
        held = ((n, v) for n, v in named.items() if type(v) is not FunctionType and type(n) is str)
        yield from ((f"{spelling}.{n}", v) for n, v in held if n.isidentifier() and n[:2] != "__")


def held_parts(obj: object, own: OwnCode, on_limit: Callable[[str], None]) -> list[object]:
    """Return the scanned package's instances and functions that another package's object holds."""
    parts = _parts_in(obj, lambda part: not own.suite.is_the_packages(part), own)
    if len(parts) > _MOST_LOOKED_AT:
        on_limit(_HOLDERS_LIMIT)
    return list(filter(own.suite.is_the_packages, parts))


def one_of_each_class(obj: object, own: OwnCode, on_limit: Callable[[str], None]) -> list[object]:
    """Return the nearest part of each class that the object holds, and each class and function."""
    parts = _parts_in(obj, lambda _: True, own)
    if len(parts) > _MOST_LOOKED_AT:
        on_limit(_VALUES_LIMIT)
    definitions = [part for part in parts if issubclass(type(part), type | FunctionType)]
    return [*{id(type(part)): part for part in reversed(parts)}.values(), *definitions]


def _parts_in(obj: object, is_entered: Callable[[object], bool], own: OwnCode) -> list[object]:
    """Return what it holds, the nearest first, until there are too many."""
    found, level = {id(obj): obj}, [obj]
    while len(found) <= _MOST_LOOKED_AT and level:
        referents = gc.get_referents(*(p for p in level if _leads_on(p, own)))
        held = islice((p for p in referents if id(type(p)) not in ATOMS), _MOST_LOOKED_AT)
        fresh = {id(part): part for part in held if id(part) not in found}
        found.update(fresh)
        level = list(filter(is_entered, fresh.values()))
    return list(found.values())[1:]


def _leads_on(part: object, own: OwnCode) -> bool:
    """Keep the search from running through code, or a logger, into the whole process."""
    if id(type(part)) in _PLAIN:
        return True
    return not (issubclass(type(part), _ENDS) or own.holds(part))
