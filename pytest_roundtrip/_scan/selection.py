"""Find the library's objects among a test's variables, and tell their shapes apart."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any, Final

from xxhash import xxh3_64_hexdigest

from .._snapshot.classes import attributes
from .._text import type_name

_MOST_LOOKED_AT: Final = 2000  # in one test
_MOST_ITEMS: Final = 50  # of one container
_DEEPEST: Final = 3
_CONTAINERS: Final[tuple[Any, ...]] = (dict, list, tuple, set, frozenset, deque)
_ATOMS: Final = frozenset(map(id, (int, float, complex, str, bytes, type(None))))
_LIMIT: Final = (
    f"containers were searched only {_DEEPEST} deep and {_MOST_ITEMS} items wide, "
    f"or for {_MOST_LOOKED_AT:,} objects in all"
)


def reachable(
    variables: Mapping[str, object], on_limit: Callable[[str], None]
) -> Iterator[tuple[str, object]]:
    """Yield the variables and what they hold, each with the expression that gives it."""
    pending = deque((name, value, 0) for name, value in variables.items() if name.isidentifier())
    seen: set[int] = set()
    while pending:
        spelling, obj, depth = pending.popleft()
        if id(obj) in seen or id(type(obj)) in _ATOMS:
            continue
        if len(seen) >= _MOST_LOOKED_AT:
            on_limit(_LIMIT)
            return
        seen.add(id(obj))
        yield spelling, obj
        held = _held(spelling, obj)
        if depth < _DEEPEST:
            pending += ((each, item, depth + 1) for each, item in islice(held, _MOST_ITEMS))
        if any(id(type(item)) not in _ATOMS for _, item in islice(held, _MOST_ITEMS)):
            on_limit(_LIMIT)


def _container_of(obj: object) -> Any:
    return next((base for base in _CONTAINERS if issubclass(type(obj), base)), None)


def _held(spelling: str, obj: Any) -> Iterator[tuple[str, object]]:
    name, base = type_name(type(obj)), _container_of(obj)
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


def shape_of(obj: object) -> str:
    """Return a digest of the types of the attributes, two deep. It is the same in every process.

    Each bool's value counts too, and whether each container is empty.
    """
    return xxh3_64_hexdigest(_outline(obj, 2).encode(errors="replace"))


def _outline(value: Any, depth: int) -> str:
    cls = type(value)
    if id(cls) in _ATOMS or cls is bool:
        return str(value) if cls is bool else cls.__name__
    if cls is FunctionType:  # pickle finds only one that has a name of its own
        return "local function" if "<" in value.__qualname__ else "function"
    base, name = _container_of(value), type_name(cls)
    name += " with items" if base and base.__len__(value) else ""
    if not depth or issubclass(cls, type | ModuleType):
        return name
    items = (
        islice(dict.values(value) if base is dict else base.__iter__(value), _MOST_ITEMS)
        if base
        else ()
    )
    parts = {_outline(item, depth - 1) for item in items}
    if cls is not base:
        named = attributes(value).items()
        parts.update(f"{n}={_outline(part, depth - 1)}" for n, part in named if type(n) is str)
    return f"{name}({','.join(sorted(parts))})"
