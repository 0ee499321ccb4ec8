"""Name the part of an object that a failed dump or load is due to."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from io import BytesIO
from typing import Any, Final, NamedTuple, TypeVar

from .._attempt import attempt
from .._compare.places import Place, place_of
from .._guard.child import can_fork, run_in_child
from .._guard.ending import START, Send
from .._guard.predict import predicting_crashes
from .._guard.threads import PassingLocks
from .._serializers import registry
from .._serializers.base import Serializer
from .._snapshot.classes import attribute_reader
from .._snapshot.model import Kind, Snapshot
from .._snapshot.parts import CLASS, Label
from .._snapshot.walk import Camera
from .._text import message_of, type_name
from .dumps import Position, memo_of, watch_dump
from .loads import Rebuilding, from_traceback, watch_load

T = TypeVar("T")
Watch = Callable[[Callable[[T], None]], None]

_MOST_SEARCHED: Final = 5000
_MOST_DUMPED_ALONE: Final = 500
# A part's own number follows closely on those of the things that it is made from.
_NUMBERS_AHEAD: Final = 12


class Culprit(NamedTuple):
    path: str
    type_name: str
    is_root: bool


def _last_step(watch: Watch[T], error: BaseException) -> T | None:
    """The last thing that `watch` reports, if it fails as the real attempt did."""
    steps: deque[T] = deque(maxlen=1)
    with predicting_crashes():
        _, again = attempt(watch, steps.append)
    return steps[0] if steps and type(again) is type(error) else None


def rebuilding(serializer: Serializer, data: Any, error: BaseException) -> Rebuilding | None:
    called = from_traceback(error)
    if not serializer.replayable:
        return called
    step: Rebuilding | None = _last_step(partial(watch_load, data), error)
    # A container fails through its items' `__hash__`, which only the traceback shows.
    if step and called and step.name in ("dict", "set", "list"):
        return step._replace(name=called.name)
    return step or called


class Search:
    def __init__(self, record: Snapshot, camera: Camera, timeout: float) -> None:
        self.record, self.camera, self.timeout = record, camera, timeout
        self.locks = PassingLocks()

    def dump_error(self, serializer: Serializer, error: BaseException) -> Culprit:
        if not self.record.objects or _is_too_deep(error):
            return self.root()
        if not serializer.builtin and (node := self._narrow(serializer, error)) is not None:
            return self._known(node)
        return self._at(_last_step(self._watch(serializer), error))

    def dump_crash(self, serializer: Serializer) -> Culprit:
        if not self.record.objects:
            return self.root()
        position: Position | None
        position, died = self._in_child(self._watch(serializer))
        return self._at(position if died else None)

    def load_error(
        self, serializer: Serializer, data: Any, error: BaseException
    ) -> Rebuilding | None:
        if serializer.replayable or not serializer.pickler or not self.record.objects:
            return rebuilding(serializer, data, error)
        # Its data holds a pickle, so the bare pickle usually fails in the same way.
        pickler = serializer.pickler(type("Plain", (), {}), bare := BytesIO())
        attempt(pickler.dump, self.record.objects[0])
        return rebuilding(replace(serializer, replayable=True), bare.getvalue(), error)

    def load_crash(self, serializer: Serializer) -> Rebuilding | None:
        stand_in = serializer if serializer.replayable else registry.get("pickle2")
        obj = self.record.objects[0] if self.record.objects else None

        def watch(report: Callable[[Rebuilding], None]) -> None:
            watch_load(stand_in.dumps(obj), report)

        step, died = self._in_child(watch)
        if step is None or not died:
            return None
        return step if stand_in is serializer else Rebuilding(step.name)

    def rebuilt_part(self, serializer: Serializer, step: Rebuilding | None) -> Culprit:
        if step is None:
            return self.root()
        if step.number is not None:
            memo = attempt(memo_of, serializer, self.record)[0] or {}
            for number in range(step.number, step.number + (1 if step.exists else _NUMBERS_AHEAD)):
                if number in memo and (step.exists or self._is_instance(memo[number])):
                    return self._known(memo[number])
        forms = enumerate(self.record.forms)
        names = (step.name, step.name.rpartition(".")[0])
        named = [node for node, form in forms if form.type_name in names]
        return self._known(named[0]) if len(named) == 1 else self.root()

    def root(self) -> Culprit:
        objects = self.record.objects
        return Culprit(
            "obj", type_name(type(objects[0] if objects else self.record.cells[0])), True
        )

    def _in_child(self, watch: Watch[T]) -> tuple[T | None, bool]:
        """The last thing that `watch` reports, and whether it then died."""
        steps: deque[Any] = deque([None], maxlen=1)

        def work(send: Send) -> None:
            send((START, None))
            attempt(watch, lambda step: send(("step", step)))

        self.locks.search()
        death = can_fork() and run_in_child(
            work, self.timeout, lambda m: steps.append(m[1]), self.locks.found
        )
        return steps[0], bool(death)

    def _is_instance(self, node: int) -> bool:
        return self.record.forms[node].kind is Kind.RECORD

    def _watch(self, serializer: Serializer) -> Watch[Position]:
        if not serializer.builtin:  # most are built on pickle
            serializer = replace(serializer, pickler=registry.get("pickle2").pickler)
        return lambda report: watch_dump(serializer, self.record, report)

    def _known(self, node: int) -> Culprit:
        form = self.record.forms[node]
        real = type_name(type(self.record.objects[node]))
        # An adapter has a better name for a class that is made anew for each instance.
        name = form.type_name if "<locals>" in real and not form.by_value else real
        return Culprit(place_of(self.record, node).path, name, node == 0)

    def _at(self, position: Position | None) -> Culprit:
        if position is None:
            return self.root()
        owner = self.record.objects[position.node]
        if id(owner) == position.identity:
            return self._known(position.node)
        # An adapter left it out, or a hook made it.
        start = place_of(self.record, position.node)
        if position.in_class:
            return Culprit(start.part(CLASS).path, position.type_name, False)
        place = _hidden_place(owner, start, position) or start
        adapter = self.camera.layouts.of(type(owner)).adapter
        if adapter and place.path.removeprefix(f"{start.path}.") in adapter.wraps:
            return self._known(position.node)
        return Culprit(place.path, position.type_name, False)

    def _narrow(self, serializer: Serializer, error: BaseException) -> int | None:
        """Nothing shows what a user's serializer visits, so it is given the parts one by one."""
        watched: Position | None = _last_step(self._watch(serializer), error)
        if watched and "pickle" in message_of(error):
            return None

        def descend(report: Callable[[int], None]) -> None:
            tried, pending = {0}, deque(self.record.child_nodes(0))
            while pending and len(tried) < _MOST_DUMPED_ALONE:
                if (node := pending.popleft()) not in tried:
                    tried.add(node)
                    _, again = attempt(serializer.dumps, self.record.objects[node])
                    if again is not None and _gist(again) == _gist(error):
                        report(node)
                        pending = deque(self.record.child_nodes(node))

        # A part that the real dump never reaches might crash.
        return self._in_child(descend)[0] or 0


def _gist(error: BaseException) -> tuple[type, str]:
    return type(error), re.sub(r"0x[0-9a-f]+", "", message_of(error))


def _is_too_deep(error: BaseException) -> bool:
    return isinstance(error, RecursionError) or isinstance(error.__cause__, RecursionError)


def _hidden_place(owner: object, start: Place, position: Position) -> Place | None:
    pending, seen = deque([(owner, start)]), {id(owner)}
    while pending and len(seen) < _MOST_SEARCHED:
        obj, place = pending.popleft()
        if id(obj) == position.identity and type_name(type(obj)) == position.type_name:
            return place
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
