"""Options: parse each value, then merge the places that give one.

Every pytest run needs what is here. Only one that sets an option needs the parsers.
"""

from __future__ import annotations

from typing import Any, Final

from .._serializers import PROTOCOLS

# The options with a flag and an ini key: their default, and their help.
RUN_OPTIONS: Final[dict[str, tuple[object, str]]] = {
    "serializers": (("default",), "serializers to check, such as default,torch_save"),
    "protocols": (PROTOCOLS, "protocols that 'pickle' stands for, such as 0-2,5"),
    "devices": (("cpu", "cuda"), "values of the roundtrip_device fixture"),
    "strict": ((), "make notes fail: true, all, or a list of topics"),
    "new_process": (False, "load, compare and use each copy in another interpreter"),
    "crash_guard": ("auto", "run the check in a child: auto, always or never"),
    "timeout": (120.0, "seconds for one step in another process"),
    "max_objects": (5_000_000, "refuse an object with more parts than this"),
}
DEFAULTS: Final[dict[str, Any]] = {name: default for name, (default, _) in RUN_OPTIONS.items()}
