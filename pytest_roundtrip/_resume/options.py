"""The options of `resumes`."""

from collections.abc import Iterable, Mapping
from typing import Any, Final, NamedTuple

from .._errors import OptionError, UnknownOptionError
from .._options import parse
from .._options.table import Layer, parse_layer
from .._serializers.base import InlineName, Serializer
from .._system.real import os

SERIALIZER: Final = InlineName.of(Serializer("resume", id, id))
_SHARED: Final = ("rtol", "atol", "ignore", "strict", "xfail", "timeout", "max_objects")
_OWN: Final = ("checkpoints", "ranks", "resume_ranks")
# What a marker or a flag may say about round trips doesn't apply.
_FIXED: Final[Layer] = {
    "serializers": (SERIALIZER,),
    "compare": "all",
    "raises": None,
    "match": None,
}


class Plan(NamedTuple):
    checkpoints: str
    ranks: int | None
    resume_ranks: list[int | None]


def split(given: Mapping[str, Any]) -> tuple[Layer, Plan]:
    """Return the options that any check has, and those of resuming alone."""
    for name in given:
        if name not in (*_OWN, *_SHARED):
            valid = ", ".join((*_OWN, *_SHARED))
            raise UnknownOptionError(f"unknown option {name!r} for resumes; choose from {valid}")
    layer = parse_layer({name: given[name] for name in _SHARED if name in given}) | _FIXED
    ranks, later = given.get("ranks"), given.get("resume_ranks")
    if ranks is None and later is not None:
        raise OptionError("resume_ranks: needs ranks=, the number for the first run")
    ranks = None if ranks is None else _count("ranks", ranks)
    counts: list[int | None] = [ranks]
    if later is not None:
        several = (
            list(later) if isinstance(later, Iterable) and not isinstance(later, str) else [later]
        )
        counts = list(dict.fromkeys(_count("resume_ranks", each) for each in several or [later]))
    return layer, Plan(_pattern(given.get("checkpoints", "*")), ranks, counts)


def _count(name: str, value: object) -> int:
    try:
        return parse.count(value)
    except OptionError as error:
        raise OptionError(f"{name}: {error}") from None


def _pattern(value: object) -> str:
    is_relative = isinstance(value, str) and value and not os.path.isabs(value)
    if not is_relative or os.pardir in os.path.normpath(str(value)).split(os.sep):
        raise OptionError(
            f"checkpoints: expected a glob inside the folder, such as '*.pt'; got {value!r}"
        )
    return str(value)
