"""A package's public classes, read from its source, since importing every module could do harm."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Final

from .suite_code import is_in_a_test_folder

# A literal newline is found many times faster than `^`.
_CLASS: Final = re.compile(r"\nclass ([A-Za-z]\w*)\s*[(:\[]")


def exists(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except (ImportError, ValueError):
        return False


def _is_named_as_a_test(path: Path) -> bool:
    return path.stem == "conftest" or path.stem.startswith("test_") or path.stem.endswith("_test")


def public_classes(package: str) -> list[str]:
    """Return those in public modules, and those in private ones that an `__init__.py` names."""
    spec = find_spec(package)
    sources: dict[str, str] = {}
    exported: set[str] = set()
    folders = getattr(
        sys.modules.get(package), "__path__", spec and spec.submodule_search_locations
    )
    for root in map(Path, folders or ()):
        for path in root.rglob("*.py"):
            steps = path.relative_to(root).with_suffix("").parts
            module = ".".join((package, *steps)).removesuffix(".__init__")
            if not (is_in_a_test_folder(module, path.name) or _is_named_as_a_test(path)):
                sources[module] = path.read_text("utf-8", "replace")
                if path.name == "__init__.py" and "._" not in module:
                    exported.update(re.findall(r"\w+", sources[module]))
    if spec and not folders and str(spec.origin).endswith(".py"):
        sources[package] = Path(str(spec.origin)).read_text("utf-8", "replace")
    return sorted(
        f"{module}.{name}"
        for module, source in sources.items()
        for name in set(_CLASS.findall(f"\n{source}"))
        if "._" not in module.removeprefix(package) or name in exported
    )
