"""pickle, dill, cloudpickle and deepcopy."""

import copy
import io
import pickle
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from . import capsules
from .base import Serializer


def watched(base: type, protocol: int | None) -> Callable[[type, IO[bytes]], Any]:
    def build(mixin: type, file: IO[bytes]) -> Any:
        attributes = {"watched_protocol": pickle.DEFAULT_PROTOCOL if protocol is None else protocol}
        return type("Watched", (mixin, base), attributes)(file, protocol)

    return build


def stdlib(name: str, protocol: int) -> Serializer:
    dumps = partial(pickle.dumps, protocol=protocol)
    return Serializer(name, dumps, pickle.loads, watched(pickle.Pickler, protocol), replayable=True)


def with_dill(name: str, protocol: int | None) -> Serializer:
    import dill

    protocol = dill.settings["protocol"] if protocol is None else protocol

    class Wary(dill.Pickler):  # type: ignore[misc]
        def save(self, obj: object, *args: Any) -> None:
            capsules.refuse_if_owning(obj)
            super().save(obj, *args)

    def dumps(obj: object) -> Any:
        data = dill.dumps(obj, protocol)
        if capsules.MARK in data:
            Wary(io.BytesIO(), protocol).dump(obj)
        return data

    return Serializer(name, dumps, dill.loads, watched(Wary, protocol), replayable=True)


def with_cloudpickle(name: str, protocol: int | None) -> Serializer:
    import cloudpickle

    protocol = pickle.HIGHEST_PROTOCOL if protocol is None else protocol
    dumps = partial(cloudpickle.dumps, protocol=protocol)
    pickler = watched(cloudpickle.Pickler, protocol)
    return Serializer(name, dumps, pickle.loads, pickler, replayable=True)


def out_of_band(name: str) -> Serializer:
    def dumps(obj: object) -> tuple[bytes, list[bytes]]:
        buffers: list[pickle.PickleBuffer] = []
        data = pickle.dumps(obj, 5, buffer_callback=buffers.append)
        # Copied as a transport would; otherwise every copy shares the original's memory.
        return data, [bytes(buffer.raw()) for buffer in buffers]

    def loads(dumped: tuple[bytes, list[bytes]]) -> object:
        return pickle.loads(dumped[0], buffers=map(bytearray, dumped[1]))

    return Serializer(name, dumps, loads, watched(pickle.Pickler, 5))


def deepcopy(name: str) -> Serializer:
    return Serializer(name, copy.deepcopy, lambda made: made, local=True)
