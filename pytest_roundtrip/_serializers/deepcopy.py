"""`copy.deepcopy`."""

import copy

from .base import Codec


def codec(name: str) -> Codec:
    return Codec(name, copy.deepcopy, lambda made: made, plain=True, local=True)
