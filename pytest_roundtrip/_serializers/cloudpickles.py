"""cloudpickle."""

import cloudpickle

from .._system.real import pickle
from . import pickles
from .base import Codec


def codec(name: str) -> Codec:
    protocol = pickle.HIGHEST_PROTOCOL
    return pickles.bare(name, cloudpickle.dumps, pickle.loads, cloudpickle.Pickler, protocol)
