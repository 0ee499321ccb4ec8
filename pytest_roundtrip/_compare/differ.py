"""Walk two snapshots side by side and say where they differ."""

from collections import deque
from collections.abc import Container
from functools import cache, cached_property
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._snapshot.classes import find
from .._snapshot.definitions import NAME, is_generated
from .._snapshot.model import NAN, NEGATIVE_ZERO, Cell, Form, NodeKind, Recording, Snapshot, is_node
from .._snapshot.module_globals import GlobalName
from .._snapshot.parts import CLASS, ITEMS, UNREAD, Label, Style
from .._snapshot.places import Place, is_ignored, label_of
from .._snapshot.values import show
from .._text import short_name
from . import live
from .caches import CacheRules, holds_the_hash, is_private
from .cells import ABSENT, describe, same_atom
from .differences import EQUAL, Attribute, Change, Difference, Differences, Rules
from .matching import Matcher
from .memory import changed_sharing

_DEFINITIONS: Final = (NodeKind.CLASS, NodeKind.FUNCTION)
_DICTS: Final = {"dict", "collections.OrderedDict"}
_MOST_OWNERS: Final = 16


class _Route(NamedTuple):
    """How a pair of nodes was reached."""

    place: Place
    attribute: Attribute | None = None  # the last one on the way
    excused: Attribute | None = None  # by the rules for caches
    # The private attributes that lead here from pairs with their own `==`, after those pairs.
    owners: tuple[tuple[int, int, Attribute], ...] = ()
    is_emptied: bool = False  # the copy's container is empty
    private: bool = False
    guessed: bool = False  # through set members that could have been paired otherwise
    in_definition: bool = False
    in_native: bool = False
    iterators: tuple[int, int] | None = None  # the outermost pair on the way

    def to(self, place: Place) -> "_Route":
        return _Route(place, *self[1:])

    def as_note(self, topic: str) -> "_Route":
        return self.to(self.place._replace(topic=self.place.topic or topic))


def compare(left: Recording, right: Snapshot, rules: Rules) -> Differences:
    found = Differences(rules.acceptance)
    if not left.is_identical(right):
        route = _Route(rules.start or Place(progress=rules.ignore.start))
        differ = _Differ(left, right, rules, found)
        differ.run(left.cells[0], right.cells[0], route)
        found.partners = differ.partners
    return found


class _Differ:
    def __init__(self, left: Recording, right: Snapshot, rules: Rules, found: Differences) -> None:
        self.left, self.right, self.rules, self.found = left, right, rules, found
        self.defined: set[tuple[int, int]] = set()
        self.matcher = Matcher(left, right, rules.ignore.names)
        # A node reached both ways must be judged by the strict route, so those go first.
        # Unordered members wait too, since other routes may show how they pair.
        self.strict: deque[tuple[int, int, _Route]] = deque()
        self.unordered: deque[tuple[int, int, _Route]] = deque()
        self.lenient: deque[tuple[int, int, _Route]] = deque()
        self.ids: list[tuple[int, int, _Route]] = []  # of parts, so they wait for all pairs
        self.visited: set[tuple[int, object]] = set()
        self.partners: dict[int, int] = {}
        self.partners_back: dict[int, int] = {}
        self.places: dict[int, Place] = {}
        self.equal_by_own_eq = cache(
            lambda i, j: live.equal_by_own_eq(left.objects[i], right.object_at(j))
        )
        self.same_items = cache(lambda i, j: rules.same_items(left.objects[i], right.object_at(j)))
        self.in_native: set[int] = set()
        self.caches = CacheRules(rules.before_use, rules.same_object)
        self.holders: dict[int, tuple[Any, Any]] = {}  # the live pair, by the node of its items

    def run(self, before: Cell, after: Cell, route: _Route) -> None:
        self._cells(before, after, route)
        while self.strict or self.unordered or self.lenient:
            if self.unordered and not self.strict:
                self._unordered(*self.unordered.popleft())
            else:
                self._nodes(*(self.strict or self.lenient).popleft())
        for mine, theirs, at in self.ids:
            (i,), (j,) = self.left.nodes_by_id[mine], self.right.nodes_by_id[theirs]
            if self.partners.get(i) != j:
                self._differ(mine, theirs, at)
        for difference in changed_sharing(
            self.left, self.right, self.partners, self.places, self.rules.keeps_storage
        ):
            self.found.add(self.rules.judge(difference))

    def _report(self, route: _Route, message: str, change: Change = Change.VALUE) -> None:
        self._add(route, Difference(route.place, message, change))

    def _add(self, route: _Route, difference: Difference) -> None:
        are_read = route.iterators and not self.rules.same_object
        same_items = self.same_items(*route.iterators) if route.iterators and are_read else False
        may_be_cache = not (difference.topic or difference.is_other_class)
        if same_items:
            difference = difference.as_equal()
        elif same_items is None:
            message = f"{difference.message}; its items are the same as far as they were read"
            difference = difference._replace(message=message).as_note("opaque")
        elif may_be_cache and (owner := self._equal_owner(route)):
            difference, route = difference.as_note("cache"), route._replace(excused=owner)
        excused = route.excused
        if same_items or (excused and self.caches.was_none_before_use(excused)):
            excused = None
        difference = difference._replace(
            private=route.private,
            attribute=route.attribute,
            excused=excused,
            is_emptied=route.is_emptied,
        )
        self.found.add(self.rules.judge(difference))

    def _equal_owner(self, route: _Route) -> Attribute | None:
        equal = (each for i, j, each in reversed(route.owners) if self.equal_by_own_eq(i, j))
        return next(equal, None)

    def _cells(self, before: Cell, after: Cell, route: _Route) -> None:
        if is_ignored(route.place, self.rules.ignore):
            return
        if is_node(before) and is_node(after):
            queue = self.lenient if route.place.topic or route.owners else self.strict
            queue.append((before[0], after[0], route))
        elif same_atom(before, after):
            return
        elif self.left.with_id(before) and self.right.with_id(after):
            self.ids.append((before, after, route))
        else:
            self._differ(before, after, route)

    def _differ(self, before: Cell, after: Cell, route: _Route) -> None:
        sides = (self.left, before), (self.right, after)
        if difference := describe(*sides, route.place, self.rules.tolerance):
            self._add(route, difference._replace(of_tensor=self._is_tensor(before, route)))

    def _is_tensor(self, cell: Cell, route: _Route) -> bool:
        values = self.left.elements.get(cell[0]) if is_node(cell) else cell
        return getattr(values, "is_tensor", route.place.what in ("shape", "dtype"))

    def _nodes(self, i: int, j: int, route: _Route) -> None:
        form, other = self.left.forms[i], self.right.forms[j]
        # Members that look alike at any depth need comparing only once.
        key = i, self.matcher.look_of_copy(j) if route.guessed else j
        if route.guessed and None in self.found.counts:
            key = i, "again"  # the verdict is settled, and wrong guesses could take quadratic time
        if key in self.visited or i in self.rules.skipped or self._is_one_object(i, j):
            return
        if form.iterator and other.iterator and not route.iterators:
            route = route._replace(iterators=(i, j))
        if form.kind is NodeKind.REFERENCE and other.kind in _DEFINITIONS:
            self._by_value(self.left.objects[i], j, route)
        elif self.rules.any_dict and {form.type_name, other.type_name} == _DICTS:
            self._report(route, f"type {form.type_name} became {other.type_name}")
            sides = (self.left, i), (self.right, j)
            mine, theirs = (s.parts(n)[ITEMS] if n in s.labels else (n,) for s, n in sides)
            self._cells(mine, theirs, route)
        elif not _same_type(form, other):
            self._differ((i,), (j,), route.to(route.place.inside(self.left.objects[i])))
        elif route.guessed or self._is_value(i, j) or self._pair(i, j, route):
            self.visited.add(key)
            self._contents(i, j, route)

    def _is_value(self, i: int, j: int) -> bool:
        """Say whether its sharing can't matter. A trial is made only where that has changed."""
        form = self.left.forms[i]
        is_shared_otherwise = self.partners.get(i, j) != j or self.partners_back.get(j, i) != i
        if form.mutable and form.may_be_frozen and is_shared_otherwise:
            return id(self.left.objects[i]) in self._frozen
        return not form.mutable

    @cached_property
    def _frozen(self) -> Container[int]:
        return self.rules.frozen_in(self.left)

    def _is_one_object(self, i: int, j: int) -> bool:
        if self.rules.same_object and self.left.forms[i].kind is not NodeKind.CLASS:
            return False
        return self.left.objects[i] is self.right.object_at(j)

    def _by_value(self, importable: object, j: int, route: _Route) -> None:
        """Compare an importable class or function with a copy that was rebuilt from its parts."""
        if (id(importable), j) not in self.defined:
            self.defined.add((id(importable), j))
            inner = _Differ(self.rules.define(importable), self.right, self.rules, self.found)
            inner.defined = self.defined
            inner.run((0,), (j,), route._replace(owners=(), iterators=None))

    def _pair(self, i: int, j: int, route: _Route) -> bool:
        if i in self.partners:
            if self.partners[i] == j:
                return False
            message = f"sharing: was the same object as {self.places[i].path}, and is not"
            values = self.left.elements.get(i)
            if values is None or values.is_tensor or values != self.right.elements.get(j):
                self._report(route, message)
            else:  # native code copies an array into memory of its own
                split = (
                    route.as_note("storage") if route.in_native or i in self.in_native else route
                )
                self._report(split, message, Change.SPLIT)
        elif j in self.partners_back:
            first = self.places[self.partners_back[j]].path
            self._report(route, f"sharing: became the same object as {first}")
        else:
            self.partners[i], self.partners_back[j], self.places[i] = j, i, route.place
            if route.in_native:
                self.in_native.add(i)
            return True
        return False

    def _contents(self, i: int, j: int, route: _Route) -> None:
        kind, place = self.left.forms[i].kind, route.place
        before, after = self.left.children(i), self.right.children(j)
        if not after and i not in self.left.labels and self.left.forms[i].mutable:
            route = route._replace(is_emptied=True)
        if kind is NodeKind.REFERENCE:
            if before != after and self._is_the_same_code(i, j):
                route = route.as_note(EQUAL)
            self._cells(before[0], after[0], route)
        elif kind is NodeKind.SEQUENCE:
            if len(before) != len(after):
                self._report(route, f"length {len(before):,} became {len(after):,}")
            for index, (a, b) in enumerate(zip(before, after, strict=False)):
                if not same_atom(a, b):
                    self._cells(a, b, route.to(place.item(index)))
        elif kind is NodeKind.MAPPING and _same_plain_keys(before, after):
            size = len(before) // 2
            for index in range(size):
                if not same_atom(a := before[size + index], b := after[size + index]):
                    self._cells(a, b, route.to(place.entry(self.left, before[index], index)))
        elif kind in (NodeKind.MAPPING, NodeKind.SET):
            self.unordered.append((i, j, route))
        else:
            self._record(i, j, route)

    def _is_the_same_code(self, i: int, j: int) -> bool:
        mine, theirs, define = self.left.objects[i], self.right.object_at(j), self.rules.define
        return live.may_be_the_same_code(mine, theirs) and (
            None not in compare(define(mine), define(theirs), self.rules).counts
        )

    def _record(self, i: int, j: int, route: _Route) -> None:
        form, obj = self.left.forms[i], self.left.objects[i]
        before, after = self.left.parts(i), self.right.parts(j)
        if form.kind is not NodeKind.RECORD:
            route = route._replace(in_definition=True)
        else:
            route = route._replace(place=route.place.inside(obj))
            route = route._replace(in_native=True) if form.native else route
        if form.kind is NodeKind.FUNCTION and is_generated(obj):
            before[NAME] = after[NAME]
        if CLASS in after and CLASS not in before:
            self._by_value(type(obj), after.pop(CLASS)[0], route)
        for name in before | after:
            a, b = before.get(name, ABSENT), after.get(name, ABSENT)
            if same_atom(a, b) or name == UNREAD:
                continue
            is_attribute = type(name) is str and name not in form.labels
            if self.rules.only_public and is_attribute and is_private(name):
                continue
            label = label_of(form, name)
            if a is ABSENT or b is ABSENT:
                # Code that is copied by value takes its own copy of a sentinel along.
                is_excused = type(b) is GlobalName or (
                    type(a) is GlobalName and route.in_definition
                )
                if is_excused or self._reads_the_same(obj, name, a, b):
                    continue
                if label.style is Style.MEMBERS:  # or the path would not say what is gone
                    label = Label(label.name)
            if name == ITEMS and is_node(a):
                self.holders[a[0]] = obj, self.right.object_at(j)
            holder, values = self.right.object_at(j), (_live(self.left, a), _live(self.right, b))
            attribute = Attribute(route.attribute, route.place, obj, holder, name, *values)
            if name in form.filled_by_hash and holds_the_hash(attribute):
                continue
            below = _Route(route.place.part(label), attribute, *route[2:])
            if is_attribute:
                below = self._as_cache(i, j, attribute, below)
            self._cells(a, b, below)

    def _as_cache(self, i: int, j: int, attribute: Attribute, route: _Route) -> _Route:
        """Note on the route what could excuse a difference in this attribute."""
        form = self.left.forms[i]
        if not route.place.topic and (topic := self.caches.topic(attribute, form)):
            route = route.as_note(topic)._replace(excused=attribute)
        if not is_private(attribute.name):
            return route
        owners = (*route.owners[-_MOST_OWNERS:], (i, j, attribute))
        return route._replace(owners=owners if form.has_own_eq else route.owners, private=True)

    def _reads_the_same(self, obj: object, name: Any, before: Cell, after: Cell) -> bool:
        """Whether an attribute that only one side has merely spells out its class's default."""
        owner, default = find(type(obj), name)
        if owner is None or find(type(default), "__get__")[0] is not None:
            return type(default) is property and before is ABSENT  # which hides the new entry
        if after is ABSENT:
            return same_atom(before, default)
        spelt, found = self.rules.define(default), Differences()
        _Differ(spelt, self.right, self.rules, found).run(spelt.cells[0], after, _Route(Place()))
        return None not in found.counts

    def _unordered(self, i: int, j: int, route: _Route) -> None:
        before, after = self.left.children(i), self.right.children(j)
        if self.left.forms[i].kind is NodeKind.SET:
            self._set(before, after, route)
        else:
            self._mapping(i, before, after, route)

    def _is_one_value(self, before: Cell, after: Cell) -> bool:
        """Say whether two cells that were matched are plain, or one tuple of plain values."""
        if not is_node(before):
            return True
        mine = self.left.objects[before[0]]
        is_one = type(mine) is tuple and mine is self.right.object_at(after[0])
        return is_one and not any(map(is_node, self.left.children(before[0])))

    def _set(self, before: list[Cell], after: list[Cell], route: _Route) -> None:
        for a, b, guessed in self.matcher.match(before, after, self.partners):
            if a is not None and b is not None:
                if not self._is_one_value(before[a], after[b]):
                    below = route.to(route.place.member(self.left, before[a]))
                    self._cells(
                        before[a], after[b], below._replace(guessed=guessed or route.guessed)
                    )
            elif a is not None:
                self._report(route, f"member {show(self.left, before[a])} is missing")
            elif b is not None:
                self._report(route, f"member {show(self.right, after[b])} was added")

    def _mapping(self, i: int, before: list[Cell], after: list[Cell], route: _Route) -> None:
        place, size, new_size = route.place, len(before) // 2, len(after) // 2
        matches = self.matcher.match(before[:size], after[:new_size], self.partners)
        order = []
        for a, b, _ in sorted(
            matches, key=lambda match: size if match.left is None else match.left
        ):
            if a is not None and b is not None:
                order.append((a, b))
                if not self._is_one_value(before[a], after[b]):
                    self._cells(before[a], after[b], route.to(place.key(a)))
            elif place.style is Style.ASPECTS:
                continue
            side, keys, at = (self.right, after, b or 0) if a is None else (self.left, before, a)
            self._cells(
                ABSENT if a is None else before[size + a],
                ABSENT if b is None else after[new_size + b],
                route.to(place.entry(side, keys[at], at)),
            )
        for (a, _), (first, _) in zip(order, sorted(order, key=lambda pair: pair[1]), strict=True):
            if a != first and place.style is not Style.ASPECTS:
                was, now = (show(self.left, before[at]) for at in (a, first))
                is_unseen = i in self.holders and live.show_one_order(*self.holders[i])
                if is_unseen or place.steps()[-2:-1] in _libraries.LISTS_OF_SETTINGS:
                    route = route.as_note("layout")
                self._report(route, f"order: key {now} now comes before {was}", Change.ORDER)
                break


def _live(side: Snapshot, cell: Cell) -> Any:
    """Return the value that a cell stands for."""
    if is_node(cell):
        return side.object_at(cell[0])
    return float(cell) if cell is NAN or cell is NEGATIVE_ZERO else cell


def _same_plain_keys(before: list[Cell], after: list[Cell]) -> bool:
    size = len(before) // 2
    return len(before) == len(after) and all(map(same_atom, before[:size], after[:size]))


def _same_type(form: Form, other: Form) -> bool:
    # A class that was rebuilt by value has only its bare name; its definition is compared.
    return form.kind is other.kind and (
        other.type_name == form.type_name
        or (other.by_value and other.type_name == short_name(form.type_name))
    )
