"""Repeat a dump or a load that crashed, in a child that reports each move."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._attempt import attempt
from .._guard.steps import DUMP, LOAD
from .._serializers import registry
from .._serializers.base import Codec
from .._system.channel import Send
from .._system.child import run_in_child
from .._system.exits import ChildExit
from .._system.processes import ForkError
from .dumps import Position
from .loads import Rebuilding, watch_load
from .search import Culprit, Search


def crashing_part(
    search: Search, codec: Codec, step: str, prepare: Callable[[Send], Callable[[str], None]]
) -> Culprit:
    """Return the part that the child was at when it crashed again.

    `prepare` guards the child, and returns the function that announces a step.
    """
    is_traceable = step == LOAD or (step == DUMP and (codec.pickler or codec.dump_makes_copy))
    if not (search.record.objects and is_traceable):
        return search.root()
    stand_in = codec if codec.replayable else registry.builtin("pickle2")

    def work(send: Send) -> None:
        announce = prepare(send)
        announce(DUMP)
        if step == DUMP:
            attempt(search.watching_dump(codec), send)
            return
        data, _ = attempt(stand_in.dumps, search.record.objects[0])
        send(search.numbering(codec) if stand_in is codec else {})
        announce(LOAD)
        attempt(watch_load, data, send)

    last: dict[type, Any] = {}
    with suppress(ForkError):
        last = {type(message): message for message in run_in_child(work, search.timeout)}
    if ChildExit not in last:
        return search.root()
    if step == DUMP:
        return search.at(last.get(Position))
    return search.rebuilt_part(last.get(Rebuilding), last.get(dict, {}))
