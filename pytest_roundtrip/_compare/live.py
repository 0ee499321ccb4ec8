"""Questions that only the live objects can answer, asked once two snapshots differ."""

from itertools import islice
from types import FunctionType
from typing import Any

from .._attempt import attempt
from .._snapshot.classes import find
from .._snapshot.definitions import is_generated
from .._snapshot.model import NO_OBJECT


def equal_by_own_eq(mine: Any, theirs: Any) -> bool:
    def ask(other: Any) -> bool:
        if type(other) is not type(mine):  # its class was rebuilt, and `==` often checks for that
            other = object.__new__(type(mine))
            vars(other).update(vars(theirs))
        answer = find(type(mine), "__eq__")[1](mine, other)
        # numpy has a True of its own; an array or an expression is no answer.
        return type(answer).__name__ in ("bool", "bool_") and bool(answer)

    return theirs is not NO_OBJECT and bool(attempt(ask, theirs)[0])


def show_one_order(mine: Any, theirs: Any) -> bool:
    """Whether two dicts of a class that orders its keys itself, as a sorted one does, agree."""

    def keys(mapping: Any) -> list[object]:
        size = dict.__len__(mapping)
        return [*islice(mapping, size), *(key for key, _ in islice(mapping.items(), size))]

    is_a_copy = theirs is not mine and theirs is not NO_OBJECT
    return is_a_copy and bool(attempt(lambda: keys(mine) == keys(theirs))[0])


def may_be_the_same_code(mine: Any, theirs: Any) -> bool:
    """Whether two functions with different import names are worth comparing by their code."""
    if type(mine) is not FunctionType or type(theirs) is not FunctionType:
        return False
    return mine.__name__ == theirs.__name__ or (is_generated(mine) and is_generated(theirs))
