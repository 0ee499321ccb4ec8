"""Put back what a load writes into the classes and modules that it came from."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, Final

from .._serializers.base import Codec

# Only a module's whole namespace has this key.
_WHOLE_MODULE: Final = b"__spec__"
_MOST_SEARCHED: Final = 1 << 24  # bytes; beyond that, a search is slower than saving modules


@contextmanager
def definitions_kept(codec: Codec, data: object) -> Iterator[None]:
    """Undo what a load of `data` writes into local classes and modules."""
    with _local_classes_kept(), _namespaces_kept(_namespaces_at_risk(codec, data)):
        yield


@contextmanager
def _local_classes_kept() -> Iterator[None]:
    """cloudpickle's load gives a local class the copy's methods."""
    module = sys.modules.get("cloudpickle.cloudpickle")
    tracked = list(getattr(module, "_DYNAMIC_CLASS_TRACKER_BY_ID", {}).values())
    saved = [(cls, dict(vars(cls))) for cls in tracked if isinstance(cls, type)]
    try:
        yield
    finally:
        for cls, members in saved:
            for name, member in members.items():
                now = vars(cls).get(name)
                # A number that moved is a counter of the class's own.
                if now is not member and not (type(now) is type(member) is int):
                    with suppress(AttributeError, TypeError):
                        type.__setattr__(cls, name, member)


def _namespaces_at_risk(codec: Codec, data: object) -> list[dict[str, Any]]:
    """dill stores all globals of a module that isn't installed, and its load overwrites them."""
    if type(data) is not bytes:
        return []
    # An old file may hold a module that has been installed since.
    if len(data) > _MOST_SEARCHED and not codec.reads_stored_file:
        return [space for space in _namespaces() if not _is_stored_by_name(space)]
    return _namespaces() if _WHOLE_MODULE in data else []


def _namespaces() -> list[dict[str, Any]]:
    modules = (m for m in list(sys.modules.values()) if issubclass(type(m), ModuleType))
    return [object.__getattribute__(module, "__dict__") for module in modules]


def _is_stored_by_name(space: dict[str, Any]) -> bool:
    return "site-packages" in str(space.get("__file__")) and space.get("__name__") != "__main__"


@contextmanager
def _namespaces_kept(spaces: list[dict[str, Any]]) -> Iterator[None]:
    saved = [(space, space.copy()) for space in spaces]
    try:
        yield
    finally:
        for space, before in saved:
            # A hook may set any other global on purpose.
            if any(space.get(key) is not before.get(key) for key in ("__name__", "__spec__")):
                space.update(before)
