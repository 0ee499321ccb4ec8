"""Put back what a load writes into the classes and modules that it came from."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Final

# Only a module's whole namespace has this key.
_WHOLE_MODULE: Final = b"__spec__"
_MOST_SEARCHED: Final = 1 << 24  # bytes; beyond that, saving every module is quicker


@contextmanager
def definitions_kept(data: object) -> Iterator[None]:
    """Undo what a load of `data` writes into local classes and modules."""
    with _local_classes_kept(), _modules_kept(data):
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


@contextmanager
def _modules_kept(data: object) -> Iterator[None]:
    """dill stores all globals of a module that isn't installed, and its load overwrites them."""
    may_hold_one = type(data) is bytes and (len(data) > _MOST_SEARCHED or _WHOLE_MODULE in data)
    modules = list(sys.modules.values()) if may_hold_one else []
    spaces = (
        object.__getattribute__(m, "__dict__") for m in modules if issubclass(type(m), ModuleType)
    )
    saved = [(space, space.copy()) for space in spaces]
    try:
        yield
    finally:
        for space, before in saved:
            # A hook may set any other global on purpose.
            if any(space.get(key) is not before.get(key) for key in ("__name__", "__spec__")):
                space.update(before)
