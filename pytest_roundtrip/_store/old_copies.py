"""Load old dumps with today's code, and hold each copy to today's object."""

import platform
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any, Final

from .._compare.differences import Difference, Differences
from .._errors import NothingToRunError, StoreError
from .._ignore import Ignore
from .._options import devices
from .._report.findings import Finding
from .._run import inline, usage
from .._run.check import check
from .._run.original import Original
from .._run.result import SerializerResult
from .._run.steps import Checked, Wanted
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot.elements import Tolerance
from .._snapshot.model import NO_OBJECT
from .._snapshot.places import Place
from . import plain, recording, rules
from .folder import StoredDump

_ADVICE: Final = (
    "A __setstate__ can migrate an old copy, and a class attribute can supply a default."
)


def check_dumps(original: Original, dumps: Iterable[StoredDump]) -> Checked:
    """Check each dump that can be loaded here. The remarks name the others."""
    __tracebackhide__ = True
    results: list[SerializerResult] = []
    remarks: list[str] = []
    unused = frozenset(original.options.ignore)
    for dump in dumps:
        if why := _why_not_loadable(dump):
            remarks.append(f"{dump.label} under {dump.serializer} is skipped: {why}")
            continue
        checked = _check_dump(original, dump)
        results += (_with_label(result, dump) for result in checked.results)
        remarks += (*checked.remarks, *_not_compared(original, dump))
        unused &= checked.unused_ignores
    record, unused = original.record, unused if results else frozenset()
    remarks = list(dict.fromkeys(remarks))
    return Checked(
        results,
        None,
        record.devices,
        record.classes,
        unused,
        tuple(remarks),
        bool(original.options.use),
    )


def require_results(checked: Checked) -> Checked:
    if not checked.results:
        raise NothingToRunError(
            "; ".join(checked.remarks) or "nothing is stored for this serializer"
        )
    return checked


def _not_compared(original: Original, dump: StoredDump) -> Iterator[str]:
    if not dump.manifest and original.record.elements:
        yield f"the values of the arrays in {dump.label} were not recorded, so they aren't compared"
    if original.options.use and dump.result is None:
        yield f"no result of use= was recorded for {dump.label}, so it only must not raise"


def _missing_device(dump: StoredDump) -> str | None:
    recorded = (name for name in dump.manifest.get("devices", ()) if name != "meta")
    return next((name for name in recorded if devices.why_unavailable(name)), None)


def _why_not_loadable(dump: StoredDump) -> str | None:
    python, codec = dump.manifest.get("versions", {}).get("python"), _codec(dump.serializer, ())
    is_other_python = python and python.split(".")[:2] != [*platform.python_version_tuple()[:2]]
    if is_other_python and recording.has_code(codec, dump.data):  # its manifest may be wrong
        return f"it holds code by value from Python {python}"
    if (device := _missing_device(dump)) and not codec.loads_on_cpu:
        return f"it needs the device {device}, which is not available"
    return None


def _codec(name: str, named: Iterable[str]) -> Codec:
    own = next((each for each in named if each == name), name)
    if type(own) is str and not registry.is_known(own):
        return Codec(name, id, id, builtin=False, bind=partial(_refuse_unknown, name))
    return registry.get(own)


def _refuse_unknown(name: str, *_: object) -> Any:
    raise StoreError(f"a dump was stored by serializer {name!r}, which this test no longer names")


def _check_dump(original: Original, dump: StoredDump) -> Checked:
    __tracebackhide__ = True
    options = replace(original.options, use=None)
    codec = _codec(dump.serializer, options.serializers)
    codec = codec.bind(original.obj, options.fresh) if codec.bind else codec
    # A user's file may come from any device.
    to_cpu = _missing_device(dump) or not (dump.manifest or original.record.is_on_a_device)
    checksums, values = dump.manifest.get("arrays"), set(dump.manifest.get("values", "").split())
    of_old_file = replace(
        codec,
        dumps=lambda _: dump.data,
        loads=codec.loads_on_cpu if to_cpu and codec.loads_on_cpu else codec.loads,
        pickler=None,
        runs_only_object_hooks=False,
        keeps_storage=False,
        reads_stored_file=True,
        judge=lambda difference: rules.judge(checksums, codec.judge(difference)),
        more_differences=lambda *sides: [
            *rules.lost_arrays(checksums or (), *sides),
            *rules.changed_values(values, *sides),
        ],
    )
    wanted = Wanted.COPY if original.options.use else Wanted.EXCEPTION
    checked = check(original.obj, options, wanted, [of_old_file])
    (result,) = checked.results
    if any(finding._detail.missing for finding in result.findings):
        (fresh,) = check(original.obj, options, Wanted.FINDINGS, [codec]).results
        result = _without_what_is_always_dropped(result, fresh)
    if original.options.use and checked.copy is not NO_OBJECT:
        with inline.freeing_the_device(original):
            used = _with_use(original, result, dump, of_old_file, checked.copy)
            result = usage.with_drops_that_matter(used)
    return checked._replace(results=[result], copy=None)


def _without_what_is_always_dropped(
    result: SerializerResult, fresh: SerializerResult
) -> SerializerResult:
    """Where a fresh round trip lacks the same attribute with only a note, give that note."""
    notes = {note._detail.steps: note for note in fresh.notes if note._detail.missing}
    excused = [f for f in result.findings if f._detail.missing and f._detail.steps in notes]
    return result._replace(
        findings=tuple(finding for finding in result.findings if finding not in excused),
        notes=(*result.notes, *(notes[finding._detail.steps] for finding in excused)),
    )


def _with_use(
    original: Original, result: SerializerResult, dump: StoredDump, codec: Codec, copy: object
) -> SerializerResult:
    result, used = (
        result._replace(suffix="", is_of_stored_file=True),
        recording.use_on(original, copy),
    )
    if used.result is None:
        return usage.raised(original, result, used)
    if dump.result is None:
        return result
    options, found = original.options, Differences(original.acceptance(codec, "use"))
    names, tolerance = Ignore(options.ignore).names, Tolerance(options.rtol, options.atol)
    now = recording.result_of(used)
    today = cache(partial(_todays_result, original, _codec(dump.serializer, options.serializers)))
    for key, message in plain.differences(dump.result, now, tolerance):
        steps, what = plain.split(key)
        if names.isdisjoint(step.removeprefix(".") for step in steps):
            place = reduce(Place.step, steps, usage.result_place(original))
            text = f"{what}: {message}" if what else message
            difference = Difference(place, f"since it was recorded, {text}")
            # A class's private attributes come and go, as a copy of today's object can show.
            is_private = any(step.startswith("._") for step in steps)
            has_come_or_gone = is_private and (key not in now or key not in dump.result)
            is_excused = has_come_or_gone and (key in now) == (key in today())
            found.add(difference.as_note("metadata" if is_excused else None))
    return result.differing("use", found, options.strict)


def _todays_result(original: Original, codec: Codec) -> dict[str, Any]:
    codec = codec.bind(original.obj, original.options.fresh) if codec.bind else codec
    copy = check(original.obj, replace(original.options, use=None), Wanted.COPY, [codec]).copy
    used = None if copy is NO_OBJECT else recording.use_on(original, copy)
    return recording.result_of(used) if used and used.result is not None else {}


def _with_label(result: SerializerResult, dump: StoredDump) -> SerializerResult:
    where = f" (stored as {dump.label})" if dump.manifest else f" (in {dump.label})"

    def labelled(finding: Finding) -> Finding:
        advice = _ADVICE if finding.kind == "mismatch" and not finding.topic else ""
        detail = finding._detail._replace(private=False, advice=advice, stored=True)
        return replace(finding, message=finding.message + where, _detail=detail)

    return result._replace(
        findings=tuple(map(labelled, result.findings)),
        notes=tuple(map(labelled, result.notes)),
        is_of_stored_file=True,
    )
