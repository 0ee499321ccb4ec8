"""Serializers by name."""

import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, Final

from .. import _libraries
from .._errors import OptionError, unknown
from . import PROTOCOLS, pickles
from .base import Serializer

GROUPS: Final = frozenset({"default", "pickle"})

_FACTORIES: Final[dict[str, Callable[[str], Serializer]]] = {
    **{f"pickle{p}": partial(pickles.stdlib, protocol=p) for p in PROTOCOLS},
    "dill": partial(pickles.with_dill, protocol=None),
    "cloudpickle": partial(pickles.with_cloudpickle, protocol=None),
    **{f"dill{p}": partial(pickles.with_dill, protocol=p) for p in PROTOCOLS},
    **{f"cloudpickle{p}": partial(pickles.with_cloudpickle, protocol=p) for p in PROTOCOLS},
    "pickle5_oob": pickles.out_of_band,
    "torch_save": lambda name: _libraries.load("torch_save").full(name),
    "torch_weights_only": lambda name: _libraries.load("torch_save").weights_only(name),
    "deepcopy": pickles.deepcopy,
}
_BUILTIN: Final = tuple(_FACTORIES)
_made: Final[dict[str, Serializer]] = {}


def register_serializer(
    name: str, dumps: Callable[[Any], Any], loads: Callable[[Any], Any]
) -> None:
    """Add a serializer, which `serializers=` and `--roundtrip-serializers` can then name.

    `dumps` may return anything that `loads` accepts. Names ignore letter case.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.+-]*", name):
        raise OptionError(f"a serializer's name is one word, such as 'joblib'; got {name!r}")
    key = name.lower()
    if key in _FACTORIES or key in GROUPS:
        raise OptionError(f"the serializer name {name!r} is already taken")
    if not (callable(dumps) and callable(loads)):
        raise TypeError(f"serializer {name!r}: dumps and loads must be functions")
    _FACTORIES[key] = partial(Serializer, dumps=dumps, loads=loads, builtin=False, loads_alone=True)


def expand(words: Iterable[str], protocols: Iterable[int] = PROTOCOLS) -> tuple[str, ...]:
    names: list[str] = []
    for word in words:
        if word in GROUPS:
            names += [f"pickle{protocol}" for protocol in protocols]
            names += ["dill", "cloudpickle"] if word == "default" else []
        elif word in _FACTORIES:
            names.append(word)
        elif span := re.fullmatch(r"(pickle|dill|cloudpickle)([0-5])-([0-5])", word):
            first, last = sorted(map(int, span.groups()[1:]))  # as a report prints them
            names += [f"{span[1]}{protocol}" for protocol in range(first, last + 1)]
        else:
            raise unknown("serializer", word, [*sorted(GROUPS), *_FACTORIES])
    return tuple(dict.fromkeys(names))


def require(name: str) -> None:
    """Fail if the serializer's library is missing, without importing it if it is there."""
    library = re.match("dill|cloudpickle|torch", name)
    if library and name in _BUILTIN and library[0] not in sys.modules and find_spec(library[0]):
        return
    get(name)


def warm_up() -> None:
    """Import the default serializers now, so that no test's deadline pays for it."""
    for name in expand(["default"]):
        with suppress(OptionError):
            get(name)


def get(name: str) -> Serializer:
    if name not in _made:
        try:
            _made[name] = _FACTORIES[name](name)
        except ImportError as error:
            library = error.name or "a library"
            raise OptionError(
                f"serializer {name!r} needs {library}, which can't be imported: {error}"
            ) from None
    return _made[name]
