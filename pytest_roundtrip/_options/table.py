"""Every option, with its parser."""

from collections.abc import Callable, Mapping
from typing import Any, Final

from .._errors import OptionError, UnknownOptionError
from .._ignore import patterns
from . import known, parse

Layer = dict[str, Any]

PARSERS: Final[dict[str, Callable[[object], object]]] = {
    "serializers": parse.serializers,
    "protocols": parse.protocols,
    "devices": parse.devices,
    "strict": parse.strict,
    "new_process": parse.boolean,
    "crash_guard": parse.one_of("auto", "always", "never"),
    "timeout": parse.seconds,
    "max_objects": parse.count,
    "ignore": patterns,
    "use": parse.function,
    "probe": parse.boolean,
    "rtol": parse.tolerance,
    "atol": parse.tolerance,
    "raises": parse.raises,
    "match": known.regex,
    "xfail": parse.xfail,
    "before_load": parse.function,
    "fresh": parse.function,
    "compare": parse.one_of("all", "weights", "use"),
}

# None switches these off, so that a call can undo its marker.
_OPTIONAL: Final = frozenset({"use", "raises", "match", "xfail", "before_load", "fresh"})


def parse_layer(given: Mapping[str, object], spell: Callable[[str], str] = str) -> Layer:
    """Parse the options from one place. `spell` gives a name as it is written there."""
    layer: Layer = {}
    for name, value in given.items():
        if name not in PARSERS:
            raise UnknownOptionError(f"unknown option {name!r}; choose from {', '.join(PARSERS)}")
        if value is not None:
            try:
                layer[name] = PARSERS[name](value)
            except OptionError as error:
                raise OptionError(f"{spell(name)}: {error}") from None
        elif name in _OPTIONAL:
            layer[name] = None
    return layer
