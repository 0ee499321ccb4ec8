"""Tell the installed packages from the project's own code, on a run's search path."""

import json
import re
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from itertools import islice
from typing import Final

from .._system.real import os

_INSTALLED: Final = re.compile(r"[/\\](site|dist)-packages[/\\]")
_LEAST_FILES: Final = 10


def is_library_file(file: str) -> bool:
    """Say whether it is Python's own, or lies among the installed packages."""
    return file.startswith(("<frozen", os.path.dirname(os.__file__))) or bool(
        _INSTALLED.search(file)
    )


@cache
def installed_at(package: str, path: tuple[str, ...]) -> str | None:
    """Return the file or folder of an installed package, unless it is from the project."""
    spec = PathFinder.find_spec(package, list(path))
    place = next(iter(spec.submodule_search_locations or ()), spec.origin) if spec else None
    is_installed = place and _INSTALLED.search(place)
    return place if is_installed and package not in _from_the_project(path) else None


@cache
def is_worth_keeping_imported(package: str, path: tuple[str, ...]) -> bool:
    """Say whether it is Python's own or a large library. A small one is imported in each run."""
    if package in sys.stdlib_module_names - {"__main__", "antigravity", "this"}:
        return True
    walked = os.walk(installed_at(package, path) or os.devnull)
    modules = (name for _, _, found in walked for name in found if name.endswith(".py"))
    return len(list(islice(modules, _LEAST_FILES))) == _LEAST_FILES


@cache
def _from_the_project(path: tuple[str, ...]) -> set[str]:
    """Return the packages that pip installed from a folder or a file, as tox has it do."""
    found: set[str] = set()
    for each in metadata.distributions(path=[p for p in path if _INSTALLED.search(p + os.sep)]):
        with suppress(ValueError, KeyError):
            if json.loads(each.read_text("direct_url.json") or "{}")["url"].startswith("file:"):
                is_conda = (each.read_text("INSTALLER") or "").strip() == "conda"
                found |= {f.parts[0].removesuffix(".py") for f in each.files or () if not is_conda}
    return found
