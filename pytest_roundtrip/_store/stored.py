"""One call of `assert_stored`: check what was recorded, and record if the run asks for that."""

import os
import platform
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Final

from .. import _context
from .._errors import NothingToRunError, OptionError, StoreError
from .._ignore import Ignore
from .._options import devices
from .._options.merge import Options
from .._run import check as checking
from .._run import inline, usage
from .._run.check import Checked, Wanted
from .._run.original import Original
from .._run.result import SerializerResult
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot.elements import Tolerance
from .._snapshot.model import NO_OBJECT
from .._snapshot.recorder import Recorder
from . import folder, plain, recording, rules
from .folder import StoredDump

FLAG: Final = "--roundtrip-store"
_MOST_DIFFERENCES: Final = 50
_ADVICE: Final = (
    "A __setstate__ can migrate an old copy, and a class attribute can supply a default."
)
# What these give is no file.
_UNSTORABLE: Final = frozenset({"deepcopy", "spawn", "pickle5_oob", "pickle5_readonly"})


@dataclass(frozen=True)
class StoredCheck:
    name: str | None
    file: str | os.PathLike[str] | None
    caller: str | None  # the file that called, for when no test runner knows better

    def check(self, obj: object, options: Options, _: Wanted) -> Checked:
        __tracebackhide__ = True
        if (self.name is None) == (self.file is None):
            raise OptionError("stored() takes either a name or file=, and not both")
        context = _context.current()
        beside = (context.test_file() or Path(self.caller or "script").absolute()).parent
        options = replace(options, raises={})
        with checking.ONE_AT_A_TIME:
            original = Original.of(obj, options, Recorder(options.max_objects))
            if self.file is not None:
                return _check_entries(original, [_from_file(original, beside / self.file)])
            store = context.store_folder() or beside / folder.FOLDER
            home = folder.child(store, folder.plain_name("name", self.name))
            return _check_named(original, home, context)


def _to_record(original: Original) -> tuple[str, ...]:
    options = original.options
    if not options.names_serializers:
        return ("pickle5", "torch_save") if original.record.devices else ("pickle5",)
    if names := tuple(
        n for n in options.serializers if n not in _UNSTORABLE or not registry.get(n).builtin
    ):
        return names
    raise OptionError(f"serializer {options.serializers[0]!r} makes no file that could be stored")


def _from_file(original: Original, path: Path) -> StoredDump:
    data, names = folder.read_bytes(path), _to_record(original)
    if not original.options.names_serializers:
        names = ("torch_save" if data.startswith(b"PK\x03\x04") else "pickle5",)
    # Each protocol of one pickler has the same load.
    if len({name.rstrip("012345") for name in names}) > 1:
        raise OptionError(f"a file has one format, so name one serializer; got {', '.join(names)}")
    return StoredDump(path.name, names[-1], {}, data, None)


def _check_named(original: Original, home: Path, context: _context.Context) -> Checked:
    __tracebackhide__ = True
    structure, test = recording.structure(original.record), context.test_name()
    if (other := context.claim(home, structure)) is not None:
        raise _clash(home, other, test)
    label = context.store_label()
    if label is None and not any(map(folder.subfolders, folder.subfolders(home))):
        raise StoreError(
            f"nothing is stored under the name {home.name!r} in {home.parent}; record it with "
            f"`pytest {FLAG}=LABEL`, such as {FLAG}=v1.0, and commit the folder"
        )
    missing = []
    if label:
        missing = [n for n in _to_record(original) if not (folder.child(home, label) / n).exists()]
        _require_same_object(home / label, test, structure)
    # In a marked test, each item takes the dumps of its own serializer.
    entries = (e for e in folder.entries(home) if context.serializer in (None, e.serializer))
    checked = _check_entries(original, entries, may_be_empty=bool(missing))
    if not (label and missing):
        return checked
    recorded = _record(original, home, label, tuple(missing), test)
    _require_same_object(home / label, test, structure)  # another worker may have come first
    return checked._replace(
        results=[*checked.results, *recorded.results], remarks=checked.remarks + recorded.remarks
    )


def _require_same_object(label: Path, test: str, structure: str) -> None:
    for manifest in (folder.read(each).manifest for each in folder.subfolders(label)):
        if manifest["test"] != test and manifest["structure"] != structure:
            raise _clash(label.parent, manifest["test"], test)


def _clash(home: Path, other: str, test: str) -> OptionError:
    return OptionError(
        f"{other} and {test} store different objects under the name {home.name!r}; "
        "give each its own name"
    )


def _record(
    original: Original, home: Path, label: str, names: tuple[str, ...], test: str
) -> Checked:
    """`use` may change the object, so the dumps are made before it runs."""
    __tracebackhide__ = True
    options = replace(original.options, serializers=names)
    checked = checking.check(original.obj, replace(options, use=None), Wanted.EXCEPTION)
    passed = {result.serializer for result in checked.results if not result.findings}
    codecs = [c for c in checking.codecs_for(original.obj, options) if c.name in passed]
    whole = original.recorded_again()
    entries = [recording.make_entry(whole, codec, label, test) for codec in codecs]
    if options.use:
        checked = checking.check(original.obj, options, Wanted.EXCEPTION)
    # A fault that only the use brought about isn't in a dump from before it.
    sound = {r.serializer for r in checked.results if all(f.after_use for f in r.findings)}
    for entry in entries:
        if entry.serializer in sound:
            folder.write(home, entry)
    written = sound & passed
    remarks = (
        f"recorded {home.parent.name}/{home.name}/{label}/{name}"
        if name in written
        else f"nothing was recorded under {name}"
        for name in names
    )
    return checked._replace(remarks=(*checked.remarks, *remarks))


def _check_entries(
    original: Original, entries: Iterable[StoredDump], may_be_empty: bool = False
) -> Checked:
    __tracebackhide__ = True
    results: list[SerializerResult] = []
    skipped = []
    unused = frozenset(original.options.ignore)
    for entry in entries:
        if why := _why_not_loadable(entry):
            skipped.append(f"{entry.label} under {entry.serializer} is skipped: {why}")
            continue
        checked = _check_entry(original, entry)
        results += (_with_label(result, entry) for result in checked.results)
        unused &= checked.unused_ignores
        skipped += checked.remarks
    if not (results or may_be_empty):
        raise NothingToRunError("; ".join(skipped) or "nothing is stored for this serializer")
    record = original.record
    return Checked(
        results,
        None,
        record.devices,
        record.classes,
        unused if results else frozenset(),
        tuple(dict.fromkeys(skipped)),
    )


def _missing_device(entry: StoredDump) -> str | None:
    recorded = (name for name in entry.manifest.get("devices", ()) if name != "meta")
    return next((name for name in recorded if devices.why_unavailable(name)), None)


def _why_not_loadable(entry: StoredDump) -> str | None:
    python = entry.manifest.get("versions", {}).get("python", "")
    if entry.manifest.get("has_code") and python.split(".")[:2] != [
        *platform.python_version_tuple()[:2]
    ]:
        return f"it holds code by value from Python {python}"
    if (device := _missing_device(entry)) and not _codec_named(entry.serializer, ()).loads_on_cpu:
        return f"it needs the device {device}, which is not available"
    return None


def _codec_named(name: str, named: Iterable[str]) -> Codec:
    own = next((each for each in named if each == name), name)
    if type(own) is str and not registry.is_known(own):
        return Codec(name, id, id, builtin=False, bind=partial(_refuse_unknown, name))
    return registry.get(own)


def _refuse_unknown(name: str, *_: object) -> Any:
    raise StoreError(f"a dump was stored by serializer {name!r}, which this test no longer names")


def _check_entry(original: Original, entry: StoredDump) -> Checked:
    __tracebackhide__ = True
    options = replace(original.options, use=None)
    codec = _codec_named(entry.serializer, options.serializers)
    codec = codec.bind(original.obj, options.fresh) if codec.bind else codec
    # A user's file may come from any device.
    to_cpu = _missing_device(entry) or not (entry.manifest or original.record.is_on_a_device)
    judge = partial(rules.judge, entry.manifest.get("arrays"))
    codec = replace(
        codec,
        dumps=lambda _: entry.data,
        loads=codec.loads_on_cpu if to_cpu and codec.loads_on_cpu else codec.loads,
        pickler=None,
        runs_only_object_hooks=False,
        keeps_storage=False,
        stored=True,
        judge=lambda difference, first=codec.judge: judge(first(difference)),  # type: ignore[misc]
    )
    wanted = Wanted.COPY if original.options.use else Wanted.EXCEPTION
    checked = checking.check(original.obj, options, wanted, [codec])
    (result,) = checked.results
    if original.options.use and checked.copy is not NO_OBJECT:
        with inline.freeing_the_device(original):
            result = usage.with_drops_that_matter(_with_use(original, result, entry, checked.copy))
    return checked._replace(results=[result], copy=None)


def _with_use(
    original: Original, result: SerializerResult, entry: StoredDump, copy: object
) -> SerializerResult:
    result, used = replace(result, suffix=""), recording.use_on(original, copy)
    if used.result is None:
        return usage.raised(original, result, used)
    if entry.result is None:
        return result
    options, start = original.options, usage.result_place(original)
    names = Ignore(options.ignore).names
    found = plain.differences(
        entry.result, recording.result_of(used), Tolerance(options.rtol, options.atol)
    )
    for key, message in list(found)[:_MOST_DIFFERENCES]:
        steps, what = plain.split(key)
        if names.isdisjoint(step[1:] for step in steps):
            place = start
            for step in steps:
                place = place.step(step)
            text = f"{what}: {message}" if what else message
            result = result.failing("use", place, f"since it was recorded, {text}")
    return result


def _with_label(result: SerializerResult, entry: StoredDump) -> SerializerResult:
    where = f" (stored as {entry.label})" if entry.manifest else f" (in {entry.label})"

    def labelled(finding: Any) -> Any:
        advice = _ADVICE if finding.kind == "mismatch" and not finding.topic else ""
        detail = finding._detail._replace(private=False, advice=advice)
        return replace(finding, message=finding.message + where, _detail=detail)

    return replace(
        result,
        findings=tuple(map(labelled, result.findings)),
        notes=tuple(map(labelled, result.notes)),
    )
