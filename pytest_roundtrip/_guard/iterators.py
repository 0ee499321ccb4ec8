"""Compare two iterators by their items, in a child, since reading them uses them up."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from types import GeneratorType
from typing import Any, Final

from .. import _libraries
from .._attempt import attempt
from .._errors import GraphTooLargeError
from .._snapshot.model import NO_OBJECT
from .._system.channel import Send
from .._system.child import run_in_child
from .._system.descriptors import make_private
from .._system.processes import ForkError, can_fork
from .read_only import read_only

_MOST_ITEMS: Final = 10_000
_MOST_LARGE_ITEMS: Final = 100  # if those that were read exceed `max_objects`
_SECONDS: Final = 5.0


def have_same_items(mine: Any, theirs: Any, are_equal: Callable[[Any, Any], bool]) -> bool | None:
    """Say whether the two have the same items left. It is false where that can't be told.

    For a generator that outlasts the reading, the same items so far give None.
    """

    def work(send: Send) -> None:
        _libraries.prepare_child()
        make_private()
        with read_only():
            items, error = attempt(lambda: [list(islice(it, _MOST_ITEMS)) for it in (mine, theirs)])
        # Only a generator may be endless: the others' state shows what lies beyond the limit.
        is_endless = GeneratorType in (type(mine), type(theirs))
        same_so_far = None if is_endless else False
        try:
            send(not error and are_equal(*items) and (len(items[0]) < _MOST_ITEMS or same_so_far))
        except GraphTooLargeError:
            send(are_equal(*(each[:_MOST_LARGE_ITEMS] for each in items)) and same_so_far)

    answers: list[Any] = []
    if theirs is not NO_OBJECT and can_fork():
        with suppress(ForkError):
            answers += run_in_child(work, _SECONDS)
    return answers[0] if answers in ([True], [None]) else False
