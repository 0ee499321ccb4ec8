"""Serializers by name."""

import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Final

from .._errors import OptionError, unknown
from . import PROTOCOLS
from .base import Codec, InlineName, Serializer

GROUPS: Final = frozenset({"default", "pickle"})

# By name: the file in this folder whose `codec(name)` makes it, and the libraries that it needs.
_RESERVED: Final[dict[str, tuple[str, ...]]] = {
    **{f"pickle{protocol}": ("pickles",) for protocol in PROTOCOLS},
    **{f"dill{protocol}": ("dills", "dill") for protocol in ("", *PROTOCOLS)},
    **{f"cloudpickle{protocol}": ("cloudpickles", "cloudpickle") for protocol in ("", *PROTOCOLS)},
    "pickle5_oob": ("out_of_band",),
    "torch_save": ("torch_save", "torch"),
    "torch_weights_only": ("torch_save", "torch"),
    "deepcopy": ("deepcopy",),
}
# A user may register these names too, and then that serializer runs.
_BUILTIN: Final = _RESERVED | {
    "spawn": ("spawn",),
    "joblib": ("joblib_dump", "joblib"),
    "pickle5_readonly": ("out_of_band",),
    "state_dict": ("state_dict", "torch"),
    "safetensors": ("safetensors_file", "torch", "safetensors"),
    "torch_export": ("torch_export", "torch"),
    "torch_jit": ("torch_jit", "torch"),
}
_registered: Final[dict[str, Serializer]] = {}
_made: Final[dict[str, Codec]] = {}


def register_serializer(
    name: str, dumps: Callable[[Any], Any], loads: Callable[[Any], Any]
) -> None:
    """Add a serializer, which `serializers=` and `--roundtrip-serializers` can then name.

    Args:
        name: One word. Letter case is ignored, and a name can be registered once.
        dumps: Takes the object, and returns anything that `loads` accepts.
        loads: Takes what `dumps` returned, and returns the copy.
    """
    serializer = Serializer(name, dumps, loads)
    key = name.lower()
    if key in _RESERVED or key in _registered or key in GROUPS:
        raise OptionError(f"the serializer name {name!r} is already taken")
    _registered[key] = serializer


def expand(words: Iterable[str], protocols: Iterable[int] = PROTOCOLS) -> tuple[str, ...]:
    names: list[str] = []
    for word in words:
        if isinstance(word, InlineName) and (word in _RESERVED or word in GROUPS):
            raise OptionError(f"the serializer name {str(word)!r} is already taken")
        if word in GROUPS:
            names += [f"pickle{protocol}" for protocol in protocols]
            names += ["dill", "cloudpickle"] if word == "default" else []
        elif isinstance(word, InlineName) or is_known(word):
            names.append(word)
        elif span := re.fullmatch(r"(pickle|dill|cloudpickle)([0-5])-([0-5])", word):
            first, last = sorted(map(int, span.groups()[1:]))  # as a report prints them
            names += [f"{span[1]}{protocol}" for protocol in range(first, last + 1)]
        else:
            raise unknown("serializer", word, [*sorted(GROUPS), *_BUILTIN | _registered])
    return tuple(dict.fromkeys(names))


def is_known(name: str) -> bool:
    return name in _BUILTIN or name in _registered


def require(name: str) -> None:
    """Fail if the serializer's library is missing, without importing it if it is there."""
    libraries = () if name in _registered else _BUILTIN[name][1:]
    if not all(library not in sys.modules and find_spec(library) for library in libraries):
        get(name)


def get(name: str) -> Codec:
    if own := name.serializer if isinstance(name, InlineName) else _registered.get(name):
        return Codec(str(name), own.dumps, own.loads, builtin=False)
    return builtin(name)


def builtin(name: str) -> Codec:
    if name not in _made:
        file, *libraries = _BUILTIN[name]
        with suppress(ImportError):  # first, since a file may have to see its library's import
            import_module(f"{__package__}.{file}")
        for library in libraries:
            try:
                import_module(library)
            except ImportError as error:
                raise OptionError(
                    f"serializer {name!r} needs {library}, which can't be imported: {error}; "
                    f"run `pip install {library}`"
                ) from None
        codec = import_module(f"{__package__}.{file}").codec(name)
        _made[name] = replace(codec, libraries=tuple(libraries))
    return _made[name]
