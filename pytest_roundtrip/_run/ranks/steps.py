"""The steps of a check, taken by all ranks together, each in its own process."""

from dataclasses import replace
from functools import partial
from typing import Any

from ... import _libraries
from ..._guard.steps import DUMP
from ..._report.findings import Finding
from ..._serializers.base import Codec
from ..._snapshot.model import NO_OBJECT, Recording
from .. import live, printing, second_round
from ..inline import run_inline
from ..original import Original
from ..printing import Printed
from ..result import Results, SerializerResult
from ..sources import Source
from ..steps import Checked, Steps
from ..unguarded import TimedOut
from .peers import Peers, RankGuard


def needs_the_group(original: Original) -> bool:
    return bool((ranks := _libraries.ranks()) and ranks.needs_the_group(original.record))


class StepsInRanks(Steps):
    """`results` are this rank's own until the end, where they become the same on all ranks."""

    peers: Peers

    def take_all(self, tried: Results) -> Checked:
        """`tried` has what forked children made of the serializers, before one needed the group."""
        __tracebackhide__ = True
        self.peers = peers = Peers(self.original.options.timeout)
        try:
            self.original = original = _settled(self.original).knowing_common_parts()
            for name, codec in self.codecs.items():
                self.results[name] = _run(peers, original, codec, tried[name])
                if self.results[name].is_harmful:  # that is no later serializer's loss
                    original = original.recorded_again()
            return self.take_the_rest()
        except BaseException as error:
            peers.leave(error)
            raise

    def keep_a_copy(self) -> None:
        original, agreed = self.original, _agreed(self.peers, self.results)
        if (result := live.result_to_copy(original, self.codecs, agreed)) is None:
            return

        def make(guard: RankGuard) -> tuple[Any, BaseException | None]:
            guard.step(DUMP)
            return original.copy_by(self.codecs[result.serializer])

        made = self.peers.in_step(make, lambda made: made[1] is not None)
        self.copy, error = made or (NO_OBJECT, None)
        if error is not None:
            raise error

    def print_original(self) -> None:
        task = printing.task_for(self.original, [], self.codecs)
        try:
            work = partial(task.run, self.original, self.codecs) if task else lambda _: Printed([])
            printed = self.peers.in_step(work, lambda _: False) or Printed()
        except TimedOut as error:
            printed = Printed(ended=("timeout", str(error)))
        self._update(lambda result: printing.judge(self.original, result, printed))
        self.printed = Printed(has_changed_it=printed.has_changed_it)

    def repeat_after_printing(self) -> None:
        if any(self.peers.gather(self.printed.has_changed_it)):
            second = self._run_again(self._as_it_is_now())
            merged = second_round.merged_after_printing(self.results, second)
            self.results, self.filled_by_printing = merged

    def record_before_use(self) -> Recording:
        record = _settled(self.original).record
        self.peers.gather(None)
        return record

    def repeat_after_use(self, before: Recording) -> None:
        later = self._as_it_is_now()
        is_changed = later.record.has_hidden_state or not before.is_identical(later.record)
        if not any(self.peers.gather(is_changed)):
            return
        for name, second in self._run_again(later).items():
            self.results[name] = second_round.with_later_than_printing(
                self.results[name], second, self.filled_by_printing
            )

    def _as_it_is_now(self) -> Original:
        return replace(_settled(self.original), before_use=self.original.record)

    def _run_again(self, later: Original) -> Results:
        names = second_round.worth_repeating(_agreed(self.peers, self.results))
        blanks = (SerializerResult(name, Source.NEEDS_PROCESS_GROUP) for name in names)
        return {b.serializer: _run(self.peers, later, self.codecs[b.serializer], b) for b in blanks}

    def conclude(self) -> Checked:
        self.results = _agreed(self.peers, self.results)
        return super().conclude()


def _settled(original: Original) -> Original:
    _libraries.process_group().reshard(original.record)
    return original.recorded_again()


def _run(
    peers: Peers, original: Original, codec: Codec, tried: SerializerResult
) -> SerializerResult:
    """Return this rank's own result."""
    blank = SerializerResult(codec.name, Source.NEEDS_PROCESS_GROUP)
    needs, harms = zip(*peers.gather((tried.source is blank.source, tried.is_harmful)), strict=True)
    if any(harms) or not any(needs):
        return tried
    try:
        result = peers.in_step(partial(run_inline, original, codec), _has_stopped)
    except TimedOut as error:
        return blank.failing_at("timeout", original.search.root(), str(error), harmful=True)
    return result._replace(source=blank.source) if result else blank


def _has_stopped(result: SerializerResult) -> bool:
    return bool(result.findings) or bool(result.used and result.used.result is None)


def _agreed(peers: Peers, own: Results) -> Results:
    """Join all ranks' results, so that each finding is every rank's and names where it was seen."""
    plain = {
        name: each.as_plain_data()._replace(used=None, probed=()) for name, each in own.items()
    }
    gathered = peers.gather(plain)
    gathered[peers.rank] = own  # with the real exceptions
    agreed = {}
    for name, result in own.items():
        of_ranks = [each[name] for each in gathered]
        agreed[name] = result._replace(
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
