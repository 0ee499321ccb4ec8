"""Make the dumps that `--roundtrip-store` writes."""

import hashlib
import json
import platform
from importlib import metadata
from itertools import starmap
from typing import Any

from .._attempt import attempt
from .._errors import OptionError
from .._run import inline
from .._run.original import Original
from .._serializers.base import Codec
from .._snapshot.model import Recording
from .._snapshot.places import Place
from .._text import type_name
from .._use import conditions
from .._use.runner import Used, UseRunner
from . import plain
from .code import holds_code
from .folder import StoredDump


def structure(record: Recording) -> str:
    """Return a digest that tells objects apart. Weights are often random, so they don't count."""
    try:
        values = plain.flatten(record, Place(), with_arrays=False)
    except OptionError:  # too large, so its outline stands for it
        values = {"types": [form.type_name for form in record.forms], "sizes": record.starts}
    text = json.dumps(
        [type_name(type(record.object_at(0))) if record.forms else "", values], sort_keys=True
    )
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def use_on(original: Original, copy: object) -> Used:
    """Call `use` from a fixed random state, so that a later run can give the same result."""
    options = original.options
    assert options.use is not None
    with conditions.preserved():
        call = UseRunner(options.use, conditions.seeded(), original.recorder, (), lambda _: None)
        return call.on_copy(copy)


def result_of(used: Used) -> dict[str, Any]:
    assert isinstance(used.result, Recording)
    return plain.flatten(used.result, Place("use(obj)"))


def _versions(record: Recording) -> dict[str, str]:
    versions = {"python": platform.python_version()}
    packages = {type_name(cls).partition(".")[0] for cls in record.classes}
    distributions = metadata.packages_distributions() if packages else {}
    names = {name for package in packages for name in distributions.get(package, ())}
    for name in sorted({*names, "pytest-roundtrip"}):
        for found in metadata.distributions(name=name):
            versions.setdefault(name, found.version)
    return versions


def has_code(codec: Codec, data: bytes) -> bool:
    pickled, _ = attempt(codec.pickle_in or bytes, data)
    return holds_code(pickled or data)


def _as_loaded(original: Original, copy: object) -> tuple[set[str], dict[str, Any] | None]:
    """Return the digests of the plain values that the copy has kept, and its result in `use`."""
    mine, theirs = (
        set(starmap(plain.digest, plain.plain_values(record)))
        for record in (original.record, original.recorder.record(copy))
    )
    used = use_on(original, copy) if original.options.use else None
    return mine & theirs, result_of(used) if used and used.result is not None else None


def make_dump(original: Original, codec: Codec, label: str, test: str) -> StoredDump:
    """Make the dump to store, for a serializer whose round trip has passed."""
    record = original.record
    data, error = original.dump(codec)
    if error is not None:
        raise error
    if not isinstance(data, bytes | bytearray):
        raise OptionError(
            f"serializer {codec.name!r} can't be stored: its dump is a {type_name(type(data))}, "
            "and not bytes"
        )
    with inline.freeing_the_device(original):
        values, result = _as_loaded(original, original.load(codec, data)[0])
    manifest = {
        "serializer": codec.name,
        "type": type_name(type(original.obj)),
        "test": test,
        "structure": structure(record),
        "versions": _versions(record),
        "has_code": has_code(codec, bytes(data)),
        "devices": sorted(record.devices),
        "arrays": {plain.key_of(at): values.checksum() for at, values in plain.arrays(record)},
        "values": " ".join(sorted(values)),
    }
    return StoredDump(label, codec.name, manifest, bytes(data), result)
