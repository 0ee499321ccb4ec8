"""Look for evidence against each difference that the rules for caches would excuse.

It reads the object and its copy in a child, and only where such a note would be given.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final

from .. import _libraries
from .._compare import caches
from .._compare.cells import ABSENT
from .._compare.differ import compare
from .._compare.differences import Attribute, Difference, Differences
from .._ignore import Ignore
from .._snapshot import classes, traits
from .._snapshot.model import NO_OBJECT, Recording
from .._snapshot.places import Place, nodes_along
from .._system import descriptors
from .._system.processes import can_fork
from . import effects
from .effects import Answer, Part, Question
from .original import Original
from .reader import Reader, read_in_child

CopyMaker = Callable[[], Recording | None]
_UNREAD: Final = (
    "a property of the object couldn't be read safely or in time, so its notes on caches and "
    "dropped state may hide an effect"
)


@dataclass
class _Doubt:
    """An attribute that differs, and that is excused so far."""

    attribute: Attribute
    excused: Attribute  # that one, or the private one that leads to it
    is_no_cache: str | None  # by its class's code
    steps: tuple[str, ...]  # to its first difference
    positions: list[int] = field(default_factory=list)  # among the excused differences

    @property
    def cause(self) -> tuple[int, str]:
        return id(type(self.attribute.mine)), self.attribute.name

    @property
    def is_computed(self) -> bool:
        """Whether one side lacks it, and its class may give it a value there."""
        _, _, mine, _, name, before, after = self.attribute
        return (before is ABSENT or after is ABSENT) and traits.is_computed(type(mine), name)


def weigh(
    found: Differences, original: Original, copy: Recording | None, another_copy: CopyMaker | None
) -> tuple[str, ...]:
    """Make findings of the excused differences that evidence speaks against. Returns remarks.

    `copy` is None if it is in another process. Without `another_copy`, both sides are one object.
    """
    if not (doubts := _doubts(found)):
        return ()
    read: list[tuple[str | None, bool]] = []
    if copy is not None and can_fork():
        prepare = _preparation(original.record, copy)

        def work(reader: Reader) -> Iterator[tuple[str | None, bool]]:
            prepare()
            return _Trial(doubts, another_copy, reader).verdicts()

        read = read_in_child(original, work)
    is_whole = len(read) == len(doubts) and all(was_read for _, was_read in read)
    verdicts = [text for text, _ in read] + list(map(_unread_verdict, doubts[len(read) :]))
    pairs = zip(doubts, verdicts, strict=True)
    found.fail({position: text for doubt, text in pairs if text for position in doubt.positions})
    return () if is_whole or copy is None else (_UNREAD,)


def _preparation(*records: Recording) -> Callable[[], None]:
    """Return what makes these readable in a child, whose files and devices are not its own."""
    devices = _libraries.devices()
    staged = [pair for record in records for pair in devices.stage(record)] if devices else []

    def prepare() -> None:
        _libraries.prepare_child()
        descriptors.make_private()
        if devices and staged:
            devices.move_to_host(staged)

    return prepare


def _doubts(found: Differences) -> list[_Doubt]:
    doubts: dict[tuple[int, str], _Doubt] = {}
    for position, each in enumerate(found.excused):
        attribute = caches.own_attribute(each)
        assert attribute is not None
        assert each.excused is not None
        if (key := (id(attribute.mine), attribute.name)) not in doubts:
            doubts[key] = _Doubt(attribute, each.excused, None, each.place.steps())
        if attribute.mine is not attribute.theirs:
            doubts[key].is_no_cache = doubts[key].is_no_cache or caches.why_no_cache(each)
        doubts[key].positions.append(position)
    return list(doubts.values())


def _unread_verdict(doubt: _Doubt) -> str | None:
    """Judge by the code alone. A descriptor is a cache only if it stores what it computes."""
    cls, name = type(doubt.attribute.mine), doubt.attribute.name
    if doubt.is_computed and name not in traits.cached_names(cls):
        return "it couldn't be read again"
    return doubt.is_no_cache


class _Trial:
    """In the child, where both objects may be changed."""

    def __init__(
        self, doubts: list[_Doubt], another_copy: CopyMaker | None, reader: Reader
    ) -> None:
        self.doubts, self.another_copy, self.reader = doubts, another_copy, reader
        self.original = reader.original
        self.effects: dict[tuple[Any, ...], dict[tuple[int, str], str]] = {}
        self.has_answers = True

    def verdicts(self) -> Iterator[tuple[str | None, bool]]:
        """Yield each doubt's evidence, and whether all that could give some was read."""
        for doubt in self.doubts:
            if self.reader.is_late:
                return
            self.has_answers = True
            evidence = self._evidence(doubt)
            is_excused = evidence is None or self._is_new_each_time(doubt)
            yield None if is_excused else evidence, self.has_answers or not is_excused

    def _evidence(self, doubt: _Doubt) -> str | None:
        _, place, mine, theirs, name, before, after = doubt.attribute
        if doubt.is_computed or (after is ABSENT and classes.find(type(mine), "__getattr__")[0]):
            lacking, value = (theirs, before) if after is ABSENT else (mine, after)
            with _restored(lacking):
                _put(lacking, name, ABSENT)
                again = self.reader.ask(effects.reading(name), Part(lacking, place.steps()), "lack")
            if again.record and not (text := self._unlike(name, value, again.record)):
                return None
            if doubt.is_computed and again.is_missing:
                self.has_answers = False
                return _unread_verdict(doubt)
            if doubt.is_computed and not _is_emptied_on_purpose(doubt, again):
                return f"reading it again {again.error or f'gives another value: {text}'}"
        effect = next(self._effects(doubt), None)
        return f"that shows in {effect}" if effect else doubt.is_no_cache

    def _unlike(self, name: str, value: object, other: Recording) -> str | None:
        original = self.original
        ignore = Ignore(original.rules.ignore.names)
        rules = original.rules._replace(start=Place(name), ignore=ignore)
        kept = compare(effects.recorded(original, value), other, rules).kept
        real = (each for each in kept if not (each.topic or _is_rounding(each)))
        return next((f"{each.place.path}: {each.text}" for each in real), None)

    def _effects(self, doubt: _Doubt) -> Iterator[str]:
        way = doubt.excused.way()
        parts = [Part(each.mine, each.place.steps()) for each in way]
        for question in effects.questions_around_holder(parts, doubt.steps):
            if doubt.is_computed and question.name == doubt.attribute.name:
                continue
            key = id(way[question.part].mine), question.name, question.within
            if key not in self.effects:
                self.effects[key] = self._causes(question, way[question.part])
            if doubt.cause in self.effects[key]:
                yield self.effects[key][doubt.cause]

    def _causes(self, question: Question, asked: Attribute) -> dict[tuple[int, str], str]:
        """Return the attributes that make the answer differ, by putting their values back."""
        steps, below = asked.place.steps(), self._doubts_below[id(asked.mine)]
        mine, theirs = Part(asked.mine, steps), Part(asked.theirs, steps)

        def ask_with(mended: list[_Doubt]) -> Answer:
            holders = (each.theirs for doubt in below for each in doubt.attribute.way())
            with _restored(*holders):
                for each in (doubt.attribute for doubt in mended):
                    _put(each.theirs, each.name, each.before)
                return self.reader.ask(question, theirs, "mended" if mended else "copy")

        if self.another_copy:
            with _restored(theirs.obj):
                effect, actual = self.reader.contrast(question, mine, theirs)
        else:
            whole, actual = ask_with(below), ask_with([])
            effect = self.reader.difference(question, whole, actual)
        self.has_answers &= not actual.is_missing
        if not (effect and self._differ(question, whole := ask_with(below), actual)):
            return {}
        if self._differ(question, whole, ask_with(below)):  # it is another one each time
            return {}
        causes = {doubt.cause for doubt in below}
        others = {cause: [each for each in below if each.cause != cause] for cause in causes}
        guilty = (c for c in causes if self._differ(question, whole, ask_with(others[c])))
        return dict.fromkeys(list(guilty) or causes, effect)

    def _differ(self, question: Question, first: Answer, second: Answer) -> bool:
        return bool(self.reader.difference(question, first, second))

    @cached_property
    def _doubts_below(self) -> dict[int, list[_Doubt]]:
        """By the id of each of the original's parts that leads to some."""
        below = defaultdict(list)
        for doubt in self.doubts:
            for key in {id(each.mine) for each in doubt.excused.way()}:
                below[key].append(doubt)
        return below

    @cached_property
    def _second_copy(self) -> Recording | None:
        return self.another_copy() if self.another_copy else None

    def _is_new_each_time(self, doubt: _Doubt) -> bool:
        """Say whether two copies differ in it too, as in an id or a time of creation."""
        _, place, _, theirs, name, _, _ = doubt.attribute
        steps, second = place.steps(), self._second_copy
        twin = dict(nodes_along(second, steps)).get(steps) if second else None
        if second is None or twin is None:
            return False
        read = effects.reading(name) if doubt.is_computed else effects.stored_as(name)
        parts = (Part(each, steps) for each in (theirs, second.objects[twin]))
        one, other = (self.reader.ask(read, part, "copy").record for part in parts)
        return bool(one and other and None in compare(one, other, self.original.rules).counts)


def _is_emptied_on_purpose(doubt: _Doubt, again: Answer) -> bool:
    """Say whether a hook names it, and its descriptor gives an empty container to fill again."""
    value = again.record.objects[0] if again.record and again.record.objects else None
    is_empty = caches.is_an_empty_container(value)
    return is_empty and caches.is_named_by_a_hook(type(doubt.attribute.mine), doubt.attribute.name)


def _is_rounding(difference: Difference) -> bool:
    """Say whether a child may have caused it, by summing on one thread and on the host."""
    rounding = difference.rounding
    return rounding is not None and (rounding.is_proven or difference.values is not None)


def _put(obj: object, name: str, value: object) -> None:
    """Assign or delete an attribute without running the object's code."""
    with suppress(AttributeError, KeyError, TypeError):
        if traits.is_slot(type(obj), name):
            slot = classes.find(type(obj), name)[1]
            slot.__delete__(obj) if value is ABSENT else slot.__set__(obj, value)
        elif value is ABSENT:
            del object.__getattribute__(obj, "__dict__")[name]
        else:
            object.__getattribute__(obj, "__dict__")[name] = value


@contextmanager
def _restored(*objects: object) -> Iterator[None]:
    """Undo what is assigned to these meanwhile, so that no answer comes from an earlier one."""
    saved = {id(obj): (obj, classes.attributes(obj)) for obj in objects if obj is not NO_OBJECT}
    try:
        yield
    finally:
        for obj, before in saved.values():
            for name in before.keys() | classes.attributes(obj).keys():
                _put(obj, name, before.get(name, ABSENT))
