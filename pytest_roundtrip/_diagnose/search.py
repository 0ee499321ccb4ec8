"""Name the part of an object that a failed dump or load is due to."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any, Final, NamedTuple, TypeVar

from .. import _libraries
from .._attempt import attempt
from .._guard.predict import PredictedCrash, predicting_crashes
from .._serializers import registry
from .._serializers.base import Codec
from .._snapshot.classes import attribute_reader
from .._snapshot.layouts import Layouts
from .._snapshot.model import NO_OBJECT, NodeKind, Recording
from .._snapshot.parts import CLASS, Label
from .._snapshot.places import Place, place_of, places
from .._system.channel import Send
from .._system.child import run_in_child
from .._system.processes import ForkError, can_fork
from .._text import message_of, short_name, type_name
from .dumps import Position, memo_of, watch_dump
from .loads import Rebuilding, from_traceback, watch_load

T = TypeVar("T")
Watch = Callable[[Callable[[T], None]], None]

_MOST_SEARCHED: Final = 5000
_MOST_DUMPED_ALONE: Final = 500
_MOST_ALIKE: Final = 3
# A part's own number follows closely on those of the things that it is made from.
_NUMBERS_AHEAD: Final = 12


class Culprit(NamedTuple):
    place: Place
    type_name: str
    is_root: bool
    part: Any = NO_OBJECT  # what a dump would have to leave out to get past it


def _last_step(watch: Watch[T]) -> tuple[T | None, BaseException | None]:
    """Return the last thing that `watch` reports, and what it then raised."""
    steps: deque[T] = deque(maxlen=1)
    with predicting_crashes():
        _, error = attempt(watch, steps.append)
    return steps[0] if steps else None, error


def _if_it_fails_again(watch: Watch[T], error: BaseException) -> T | None:
    step, again = _last_step(watch)
    return step if type(again) is type(error) else None


def rebuilding(codec: Codec, data: Any, error: BaseException) -> Rebuilding | None:
    called = from_traceback(error)
    if not codec.replayable:
        return called
    step: Rebuilding | None = _if_it_fails_again(partial(watch_load, data), error)
    # A container fails through its items' `__hash__`, which only the traceback shows.
    if step and called and step.name in ("dict", "set", "list"):
        return step._replace(name=called.name)
    return step or called


class Search:
    """Finds culprits. All but `root`, `at` and `rebuilt_part` run the object's hooks."""

    def __init__(self, record: Recording, layouts: Layouts, timeout: float) -> None:
        self.record, self.layouts, self.timeout = record, layouts, timeout

    def dump_error(self, codec: Codec, error: BaseException) -> Culprit:
        if not self.record.objects or _is_too_deep(error) or not _dumps_the_object(codec):
            return self.root()
        watched: Position | None = _if_it_fails_again(self.watching_dump(codec), error)
        if not codec.builtin and not (watched and "pickle" in message_of(error)):
            return self._known(self._narrow(codec, error))
        return self.at(watched)

    def further_dump_errors(
        self, codec: Codec, first: Culprit
    ) -> Iterator[tuple[Culprit, BaseException]]:
        """Yield the parts that would fail next, were the earlier ones put right."""
        found, skipped = [first], []
        while codec.builtin:
            last = found[-1]
            if last.part is NO_OBJECT or last.part is self.record.objects[0]:
                return
            skipped.append(last.part)
            alike = [
                c
                for c in found
                if (c.type_name, c.place.owner) == (last.type_name, last.place.owner)
            ]
            if len(alike) >= _MOST_ALIKE and last.place.owner:  # or they would crowd out the rest
                skipped += self._parts_like(last)
            position, error = _last_step(self.watching_dump(codec, skipped))
            if error is None or isinstance(error, PredictedCrash) or _is_too_deep(error):
                return
            if (culprit := self.at(position)).is_root or culprit.part is last.part:
                return
            found.append(culprit)
            yield culprit, error

    def _parts_like(self, culprit: Culprit) -> Iterator[object]:
        """Yield the parts of its class that the same attribute of the same class holds."""
        for node, place in places(self.record):
            part = self.record.objects[node]
            if type(part) is type(culprit.part) and place.inside(part).owner == culprit.place.owner:
                yield part

    def load_error(self, codec: Codec, data: Any, error: BaseException) -> Rebuilding | None:
        if codec.replayable or not codec.pickler or not self.record.objects:
            return rebuilding(codec, data, error)
        # Its data holds a pickle, so the bare pickle usually fails in the same way.
        pickler = codec.pickler(type("Plain", (), {}), bare := BytesIO())
        attempt(pickler.dump, self.record.objects[0])
        return rebuilding(replace(codec, replayable=True), bare.getvalue(), error)

    def numbering(self, codec: Codec) -> dict[int, int]:
        """Return the node for each number that the pickle gives to an object."""
        return attempt(memo_of, codec, self.record)[0] or {}

    def rebuilt_by(self, codec: Codec, step: Rebuilding | None) -> Culprit:
        """Return the part that a load was rebuilding at this step."""
        has_number = step is not None and step.number is not None
        return self.rebuilt_part(step, self.numbering(codec) if has_number else {})

    def rebuilt_part(self, step: Rebuilding | None, numbering: dict[int, int]) -> Culprit:
        if step is None:
            return self.root()
        if step.number is not None:
            for number in range(step.number, step.number + (1 if step.exists else _NUMBERS_AHEAD)):
                node = numbering.get(number)
                if node is not None and (
                    step.exists or self.record.forms[node].kind is NodeKind.RECORD
                ):
                    return self._known(node)
        names = (step.name, step.name.rpartition(".")[0])
        named = [node for node, form in enumerate(self.record.forms) if form.type_name in names]
        if step.number is None and not named:  # a class that has moved since the dump
            forms, name = enumerate(self.record.forms), short_name(step.name)
            named = [node for node, form in forms if short_name(form.type_name) == name][:1]
        return self._known(named[0]) if len(named) == 1 else self.root()

    def root(self) -> Culprit:
        root = self.record.objects[0] if self.record.objects else self.record.cells[0]
        return Culprit(Place().inside(root), type_name(type(root)), True, root)

    def watching_dump(self, codec: Codec, skipped: list[object] | None = None) -> Watch[Position]:
        if not codec.builtin:  # most are built on pickle
            codec = replace(codec, pickler=registry.builtin("pickle2").pickler)
        return lambda report: watch_dump(codec, self.record, report, skipped or ())

    def _known(self, node: int) -> Culprit:
        form, part = self.record.forms[node], self.record.objects[node]
        # An adapter has a better name for a class that is made anew for each instance.
        name = (
            form.type_name
            if form.kind is NodeKind.RECORD and not form.by_value
            else type_name(type(part))
        )
        return Culprit(place_of(self.record, node).inside(part), name, node == 0, part)

    def at(self, position: Position | None) -> Culprit:
        if position is None:
            return self.root()
        owner = self.record.objects[position.node]
        if id(owner) == position.identity:
            return self._known(position.node)
        # An adapter left it out, or a hook made it.
        start = place_of(self.record, position.node).inside(owner)
        if position.in_class:
            return Culprit(start.part(CLASS), position.type_name, False, owner)
        place, part = _hidden_place(owner, start, position) or (start, owner)
        adapter = self.layouts.of(type(owner)).adapter
        below = "".join(place.steps()[len(start.steps()) :])
        if adapter and below.removeprefix(".") in adapter.wraps:
            return self._known(position.node)
        return Culprit(place, position.type_name, False, part)

    def _narrow(self, codec: Codec, error: BaseException) -> int:
        """Give a user's serializer the parts one by one, since nothing shows what it visits."""

        def descend(send: Send) -> None:
            _libraries.prepare_child()
            tried, pending = {0}, deque(self.record.child_nodes(0))
            while pending and len(tried) < _MOST_DUMPED_ALONE:
                if (node := pending.popleft()) not in tried:
                    tried.add(node)
                    _, again = attempt(codec.dumps, self.record.objects[node])
                    if again is not None and _gist(again) == _gist(error):
                        send(node)
                        pending = deque(self.record.child_nodes(node))

        nodes = [0]
        if can_fork():  # a part that the real dump never reaches might crash
            with suppress(ForkError):
                nodes += (n for n in run_in_child(descend, self.timeout) if type(n) is int)
        return nodes[-1]


def _dumps_the_object(codec: Codec) -> bool:
    """A checkpoint or an export holds only something made from it."""
    return not codec.loads_into_fresh and (
        codec.pickler is not None or codec.dump_makes_copy or not codec.builtin
    )


def _gist(error: BaseException) -> tuple[type, str]:
    return type(error), re.sub(r"0x[0-9a-f]+", "", message_of(error))


def _is_too_deep(error: BaseException) -> bool:
    return isinstance(error, RecursionError) or isinstance(error.__cause__, RecursionError)


def _hidden_place(owner: object, start: Place, position: Position) -> tuple[Place, object] | None:
    pending, seen = deque([(owner, start)]), {id(owner)}
    while pending and len(seen) < _MOST_SEARCHED:
        obj, place = pending.popleft()
        if id(obj) == position.identity and type_name(type(obj)) == position.type_name:
            return place, obj
        below: list[tuple[object, Place]] = []
        if type(obj) is dict:
            below = [(v, place.step(f"[{k!r}]")) for k, v in obj.items() if type(k) in (str, int)]
        elif type(obj) is list or type(obj) is tuple:
            below = [(item, place.item(index)) for index, item in enumerate(obj)]
        elif type_name(type(obj)) != "module" and not issubclass(type(obj), type):
            named = attribute_reader(type(obj))(obj).items()
            below = [(part, place.part(Label(str(name)))) for name, part in named]
        pending += (entry for entry in below if id(entry[0]) not in seen)
        seen.update(id(part) for part, _ in below)
    return None
