"""Print the original, and hold each copy's printing to it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from xxhash import xxh3_128_digest

from .._guard.steps import OWN_WORK_SECONDS
from .._serializers.base import Codec
from .._snapshot.values import first_difference
from .._use import probes
from .._use.probes import Probed
from .guard import Guard
from .original import Original
from .result import SerializerResult
from .sources import Source


class Printed(NamedTuple):
    probed: list[Probed] | None = None  # None if the original wasn't printed to the end
    has_changed_it: bool = False
    ended: tuple[str, str] | None = None  # the kind and the message of a crash or a hang
    source: Source = Source.TEST_PROCESS


class PrintOriginal(NamedTuple):
    """The task of printing the original, and seeing whether that changes it."""

    reference: tuple[str, bytes | None] | None  # a serializer, and the digest of its dump

    def run(self, original: Original, codecs: Mapping[str, Codec], guard: Guard) -> Printed:
        probed = probes.run(original.record, lambda action: guard.step(f"{action} the original"))
        if not guard.keeps_live_objects:
            probed = [each._replace(error=None) for each in probed]
        if original.record.inert:
            return Printed(probed)
        guard.step("reading the original after printing", OWN_WORK_SECONDS)
        if not original.record.is_identical(original.recorded_again().record):
            return Printed(probed, has_changed_it=True)
        if not (original.record.has_hidden_state and self.reference):
            return Printed(probed, has_changed_it=original.record.has_hidden_state)
        guard.step("dumping the original after printing")
        name, digest = self.reference
        data, error = original.dump(codecs[name])
        return Printed(probed, has_changed_it=error is not None or xxh3_128_digest(data) != digest)


def task_for(
    original: Original, results: Collection[SerializerResult], codecs: Mapping[str, Codec]
) -> PrintOriginal | None:
    """Return the task, or None if printing the original can show nothing."""
    if original.record.inert:  # it can't change, so it matters only as an excuse for a copy
        return PrintOriginal(None) if any(result.probed for result in results) else None
    if not (original.options.prints and probes.planned(original.record)):
        return None
    reference = reference_dump(results, codecs)
    return PrintOriginal((reference.serializer, reference.dump_digest) if reference else None)


def reference_dump(
    results: Collection[SerializerResult], codecs: Mapping[str, Codec]
) -> SerializerResult | None:
    """Choose a dump that is quick to repeat, to see whether unrecorded state has changed."""
    dumped = (each for each in results if each.dump_digest and not each.is_harmful)
    return max(dumped, key=lambda r: (not codecs[r.serializer].is_slow, r.serializer), default=None)


def judge(original: Original, result: SerializerResult, printed: Printed) -> SerializerResult:
    """Add how the copy's printing differs from the original's."""
    is_silent = not (printed.ended or printed.probed or result.probed)
    if is_silent or result.serializer in original.options.raises:
        return result
    here = result._replace(suffix="")
    if printed.ended and not result.is_harmful:
        kind, message = printed.ended
        return here.failing_at(kind, original.search.root(), message)._replace(suffix=result.suffix)
    if printed.probed is None:
        return result
    on_original = {(each.steps, each.probe.action): each for each in printed.probed}
    for each in on_original.values():
        if each.raised and each.probe.must_pass_on_original:
            message = f"{each.probe.action} the original raised {each.text}"
            here = here.failing("use", original.place_at(each.steps), message, each.error)
    result = here._replace(suffix=result.suffix)
    for each in result.probed:
        twin = on_original.get((each.steps, each.probe.action))
        if each.raised and not (twin and twin.raised):
            message = f"{each.probe.action} the copy raised {each.text}"
            result = result.failing("use", original.place_at(each.steps), message, each.error)
        # Where the structure differs, or is ignored, the text would only repeat that.
        is_explained = each.raised or result.findings or result.ignores_used
        if twin and not (is_explained or twin.raised) and each.text != twin.text:
            message = f"{each.probe.compared} {first_difference(twin.text, each.text)}"
            result = result.failing("mismatch", original.place_at(each.steps), message)
    return result
