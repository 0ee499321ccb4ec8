"""What the other interpreter is asked to do, and how it does it."""

import pickle
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, NamedTuple

from .._attempt import attempt
from .._culprit.loads import watch_load
from .._culprit.search import rebuilding
from .._errors import AdapterError, GraphTooLargeError
from .._guard.ending import START, Send
from .._serializers import registry
from .._serializers.base import Serializer
from .._snapshot.walk import Camera
from .._text import describe_error
from .._use import calls, probes
from .._use.conditions import Conditions
from .imports import Surroundings

# Messages. The second item is always the serializer's name.
LOAD_FAILED: Final = "load failed"  # text, Rebuilding or None, the pickled error or None
STEP: Final = "step"  # Rebuilding
LOADED: Final = "loaded"  # Snapshot
PROBED: Final = "probed"  # list of Probed
USED: Final = "used"  # Used
BROKEN: Final = "broken"  # an error class and its text: the check can't be made


class Parcel(NamedTuple):
    name: str
    data: Any
    # A user's serializer goes pickled, as does its data, which may be any object.
    packed_serializer: bytes | None = None


@dataclass
class Job:
    parcels: list[Parcel]
    surroundings: Surroundings
    libraries: list[str]
    timeout: float
    # "check"; "rehearse" only loads; "replay" reports each step of a load that crashed.
    mode: str = "check"
    max_objects: int = 0
    probe: bool = False
    conditions: Conditions | None = None
    known_digests: frozenset[bytes | None] = frozenset()
    packed_functions: bytes = b""  # the user's adapters, and `use`

    def run(self, send: Send) -> None:
        sys.meta_path.insert(0, self.surroundings)
        try:
            for parcel in self.parcels:
                send((START, parcel.name))
                self._open(parcel, send)
        except (AdapterError, GraphTooLargeError, _UnpackError) as error:
            send((BROKEN, None, None if type(error) is _UnpackError else type(error), str(error)))
        finally:
            sys.meta_path.remove(self.surroundings)

    @cached_property
    def _functions(self) -> tuple[Camera, calls.Use | None]:
        # Not before the first load: what these import might hide a fault.
        adapters, use = _unpack(self.packed_functions, "`use` or an adapter")
        return Camera(self.max_objects, adapters), use

    def _open(self, parcel: Parcel, send: Send) -> None:
        name, data = parcel.name, parcel.data
        if parcel.packed_serializer is None:
            serializer: Serializer = registry.get(name)
        else:
            serializer = _unpack(parcel.packed_serializer, f"serializer {name!r}")
            data = _unpack(data, f"what serializer {name!r} dumped")
        if self.mode == "replay":
            attempt(watch_load, data, lambda step: send((STEP, name, step)))
            return
        copy, error = attempt(serializer.loads, data)
        if self.mode == "rehearse":
            return
        if error is not None:
            step, packed = rebuilding(serializer, data, error), attempt(pickle.dumps, error)[0]
            send((LOAD_FAILED, name, describe_error(error), step, packed))
            return
        self._examine(name, copy, send)

    def _examine(self, name: str, copy: object, send: Send) -> None:
        camera, use = self._functions
        snapshot = camera.take(copy)
        send((LOADED, name, snapshot.detached(self.known_digests)))
        probed = probes.run(snapshot) if self.probe else []
        send((PROBED, name, [entry._replace(error=None) for entry in probed]))
        if use is not None and self.conditions is not None:
            used = calls.on_copy(use, copy, camera, self.conditions)
            result = used.result and used.result.detached(known_digests=())
            send((USED, name, used._replace(result=result, error=None)))


class _UnpackError(Exception):
    pass


def _unpack(packed: bytes, what: str) -> Any:
    value, error = attempt(pickle.loads, packed)
    if error is not None:
        raise _UnpackError(
            f"{what} can't be loaded in the new interpreter: {describe_error(error)}"
        )
    return value
