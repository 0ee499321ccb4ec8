"""The standard library's pickle."""

from collections.abc import Callable
from functools import partial
from typing import IO, Any

from .._system.real import pickle
from .base import Codec


def watched(base: type, protocol: int) -> Callable[[type, IO[bytes]], Any]:
    def build(mixin: type, file: IO[bytes]) -> Any:
        return type("Watched", (mixin, base), {"watched_protocol": protocol})(file, protocol)

    return build


def bare(
    name: str, dumps: Callable[..., bytes], loads: Callable[[bytes], Any], base: type, default: int
) -> Codec:
    """A serializer that writes one pickle. Its name may end in the protocol."""
    protocol = int(name[-1]) if name[-1].isdigit() else default
    dump, pickler = partial(dumps, protocol=protocol), watched(base, protocol)
    return Codec(
        name, dump, loads, pickler, pickle_in=bytes, replayable=True, runs_only_object_hooks=True
    )


def codec(name: str) -> Codec:
    return bare(name, pickle.dumps, pickle.loads, pickle.Pickler, pickle.DEFAULT_PROTOCOL)
