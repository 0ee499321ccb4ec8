"""The standard library's pickle."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import IO, Any, Final

from .._system.real import pickle
from .base import Codec

_WITHOUT_BYTES: Final = ("pickle0", "pickle1", "pickle2")  # they write bytes as text, slowly
_LARGE_BYTES: Final = 1 << 14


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
    real = bare(name, pickle.dumps, pickle.loads, pickle.Pickler, pickle.DEFAULT_PROTOCOL)
    if name not in _WITHOUT_BYTES:
        return real
    dumps = partial(_dump_bytes_apart, protocol=int(name[-1]))
    trial = Codec(name, dumps, _load_bytes_apart, runs_only_object_hooks=True)
    return replace(real, quick_trial=trial)


def _dump_bytes_apart(obj: object, protocol: int) -> tuple[bytes, dict[str, bytes]]:
    apart: dict[str, bytes] = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: object) -> str | None:
            if type(part) is not bytes or len(part) < _LARGE_BYTES:
                return None
            apart[key := str(id(part))] = part
            return key

    Pickler(file := BytesIO(), protocol).dump(obj)
    return file.getvalue(), apart


def _load_bytes_apart(data: tuple[bytes, dict[str, bytes]]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: str) -> bytes:
            return data[1][key]

    return Unpickler(BytesIO(data[0])).load()
