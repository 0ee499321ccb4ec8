"""`copy.deepcopy`."""

import copy

from .base import Codec


def codec(name: str) -> Codec:
    return Codec(
        name, copy.deepcopy, lambda made: made, runs_only_object_hooks=True, dump_makes_copy=True
    )
