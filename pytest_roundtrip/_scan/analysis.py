"""For one object's findings, have a child find each one's place to fix and its effect."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from .._compare import sentinels
from .._compare.differ import compare
from .._guard.steps import DUMP, READING_COPY
from .._report.findings import Finding
from .._run import effects
from .._run.effects import Part, Question
from .._run.forked_work import ChildSetup
from .._run.original import Original
from .._run.reader import Reader, read_in_child
from .._serializers.base import Codec
from .._snapshot.classes import mro
from .._snapshot.hooks import has_python_dump_hook
from .._snapshot.model import NO_OBJECT, Recording
from .._snapshot.places import is_within, nodes_along
from .._text import type_name
from .blame import blame
from .results import Blame
from .suite_code import SuiteCode


class Analysis(NamedTuple):
    blame: Blame
    effect: str | None = None
    is_cut_short: bool = False  # so an effect may have gone unseen
    is_the_holders: bool = False  # another package's object loses it, and the part alone doesn't


def way_to(record: Recording, finding: Finding) -> list[Part]:
    """Return the object, and each part on the way to the finding."""
    along = nodes_along(record, finding._detail.steps)
    return [Part(record.objects[node], steps) for steps, node in along]


def analyse(
    original: Original,
    codec: Codec,
    findings: Sequence[Finding],
    suite: SuiteCode,
) -> list[Analysis]:
    """Analyse differences of one kind: all between original and copy, or all to the original."""
    ways = [way_to(original.record, finding) for finding in findings]
    found = [
        Analysis(blame(original.record, way, finding, suite, lambda _: False), is_cut_short=True)
        for way, finding in zip(ways, findings, strict=True)
    ]
    read = read_in_child(
        original, lambda reader: _Analyst(reader, codec, suite).run(findings, ways)
    )
    return read + found[len(read) :]


def _where(part: Part, blamed: Blame) -> str:
    """Name the part that was read, unless it is of the class that is blamed."""
    is_blamed = blamed.type in map(type_name, mro(type(part.obj)))
    return "" if is_blamed else f" (read on obj{''.join(part.steps)})"


class _Analyst:
    def __init__(self, reader: Reader, codec: Codec, suite: SuiteCode) -> None:
        self.reader, self.original = reader, reader.original
        self.codec, self.suite, self.blame = codec, suite, partial(blame, self.original.record)
        self.guard = ChildSetup(self.original, [codec]).prepare(reader.send)

    def run(self, findings: Sequence[Finding], ways: list[list[Part]]) -> Iterator[Analysis]:
        analyse = self._of_changes if findings[0].kind == "mutation" else self._of_the_copy
        for analysis in analyse(findings, ways):
            yield analysis._replace(is_cut_short=not analysis.effect and self.reader.is_late)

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
        blames = [self.blame(way, f, self.suite, partial(fails_alone, f)) for way, f in pairs]
        known: dict[tuple[Any, ...], str | None] = {}
        for (way, finding), blamed in zip(pairs, blames, strict=True):
            twins = [way_to(copy, finding) for copy in copies if copy and copy.objects]
            effect = None
            for question in effects.questions(way, finding._detail.steps):
                if (key := (way[question.part].steps, question.name, question.within)) not in known:
                    known[key] = self._effect(question, way[question.part], twins)
                if effect := known[key]:
                    effect += _where(way[question.part], blamed)
                    break
            own = [part for part in way if self.suite.is_an_instance(part.obj)]
            is_own = self.suite.is_scanned(type(way[0].obj)) or any(
                fails_alone(finding, part) for part in own
            )
            yield Analysis(blamed, effect or self._other_root(copies[0]), is_the_holders=not is_own)

    def _other_root(self, copy: Recording | None) -> str | None:
        """Say so if the copy is a plain value, which has no parts to read."""
        is_plain = copy is not None and not copy.objects
        return f"class: the copy is a {type(copy.cells[0]).__name__}" if copy and is_plain else None

    def _differing_alone(self, key: int) -> list[tuple[str, ...]]:
        before = self.original.recorder.record(self.parts[key])
        if (copy := self._copy(self.parts[key])) is None:
            return []
        rules = self.original.rules
        lost = sentinels.lost(self.original.sentinels, before, copy, rules.ignore)
        found = (*compare(before, copy, rules).kept, *lost)
        return [each.place.steps() for each in found if not each.topic]

    def _effect(self, question: Question, part: Part, twins: list[list[Part]]) -> str | None:
        others = [twin for way in twins for twin in way if twin.steps == part.steps]
        if not others:
            return None
        effect, actual = self.reader.contrast(question, part, others[0])
        if not (effect and actual.record):
            return effect
        # What any two copies differ in, such as an id, says nothing about this one.
        again = self.reader.ask(question, others[-1], "copy")
        is_own = self.reader.difference(question, actual, again)
        is_attribute = question.name in getattr(part.obj, "__dict__", ())
        return None if is_own and not is_attribute else effect

    def _of_changes(
        self, findings: Sequence[Finding], ways: list[list[Part]]
    ) -> Iterator[Analysis]:
        before, ask = [], partial(self.reader.ask, side="original")
        for way, finding in zip(ways, findings, strict=True):
            asked = (
                (q, ask(q, way[q.part]), ask(q, way[q.part]))
                for q in effects.questions(way, finding._detail.steps)
            )
            before.append(
                [(q, a) for q, a, again in asked if not self.reader.difference(q, a, again)]
            )
        self.guard.step(DUMP)
        self.original.dump(self.codec)
        for way, finding, answers in zip(ways, findings, before, strict=True):
            seen = (self.reader.difference(q, a, ask(q, way[q.part])) for q, a in answers)
            effect = next(filter(None, seen), None)
            blamed = self.blame(
                way, finding, self.suite, lambda part: has_python_dump_hook(type(part.obj))
            )
            yield Analysis(blamed, effect and f"after a dump, the original's {effect}")
