"""Walk two snapshots side by side and say where they differ."""

from collections import deque
from typing import Any, Final, NamedTuple

from .._snapshot.classes import find
from .._snapshot.elements import Elements
from .._snapshot.model import NEGATIVE_ZERO, Cell, Form, Kind, Snapshot, is_node
from .._snapshot.parts import CLASS, Label, Style, Text
from .._text import short_name
from . import values
from .differences import Differences, Rules
from .matching import Matcher
from .memory import changed_sharing
from .places import Place, is_ignored, label_of

_ABSENT: Final = Text("<absent>")
_DEFINITIONS: Final = (Kind.CLASS, Kind.FUNCTION)
_LONG_TEXT: Final = 60
_MOST_OWNERS: Final = 16


class _Route(NamedTuple):
    """How a pair of nodes was reached."""

    place: Place
    # The pairs with their own `==` whose private attributes lead here.
    owners: tuple[tuple[int, int], ...] = ()
    private: str | None = None  # the first private attribute on the way
    guessed: bool = False  # through set members that could have been paired otherwise

    def to(self, place: Place) -> "_Route":
        return _Route(place, self.owners, self.private, self.guessed)


def compare(left: Snapshot, right: Snapshot, rules: Rules) -> Differences:
    found = Differences()
    if not left.is_identical(right):
        route = _Route(Place(rules.root, progress=rules.ignore.start))
        _Differ(left, right, rules, found).run(left.cells[0], right.cells[0], route)
    return found


class _Differ:
    def __init__(self, left: Snapshot, right: Snapshot, rules: Rules, found: Differences) -> None:
        self.left, self.right, self.rules, self.found = left, right, rules, found
        self.defined: set[tuple[int, int]] = set()
        self.matcher = Matcher(left, right, rules.ignore.names)
        # A node reached both ways must be judged by the strict route, so those go first.
        # Unordered members wait too, since other routes may show how they pair.
        self.strict: deque[tuple[int, int, _Route]] = deque()
        self.unordered: deque[tuple[int, int, _Route]] = deque()
        self.lenient: deque[tuple[int, int, _Route]] = deque()
        self.visited: set[tuple[int, int]] = set()
        self.partners: dict[int, int] = {}
        self.partners_back: dict[int, int] = {}
        self.places: dict[int, Place] = {}

    def run(self, before: Cell, after: Cell, route: _Route) -> None:
        self._cells(before, after, route)
        while self.strict or self.unordered or self.lenient:
            if self.unordered and not self.strict:
                self._unordered(*self.unordered.popleft())
            else:
                self._nodes(*(self.strict or self.lenient).popleft())
        for place, message in changed_sharing(
            self.left, self.right, self.partners, self.places, self.rules.keeps_storage
        ):
            self.found.add(place, message)

    def _report(self, route: _Route, message: str) -> None:
        place = route.place
        if not place.topic and any(self.rules.vouches(*pair, place) for pair in route.owners):
            place = place._replace(topic="cache")
        self.found.add(place, message, route.private)

    def _cells(self, before: Cell, after: Cell, route: _Route) -> None:
        if is_ignored(route.place, self.rules.ignore):
            return
        if is_node(before) and is_node(after):
            queue = self.lenient if route.place.topic or route.owners else self.strict
            queue.append((before[0], after[0], route))
        elif not _same_atom(before, after) and (message := self._describe(before, after)):
            self._report(route, message)

    def _describe(self, before: Cell, after: Cell) -> str | None:
        if isinstance(before, Elements) and isinstance(after, Elements):
            return before.difference(after, self.rules.tolerance)
        if any(self.rules.tolerance) and _are_close(before, after, *self.rules.tolerance):
            return None
        if type(before) is type(after) and isinstance(before, str | bytes):  # noqa: SIM102
            if max(len(before), len(after)) > _LONG_TEXT and type(before) is not Text:
                return values.first_difference(before, after)
        shown = values.show(self.left, before), values.show(self.right, after)
        if after is _ABSENT:
            return f"missing; was {shown[0]}"
        if before is _ABSENT:
            return f"added; is {shown[1]}"
        types = values.type_of(self.left, before), values.type_of(self.right, after)
        if types[0] == types[1] or {"Text", "NoneType"}.intersection(types):
            return f"{shown[0]} became {shown[1]}"
        short = tuple(map(short_name, types))
        names = short if short[0] != short[1] else types
        return f"type {names[0]} became {names[1]}: {shown[0]} became {shown[1]}"

    def _nodes(self, i: int, j: int, route: _Route) -> None:
        form, other = self.left.forms[i], self.right.forms[j]
        if (i, j) in self.visited or self._is_one_object(i, j):
            return
        if form.kind is Kind.REFERENCE and other.kind in _DEFINITIONS:
            self._by_value(self.left.objects[i], j, route)
        elif not _same_type(form, other):
            self._report(route, self._describe((i,), (j,)) or "")
        elif not form.mutable or route.guessed or self._pair(i, j, route):
            self.visited.add((i, j))
            self._contents(i, j, route)

    def _is_one_object(self, i: int, j: int) -> bool:
        if self.rules.same_object and self.left.forms[i].kind is not Kind.CLASS:
            return False
        return bool(self.right.objects) and self.left.objects[i] is self.right.objects[j]

    def _by_value(self, importable: object, j: int, route: _Route) -> None:
        """Compare an importable class or function with a copy that was rebuilt from its parts."""
        if (id(importable), j) not in self.defined:
            self.defined.add((id(importable), j))
            inner = _Differ(self.rules.define(importable), self.right, self.rules, self.found)
            inner.defined = self.defined
            inner.run((0,), (j,), route._replace(owners=()))

    def _pair(self, i: int, j: int, route: _Route) -> bool:
        if i in self.partners:
            self._report(
                route, f"sharing: was the same object as {self.places[i].path}, and is not"
            )
        elif j in self.partners_back:
            first = self.places[self.partners_back[j]].path
            self._report(route, f"sharing: became the same object as {first}")
        else:
            self.partners[i], self.partners_back[j], self.places[i] = j, i, route.place
            return True
        return False

    def _contents(self, i: int, j: int, route: _Route) -> None:
        kind, place = self.left.forms[i].kind, route.place
        before, after = self.left.children(i), self.right.children(j)
        if kind is Kind.REFERENCE:
            self._cells(before[0], after[0], route)
        elif kind is Kind.SEQUENCE:
            if len(before) != len(after):
                self._report(route, f"length {len(before):,} became {len(after):,}")
            for index, (a, b) in enumerate(zip(before, after, strict=False)):
                if not _same_atom(a, b):
                    self._cells(a, b, route.to(place.item(index)))
        elif kind is Kind.MAPPING and _same_plain_keys(before, after):
            size = len(before) // 2
            for index in range(size):
                if not _same_atom(a := before[size + index], b := after[size + index]):
                    self._cells(a, b, route.to(place.entry(self.left, before[index], index)))
        elif kind in (Kind.MAPPING, Kind.SET):
            self.unordered.append((i, j, route))
        else:
            self._record(i, j, route)

    def _record(self, i: int, j: int, route: _Route) -> None:
        form = self.left.forms[i]
        before, after = self.left.parts(i), self.right.parts(j)
        if CLASS in after and CLASS not in before:
            self._by_value(type(self.left.objects[i]), after.pop(CLASS)[0], route)
        for name in before | after:
            a, b = before.get(name, _ABSENT), after.get(name, _ABSENT)
            if _same_atom(a, b):
                continue
            label = label_of(form, name)
            if a is _ABSENT or b is _ABSENT:
                if self._reads_the_same(i, name, a, b):
                    continue
                if label.style is Style.MEMBERS:  # or the path would not say what is gone
                    label = Label(label.name)
            below = route.to(route.place.part(label))
            private = _is_private(form, name)
            cached = name in form.cached
            if (cached and a is _ABSENT) or (private and _is_empty(a) and not _is_empty(b)):
                continue  # a cache was filled
            if (cached and b is _ABSENT) or (private and a is _ABSENT):
                below = below.to(below.place._replace(topic=below.place.topic or "cache"))
            elif private:
                owners = (
                    (*route.owners[-_MOST_OWNERS:], (i, j)) if form.has_own_eq else route.owners
                )
                below = below._replace(owners=owners, private=route.private or name)
            self._cells(a, b, below)

    def _reads_the_same(self, i: int, name: Any, before: Cell, after: Cell) -> bool:
        """Whether an attribute that only one side has merely spells out its class's default."""
        owner, default = find(type(self.left.objects[i]), name)
        if owner is None or find(type(default), "__get__")[0] is not None:
            return type(default) is property and before is _ABSENT  # which hides the new entry
        if after is _ABSENT:
            return _same_atom(before, default)
        spelt, found = self.rules.define(default), Differences()
        _Differ(spelt, self.right, self.rules, found).run(spelt.cells[0], after, _Route(Place()))
        return None not in found.counts

    def _unordered(self, i: int, j: int, route: _Route) -> None:
        before, after = self.left.children(i), self.right.children(j)
        if self.left.forms[i].kind is Kind.SET:
            self._set(before, after, route)
        else:
            self._mapping(before, after, route)

    def _set(self, before: list[Cell], after: list[Cell], route: _Route) -> None:
        for a, b, guessed in self.matcher.match(before, after, self.partners):
            if a is not None and b is not None:
                if is_node(before[a]):
                    below = route.to(route.place.member(self.left, before[a]))
                    self._cells(
                        before[a], after[b], below._replace(guessed=guessed or route.guessed)
                    )
            elif a is not None:
                self._report(route, f"member {values.show(self.left, before[a])} is missing")
            elif b is not None:
                self._report(route, f"member {values.show(self.right, after[b])} was added")

    def _mapping(self, before: list[Cell], after: list[Cell], route: _Route) -> None:
        place, size, new_size = route.place, len(before) // 2, len(after) // 2
        matches = self.matcher.match(before[:size], after[:new_size], self.partners)
        order = []
        for a, b, _ in sorted(
            matches, key=lambda match: size if match.left is None else match.left
        ):
            if a is not None and b is not None:
                order.append((a, b))
                self._cells(before[a], after[b], route.to(place.key(a)))
            elif place.style is Style.ASPECTS:
                continue
            side, keys, at = (self.right, after, b or 0) if a is None else (self.left, before, a)
            self._cells(
                _ABSENT if a is None else before[size + a],
                _ABSENT if b is None else after[new_size + b],
                route.to(place.entry(side, keys[at], at)),
            )
        for (a, _), (first, _) in zip(order, sorted(order, key=lambda pair: pair[1]), strict=True):
            if a != first and place.style is not Style.ASPECTS:
                was, now = (values.show(self.left, before[at]) for at in (a, first))
                self._report(route, f"order: key {now} now comes before {was}")
                break


def _same_atom(before: Cell, after: Cell) -> bool:
    return type(before) is type(after) and type(before) is not tuple and before == after


def _same_plain_keys(before: list[Cell], after: list[Cell]) -> bool:
    size = len(before) // 2
    return len(before) == len(after) and all(map(_same_atom, before[:size], after[:size]))


def _same_type(form: Form, other: Form) -> bool:
    # A class that was rebuilt by value has only its bare name; its definition is compared.
    return form.kind is other.kind and (
        other.type_name == form.type_name
        or (other.by_value and other.type_name == short_name(form.type_name))
    )


def _is_empty(cell: Cell) -> bool:
    return cell is None or cell is _ABSENT


def _is_private(form: Form, name: Any) -> bool:
    return type(name) is str and name[:1] == "_" and name[-2:] != "__" and name not in form.labels


def _are_close(before: Cell, after: Cell, rtol: float, atol: float) -> bool:
    a, b = (0.0 if type(v) is Text and v == NEGATIVE_ZERO else v for v in (before, after))
    return type(a) is type(b) is float and abs(a - b) <= atol + rtol * abs(a) < float("inf")
