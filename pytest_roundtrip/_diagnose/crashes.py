"""Repeat a dump or a load that crashed, in a child that reports each move."""

from collections.abc import Callable
from typing import Any

from .._attempt import attempt
from .._guard.child import run_in_child
from .._guard.harm import DUMP
from .._guard.messages import Send
from .._serializers import registry
from .._serializers.base import Codec
from .dumps import Position
from .loads import Rebuilding, watch_load
from .search import Culprit, Search


def crashing_part(
    search: Search,
    codec: Codec,
    step: str,
    prepare: Callable[[Send], Callable[[str, str], None]],
    locks: list[Any],
) -> Culprit:
    """`prepare` guards the child, and returns the function that announces a step."""
    is_traceable = step == "load" or (step == DUMP and (codec.pickler or codec.dump_makes_copy))
    if not (search.record.objects and is_traceable):
        return search.root()
    stand_in = codec if codec.replayable else registry.builtin("pickle2")

    def work(send: Send) -> None:
        announce = prepare(send)
        announce(codec.name, DUMP)
        if step == DUMP:
            attempt(search.watching_dump(codec), send)
            return
        data, _ = attempt(stand_in.dumps, search.record.objects[0])
        send(search.numbering(codec) if stand_in is codec else {})
        announce(codec.name, "load")
        attempt(watch_load, data, send)

    last: dict[type, Any] = {}
    if not run_in_child(work, search.timeout, lambda sent: last.update({type(sent): sent}), locks):
        return search.root()
    if step == DUMP:
        return search.at(last.get(Position))
    return search.rebuilt_part(last.get(Rebuilding), last.get(dict, {}))
