"""Say whether an object needs a check: it has a new shape, or an attribute has a second value."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any, Final

from xxhash import xxh3_64_hexdigest

from .._attempt import attempt
from .._snapshot import classes
from .._snapshot.recorder import Recorder
from .._text import type_name
from .selection import ATOMS, MOST_ITEMS, container_of

_ENOUGH_VALUES: Final = 2  # then one of them isn't the default that a faulty hook falls back on
_MOST_PARTS: Final = 200  # that are looked at in one object, and in one value
_DEEPEST: Final = 3
_ITEMS: Final = "[]"  # stands for an attribute, in a container of the library's

Values = dict[tuple[str, str], str]  # a digest, by class and attribute
Digests = dict[int, tuple[object, str]]  # by id, with the value; a test's objects share many


def digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="replace"))


def shape_of(obj: object) -> str:
    """Return a digest of the types of the attributes, two deep. It is the same in every process.

    Each bool's value counts too, and whether each container is empty.
    """
    return digest(_outline(obj, 2))


def shapes_of(parts: list[Any]) -> str:
    """Return a digest of their shapes, in which a function stands for itself."""
    shapes = {p.__qualname__ if type(p) is FunctionType else shape_of(p) for p in parts}
    return digest(str(sorted(shapes)))


def kinds_of(parts: list[object]) -> str:
    """Return a digest of their kinds. Objects of one shape may differ in those, further in."""
    return digest(str(sorted(set(map(_kind_of, parts)))))


def _kind_of(part: Any) -> str:
    """Return the name of its class, or its own if it is pickled by that."""
    if type(part) is FunctionType:
        return f"{part.__module__}.{part.__qualname__}"
    return type_name(part if issubclass(type(part), type) else type(part))


def _outline(value: Any, depth: int) -> str:
    cls = type(value)
    if id(cls) in ATOMS or cls is bool:
        return str(value) if cls is bool else cls.__name__
    if cls is FunctionType:  # pickle finds only one that has a name of its own
        return "local function" if "<" in value.__qualname__ else "function"
    base, name = container_of(value), type_name(cls)
    name += " with items" if base and base.__len__(value) else ""
    if not depth or issubclass(cls, type | ModuleType):
        return name
    parts = {_outline(item, depth - 1) for item in _items(value)}
    parts.update(f"{n}={_outline(part, depth - 1)}" for n, part in _attributes(value).items())
    return f"{name}({','.join(sorted(parts))})"


def _items(value: Any) -> list[Any]:
    if (base := container_of(value)) is None:
        return []
    return list(islice(dict.values(value) if base is dict else base.__iter__(value), MOST_ITEMS))


def _attributes(value: Any) -> dict[str, Any]:
    if type(value) is container_of(value):
        return {}
    return {name: part for name, part in classes.attributes(value).items() if type(name) is str}


class SeenValues:
    """The values that each attribute of each scanned class has been checked with."""

    def __init__(self, is_of_the_library: Callable[[object], bool]) -> None:
        self.is_of_the_library, self.recorder = is_of_the_library, Recorder(_MOST_PARTS)
        self.seen: dict[tuple[str, str], set[str]] = defaultdict(set)

    def new_in(self, obj: object, far: list[object], digests: Digests) -> Values:
        """Return those of the object's and its parts' values that are still wanted.

        Its near parts all count, and of the others those in `far`.
        """
        found: Values = {}
        for holder in filter(self.is_of_the_library, [*_parts(obj), *far]):
            items = {_ITEMS: _items(holder)} if container_of(holder) else {}
            for name, value in (_attributes(holder) | items).items():
                seen = self.seen.get(key := (type_name(type(holder)), name), ())
                if len(seen) >= _ENOUGH_VALUES:
                    continue
                if id(value) not in digests:
                    digests[id(value)] = value, self._digest(value)
                if (each := digests[id(value)][1]) not in seen:
                    found.setdefault(key, each)
        return found

    def add(self, values: Values) -> None:
        for key, each in values.items():
            self.seen[key].add(each)

    def discard(self, values: Values) -> None:
        for key, each in values.items():
            self.seen[key].discard(each)

    def _digest(self, value: object) -> str:
        return digest(" ".join(map(self._text, _parts(value))))

    def _text(self, part: Any) -> str:
        cls = type(part)
        if id(cls) in ATOMS or cls is bool:
            return hex(part) if cls is int else repr(part)  # a long int refuses `repr`
        if issubclass(cls, type | FunctionType | ModuleType):
            return str(getattr(part, "__qualname__" if callable(part) else "__name__", ""))
        if base := container_of(part):
            keys = islice(dict.keys(part), MOST_ITEMS) if base is dict else ()
            return f"{cls.__name__} {base.__len__(part)} {[*map(self._text, keys)]}"
        is_native = any(map(classes.is_native, classes.mro(cls)[:-1]))
        if not is_native or (record := attempt(self.recorder.record, part, True)[0]) is None:
            return f"{cls.__name__} {[*_attributes(part)]}"
        plain = [self._text(cell) for cell in record.cells if id(type(cell)) in ATOMS]
        return f"{cls.__name__} {plain} {[each.digest for each in record.elements.values()]}"


def _parts(obj: object) -> Iterator[Any]:
    """Yield the object, and the nearest of what it holds."""
    found, seen = [(obj, 0)], {id(obj)}
    for part, depth in found:  # it grows
        yield part
        is_leaf = id(type(part)) in ATOMS or issubclass(type(part), bool | type | ModuleType)
        if depth < _DEEPEST and len(found) < _MOST_PARTS and not is_leaf:
            held = [*_attributes(part).values(), *_items(part)]
            found += ((e, depth + 1) for e in held if id(e) not in seen or id(type(e)) in ATOMS)
            seen.update(map(id, held))
