"""One call of `assert_stored`: check what was recorded, and record if the run asks for that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Final

from .. import _context
from .._errors import OptionError, StoreError
from .._options.merge import Options
from .._run.check import ONE_AT_A_TIME, check, codecs_for
from .._run.original import Original
from .._run.steps import Checked, Wanted
from .._serializers import registry
from .._snapshot.recorder import Recorder
from .._system import files
from .._system.real import os
from . import folder, recording
from .folder import StoredDump
from .old_copies import check_dumps, require_results

FLAG: Final = "--roundtrip-store"
_LARGE_BYTES: Final = 10_000_000
# What these give is no file.
_UNSTORABLE: Final = frozenset({"deepcopy", "spawn", "pickle5_oob", "pickle5_readonly"})


@dataclass(frozen=True)
class StoredCheck:
    name: str | None
    file: "str | os.PathLike[str] | None"
    caller: str | None  # the file that called, for when no test runner knows better

    def check(self, obj: object, options: Options, _: Wanted) -> Checked:
        __tracebackhide__ = True
        if (self.name is None) == (self.file is None):
            raise OptionError("stored() takes either a name or file=, and not both")
        context = _context.current()
        beside = os.path.dirname(os.path.abspath(context.test_file() or self.caller or "script"))
        options = replace(options, raises={})
        with ONE_AT_A_TIME:
            original = Original.of(obj, options, Recorder(options.max_objects))
            if self.file is not None:
                dump = _from_file(original, os.path.join(beside, self.file))
                return require_results(check_dumps(original, [dump]))
            store = context.store_folder() or os.path.join(beside, folder.FOLDER)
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


def _from_file(original: Original, path: str) -> StoredDump:
    data, names = folder.read_bytes(path), _to_record(original)
    if not original.options.names_serializers:
        names = ("torch_save" if data.startswith(b"PK\x03\x04") else "pickle5",)
    # Each protocol of one pickler has the same load.
    if len({name.rstrip("012345") for name in names}) > 1:
        raise OptionError(f"a file has one format, so name one serializer; got {', '.join(names)}")
    return StoredDump(os.path.basename(path), names[-1], {}, data, None)


def _check_named(original: Original, home: str, context: _context.Context) -> Checked:
    __tracebackhide__ = True
    structure, test = recording.structure(original.record), context.test_name()
    if (other := context.claim(home, structure)) is not None:
        raise clash(home, other, test)
    label = context.store_label()
    if label is None and not any(map(folder.subfolders, folder.subfolders(home))):
        store, name = os.path.split(home)
        raise StoreError(
            f"nothing is stored under the name {name!r} in {store}; record it with "
            f"`pytest {FLAG}=LABEL`, such as {FLAG}=v1.0, and commit the folder"
        )
    # In a marked test, each item takes the dumps of its own serializer.
    dumps = (each for each in folder.dumps(home) if context.serializer in (None, each.serializer))
    if label is None:
        return require_results(check_dumps(original, dumps))

    target = folder.child(home, label)
    _require_same_object(target, test, structure)
    missing = [n for n in _to_record(original) if not os.path.exists(os.path.join(target, n))]
    checked = check_dumps(original, dumps)
    if not missing:
        return require_results(checked)
    recorded = _record(original, home, label, tuple(missing), test)
    _require_same_object(target, test, structure)  # another worker may have come first
    is_empty = context.writes_files() and not (
        folder.subfolders(target) or context.defer_empty_label(target)
    )
    return checked._replace(
        results=[*checked.results, *recorded.results],
        remarks=checked.remarks + recorded.remarks,
        error=nothing_recorded(target) if is_empty else None,
    )


def nothing_recorded(label: str) -> StoreError:
    return StoreError(
        f"nothing was recorded in {label}, because the round trip has a finding. Accepting it "
        "doesn't help: fix it, ignore= the part, or name a serializer that passes"
    )


def _require_same_object(label: str, test: str, structure: str) -> None:
    for manifest in (folder.read(each).manifest for each in folder.subfolders(label)):
        if manifest["test"] != test and manifest["structure"] != structure:
            raise clash(os.path.dirname(label), manifest["test"], test)


def clash(home: str, other: str, test: str) -> OptionError:
    who = f"{test} stores" if other == test else f"{other} and {test} store"
    name = os.path.basename(home)
    return OptionError(f"{who} different objects under the name {name!r}; give each its own name")


def _record(
    original: Original, home: str, label: str, names: tuple[str, ...], test: str
) -> Checked:
    """Write the dump of each serializer that passes. They are made before `use` can change it."""
    __tracebackhide__ = True
    options = replace(original.options, serializers=names)
    checked = check(original.obj, replace(options, use=None), Wanted.EXCEPTION)
    passed = {result.serializer for result in checked.results if not result.findings}
    codecs = [codec for codec in codecs_for(original.obj, options) if codec.name in passed]
    whole = original.recorded_again()
    dumps = [recording.make_dump(whole, codec, label, test) for codec in codecs]
    if options.use:
        checked = check(original.obj, options, Wanted.EXCEPTION)
    # A fault that only the use brought about isn't in a dump from before it.
    sound = {r.serializer for r in checked.results if all(f.after_use for f in r.findings)}
    written = [dump for dump in dumps if dump.serializer in sound]
    if not _context.current().writes_files():
        return checked
    for dump in written:
        folder.write(home, dump)
    return checked._replace(remarks=(*checked.remarks, *_remarks(home, label, names, written)))


def _remarks(
    home: str, label: str, names: tuple[str, ...], written: list[StoredDump]
) -> Iterator[str]:
    store, stored_name = os.path.split(home)
    for name in names:
        if any(dump.serializer == name for dump in written):
            yield f"recorded {os.path.basename(store)}/{stored_name}/{label}/{name}"
        else:
            yield f"nothing was recorded under {name}"
    each_serializer = folder.subfolders(os.path.join(home, label))
    size = sum(os.path.getsize(file) for each in each_serializer for file in files.visible(each))
    if written and size > _LARGE_BYTES:
        yield (
            f"{stored_name!r} takes {size / 1e6:,.0f} MB for this release alone; store a model "
            "with a smaller configuration, or keep the folder in Git LFS"
        )
