"""Print the original, and hold each copy's printing to it."""

from dataclasses import replace
from typing import NamedTuple

from xxhash import xxh3_128_digest

from .._serializers.base import Codec
from .._snapshot.values import first_difference
from .._use import probes
from .._use.probes import Probed
from . import pipeline
from .guard import OWN_WORK_SECONDS, Guard
from .original import Original
from .result import SerializerResult


class Printed(NamedTuple):
    probed: list[Probed] | None  # None if the original couldn't be printed to the end
    changed: bool = False
    ended: tuple[str, str] | None = None  # the kind and the message of a crash or a hang


def print_original(
    original: Original, results: list[SerializerResult], codecs: list[Codec], guard: Guard
) -> Printed:
    if original.record.inert:  # it can't change, so it matters only as an excuse for a copy
        return Printed(probes.run(original.record) if any(r.probed for r in results) else [])
    if not probes.planned(original.record):
        return Printed([])
    probed = probes.run(original.record, lambda action: guard.step(None, f"{action} the original"))
    if guard.is_active:
        probed = [each._replace(error=None) for each in probed]
    guard.step(None, "reading the original after printing", OWN_WORK_SECONDS)
    if not original.record.is_identical(original.recorded_again().record):
        return Printed(probed, changed=True)
    if not original.record.has_hidden_state:
        return Printed(probed)
    if (reference := reference_dump(results)) is None:
        return Printed(probed, changed=True)
    guard.step(None, "dumping the original after printing")
    data, error = pipeline.dump(original, next(c for c in codecs if c.name == reference.serializer))
    return Printed(probed, bool(error) or xxh3_128_digest(data) != reference.dump_digest)


def reference_dump(results: list[SerializerResult]) -> SerializerResult | None:
    """One that is quick to repeat, to see whether state that isn't recorded has changed."""
    dumped = (each for each in results if each.dump_digest and not each.harmful)
    return max(
        dumped, key=lambda each: ("dill" not in each.serializer, each.serializer), default=None
    )


def judge(original: Original, result: SerializerResult, printed: Printed) -> SerializerResult:
    is_silent = not (printed.ended or printed.probed or result.probed)
    if is_silent or result.serializer in original.options.raises:
        return result
    here = replace(result, suffix="")
    if printed.ended and not result.harmful:
        kind, message = printed.ended
        return replace(here.failing_at(kind, original.search.root(), message), suffix=result.suffix)
    if printed.probed is None:
        return result
    on_original = {(each.path, each.probe.action): each for each in printed.probed}
    for each in on_original.values():
        if each.raised and each.probe.must_pass:
            message = f"{each.probe.action} the original raised {each.text}"
            here = here.failing("use", original.place_at(each.steps), message, each.error)
    result = replace(here, suffix=result.suffix)
    for each in result.probed:
        twin = on_original.get((each.path, each.probe.action))
        if each.raised and not (twin and twin.raised):
            message = f"{each.probe.action} the copy raised {each.text}"
            result = result.failing("use", original.place_at(each.steps), message, each.error)
        # Where the structure differs, or is ignored, the text would only repeat that.
        is_explained = each.raised or result.findings or result.ignores_used
        if twin and not (is_explained or twin.raised) and each.text != twin.text:
            message = f"{each.probe.compared} {first_difference(twin.text, each.text)}"
            result = result.failing("mismatch", original.place_at(each.steps), message)
    return result
