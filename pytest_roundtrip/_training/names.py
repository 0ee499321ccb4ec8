"""The names in a run's folder: their kinds, and the globs that match them."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Final

from .._system.real import os

FOLDER: Final = "folder"  # the runs' own, inside the one that is watched


def shown(path: str) -> str:
    """Return a path below the watched folder as it reads from the runs' own."""
    inside = path.removeprefix(FOLDER + os.sep)
    return (inside if inside != path else os.path.relpath(path, FOLDER)).replace(os.sep, "/")


def kind_of(name: str) -> str:
    """Names that are equal apart from their digits are one kind."""
    return re.sub(r"\d+", "*", name)


@lru_cache(1 << 16)
def outermost_match(name: str, pattern: str) -> str | None:
    """Return the name, or the first of its folders, that `glob` would find with the pattern."""
    parts, wanted = name.split("/"), [part for part in pattern.split("/") if part not in ("", ".")]
    lengths = (n for n in range(1, len(parts) + 1) if _matches(parts[:n], wanted))
    return next(("/".join(parts[:length]) for length in lengths), None)


def _matches(parts: list[str], wanted: list[str]) -> bool:
    if not (parts and wanted):
        return not parts and set(wanted) <= {"**"}
    is_visible = not parts[0].startswith(".") or wanted[0].startswith(".")
    if wanted[0] == "**":
        return _matches(parts, wanted[1:]) or (is_visible and _matches(parts[1:], wanted))
    return is_visible and fnmatchcase(parts[0], wanted[0]) and _matches(parts[1:], wanted[1:])


def is_ignored(name: str, entry: str) -> bool:
    """Say whether an entry of `ignore` names this file, or one of the folders that it lies in."""
    parts = name.split("/")
    folders = ("/".join(parts[:length]) for length in range(1, len(parts) + 1))
    return any(each == entry or fnmatchcase(each, entry.rstrip("/")) for each in (*parts, *folders))
