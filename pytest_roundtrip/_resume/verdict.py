"""Make findings, notes and advice of how the runs ended."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._ignore import Ignore
from .._options.merge import Options
from .._report.findings import Cause, Detail, Finding
from .._run.expected import is_accepted
from .._snapshot.elements import Tolerance
from .._snapshot.model import Snapshot
from .._snapshot.places import Place, unmatched
from .._text import clip, plural
from . import cause, counts, endings, steps
from .endings import Change
from .options import SERIALIZER
from .roles import Ending, Role
from .runs import Failure, Run

_MOST_FOLLOWING: Final = 3
_MOST_SHOWN: Final = 10
_MOST_NOTES: Final = 200
_MOST_OUTPUT_LINES: Final = 20
_NOTHING: Final = Ending(Snapshot([None]), {0: Role.PLAIN}, set())
_VERBS: Final = {"load": "the run raises", "crash": "the run crashes", "timeout": "the run hangs"}
_LOST_STATE: Final = (
    "Is that part in the checkpoint, and loaded, with all that it is computed from?"
)
_NOT_DETERMINISTIC: Final = (
    "The program isn't deterministic: two runs from one checkpoint end with different arrays too. "
    "Seed every generator, and use deterministic algorithms, or pass rtol=."
)


class Verdict(NamedTuple):
    subject: str
    findings: list[Finding]
    notes: list[Finding]
    title: str | None  # the first line of a failure
    lines: list[str]  # what follows the findings
    remarks: list[str]
    devices: set[str]
    unused_ignores: frozenset[str]


class _Judged(NamedTuple):
    run: Run
    findings: list[Finding]
    headline: str = ""
    advice: tuple[str, ...] = ()


class Comparison:
    """Holds each resumed run to the first."""

    def __init__(self, first: Run, options: Options, train: Any) -> None:
        self.first, self.options, self.ignore = first, options, Ignore(options.ignore)
        self.tolerance = Tolerance(options.rtol, options.atol)
        while isinstance(train, partial):
            train = train.func
        self.subject = getattr(train, "__name__", type(train).__name__)
        self.program = f"{getattr(train, '__module__', '')}.{self.subject}"
        self._changes: dict[str, list[tuple[int, Change]]] = {}  # by a run's folder
        self.volatile: set[tuple[str, ...]] = set()
        self.notes: dict[tuple[object, ...], Finding] = {}

    def _between(self, first: Run, second: Run) -> Iterator[tuple[int, Change]]:
        """Yield each rank's differences. On another number of ranks, only rank 0 has a match."""
        for rank in range(first.size if first.size == second.size else 1):
            pair = _ending(first, rank), _ending(second, rank)
            for change in endings.changes(*pair, self.ignore, self.tolerance):
                if change.is_split_by_rank and first.size != second.size:
                    message = f"{change.message}; it is split another way on these ranks"
                    change = change._replace(message=message, role=Role.BOOKKEEPING)
                yield rank, change

    def changes(self, run: Run) -> list[tuple[int, Change]]:
        if run.job.folder not in self._changes:
            self._changes[run.job.folder] = (
                list(self._between(self.first, run)) if _has_ended(run) else []
            )
        return self._changes[run.job.folder]

    def highest_role(self, run: Run) -> Role | None:
        return max((change.role for _, change in self.changes(run)), default=None)

    def run_to_repeat(self, runs: list[Run]) -> Run | None:
        """Choose the earliest of the runs that ended differently in the way that matters most."""
        differing = [run for run in runs if self.changes(run)]
        return max(differing, key=lambda run: self.highest_role(run) or 0, default=None)

    def verdict(
        self, runs: list[Run], repeated: tuple[Run, Run] | None, remarks: list[str]
    ) -> Verdict:
        is_deterministic = self._learn_from(*repeated) if repeated else True
        tried = [run for run in runs if run.failure or _has_ended(run)]
        judged = [self._judge(run) for run in ([self.first] if self.first.failure else tried)]
        failing = [each for each in judged if not all(map(self._is_accepted, each.findings))]
        accepted = {
            (f._detail.cause, f.kind): f
            for j in judged[::-1]
            for f in j.findings
            if self._is_accepted(f)
        }
        findings, title, lines = list(accepted.values()), None, []
        if failing:
            run, found, headline, advice = failing[0]
            findings = [*self._cut(found), *findings]
            what = f"doesn't resume from {run.name}" if run.name else "doesn't finish"
            title = f"{self.subject} {what}: {headline}"
            lines = [*_other_checkpoints(failing, judged), *advice]
            lines += [] if is_deterministic else [_NOT_DETERMINISTIC]
        if len(tried) < len(runs):
            remarks.append(
                f"after a run that hung, {plural(len(runs) - len(tried), 'run')} did not start"
            )
        if len(self.notes) > _MOST_NOTES:
            remarks.append(f"{len(self.notes) - _MOST_NOTES:,} more notes are left out")
        remarks += self._remarks(repeated)
        remarks += [] if failing else self._doubts([run for run in tried if _has_ended(run)])
        snapshots = [_ending(self.first, rank).snapshot for rank in self.first.finished]
        unused = frozenset(self.options.ignore) - self.ignore.used
        for snapshot in snapshots:
            unused = unmatched(snapshot, unused - _keys(snapshot)) if unused else unused
        devices = {device for snapshot in snapshots for device in snapshot.devices}
        notes = list(self.notes.values())[:_MOST_NOTES]
        return Verdict(self.subject, findings, notes, title, lines, remarks, devices, unused)

    def _learn_from(self, run: Run, repeat: Run) -> bool:
        """Note the paths that differ between any two runs, and say if all arrays were equal."""
        between = list(self._between(run, repeat)) if _has_ended(repeat) else []
        for side, each in enumerate((run, repeat)):  # either may happen to equal the first run
            cells = {(rank, change.positions[side]) for rank, change in between}
            self.volatile.update(
                c.place.steps() for n, c in self.changes(each) if (n, c.positions[1]) in cells
            )
        return all(change.role < Role.ARRAY for _, change in between)

    def _is_accepted(self, finding: Finding) -> bool:
        return is_accepted(finding, self.options)

    def _finding(self, kind: Any, place: Place, message: str, topic: Any = None) -> Finding:
        detail = Detail(place.steps(), Cause(self.program, "".join(place.steps())))
        return Finding(str(SERIALIZER), kind, place.path, message, False, topic, detail)

    def _judge(self, run: Run) -> _Judged:
        if run.failure:
            return self._of_failure(run, run.failure)
        found: dict[tuple[object, ...], tuple[Role, Finding]] = {}
        notes: dict[tuple[object, ...], Finding] = {}
        for rank, change in sorted(self.changes(run), key=lambda pair: -pair[1].role):
            role, text = change.role, change.text
            if role < Role.ARRAY and change.place.steps() in self.volatile:
                role, text = Role.BOOKKEEPING, f"{text}; it differs between any two runs"
            where = f" (from {run.name}{f', rank {rank}' * (run.size > 1)})"
            topic = "bookkeeping" if role is Role.BOOKKEEPING else None
            finding = self._finding("mismatch", change.place, text + where, topic)
            if topic and topic not in self.options.strict:
                notes.setdefault((finding._detail.steps, change.place.what), finding)
            else:
                found.setdefault((finding._detail.steps, change.place.what), (role, finding))
        left = [
            (role, finding) for role, finding in found.values() if not self._is_accepted(finding)
        ]
        findings = [finding for _, finding in found.values()]
        # Beside a failure, bookkeeping would only follow from it.
        kept = {key: note for key, note in notes.items() if not found or key[0] in self.volatile}
        self.notes = kept | self.notes
        if not left:
            return _Judged(run, findings)
        if left[0][0] > Role.BOOKKEEPING and (why := self._cause(run)):
            first = self._finding("mismatch", Place("result"), f"from {run.name}, {why.message}")
            # The differences only follow from the cause, so what accepts it accepts them.
            findings = [first] if self._is_accepted(first) else [first, *findings]
        else:
            is_plain = left[0][0] is Role.PLAIN
            advice = _offer_to_ignore([f for _, f in left]) if is_plain else _LOST_STATE
            why = cause.Cause(f"{clip(left[0][1].path, 160)} ends differently", "", advice)
        return _Judged(run, findings, *self._explained(run, why))

    def _explained(self, run: Run, why: cause.Cause) -> tuple[str, tuple[str, ...]]:
        """Return the headline and the advice, with what the ends can add to the steps."""
        lasting = [c for _, c in self.changes(run) if c.place.steps() not in self.volatile]
        if not why.subjects and (offer := _offer_of_tolerance(lasting)):
            return why.headline, (offer,)
        suspects, headline = counts.suspects(lasting), why.headline
        if suspects and not why.subjects and suspects[0].role is not Role.STATE:
            headline += f"; {counts.describe(suspects.pop(0))}"
        listed = "; ".join(map(counts.describe, suspects))
        return headline, (*[f"  counts that end lower: {listed}"] * bool(listed), why.advice)

    def _cause(self, run: Run) -> cause.Cause | None:
        return cause.find(_steps(self.first), _steps(run), self.tolerance)

    def _of_failure(self, run: Run, failure: Failure) -> _Judged:
        start = f"from {run.name}" if run.name else "in the run without interruption"
        finding = self._finding(failure.kind, Place("result"), f"{start}: {failure.message}")
        shown = failure.output + (failure.error.traceback if failure.error else "")
        lines = [
            f"| {clip(line, 200)}" for line in shown.strip().splitlines()[-_MOST_OUTPUT_LINES:]
        ]
        advice = ["The end of its output:", *lines] if lines else []
        if failure.error and run.name:
            advice.insert(
                0, f"If {run.name} is no checkpoint, name the real ones with checkpoints=."
            )
        return _Judged(run, [finding], _VERBS[failure.kind], tuple(advice))

    def _cut(self, findings: list[Finding]) -> list[Finding]:
        """Keep a few, from as many parts of the result as can be."""
        findings = [finding for finding in findings if not self._is_accepted(finding)]
        has_cause = not findings[0]._detail.steps and len(findings) > 1
        most = 1 + _MOST_FOLLOWING if has_cause else _MOST_SHOWN
        firsts = {finding._detail.steps[:1]: finding for finding in reversed(findings)}
        kept = sorted(findings, key=lambda f: firsts[f._detail.steps[:1]] is not f)[:most]
        if hidden := len(findings) - len(kept):
            kept[-1] = replace(
                kept[-1], message=f"{kept[-1].message}; and {plural(hidden, 'more part')}"
            )
        return kept

    def _remarks(self, repeated: tuple[Run, Run] | None) -> Iterator[str]:
        if repeated and (failure := repeated[1].failure):
            yield f"a second run from {repeated[1].name} failed: {failure.message}"
        for rank in self.first.finished:
            ending = _ending(self.first, rank)
            if ending.shards.keys() - ending.wholes.keys():
                yield f"rank {rank}'s shards were compared alone, as not all ranks return theirs"

    def _doubts(self, ended: list[Run]) -> Iterator[str]:
        """Say where the steps show that a pass may prove less than it seems to."""
        if set(map(_number_of_steps, ended)) == {_number_of_steps(self.first)} != {0}:
            yield "each resumed run took every step again: does train use its checkpoint?"
        is_narrowed = self.options.ignore or self.options.xfail or any(self.tolerance)
        last = _last_weights(self.first)
        alike = (run for run in ended if run.size == self.first.size and not is_narrowed)
        if run := next((run for run in alike if _last_weights(run) not in (last, None)), None):
            yield f"from {run.name} the last step's weights differ: does train return the model?"


def _has_ended(run: Run) -> bool:
    return len(run.finished) == run.size and not run.failure


def _ending(run: Run, rank: int) -> Ending:
    """Return what a rank returned, with each sharded tensor made whole from all ranks' shares."""
    ending = run.finished[rank].ending or _NOTHING
    if ending.shards and not ending.wholes:
        others = (each.ending for each in run.finished.values() if each.ending)
        by_steps = [dict(other.shards.values()) for other in others]
        for node, (at, own) in ending.shards.items():
            shards = [*(other[at] for other in by_steps if at in other), own]
            if whole := _libraries.load("torch_resuming").joined(shards):
                ending.wholes[node] = whole
    return ending


def _steps(run: Run) -> list[cause.Run]:
    return [list(steps.read(run.steps_file(rank))) for rank in range(run.size)]


def _number_of_steps(run: Run) -> int:
    return sum(1 for _ in steps.read(run.steps_file(0)))


def _last_weights(run: Run) -> list[steps.Digest] | None:
    return next((step.weights_after for step in deque(steps.read(run.steps_file(0)), 1)), None)


def _keys(snapshot: Snapshot) -> set[str]:
    return {cell for cell in snapshot.cells if type(cell) is str}


def _other_checkpoints(failing: list[_Judged], judged: list[_Judged]) -> Iterator[str]:
    def names(group: Iterable[_Judged]) -> str:
        kinds = ((each.run.name, each.run.failure) for each in group)
        return ", ".join(f"{name} ({failure.kind})" if failure else name for name, failure in kinds)

    passing = names(each for each in judged if not each.findings)
    parts = [
        f"also fails from {names(failing[1:])}" * bool(failing[1:]),
        f"passes from {passing}" * bool(passing),
    ]
    if any(parts):
        yield f"  {'; '.join(filter(None, parts))}"


def _offer_of_tolerance(changes: list[Change]) -> str | None:
    roundings = [change.rounding for change in changes if change.role > Role.BOOKKEEPING]
    evident = [each.tolerance for each in roundings if each and each.is_proven]
    if not evident or len(evident) < len(roundings):
        return None
    rtol, atol = map(max, zip(*evident, strict=True))
    return (
        "The ends differ only in the last digits, as when sums over ranks change their order: "
        f"rtol={rtol:g}, atol={atol:g} would pass from this checkpoint."
    )


def _offer_to_ignore(findings: list[Finding]) -> str:
    paths = ", ".join(json.dumps(f.path, ensure_ascii=False) for f in findings[:_MOST_FOLLOWING])
    return (
        "Only plain values differ. Put them in the checkpoint. If one only records the resume "
        f"itself, as a start_epoch does, pass ignore=[{paths}]"
    )
