"""cloudpickle's load writes the copy's methods into the local class that they came from."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def local_classes_kept() -> Iterator[None]:
    module = sys.modules.get("cloudpickle.cloudpickle")
    tracked = list(module._DYNAMIC_CLASS_TRACKER_BY_ID.values()) if module else []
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
