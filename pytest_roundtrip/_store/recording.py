"""Make the entries that `--roundtrip-store` writes."""

import hashlib
import json
import platform
from importlib import metadata
from typing import Any, Final

from .._errors import OptionError
from .._run import inline
from .._run.original import Original
from .._serializers.base import Codec
from .._snapshot.model import Recording
from .._snapshot.places import Place
from .._text import type_name
from .._use import conditions
from .._use.calls import Call, Used
from . import plain
from .folder import StoredDump

_CODE_MARKS: Final = (b"_create_code", b"CodeType")  # in what dill and cloudpickle write


def structure(record: Recording) -> str:
    """Tells two tests' objects apart. Arrays' values don't count: weights are often random."""
    try:
        values = plain.flatten(record, Place(), with_arrays=False)
    except OptionError:
        values = {}
    text = json.dumps(
        [type_name(type(record.object_at(0))) if record.forms else "", values], sort_keys=True
    )
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def use_on(original: Original, copy: object) -> Used:
    """From a fixed random state, so that a later run can give the same result."""
    options = original.options
    assert options.use is not None
    with conditions.preserved():
        call = Call(options.use, conditions.seeded(), original.recorder, (), lambda _: None)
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


def make_entry(original: Original, codec: Codec, label: str, test: str) -> StoredDump:
    """For a serializer whose round trip has passed."""
    record = original.record
    data, error = original.dump(codec)
    if error is not None:
        raise error
    if not isinstance(data, bytes | bytearray):
        raise OptionError(
            f"serializer {codec.name!r} can't be stored: its dump is a {type_name(type(data))}, "
            "and not bytes"
        )
    result = None
    if original.options.use:
        with inline.freeing_the_device(original):
            used = use_on(original, original.load(codec, data)[0])
            result = None if used.result is None else result_of(used)
    manifest = {
        "serializer": codec.name,
        "type": type_name(type(original.obj)),
        "test": test,
        "structure": structure(record),
        "versions": _versions(record),
        "has_code": any(mark in data for mark in _CODE_MARKS),
        "devices": sorted(record.devices),
        "arrays": plain.array_checksums(record),
    }
    return StoredDump(label, codec.name, manifest, bytes(data), result)
