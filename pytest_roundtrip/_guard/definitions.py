"""Put back what a load writes into the classes and modules that it came from."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Final

from .._serializers.base import Codec
from .._snapshot.classes import is_installed

# Only a module's whole namespace has this key.
_WHOLE_MODULE: Final = b"__spec__"
_MOST_SEARCHED: Final = 1 << 24  # bytes; beyond that, a search is slower than saving modules


@contextmanager
def definitions_kept(codec: Codec, data: object) -> Iterator[None]:
    """Undo what a load of `data` writes into local classes and modules."""
    with _local_classes_kept(), _modules_kept(_modules_at_risk(codec, data)):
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


def _modules_at_risk(codec: Codec, data: object) -> list[ModuleType]:
    """dill stores all globals of a module that isn't installed, and its load overwrites them."""
    if type(data) is not bytes:
        return []
    # An old file may hold a module that has been installed since.
    if len(data) > _MOST_SEARCHED and not codec.reads_stored_file:
        return [m for m in _modules() if m is sys.modules.get("__main__") or not is_installed(m)]
    return _modules() if _WHOLE_MODULE in data else []


def _modules() -> list[ModuleType]:
    return [each for each in list(sys.modules.values()) if issubclass(type(each), ModuleType)]


@contextmanager
def _modules_kept(modules: list[ModuleType]) -> Iterator[None]:
    spaces = (object.__getattribute__(module, "__dict__") for module in modules)
    saved = [(space, space.copy()) for space in spaces]
    try:
        yield
    finally:
        for space, before in saved:
            # A hook may set any other global on purpose.
            if any(space.get(key) is not before.get(key) for key in ("__name__", "__spec__")):
                space.update(before)
