"""Try whether objects can be assigned to, in a child, since the trial runs their code."""

import dis
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Final

from .. import _libraries
from .._attempt import attempt
from .._snapshot.classes import attributes, find
from .._system.channel import Send
from .._system.child import run_in_child
from .._system.processes import ForkError, can_fork
from .harm import Refused
from .read_only import read_only

_SECONDS: Final = 5.0


def frozen_among(parts: list[object]) -> set[int]:
    """Return the ids of those that refuse to be given the values that they have."""
    if not (parts and can_fork()):
        return {id(part) for part in parts if _only_raises(part)}
    with suppress(ForkError):
        for answer in run_in_child(partial(_try_all, parts), _SECONDS):
            if type(answer) is set:
                return answer
    return set()


def _try_all(parts: list[object], send: Send) -> None:
    _libraries.prepare_child()
    with read_only():
        send({id(part) for part in parts if _is_frozen(part)})


def _is_frozen(part: object) -> bool:
    state = {name: value for name, value in attributes(part).items() if type(name) is str}
    # A frozen class may leave its private attributes open, for its caches.
    public = {name: value for name, value in state.items() if not name.startswith("_")}
    trials = (public or state or {"anything": None}).items()
    errors = (attempt(setattr, part, name, value)[1] for name, value in trials)
    return all(error and not isinstance(error, Refused) for error in errors)


def _only_raises(part: object) -> bool:
    """Say whether its `__setattr__` has no way to return, for where no child can try it."""
    method = find(type(part), "__setattr__")[1]
    steps = dis.get_instructions(method) if type(method) is FunctionType else None
    return steps is not None and not any(each.opname.startswith("RETURN") for each in steps)
