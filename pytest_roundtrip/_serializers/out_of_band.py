"""Protocol 5 with out-of-band buffers: writable, or read-only as Ray and memory maps give them."""

from operator import itemgetter

from .._system.real import pickle
from . import pickles
from .base import Codec


def _dumps(obj: object) -> tuple[bytes, list[bytes]]:
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(obj, 5, buffer_callback=buffers.append)
    # Copied as a transport would; otherwise every copy shares the original's memory.
    return data, [bytes(buffer.raw()) for buffer in buffers]


def codec(name: str) -> Codec:
    buffer = bytes if name == "pickle5_readonly" else bytearray

    def loads(dumped: tuple[bytes, list[bytes]]) -> object:
        return pickle.loads(dumped[0], buffers=map(buffer, dumped[1]))

    pickler = pickles.watched(pickle.Pickler, 5)
    return Codec(
        name,
        _dumps,
        loads,
        pickler,
        pickle_in=itemgetter(0),
        runs_only_object_hooks=buffer is bytearray,
    )
