"""Compare how two runs ended, value by value, and say what each difference means."""

from collections import deque
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any, Final, NamedTuple

from .._compare.cells import ABSENT, describe, same_atom
from .._compare.matching import Matcher
from .._ignore import Ignore
from .._snapshot.elements import Elements, Rounding, Tolerance
from .._snapshot.model import NAN, NEGATIVE_ZERO, Cell, NodeKind, Snapshot, is_node
from .._snapshot.parts import ITEMS, UNREAD, Numbers, Style, Text, fact
from .._snapshot.places import Place, is_ignored, label_of
from .roles import Ending, Role

_DEFINITIONS: Final = (NodeKind.CLASS, NodeKind.FUNCTION)


class Change(NamedTuple):
    place: Place
    message: str
    role: Role
    # Of each run's cell. Where only one run has the part, those of its container.
    positions: tuple[int, int]
    is_split_by_rank: bool = False
    rounding: Rounding | None = None
    is_lower_count: bool = False  # a whole number became a smaller one

    @property
    def text(self) -> str:
        return f"{self.place.what}: {self.message}" if self.place.what else self.message


class _Pair(NamedTuple):
    """Two cells by their positions, of which one may be absent."""

    first: int | None
    second: int | None
    place: Place
    holder: tuple[int, int] = (0, 0)  # the positions of the cells that hold them
    detour: int = 0

    @property
    def positions(self) -> tuple[int, int]:
        return (
            self.holder if self.first is None or self.second is None else (self.first, self.second)
        )


def changes(first: Ending, second: Ending, ignore: Ignore, tolerance: Tolerance) -> list[Change]:
    """Return the differences. Sharing, order and the kind of a container don't count."""
    return list(_Walk(first, second, ignore, tolerance).run())


class _Walk:
    def __init__(self, first: Ending, second: Ending, ignore: Ignore, tolerance: Tolerance) -> None:
        self.first, self.second, self.ignore, self.tolerance = first, second, ignore, tolerance
        self.left, self.right = first.snapshot, second.snapshot
        self.matcher = Matcher(self.left, self.right, ignore.names)
        self.partners: dict[int, int] = {}
        self.visited: set[tuple[int, int]] = set()
        self.pending: list[tuple[int, int, _Pair]] = []  # a heap, with the plainest path first
        self.order = count()
        # Keys that are objects are paired last, once other paths have paired those objects.
        self.unordered = deque[_Pair]()
        self.functions = deque[_Pair]()  # their closures come last of all
        self.one_sided: list[_Pair] = []

    def run(self) -> Iterator[Change]:
        self.pending.append((0, 0, _Pair(0, 0, Place("result", progress=self.ignore.start))))
        while self.pending or self.unordered or self.functions:
            if self.pending:
                yield from self._compare(heappop(self.pending)[-1])
            elif self.unordered:
                self._queue_entries(self.unordered.popleft())
            else:
                self._queue_closures(self.functions.popleft())
        yield from filter(None, map(self._whole_parts, self.one_sided))

    def _cells(self, pair: _Pair) -> tuple[Cell, Cell]:
        return (
            ABSENT if pair.first is None else self.left.cells[pair.first],
            ABSENT if pair.second is None else self.right.cells[pair.second],
        )

    def _queue(self, holder: _Pair, first: int | None, second: int | None, place: Place) -> None:
        is_further = place.trail is not holder.place.trail
        detour = holder.detour + (_detour(place) if is_further else 0)
        pair = _Pair(first, second, place, holder.positions, detour)
        if not same_atom(*self._cells(pair)):
            heappush(self.pending, (detour, next(self.order), pair))

    def _compare(self, pair: _Pair) -> Iterator[Change]:
        if is_ignored(pair.place, self.ignore):
            self._skip(pair)
            return
        before, after = self._cells(pair)
        numbers = _as_number(self.left, before), _as_number(self.right, after)
        if is_node(before) and is_node(after):
            self.partners.setdefault(before[0], after[0])
        if None not in numbers:
            yield from self._values(pair, *_alike(*numbers))
        elif not (is_node(before) and is_node(after)):
            if is_node(before) or is_node(after) or None in (pair.first, pair.second):
                self.one_sided.append(pair)
            else:
                yield from self._values(pair, before, after)
        elif (before[0], after[0]) not in self.visited:
            self.visited.add((before[0], after[0]))
            yield from self._nodes(pair, before[0], after[0])

    def _skip(self, pair: _Pair) -> None:
        before, after = self._cells(pair)
        if is_node(before) and is_node(after):  # or another path would report it after all
            self.visited.add((before[0], after[0]))

    def _nodes(self, pair: _Pair, i: int, j: int) -> Iterator[Change]:
        form, other = self.left.forms[i], self.right.forms[j]
        whole, other_whole = self.first.wholes.get(i), self.second.wholes.get(j)
        if whole or other_whole:
            mine, theirs = (
                whole or self.left.elements.get(i),
                other_whole or self.right.elements.get(j),
            )
            yield from self._arrays(pair, mine, theirs)
        elif form.kind in _DEFINITIONS and other.kind in _DEFINITIONS:
            self.functions.append(pair)
        elif form.kind is not other.kind:
            self._unwrap(pair, i, j)
        elif form.kind is NodeKind.RECORD:
            # A module's class changes with how it is sharded, and its state is what counts.
            if form.type_name != other.type_name and not form.labels:
                yield from self._values(pair, (i,), (j,))
            self._queue_parts(pair, i, j)
        elif form.kind in (NodeKind.MAPPING, NodeKind.SET):
            (self.unordered.append if self._has_object_keys(i) else self._queue_entries)(pair)
        else:
            yield from self._items(pair, i, j)

    def _has_object_keys(self, node: int) -> bool:
        children = self.left.children(node)
        is_set = self.left.forms[node].kind is NodeKind.SET
        return any(map(is_node, children if is_set else children[: len(children) // 2]))

    def _unwrap(self, pair: _Pair, i: int, j: int) -> None:
        """Compare a plain container with the items of a subclass, as a load may swap the two."""
        first, second = _items_of(self.left, i), _items_of(self.right, j)
        if first is None and second is None:
            self.one_sided.append(pair)
        else:
            self._queue(pair, first or pair.first, second or pair.second, pair.place)

    def _queue_parts(self, pair: _Pair, i: int, j: int) -> None:
        mine, theirs = _positions(self.left, i), _positions(self.right, j)
        for name in mine | theirs:
            if name != UNREAD:
                place = pair.place.part(label_of(self.left.forms[i], name))
                self._queue(pair, mine.get(name), theirs.get(name), place)

    def _queue_closures(self, pair: _Pair) -> None:
        """Compare what counts and no other path has reached, as a trainer's model may be."""
        (i,), (j,) = self._cells(pair)
        if not (self.left.forms[i].kind is self.right.forms[j].kind is NodeKind.FUNCTION):
            return
        theirs = _positions(self.right, j)
        for label, at in _positions(self.left, i).items():
            is_closure = label in theirs and getattr(label, "name", "").startswith("__closure__")
            if is_closure and is_node(cell := self.left.cells[at]):
                role = _highest_role(self.first, cell[0], set(self.partners))
                if role > Role.BOOKKEEPING:
                    self._queue(pair, at, theirs[label], pair.place.part(label))

    def _items(self, pair: _Pair, i: int, j: int) -> Iterator[Change]:
        size, new_size = len(self.left.children(i)), len(self.right.children(j))
        is_log = size > new_size and i in self.first.returned
        is_log = is_log and self.left.forms[i].type_name == "list"
        skipped = size - new_size if is_log else 0
        if is_log:
            message = f"has {new_size:,} of the first run's {size:,} items, as a log does"
            yield Change(pair.place, message, Role.BOOKKEEPING, pair.positions)
        for index in range(skipped, max(size, new_size)):
            first = self.left.starts[i] + index if index < size else None
            second = self.right.starts[j] + index - skipped if index - skipped < new_size else None
            is_named = self.left.forms[i].kind is NodeKind.REFERENCE
            self._queue(pair, first, second, pair.place if is_named else pair.place.item(index))

    def _queue_entries(self, pair: _Pair) -> None:
        (i,), (j,) = self._cells(pair)
        before, after = self.left.children(i), self.right.children(j)
        is_set = self.left.forms[i].kind is NodeKind.SET
        size, new_size = (len(cells) // (1 if is_set else 2) for cells in (before, after))
        start, new_start = self.left.starts[i], self.right.starts[j]
        for a, b, _ in self.matcher.match(before[:size], after[:new_size], self.partners):
            side, keys, at = (self.right, after, b or 0) if a is None else (self.left, before, a)
            place = pair.place.entry(side, keys[at], at)
            if type(keys[at]) is str:  # a result's names are most often keys
                place = place._replace(name=keys[at])
            first = None if a is None else start + a + size * (not is_set)
            second = None if b is None else new_start + b + new_size * (not is_set)
            if pair.place.style is not Style.ASPECTS:
                self._queue(pair, first, second, place)

    def _arrays(self, pair: _Pair, mine: Any, theirs: Any) -> Iterator[Change]:
        if mine is None or theirs is None:
            yield from self._values(pair, *self._cells(pair))
            return
        for name, before, after in (
            ("dtype", Text(mine.dtype), Text(theirs.dtype)),
            ("shape", Numbers(mine.shape), Numbers(theirs.shape)),
            ("values", mine, theirs),
        ):
            if before != after:
                yield from self._values(
                    pair._replace(place=pair.place.part(fact(name))), before, after
                )

    def _values(self, pair: _Pair, before: Cell, after: Cell) -> Iterator[Change]:
        sides = (self.left, before), (self.right, after)
        if not same_atom(before, after) and (found := describe(*sides, pair.place, self.tolerance)):
            yield self._change(pair, found.message, self._role(pair))._replace(
                rounding=found.rounding, is_lower_count=_is_lower_count(before, after)
            )

    def _role(self, pair: _Pair) -> Role:
        if pair.place.topic:
            return Role.BOOKKEEPING
        sides = (self.first, pair.first), (self.second, pair.second)
        return max(ending.role_at(at) for ending, at in sides if at is not None)

    def _change(self, pair: _Pair, message: str, role: Role) -> Change:
        is_split = (
            pair.first in self.first.split_by_rank or pair.second in self.second.split_by_rank
        )
        return Change(pair.place, message, role, pair.positions, is_split)

    def _whole_parts(self, pair: _Pair) -> Change | None:
        """Describe a part that only one run has. It has the highest role of all that it holds."""
        before, after = self._cells(pair)
        if (
            pair.place.name is None
            and _is_empty(self.left, before)
            and _is_empty(self.right, after)
        ):
            return None  # as a defaultdict makes on a look-up
        role, paired = self._role(pair), (self.partners.keys(), set(self.partners.values()))
        for ending, cell, others in zip(
            (self.first, self.second), (before, after), paired, strict=True
        ):
            if is_node(cell) and not pair.place.topic:
                role = max(role, _highest_role(ending, cell[0], set(others)))
        found = describe((self.left, before), (self.right, after), pair.place, self.tolerance)
        return self._change(pair, found.message, role) if found else None


def _detour(place: Place) -> int:
    """Say how far a step leads from the path that a user would give, such as `model.fc.weight`."""
    step = place.trail[1]
    if place.topic:  # what is reached both ways must not pass for bookkeeping
        return 1000
    if step == "['params']" or step.startswith(".__"):
        return 10
    return int(step.startswith("._"))


def _positions(snapshot: Snapshot, node: int) -> dict[Any, int]:
    return {name: snapshot.starts[node] + at for at, name in enumerate(snapshot.labels[node])}


def _items_of(snapshot: Snapshot, node: int) -> int | None:
    is_record = snapshot.forms[node].kind is NodeKind.RECORD
    return _positions(snapshot, node).get(ITEMS) if is_record else None


def _is_empty(snapshot: Snapshot, cell: Cell) -> bool:
    return cell is ABSENT or (is_node(cell) and not snapshot.children(cell[0]))


def _as_number(snapshot: Snapshot, cell: Cell) -> Any:
    """Return the value of a number, or of an array without dimensions, or else None."""
    values = snapshot.elements.get(cell[0]) if is_node(cell) else None
    if isinstance(values, Elements) and not values.shape and len(found := values.numbers()) == 1:
        cell = found[0]
    if type(cell) is Text and cell in (NAN, NEGATIVE_ZERO):
        return float(cell)
    return cell if type(cell) in (int, float, bool) else None


def _is_lower_count(before: Any, after: Any) -> bool:
    are_whole = all(type(each) in (int, float) and each % 1 == 0 for each in (before, after))
    return are_whole and after < before


def _alike(before: Any, after: Any) -> tuple[Cell, Cell]:
    """Make cells of two numbers, of one type, so that a tolerance applies to both."""
    if type(before) is not type(after):
        before, after = float(before), float(after)
    return NAN if before != before else before, NAN if after != after else after


def _highest_role(ending: Ending, node: int, paired: set[int]) -> Role:
    snapshot, pending, seen, role = ending.snapshot, [node], paired, Role.BOOKKEEPING
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            start = snapshot.starts[node]
            positions = range(start, start + len(snapshot.children(node)))
            role = max(role, *map(ending.role_at, positions), role)
            pending += snapshot.child_nodes(node)
    return role
