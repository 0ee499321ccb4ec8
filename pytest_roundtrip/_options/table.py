"""Every option, with its parser."""

from collections.abc import Callable, Mapping
from typing import Any, Final

from .._errors import OptionError, UnknownOptionError
from . import ignore, parse

Layer = dict[str, Any]

PARSERS: Final[dict[str, Callable[[object], object]]] = {
    "serializers": parse.words,
    "protocols": parse.protocols,
    "devices": parse.devices,
    "strict": parse.strict,
    "new_process": parse.boolean,
    "crash_guard": parse.crash_guard,
    "timeout": parse.seconds,
    "max_objects": parse.count,
    "ignore": ignore.patterns,
    "use": parse.function,
    "probe": parse.boolean,
    "rtol": parse.tolerance,
    "atol": parse.tolerance,
    "raises": parse.raises,
    "match": parse.regex,
    "xfail": parse.xfail,
}

# None switches these off, so that a call can undo its marker.
_OPTIONAL: Final = frozenset({"use", "raises", "match", "xfail"})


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
