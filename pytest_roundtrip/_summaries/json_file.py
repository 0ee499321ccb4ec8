"""The JSON report. Its format is described in docs/reports.md."""

import json
import platform
from collections.abc import Sequence
from importlib import metadata
from typing import Any, Final

from .._system.files import write_atomically
from .matrix import TestEntry

FORMAT_VERSION: Final = 1
_LIBRARIES: Final = (
    *("pytest-roundtrip", "pytest", "dill", "cloudpickle"),
    *("torch", "numpy", "pandas", "lightning-thunder"),
)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        for found in metadata.distributions(name=name):
            versions.setdefault(name, found.version)
    return versions


def write(
    path: str, entries: Sequence[TestEntry], settings: str, scan: dict[str, Any] | None
) -> None:
    report = {
        "format_version": FORMAT_VERSION,
        "versions": _versions(),
        "settings": settings,
        "tests": entries,
    }
    write_atomically(path, json.dumps(report | ({"scan": scan} if scan else {}), indent=1) + "\n")
