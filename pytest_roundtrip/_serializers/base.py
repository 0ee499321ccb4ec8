"""What the checker needs to know about a serializer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any


@dataclass(frozen=True)
class Serializer:
    name: str
    dumps: Callable[[Any], Any]
    loads: Callable[[Any], Any]
    # Builds the pickler behind `dumps`, given a mixin that watches it. Finds culprits.
    pickler: Callable[[type, IO[bytes]], Any] | None = None
    # Whether `dumps` returns a bare pickle, which another unpickler can replay.
    replayable: bool = False
    # A user's serializer may do anything, so it is never run unguarded or unwatched.
    builtin: bool = True
    # Whether `dumps` already makes the copy, which then can't go to another interpreter.
    local: bool = False
    # Whether tensors that share memory must still share it.
    keeps_storage: bool = False
    # Whether what another serializer's load imported could hide a fault of this one.
    loads_alone: bool = False
