"""The steps of a check, taken by all ranks together, each in its own process."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ... import _libraries
from ..._guard.steps import DUMP
from ..._report.findings import Finding
from ..._serializers.base import Codec
from ..._snapshot.model import NO_OBJECT
from .. import live, printing, second_round, usage
from ..aligned_copy import AlignedCopy
from ..inline import run_inline
from ..original import Original
from ..printing import Printed
from ..result import Results, SerializerResult
from ..sources import Source
from ..unguarded import TimedOut
from .peers import Peers, RankGuard


def needs_the_group(original: Original) -> bool:
    return bool((ranks := _libraries.ranks()) and ranks.needs_the_group(original.record))


def check_in_ranks(
    original: Original, codecs: Mapping[str, Codec], tried: Results
) -> tuple[Results, Any]:
    """Return the results, which are the same on all ranks, and an unused copy.

    `tried` has what forked children made of the serializers, before one of them needed the group.
    """
    __tracebackhide__ = True
    peers = Peers(original.options.timeout)
    try:
        original = _settled(original).knowing_common_parts()
        results = {name: _run(peers, original, codecs[name], tried.get(name)) for name in codecs}
        copy = _unused_copy(peers, original, codecs, _agreed(peers, results))
        results = _with_printing(peers, original, codecs, results)
        if original.call:
            before = _settled(original).record
            peers.gather(None)
            aligned = AlignedCopy.prepare(original, codecs, results)
            results = usage.judge_all(original, codecs, results, aligned)
            later = replace(_settled(original), before_use=original.record)
            is_changed = later.record.has_hidden_state or not before.is_identical(later.record)
            if any(peers.gather(is_changed)):
                again = second_round.worth_repeating(_agreed(peers, results))
                for name in again:
                    second = _run(peers, later, codecs[name], None)
                    results[name] = results[name].with_later(second, second.findings, second.notes)
        return _agreed(peers, results), copy
    except BaseException as error:
        peers.leave(error)
        raise


def _settled(original: Original) -> Original:
    _libraries.process_group().reshard(original.record)
    return original.recorded_again()


def _run(
    peers: Peers, original: Original, codec: Codec, tried: SerializerResult | None
) -> SerializerResult:
    """Return this rank's own result."""
    blank = SerializerResult(codec.name, Source.NEEDS_PROCESS_GROUP)
    needs_group = tried is None or tried.source is Source.NEEDS_PROCESS_GROUP
    needs, harms = zip(*peers.gather((needs_group, bool(tried and tried.is_harmful))), strict=True)
    if any(harms) or not any(needs):
        return tried or blank
    try:
        result = peers.in_step(partial(run_inline, original, codec), _has_stopped)
    except TimedOut as error:
        return blank.failing_at("timeout", original.search.root(), str(error), harmful=True)
    return replace(result, source=blank.source) if result else blank


def _has_stopped(result: SerializerResult) -> bool:
    return bool(result.findings) or bool(result.used and result.used.result is None)


def _with_printing(
    peers: Peers, original: Original, codecs: Mapping[str, Codec], results: Results
) -> Results:
    task = printing.task_for(original, [], codecs)
    try:
        work = partial(task.run, original, codecs) if task else lambda _: Printed([])
        printed = peers.in_step(work, lambda _: False) or Printed()
    except TimedOut as error:
        printed = Printed(ended=("timeout", str(error)))
    return {name: printing.judge(original, result, printed) for name, result in results.items()}


def _unused_copy(
    peers: Peers, original: Original, codecs: Mapping[str, Codec], agreed: Results
) -> Any:
    if (result := live.result_to_copy(original, codecs, agreed)) is None:
        return NO_OBJECT

    def make(guard: RankGuard) -> tuple[Any, BaseException | None]:
        guard.step(DUMP)
        return original.copy_by(codecs[result.serializer])

    copy, error = peers.in_step(make, lambda made: made[1] is not None) or (NO_OBJECT, None)
    if error is not None:
        raise error
    return copy


def _agreed(peers: Peers, own: Results) -> Results:
    """Join all ranks' results, so that each finding is every rank's and names where it was seen."""
    plain = {
        name: replace(each.as_plain_data(), used=None, probed=()) for name, each in own.items()
    }
    gathered = peers.gather(plain)
    gathered[peers.rank] = own  # with the real exceptions
    agreed = {}
    for name, result in own.items():
        of_ranks = [each[name] for each in gathered]
        agreed[name] = replace(
            result,
            findings=_joined([each.findings for each in of_ranks]),
            notes=_joined([each.notes for each in of_ranks]),
            left_out=max(each.left_out for each in of_ranks),
            loaded=all(each.loaded for each in of_ranks),
        )
    return agreed


def _joined(of_ranks: list[tuple[Finding, ...]]) -> tuple[Finding, ...]:
    seen: dict[Finding, tuple[Finding, list[int]]] = {}
    for rank, findings in enumerate(of_ranks):
        for finding in findings:
            first, ranks = seen.get(finding, (finding, []))
            seen[finding] = finding if finding._error else first, [*ranks, rank]
    return tuple(
        replace(finding, message=f"{finding.message} (on {', '.join(f'rank {n}' for n in ranks)})")
        for finding, ranks in seen.values()
    )
