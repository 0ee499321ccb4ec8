"""Parse one option's value, given as text or as a Python value."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final

from .._errors import OptionError, unknown
from .._report.findings import STRICT_TOPICS, TOPICS
from .._serializers import PROTOCOLS
from .._serializers.base import InlineName, Serializer
from . import known

_BOOLEANS: Final = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}

Refusal = tuple[type[BaseException], ...]


def words(value: object) -> tuple[str, ...]:
    """Split `"a, B"`, a sequence or a single value into distinct lower-case words."""
    is_sequence = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    items: list[object] = list(value) if is_sequence else [value]  # type: ignore[call-overload]
    if isinstance(value, set | frozenset):
        items.sort(key=str)
    found: list[str] = []
    for item in items:
        if isinstance(item, bool | bytes | Mapping | None):
            raise OptionError(f"expected a list such as 'a,b', got {value!r}")
        found += re.split(r"[,\s]+", re.sub(r"\s*-\s*", "-", str(item).lower()))
    if not any(found):
        raise OptionError("the list is empty")
    return tuple(dict.fromkeys(filter(None, found)))


def serializers(value: object) -> tuple[str, ...]:
    items = [value] if isinstance(value, Serializer) else value
    if not isinstance(items, list | tuple) or not any(isinstance(i, Serializer) for i in items):
        return words(value)
    inline = {id(item): item for item in items if isinstance(item, Serializer)}
    found = [n for i in items for n in ([InlineName.of(i)] if id(i) in inline else words(i))]
    for serializer in inline.values():
        same = [name for name in found if name == serializer.name.lower()]
        if any(getattr(name, "serializer", None) != serializer for name in same):
            raise OptionError(f"two serializers are named {serializer.name!r}")
    return tuple(dict.fromkeys(found))


def protocols(value: object) -> tuple[int, ...]:
    found: set[int] = set()
    for word in words(value):
        span = re.fullmatch(r"([0-5])(?:-([0-5]))?", word)
        if not span or span[1] > (span[2] or span[1]):
            raise unknown("protocol", word, PROTOCOLS)
        found.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return tuple(sorted(found))


def devices(value: object) -> tuple[str, ...]:
    names = words(value)
    for name in names:
        if not re.fullmatch(r"[a-z_][a-z0-9_]*(:(0|[1-9][0-9]{0,2}))?", name):
            raise OptionError(f"{name!r} is not a device string such as cpu, cuda or cuda:1")
    return names


def _as_boolean(value: object) -> bool | None:
    return _BOOLEANS.get(str(value).strip().lower()) if isinstance(value, str | int) else None


def boolean(value: object) -> bool:
    parsed = _as_boolean(value)
    if parsed is None:
        raise OptionError(f"expected true or false, got {value!r}")
    return parsed


def strict(value: object) -> tuple[str, ...]:
    everything = _as_boolean(value)
    if everything is not None:
        return STRICT_TOPICS if everything else ()
    if isinstance(value, list | tuple | set | frozenset) and not value:
        return ()
    topics = words(value)
    for topic in topics:
        if topic not in (*TOPICS, "all"):
            raise unknown("topic", topic, ("true", "false", "all", *TOPICS))
    return TOPICS if "all" in topics else topics


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (choice := str(value).strip().lower()) not in choices:
            raise unknown("mode", value, choices)
        return choice

    return parse


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def seconds(value: object) -> float:
    if not 0 < (number := _number(value)) < math.inf:
        raise OptionError(f"expected a positive number of seconds, got {value!r}")
    return number


def count(value: object) -> int:
    grouped = isinstance(value, str) and re.fullmatch(r"\d{1,3}(,\d{3})+", value.strip())
    number = _number(str(value).replace(",", "") if grouped else value)
    if not (number >= 1 and number.is_integer()):
        raise OptionError(f"expected a positive whole number, got {value!r}")
    return int(number)


def tolerance(value: object) -> float:
    if not 0 <= (number := _number(value)) < math.inf:
        raise OptionError(f"expected a number that is zero or more, got {value!r}")
    return number


def function(value: object) -> Callable[..., object]:
    if not callable(value):
        raise OptionError(f"expected a function, got {value!r}")
    return value


def _refusal(value: object) -> Refusal:
    classes = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not classes or not all(
        isinstance(c, type) and issubclass(c, BaseException) for c in classes
    ):
        raise OptionError(f"expected an exception class or a tuple of them, got {value!r}")
    return classes


def raises(value: object) -> Refusal | dict[str, Refusal]:
    if isinstance(value, Mapping):
        return {str(key).lower(): _refusal(classes) for key, classes in value.items()}
    return _refusal(value)


def xfail(value: object) -> dict[str, tuple[known.Known, ...]]:
    if not isinstance(value, Mapping):
        raise OptionError(f"expected {{serializer: reason}}, got {value!r}")
    return {str(key).lower(): known.entries(entry) for key, entry in value.items()}
