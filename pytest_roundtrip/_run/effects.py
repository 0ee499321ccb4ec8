"""In a child: read an object and its copy as a user could, to see whether a difference shows."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._attempt import attempt
from .._compare.differ import compare
from .._compare.differences import Change, Difference
from .._errors import CheckerError, GraphTooLargeError
from .._guard.harm import Refused
from .._guard.read_only import read_only
from .._snapshot import classes
from .._snapshot.model import NodeKind, Recording, is_node
from .._snapshot.places import Place, is_within
from .._snapshot.traits import is_foundation
from .._system.real import signal
from .._text import describe_error, message_of, type_name
from .._use.runner import with_items
from .original import Original

SECONDS: Final = 1.0  # for one answer
_ADDRESS: Final = re.compile(r"0x[0-9a-fA-F]{6,}|\b\d{14,15}\b")
_WORD: Final = re.compile(r"\w+")


class Part(NamedTuple):
    """An object on the way to a difference."""

    obj: Any
    steps: tuple[str, ...]


class Question(NamedTuple):
    part: int  # its place on the way
    name: str
    ask: Callable[[Any], object]
    # For an attribute: the steps from its value to the difference. The rest has its own findings.
    within: tuple[str, ...] = ()
    order_counts: bool = True  # of a mapping's keys


class Answer(NamedTuple):
    record: Recording | None  # None if there is none
    error: str | None = None  # what happened instead

    @property
    def is_missing(self) -> bool:
        """Whether the reading was refused or cut short, which says nothing about the object."""
        return self.record is None and self.error is None


NO_ANSWER: Final = Answer(None)


class _TooSlow(BaseException):
    """Not an Exception, so that no property swallows it."""


def questions(way: Sequence[Part], steps: tuple[str, ...]) -> Iterator[Question]:
    """Yield what a user could ask of the objects that public names lead to, the innermost first."""
    way = _as_far_as_it_shows(way, steps)
    storage = _storage_of_collections(way, steps)
    for at, (obj, above) in reversed(list(enumerate(way))):
        if at and (_is_private(above[len(way[0].steps) :]) or is_foundation(type(obj))):
            continue  # its holder shows it, or nothing does
        cls, below = type(obj), steps[len(above) :]
        yield Question(at, "class", lambda part: type_name(type(part)))
        if below and below[0][0] == "." and _is_public(obj, name := below[0][1:]):
            yield Question(at, name, partial(_read, name), below[1:])
        elif below[:1] != (".args",) and (not below or below[0][0] != ".") and _has_items(obj):
            yield Question(at, "items", _items, below)
        elif _is_stored_privately(obj, below) and storage.issuperset(range(at + 1, len(way))):
            yield Question(at, "items", _items, order_counts=isinstance(obj, dict))
        for name in _properties(cls):
            yield Question(at, name, partial(_read, name))
        if classes.find(cls, "__len__")[0]:
            yield Question(at, "len", len)
        if {classes.find(cls, name)[0] for name in ("__str__", "__repr__")} != {object}:
            yield Question(at, "str", str)


def questions_around_holder(way: Sequence[Part], steps: tuple[str, ...]) -> Iterator[Question]:
    """Also ask the last object, and those that lead to it by public names, wherever they lie."""
    to_holder = (way[-1].steps[len(part.steps) :] for part in way)
    if start := next(at for at, each in enumerate(to_holder) if not _is_private(each)):
        yield from (q._replace(part=start + q.part) for q in questions(way[start:], steps))
    yield from questions(way, steps)


def reading(name: str) -> Question:
    return Question(0, name, lambda obj: getattr(obj, name))


def stored_as(name: str) -> Question:
    return Question(0, name, lambda obj: classes.attributes(obj).get(name))


def _is_private(steps: tuple[str, ...]) -> bool:
    return any(step.startswith("._") for step in steps)


def _as_far_as_it_shows(way: Sequence[Part], steps: tuple[str, ...]) -> Sequence[Part]:
    """End the way at a container with its own `__getitem__`, which may not give what it stores."""
    for at, (obj, above) in enumerate(way):
        owner, step = classes.find(type(obj), "__getitem__")[0], steps[len(above) :][:1]
        if owner and not is_foundation(owner) and step and step[0][0] == "[" and _has_items(obj):
            return way[: at + 1]
    return way


def _is_stored_privately(obj: object, below: tuple[str, ...]) -> bool:
    return isinstance(obj, Mapping | Set | Sequence) and bool(below) and below[0].startswith("._")


def _storage_of_collections(way: Sequence[Part], steps: tuple[str, ...]) -> set[int]:
    """Return the containers that a collection keeps privately, such as a hash table's buckets."""
    storage: set[int] = set()
    for at, (holder, part) in enumerate(pairwise(way), 1):
        is_kept = at - 1 in storage or _is_stored_privately(holder.obj, steps[len(holder.steps) :])
        if is_kept and isinstance(part.obj, Mapping | Set | Sequence):
            storage.add(at)
    return storage


def _read(name: str, obj: object) -> object:
    return with_items(getattr(obj, name), obj)


def _has_items(obj: object) -> bool:
    return isinstance(obj, dict | list | tuple | set | frozenset)


def _items(obj: Any) -> object:
    if isinstance(obj, Mapping):
        return dict(obj.items())
    return set(obj) if isinstance(obj, Set) else list(obj)


def _is_public(obj: object, name: str) -> bool:
    return not name.startswith("_") and not (name == "args" and isinstance(obj, BaseException))


def _properties(cls: type) -> list[str]:
    bases = (base for base in classes.mro(cls) if not is_foundation(base))
    names = {name for base in bases for name in classes.namespace(base) if name[:1] != "_"}
    members = ((name, classes.find(cls, name)[1]) for name in sorted(names))
    return [
        name
        for name, member in members
        if hasattr(type(member), "__get__")
        and not (callable(member) or isinstance(member, classmethod | staticmethod))
        and type(member).__name__ != "member_descriptor"  # a slot is an attribute
    ]


@contextmanager
def _time_limit() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _TooSlow

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def answer(original: Original, question: Question, obj: object) -> Answer:
    def ask() -> object:
        with _time_limit(), read_only():
            return question.ask(obj)

    value, error = attempt(ask)
    is_due_to_the_fork = error and _libraries.is_fork_error(message_of(error))
    if isinstance(error, _TooSlow | Refused) or is_due_to_the_fork:
        return NO_ANSWER
    if error is not None:
        return Answer(None, f"raises {describe_error(error)}")
    try:
        return Answer(recorded(original, value))
    except (GraphTooLargeError, CheckerError):
        return NO_ANSWER


def recorded(original: Original, value: object) -> Recording:
    """Record a value, without the addresses in its text."""
    record = original.recorder.record(value)
    record.cells[:] = (_ADDRESS.sub("0x", c) if type(c) is str else c for c in record.cells)
    return record


def difference(original: Original, question: Question, first: Answer, second: Answer) -> str | None:
    """Say how the second answer differs, in a way that shows without any private name."""
    if first.record is None or second.record is None:
        return f"{question.name}: {second.error}" if first.record and second.error else None
    texts = first.record.cells[0], second.record.cells[0]
    if question.name == "str" and _differ_by_a_sets_order(original.record, *texts):
        return None
    # Both answers may be one list, read at two times.
    rules = original.rules._replace(
        same_object=True, only_public=True, judge=_only_what_shows, start=Place(question.name)
    )
    for each in compare(first.record, second.record, rules).kept:
        steps = each.place.steps()
        is_related = is_within(steps, question.within) or is_within(question.within, steps)
        if (
            is_related
            and not each.topic
            and (question.order_counts or each.change is not Change.ORDER)
        ):
            return f"{each.place.path}: {each.text}"
    return None


def _differ_by_a_sets_order(record: Recording, first: str, second: str) -> bool:
    """Say whether two texts have the same words, and only those of a set's members have moved."""
    words = _WORD.findall(first), _WORD.findall(second)
    if sorted(first) != sorted(second) or sorted(words[0]) != sorted(words[1]):
        return False
    sets = (record.children(n) for n, form in enumerate(record.forms) if form.kind is NodeKind.SET)
    members = [cell for cells in sets if len(cells) > 1 for cell in cells]
    if any(map(is_node, members)):  # only running their code would show how those are printed
        return True
    moved = {mine for mine, theirs in zip(*words, strict=True) if mine != theirs}
    plain = (cell for cell in members if type(cell) is not int or cell.bit_length() < 4096)
    return bool(members) and moved <= {w for c in plain for w in _WORD.findall(f"{c} {c!r}")}


def _only_what_shows(difference: Difference) -> Difference:
    place = difference.place
    is_args = place.owner and place.owner[1] == "args" and issubclass(place.owner[0], BaseException)
    is_hidden = is_args or _is_private(place.steps())
    return difference.as_equal() if is_hidden or difference.change is Change.ADDED else difference
