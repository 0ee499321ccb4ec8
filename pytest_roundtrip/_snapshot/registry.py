"""Adapters that users register."""

from collections.abc import Callable, Mapping
from typing import Any, Final, TypeVar

from .._errors import AdapterError
from .._text import describe_error, type_name
from .parts import Adapter, Label, Parts

T = TypeVar("T")
UserParts = Callable[[Any], Mapping[str, object]]

# By id, and holding the class, since a metaclass can make a class unhashable.
_registered: Final[dict[int, tuple[type, UserParts]]] = {}

_WALKED_DIRECTLY: Final = (type(None), bool, int, float, str, bytes, tuple, list, dict, object)


def register_adapter(cls: type[T], parts: Callable[[T], Mapping[str, object]]) -> None:
    """Compare `cls` and its subclasses by `parts(obj)`, a non-empty dict of named values.

    The values take the place of the object's attributes. The nearest class's adapter wins.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register_adapter needs a class, got {cls!r}")
    if any(cls is builtin for builtin in _WALKED_DIRECTLY):
        raise ValueError(f"the built-in type {cls.__name__} can't be given an adapter")
    if not callable(parts):
        raise TypeError(f"the adapter for {type_name(cls)} must be a function, got {parts!r}")
    _registered[id(cls)] = cls, parts


def registered_for(cls: type) -> UserParts | None:
    entry = _registered.get(id(cls))
    return entry[1] if entry else None


def all_registered() -> dict[str, UserParts]:
    """Return them by the name of their class, as another process knows it."""
    return {type_name(cls): parts for cls, parts in _registered.values()}


def checked(name: str, parts: UserParts) -> Adapter:
    """Wrap a user's function so that its mistakes are its own errors, and not findings."""

    def read(obj: object) -> Parts:
        try:
            found = parts(obj)
        except Exception as error:
            raise AdapterError(f"the adapter for {name} raised {describe_error(error)}") from error
        if not isinstance(found, Mapping) or not found:
            got = "an empty one" if isinstance(found, Mapping) else type_name(type(found))
            raise AdapterError(f"the adapter for {name} must return a non-empty dict, not {got}")
        return {Label(str(key)): value for key, value in found.items()}

    return Adapter(read)
