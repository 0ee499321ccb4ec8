"""The JSON report. Its format is described in docs/reports.md."""

import errno
import json
import os
import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Final

from .matrix import Entry

FORMAT_VERSION: Final = 1
_LIBRARIES: Final = (
    *("pytest-roundtrip", "pytest", "dill", "cloudpickle"),
    *("torch", "numpy", "pandas", "lightning-thunder"),
)


def _temporary(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{os.getpid()}.tmp")


def writable_path(given: str, directory: Path) -> Path:
    """Raises OSError now if `write` would later. An earlier report is left as it is."""
    path = Path(os.path.realpath(directory / os.path.expanduser(given)))
    if given.endswith(("/", os.sep)) or (path.exists() and not path.is_file()):
        raise OSError(errno.EISDIR, "it is not a regular file")
    if path.exists() and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    _temporary(path).touch()
    _temporary(path).unlink()
    return path


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        for found in metadata.distributions(name=name):
            versions.setdefault(name, found.version)
    return versions


def write(path: Path, entries: Sequence[Entry], settings: str) -> None:
    report = {
        "format_version": FORMAT_VERSION,
        "versions": _versions(),
        "settings": settings,
        "tests": entries,
    }
    temporary = _temporary(path)
    try:
        with temporary.open("w", encoding="ascii") as file:
            json.dump(report, file, indent=1)
            file.write("\n")
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
