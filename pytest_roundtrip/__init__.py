"""Prove that an object survives pickle, dill and cloudpickle.

PYTEST_DONT_REWRITE
"""

from importlib import import_module as _import_module

__all__ = [
    "AdapterError",
    "CheckerError",
    "Finding",
    "GraphTooLargeError",
    "Known",
    "OptionError",
    "Report",
    "Roundtrip",
    "RoundtripError",
    "Serializer",
    "StoreError",
    "WorkerError",
    "assert_restarts",
    "assert_resumes",
    "assert_roundtrip",
    "assert_stored",
    "assert_unsupported",
    "register_adapter",
    "register_serializer",
    "roundtrip_report",
]

# For `-p pytest_roundtrip`, where entry points are not loaded.
pytest_plugins = ["pytest_roundtrip._plugin.hooks"]


def __getattr__(name: str) -> object:
    # pytest imports this package in every run, so the checker loads on first use.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module("._api", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
