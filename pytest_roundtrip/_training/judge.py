"""Make findings and notes of how a run ended. A plain value is excused only by further runs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Final, NamedTuple

from .._errors import OptionError
from .._report.findings import Cause, Detail, Finding
from .._run.expected import is_accepted
from .._snapshot.places import Place
from .._system.real import time
from .._text import clip, plural
from . import cause, names
from .compare_results import ResultChange
from .engine import NOTHING_COMPARED, Engine, Outcome
from .launch import Failure
from .roles import Role

STARTS_AGAIN: Final = "starts again"
OUTPUT: Final = "The end of its output:"
_MOST_REPEATS: Final = 3
_CLOCK_SECONDS: Final = 1.0  # the coarsest clock that a result is likely to hold
_MOST_FOLLOWING: Final = 3
_MOST_SHOWN: Final = 10
_MOST_NOTES: Final = 200
_MOST_OUTPUT_LINES: Final = 20
VERBS: Final = {"load": "the run raises", "crash": "the run crashes", "timeout": "the run hangs"}
_LOST_STATE: Final = (
    "Is that part in the checkpoint, and loaded, with all that it is computed from?"
)
_NOT_DETERMINISTIC: Final = (
    "The program isn't deterministic: two runs from one checkpoint end with different arrays too. "
    "Seed every generator, and use deterministic algorithms, or pass rtol=."
)
_OFFER_OF_LOOSENESS: Final = (
    "If a resumed run may see other batches and random numbers, pass exact=False, which passes."
)


class Fault(NamedTuple):
    """What is wrong with one run, before it is told which serializer and which start it has."""

    kind: Any
    place: Place
    text: str
    change: ResultChange | None = None


class Judged(NamedTuple):
    outcome: Outcome
    faults: list[Fault]  # the first may be the cause of the others
    headline: str = ""
    advice: tuple[str, ...] = ()
    has_cause: bool = False


class Verdict(NamedTuple):
    subject: str
    findings: list[Finding]
    notes: list[Finding]
    title: str | None  # the first line of a failure
    lines: list[str]  # what follows the findings
    remarks: list[str]
    devices: set[str]
    unused_ignores: frozenset[str]
    passed: dict[str, str] = {}  # noqa: RUF012  # by serializer, what there is to say of that


def _key(change: ResultChange) -> tuple[object, ...]:
    """Return what is equal for one value in two runs, and in two files of a kind."""
    steps = change.place.steps()
    where = (names.kind_of(change.file), *steps[1:]) if change.file else steps
    return change.rank, where, change.place.what


class Judge:
    def __init__(self, engine: Engine, outcomes: Sequence[Outcome]) -> None:
        """Makes the further runs that it needs."""
        self.engine, self.options = engine, engine.options
        self.volatile: set[tuple[object, ...]] = set()
        self.is_deterministic = True
        self.notes: dict[object, Finding] = {}
        self._unbroken: Outcome | None = None
        changes = (change for outcome in outcomes for change in outcome.changes)
        self.may_hold_a_clock = any(c.role is Role.PLAIN and not c.is_fraction for c in changes)
        self._examine([each for each in outcomes if each.changes and not each.does_all_again])
        are_all_volatile = self.volatile and len(self.volatile) >= engine.plain_values
        if are_all_volatile and not engine.has_more_than_plain_values():
            raise OptionError(NOTHING_COMPARED)

    def _examine(self, outcomes: list[Outcome]) -> None:
        """Learn which plain values differ between two unbroken runs, and between two resumes."""
        examined: set[tuple[object, ...]] = set()

        def unknown(outcome: Outcome) -> set[tuple[object, ...]]:
            return {_key(c) for c in outcome.changes if c.role is Role.PLAIN} - examined

        def has_arrays(outcome: Outcome) -> bool:
            return any(change.role >= Role.ARRAY for change in outcome.changes)

        for number in range(_MOST_REPEATS):
            left = [each for each in outcomes if unknown(each) and not has_arrays(each)]
            left = left or [each for each in outcomes if has_arrays(each) and not number][:1]
            if not left:
                return
            keys = unknown(outcome := max(left, key=lambda each: len(unknown(each))))
            examined |= keys
            again = self._repeated(outcome)
            values = [{(_key(c), c.file): c for c in each.changes} for each in (outcome, again)]
            unstable = {
                key: change.role
                for (key, file), change in values[0].items()
                if not again.run.failure
                and getattr(values[1].get((key, file)), "after", ...) != change.after
            }
            self.is_deterministic &= all(role < Role.ARRAY for role in unstable.values())
            if keys & unstable.keys():
                self.volatile |= keys & unstable.keys() & set(map(_key, self.unbroken.changes))

    @property
    def unbroken(self) -> Outcome:
        """A second run without a break."""
        self._unbroken = self._unbroken or self._repeated(self.engine.first)
        return self._unbroken

    def beyond_chance(self, outcome: Outcome) -> list[ResultChange]:
        """Return the changes of a run that has started anew, less those that any such run has."""
        by_chance = set(map(_key, self.unbroken.changes))
        if all(change.role < Role.ARRAY for change in self.unbroken.changes):
            return [change for change in outcome.changes if _key(change) not in by_chance]
        self.engine.remark(
            "two runs from the start end differently, so a restart from there only had to finish"
        )
        return [
            c for c in outcome.changes if c.file and not c.is_in_both and _key(c) not in by_chance
        ]

    def _repeated(self, outcome: Outcome) -> Outcome:
        self.options.on_progress("learning what differs between any two runs")
        if self.may_hold_a_clock:
            time.sleep(max(outcome.ended + _CLOCK_SECONDS - time.monotonic(), 0))
        if failure := (again := self.engine.repeat(outcome)).run.failure:
            where = f"from {outcome.start.name}" if outcome.start.name else "without a break"
            self.engine.remark(f"a second run {where} failed: {failure.message}")
        return again

    def of(self, outcome: Outcome, changes: Iterable[ResultChange], serializer: str) -> Judged:
        """Say what is wrong with the run, given those of its changes that count."""
        if failure := outcome.run.failure:
            fault = Fault(failure.kind, Place("result"), failure.message)
            return Judged(outcome, [fault], VERBS[failure.kind], tuple(output_of(failure)))
        faults = list(self._faults(outcome, changes, serializer))
        why = outcome.why if self.engine.own.exact else outcome.loose
        roles = [fault.change.role for fault in faults if fault.change]
        left = [f for f in faults if not self.accepts(f, serializer, f.text)]
        counts = bool(left) and max(f.change.role for f in left if f.change) > Role.NOTE
        if why and (counts or not self.engine.own.exact):
            return _with_cause(outcome, faults, why)
        if not (faults and roles):
            return Judged(outcome, [])
        advice = _offer_to_ignore(faults) if max(roles) is Role.PLAIN else _LOST_STATE
        advice = _offer_of_tolerance(faults) or advice
        return Judged(outcome, faults, _headline((left or faults)[0]), (advice,))

    def starting_again(self, outcome: Outcome) -> Judged:
        what = "every step" if self.engine.has_steps else "all its writing"
        fault = Fault("mismatch", Place("result"), f"it {STARTS_AGAIN}, and does {what} once more")
        advice = "Does it find its checkpoint and load it, or does it pass over an error?"
        return Judged(outcome, [fault], f"it {STARTS_AGAIN}", (advice,), has_cause=True)

    def _faults(
        self, outcome: Outcome, changes: Iterable[ResultChange], serializer: str
    ) -> Iterator[Fault]:
        """Yield each part's difference once, with the arrays first. The rest become notes."""
        found: dict[object, Fault] = {}
        notes: dict[object, Finding] = {}
        for change in sorted(
            changes, key=lambda each: (each.role < Role.ARRAY, bool(each.file), -each.role)
        ):
            text, key = change.text, _key(change)[1:]
            if is_volatile := change.role is Role.PLAIN and _key(change) in self.volatile:
                change = change._replace(role=Role.NOTE)
                text += "; it differs between any two runs"
            fault = Fault("mismatch", change.place, text, change)
            if change.role > Role.NOTE or "bookkeeping" in self.options.strict:
                found.setdefault(key, fault)
            elif is_volatile or not found:  # beside a failure, it would only follow from that
                message = f"{text} (from {self.where(outcome, change)})"
                notes.setdefault(key, self.finding(fault, serializer, message))
        self.notes = notes | self.notes
        return iter(found.values())

    @staticmethod
    def where(outcome: Outcome, change: ResultChange | None) -> str:
        is_one_ranks = change and not change.file and outcome.run.size > 1
        return outcome.start.name + (f", rank {change.rank}" if change and is_one_ranks else "")

    def finding(self, fault: Fault, serializer: str, message: str) -> Finding:
        steps = fault.place.steps()
        topic: Any = "bookkeeping" if fault.change and fault.change.role is Role.NOTE else None
        detail = Detail(steps, Cause(self.engine.program.full_name, "".join(steps)))
        return Finding(str(serializer), fault.kind, fault.place.path, message, False, topic, detail)

    def accepts(self, fault: Fault, serializer: str, message: str) -> bool:
        return is_accepted(self.finding(fault, serializer, message), self.options)

    def split(self, judged: Judged, findings: list[Finding]) -> tuple[list[Finding], list[Finding]]:
        """Return the run's findings that fail, and those that are accepted.

        The differences only follow from their cause, so what accepts that accepts them.
        """
        if judged.has_cause and is_accepted(findings[0], self.options):
            return [], findings[:1]
        accepted = [finding for finding in findings if is_accepted(finding, self.options)]
        return [finding for finding in findings if not is_accepted(finding, self.options)], accepted

    def closing_lines(self, failing: Sequence[Judged], outcomes: Iterable[Outcome]) -> list[str]:
        lines = [] if self.is_deterministic else [_NOT_DETERMINISTIC]
        causes = [each.outcome.why if each.has_cause else None for each in failing]
        only_inputs = all(
            c and c.subjects and {*c.subjects} <= {"batch", "random state"} for c in causes
        )
        changes = (change for each in outcomes for change in each.changes)
        would_pass = not any(each.loose for each in outcomes) and all(
            c.is_in_both or not c.file for c in changes
        )
        if self.engine.own.exact and only_inputs and would_pass:
            lines.append(_OFFER_OF_LOOSENESS)
        return lines

    def verdict(self, findings: list[Finding], title: str | None, lines: list[str]) -> Verdict:
        engine, notes = self.engine, list(self.notes.values())
        remarks = engine.all_remarks()
        if len(notes) > _MOST_NOTES:
            remarks.append(f"{len(notes) - _MOST_NOTES:,} more notes are left out")
        devices = {device for each in engine.summaries for device in each.devices}
        subject, unused = engine.program.name, engine.unused_ignores
        return Verdict(
            subject, findings, notes[:_MOST_NOTES], title, lines, remarks, devices, unused
        )


def _with_cause(outcome: Outcome, faults: list[Fault], why: cause.FirstDifference) -> Judged:
    counts = [f"{clip(f.place.path, 160)}: {clip(f.text, 80)}" for f in faults if _is_a_count(f)]
    headline, advice = why.headline, [why.advice]
    if not why.subjects:  # the steps show only where the runs part, so the ends may add to that
        headline = "; ".join([headline, *counts[:1]])
        advice = [_offer_of_tolerance(faults) or why.advice]
    elif counts:  # a lost counter may be behind what the steps show
        advice.insert(0, f"  also: {'; '.join(counts[:_MOST_FOLLOWING])}")
    first = Fault("mismatch", Place("result"), why.message)
    return Judged(outcome, [first, *faults], headline, tuple(advice), has_cause=True)


def _is_a_count(fault: Fault) -> bool:
    return bool(fault.change and fault.change.role is Role.PLAIN and not fault.change.is_fraction)


def _headline(fault: Fault) -> str:
    change, path = fault.change, clip(fault.place.path, 160)
    if change and change.file == fault.place.path and not change.is_in_both:
        return f"{path} {fault.text.removeprefix('it ').partition(',')[0]}"
    return f"{path} ends differently"


def a_few(findings: list[Finding], has_cause: bool) -> list[Finding]:
    """Keep a few, from as many parts of the result as can be."""
    most = 1 + _MOST_FOLLOWING if has_cause else _MOST_SHOWN
    firsts = {finding._detail.steps[:1]: finding for finding in reversed(findings)}
    kept = sorted(findings, key=lambda each: firsts[each._detail.steps[:1]] is not each)[:most]
    if hidden := len(findings) - len(kept):
        kept[-1] = replace(
            kept[-1], message=f"{kept[-1].message}; and {plural(hidden, 'more part')}"
        )
    return kept


def output_of(failure: Failure) -> Iterator[str]:
    shown = failure.output + (
        failure.error.traceback if failure.error and not failure.is_exit else ""
    )
    if lines := shown.strip().splitlines()[-_MOST_OUTPUT_LINES:]:
        yield OUTPUT
        yield from (f"| {clip(line, 200)}" for line in lines)


def _offer_of_tolerance(faults: list[Fault]) -> str | None:
    roundings = [f.change.rounding for f in faults if f.change and f.change.role > Role.NOTE]
    evident = [each.tolerance for each in roundings if each and each.is_proven]
    if not evident or len(evident) < len(roundings):
        return None
    rtol, atol = map(max, zip(*evident, strict=True))
    return (
        "The ends differ only in the last digits, as when sums over ranks change their order: "
        f"rtol={rtol:g}, atol={atol:g} would pass from this checkpoint."
    )


def _offer_to_ignore(faults: list[Fault]) -> str:
    def entry(fault: Fault) -> str:
        in_file = fault.change and fault.change.file
        name = fault.place.name if (fault.place.name or "").isidentifier() else in_file
        return json.dumps(name if in_file else fault.place.path, ensure_ascii=False)

    entries = ", ".join(list(dict.fromkeys(map(entry, faults)))[:_MOST_FOLLOWING])
    return (
        "Only plain values differ. Put them in the checkpoint. If one only records the resume "
        f"itself, as a start_epoch does, pass ignore=[{entries}]"
    )
