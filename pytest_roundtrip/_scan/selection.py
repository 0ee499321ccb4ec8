"""Choose which of a test's objects to check: a few of different shape for each class."""

import re
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any, Final

from .._snapshot.classes import attributes, is_importable, is_native, mro
from .._snapshot.model import Recording
from .._text import module_of, type_name

DOCTEST: Final = "<doctest>"  # in place of a test's module
PER_CLASS: Final = 3
_MOST_TRIED: Final = 12  # for each class, counting those that had to be skipped
_MOST_LOOKED_AT: Final = 2000  # in one test
_MOST_ITEMS: Final = 50  # of one container
_DEEPEST: Final = 3
_CONTAINERS: Final = (list, tuple, set, frozenset, deque)
_TEST_MODULE: Final = re.compile(r"(^|\.)(tests?|conftest|test_\w*|\w*_tests?)(\.|$)")


def is_test_module(name: str) -> bool:
    return bool(_TEST_MODULE.search(name))


def _is_the_tests(definition: Any, test_module: str) -> bool:
    """Whether a class or function is a mock, or was written for a test."""
    if type(definition) is FunctionType:
        module = str(definition.__module__)
        if definition.__code__.co_filename.startswith("<doctest"):
            return True
    else:
        module, name = module_of(definition), definition.__qualname__
        if any(module_of(base) in ("unittest.mock", "mock.mock") for base in mro(definition)):
            return True
        # A doctest's classes claim the module that it documents.
        is_hidden = not (is_native(definition) or is_importable(definition, module, name))
        if test_module == DOCTEST and is_hidden and "<locals>" not in name:
            return True
    return (
        module in (test_module, "__main__")
        or module.startswith("_pytest")
        or is_test_module(module)
    )


def holds_test_code(record: Recording, test_module: str) -> bool:
    """A failure there would be the test's doing, and not the library's."""
    definitions = (
        obj for obj in record.objects if type(obj) is FunctionType or issubclass(type(obj), type)
    )
    return any(_is_the_tests(each, test_module) for each in (*record.classes, *definitions))


class Selection:
    """Holds no object, and grows only with the number of classes."""

    def __init__(self, packages: tuple[str, ...]) -> None:
        self.prefixes = tuple(f"{package}." for package in packages)
        self.tried: dict[str, set[int]] = {}
        self.checked: dict[str, int] = {}

    def candidates(
        self, variables: Mapping[str, object], test_module: str
    ) -> Iterator[tuple[str, object]]:
        """Each with the expression that gives it in the test."""
        for spelling, obj in _reachable(variables):
            cls = type(obj)
            if not f"{module_of(cls)}.".startswith(self.prefixes) or issubclass(
                cls, type | ModuleType
            ):
                continue
            tried = self.tried.setdefault(name := type_name(cls), set())
            if self.checked.get(name, 0) >= PER_CLASS or len(tried) >= _MOST_TRIED:
                continue
            if (shape := hash(_shape(obj))) not in tried and not _is_the_tests(cls, test_module):
                tried.add(shape)
                yield spelling, obj

    def count(self, obj: object) -> None:
        name = type_name(type(obj))
        self.checked[name] = self.checked.get(name, 0) + 1

    def try_again(self, obj: object) -> None:
        """It was skipped, so another of its shape may take its place."""
        tried = self.tried[type_name(type(obj))]
        tried.discard(hash(_shape(obj)))
        tried.add(max(tried, default=0) + 1)


def _reachable(variables: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    pending = deque((name, value, 0) for name, value in variables.items() if name[:1] not in "@.")
    seen: set[int] = set()
    while pending and len(seen) < _MOST_LOOKED_AT:
        spelling, obj, depth = pending.popleft()
        if id(obj) in seen:
            continue
        seen.add(id(obj))
        yield spelling, obj
        if depth < _DEEPEST:
            pending += (
                (spelling + step, item, depth + 1)
                for step, item in islice(_items(obj, spelling), _MOST_ITEMS)
            )


def _items(obj: Any, spelling: str) -> Iterator[tuple[str, object]]:
    cls = type(obj)
    if issubclass(cls, dict):
        for key, value in list(islice(dict.items(obj), _MOST_ITEMS)):
            yield (f"[{key!r}]" if type(key) in (str, int) else "[...]"), value
    elif base := next((base for base in _CONTAINERS if issubclass(cls, base)), None):
        items = list(islice(base.__iter__(obj), _MOST_ITEMS))
        yield from ((f"[{index}]", item) for index, item in enumerate(items))
    elif spelling == "self" or type_name(cls) == "types.SimpleNamespace":
        if spelling == "self":  # what setup_class built
            yield from (
                (f".{name}", value) for name, value in vars(cls).items() if name[:2] != "__"
            )
        yield from ((f".{name}", value) for name, value in attributes(obj).items())


def _shape(obj: object) -> Hashable:
    """Tells a fitted object from an unfitted one, and a full one from an empty one."""
    return _outline(obj), frozenset(
        (name, _outline(part)) for name, part in attributes(obj).items()
    )


def _outline(value: Any) -> Hashable:
    base: Any = next((base for base in (dict, *_CONTAINERS) if issubclass(type(value), base)), None)
    return type(value).__name__, base is not None and bool(base.__len__(value))
