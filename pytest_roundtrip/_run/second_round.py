"""Check the object again, after printing or `use` has changed it."""

from collections.abc import Mapping
from contextlib import ExitStack

from .._report.findings import Finding
from .._serializers.base import Codec
from .._snapshot.model import NO_OBJECT, Recording
from . import printing, usage
from .original import Original
from .result import Results, SerializerResult
from .round import Round

Steps = tuple[str, ...]


def worth_repeating(first: Results) -> list[str]:
    """Return the serializers to run again. One that could not dump or load has nothing to show."""
    return [n for n, r in first.items() if not r.is_harmful and (r.loaded or not r.findings)]


def merged_after_printing(first: Results, second: Results) -> tuple[Results, set[Steps]]:
    """Add the new findings. Also returns the paths of the caches that printing has filled."""
    merged, filled = dict(first), set[Steps]()
    for name, result in second.items():
        caches = [
            f for f in result.findings if f.kind == "mismatch" and not f._detail.is_stale_hash
        ]
        filled.update(each._detail.steps for each in (*caches, *result.notes))
        merged[name] = first[name].with_later(
            result, [f for f in result.findings if f not in caches]
        )
    return merged, filled


def is_changed(
    before: Recording,
    later: Original,
    codecs: Mapping[str, Codec],
    first: Results,
    cleanup: ExitStack,
) -> bool:
    """Say whether `use` may have changed what a serializer sees."""
    if not before.is_identical(later.record) or later.record.unread_natives:
        return True
    if not later.record.has_hidden_state:
        return False
    if (reference := printing.reference_dump(first.values(), codecs)) is None:
        return True
    (again,) = Round(later, [codecs[reference.serializer]], cleanup).all_results().values()
    return again.dump_digest != reference.dump_digest


def merged_after_use(
    later: Original,
    codecs: Mapping[str, Codec],
    first: Results,
    second: Results,
    filled_by_printing: set[Steps],
) -> Results:
    merged = dict(first)
    for name, result in second.items():
        result = _with_use_if_dropped(later, codecs[name], first[name], result)
        merged[name] = with_later_than_printing(first[name], result, filled_by_printing)
    return merged


def with_later_than_printing(
    first: SerializerResult, second: SerializerResult, filled_by_printing: set[Steps]
) -> SerializerResult:
    """Add the new findings and notes, except those on caches that printing has filled."""

    def counts(finding: Finding) -> bool:
        return finding.kind != "mismatch" or finding._detail.steps not in filled_by_printing

    return first.with_later(second, filter(counts, second.findings), filter(counts, second.notes))


def _with_use_if_dropped(
    later: Original, codec: Codec, first: SerializerResult, result: SerializerResult
) -> SerializerResult:
    """Use a copy that has dropped something. The first round's copies had nothing to drop."""
    known = {note._detail.steps for note in first.notes}
    is_new = any(n.topic == "dropped" and n._detail.steps not in known for n in result.notes)
    is_usable = not (result.is_harmful or result.entangled or result.was_in_other_interpreter)
    if not (is_new and later.use_runner and is_usable):
        return result
    copy, _ = later.copy_by(codec)
    used = None if copy is NO_OBJECT else later.use_runner.on_copy(copy)
    return usage.raised(later, result, used) if used and used.result is None else result
