"""For one object's findings, have a child find each one's place to fix and its effect."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, Final, NamedTuple

from .._compare.differ import compare
from .._guard.steps import DUMP, READING_COPY
from .._report.findings import Finding
from .._run.forked_work import ChildSetup
from .._run.original import Original
from .._serializers.base import Codec
from .._snapshot.classes import mro
from .._snapshot.hooks import has_python_dump_hook
from .._snapshot.model import NO_OBJECT, Recording
from .._snapshot.places import is_within, nodes_along
from .._system.channel import Send
from .._system.child import run_in_child
from .._system.exits import ChildExit
from .._system.real import time
from .._text import type_name
from . import effects
from .blame import Blame, Part, blame
from .effects import Question

_SECONDS: Final = 10  # for all the answers on one object
_MOST_RESTARTS: Final = 3


class Analysis(NamedTuple):
    blame: Blame
    effect: str | None = None
    is_cut_short: bool = False  # so an effect may have gone unseen


class _Asking(NamedTuple):
    """Sent before each question, so that a crash can be laid to it."""

    key: tuple[tuple[str, ...], str]
    of_the_copy: bool


def way_to(record: Recording, finding: Finding) -> list[Part]:
    """Return the object, and each part on the way to the finding."""
    along = nodes_along(record, finding._detail.steps)
    return [Part(record.objects[node], steps) for steps, node in along]


def analyse(
    original: Original,
    codec: Codec,
    findings: Sequence[Finding],
    is_scanned: Callable[[type], bool],
) -> list[Analysis]:
    """Analyse differences of one kind: all between original and copy, or all to the original."""
    ways = [way_to(original.record, finding) for finding in findings]
    found = [
        Analysis(blame(way, finding, is_scanned, lambda _: False), is_cut_short=True)
        for way, finding in zip(ways, findings, strict=True)
    ]
    crashing: set[Any] = set()
    for _ in range(_MOST_RESTARTS):
        work = partial(_Reader(original, codec, is_scanned, crashing).run, findings, ways)
        last: Any = None
        asking, number = None, 0
        with suppress(Exception):  # the analysis stays marked as cut short
            for last in run_in_child(work, original.options.timeout):
                if type(last) is Analysis:
                    found[number], number = last, number + 1
                asking = last if type(last) is _Asking else asking
        if type(last) is not ChildExit or asking is None:
            break
        if asking.of_the_copy and last.kind == "crash":
            effect = f"{asking.key[1]}: {last.cause} on the copy alone"
            found[number] = found[number]._replace(effect=effect, is_cut_short=False)
            break
        crashing.add(asking.key)
    return found


def _where(part: Part, blamed: Blame) -> str:
    """Name the part that was read, unless it is of the class that the entry is about."""
    is_blamed = blamed.type in map(type_name, mro(type(part.obj)))
    return "" if is_blamed else f" (read on obj{''.join(part.steps)})"


class _Reader:
    def __init__(
        self,
        original: Original,
        codec: Codec,
        is_scanned: Callable[[type], bool],
        skipped: set[Any],
    ) -> None:
        self.original, self.codec, self.is_scanned, self.skipped = (
            original,
            codec,
            is_scanned,
            skipped,
        )

    def run(self, findings: Sequence[Finding], ways: list[list[Part]], send: Send) -> None:
        self.send, self.deadline = send, time.monotonic() + _SECONDS
        self.guard = ChildSetup(self.original, [self.codec]).prepare(send)
        if findings[0].kind == "mutation":
            analyses = self._of_changes(findings, ways)
        else:
            analyses = self._of_the_copy(findings, ways)
        for analysis in analyses:
            send(analysis._replace(is_cut_short=not analysis.effect and self._is_late()))

    def _is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def _questions(self, way: list[Part], finding: Finding) -> Iterator[Question]:
        asked = effects.questions(way, finding._detail.steps)
        return (
            q
            for q in asked
            if (way[q.part].steps, q.name) not in self.skipped and not self._is_late()
        )

    def _ask(self, question: Question, part: Part, of_the_copy: bool = False) -> effects.Answer:
        self.guard.step("reading")
        self.send(_Asking((part.steps, question.name), of_the_copy))
        return effects.answer(self.original, question, part.obj)

    def _copy(self, obj: object) -> Recording | None:
        self.guard.step(DUMP)
        alone = Original(obj, self.original.record, self.original.options, self.original.recorder)
        copy, _ = alone.copy_by(self.codec)
        self.guard.step(READING_COPY)
        return None if copy is NO_OBJECT else self.original.recorder.record(copy)

    def _of_the_copy(
        self, findings: Sequence[Finding], ways: list[list[Part]]
    ) -> Iterator[Analysis]:
        # All copies are made first, since reading fills the original's caches.
        copies = [self._copy(self.original.obj) for _ in range(2)]
        differing = cache(self._differing_alone)
        self.parts = {id(part.obj): part.obj for way in ways for part in way}

        def fails_alone(finding: Finding, part: Part) -> bool:
            below = finding._detail.steps[len(part.steps) :]
            return any(is_within(below, steps) for steps in differing(id(part.obj)))

        pairs = list(zip(ways, findings, strict=True))
        blames = [blame(way, f, self.is_scanned, partial(fails_alone, f)) for way, f in pairs]
        known: dict[tuple[Any, ...], str | None] = {}
        for (way, finding), blamed in zip(pairs, blames, strict=True):
            twins = [way_to(copy, finding) for copy in copies if copy and copy.objects]
            effect = None
            for question in self._questions(way, finding):
                if (key := (way[question.part].steps, question.name, question.within)) not in known:
                    known[key] = self._effect(question, way[question.part], twins)
                if effect := known[key]:
                    effect += _where(way[question.part], blamed)
                    break
            yield Analysis(blamed, effect or self._other_root(copies[0]))

    def _other_root(self, copy: Recording | None) -> str | None:
        """Say so if the copy is a plain value, which has no parts to read."""
        is_plain = copy is not None and not copy.objects
        return f"class: the copy is a {type(copy.cells[0]).__name__}" if copy and is_plain else None

    def _differing_alone(self, key: int) -> list[tuple[str, ...]]:
        before = self.original.recorder.record(self.parts[key])
        if (copy := self._copy(self.parts[key])) is None:
            return []
        found = compare(before, copy, self.original.rules).kept
        return [each.place.steps() for each in found if not each.topic]

    def _effect(self, question: Question, part: Part, twins: list[list[Part]]) -> str | None:
        others = [twin for way in twins for twin in way if twin.steps == part.steps]
        differ = partial(effects.difference, self.original, question)
        if not others or (expected := self._ask(question, part)).record is None:
            return None
        actual = self._ask(question, others[0], of_the_copy=True)
        if not (effect := differ(expected, actual)) or differ(expected, self._ask(question, part)):
            return None
        # What any two copies differ in, such as an id, says nothing about this one.
        is_own = actual.record and differ(actual, self._ask(question, others[-1], of_the_copy=True))
        is_attribute = question.name in getattr(part.obj, "__dict__", ())
        return None if is_own and not is_attribute else effect

    def _of_changes(
        self, findings: Sequence[Finding], ways: list[list[Part]]
    ) -> Iterator[Analysis]:
        before = []
        for way, finding in zip(ways, findings, strict=True):
            asked = (
                (q, self._ask(q, way[q.part]), self._ask(q, way[q.part]))
                for q in self._questions(way, finding)
            )
            before.append(
                [
                    (q, a)
                    for q, a, again in asked
                    if not effects.difference(self.original, q, a, again)
                ]
            )
        self.guard.step(DUMP)
        self.original.dump(self.codec)
        for way, finding, answers in zip(ways, findings, before, strict=True):
            seen = (
                effects.difference(self.original, q, a, self._ask(q, way[q.part]))
                for q, a in answers
            )
            effect = next(filter(None, seen), None)
            blamed = blame(
                way, finding, self.is_scanned, lambda part: has_python_dump_hook(type(part.obj))
            )
            yield Analysis(blamed, effect and f"after a dump, the original's {effect}")
