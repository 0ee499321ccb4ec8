"""Prove that an object survives pickle, dill and cloudpickle.

PYTEST_DONT_REWRITE
"""

import typing as _typing
from importlib import import_module as _import_module

__all__ = [
    "Finding",
    "Report",
    "Roundtrip",
    "RoundtripError",
    "assert_roundtrip",
    "assert_unsupported",
    "register_adapter",
    "register_serializer",
    "roundtrip_report",
]

# For `-p pytest_roundtrip`, where entry points are not loaded.
pytest_plugins = ["pytest_roundtrip._plugin.hooks"]

if _typing.TYPE_CHECKING:
    from ._api import Roundtrip, assert_roundtrip, assert_unsupported, roundtrip_report
    from ._report.findings import Finding
    from ._report.report import Report, RoundtripError
    from ._serializers.registry import register_serializer
    from ._snapshot.registry import register_adapter
else:
    # pytest imports this package in every run, so the checker loads on first use.
    _HOMES = {
        "Finding": "._report.findings",
        "Report": "._report.report",
        "RoundtripError": "._report.report",
        "register_adapter": "._snapshot.registry",
        "register_serializer": "._serializers.registry",
    }

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(_HOMES.get(name, "._api"), __name__), name)

    def __dir__():
        return sorted({*globals(), *__all__})
