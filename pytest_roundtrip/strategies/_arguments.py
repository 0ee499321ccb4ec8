"""Check a strategy's arguments when it is made, and not in the middle of a draw."""

from collections.abc import Iterable
from typing import Any

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument


def choices(name: str, given: Any, kind: type, default: Iterable[Any]) -> st.SearchStrategy[Any]:
    """One value, several, or a strategy for them."""
    if isinstance(given, st.SearchStrategy):
        return given
    given = default if given is None else given
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values or not all(isinstance(value, kind) for value in values):
        raise InvalidArgument(f"{name}= takes one or more {kind.__name__} values, got {given!r}")
    # A set has no order, and a seed must replay.
    return st.sampled_from(
        sorted(values, key=str) if isinstance(given, set | frozenset) else values
    )


def switch(name: str, given: bool | None) -> st.SearchStrategy[bool]:
    """True is always, False is never, and None is sometimes."""
    return choices(name, given, bool, (False, True))


def at_least(least: int, **given: int) -> None:
    for name, value in given.items():
        if type(value) is not int or value < least:
            raise InvalidArgument(f"{name}= must be a whole number from {least}, got {value!r}")
