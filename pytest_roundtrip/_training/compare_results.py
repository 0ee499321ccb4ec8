"""Compare how two runs ended, value by value, and say what each difference means."""

import re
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
from .endings import FIRST_OPTIMIZER, RESULT, Ending
from .roles import Role

_DEFINITIONS: Final = (NodeKind.CLASS, NodeKind.FUNCTION)
_HELD_BY_FUNCTIONS: Final = ("__closure__", "__defaults__", "__kwdefaults__")
_ADDRESS: Final = re.compile(r"0x[0-9a-f]{6,}")


class ResultChange(NamedTuple):
    place: Place
    message: str
    role: Role
    after: object = None  # equal for equal values
    is_in_both: bool = True
    is_split_by_rank: bool = False
    rounding: Rounding | None = None
    is_fraction: bool = False  # a clock that gives one ticks faster than a run
    rank: int = 0
    file: str | None = None  # that it lies in

    @property
    def text(self) -> str:
        return f"{self.place.what}: {self.message}" if self.place.what else self.message


class _Pair(NamedTuple):
    """Two cells by their positions, of which one may be absent."""

    first: int | None
    second: int | None
    place: Place
    detour: int = 0


def of_results(
    first: Ending, second: Ending, ignore: Ignore, tolerance: Tolerance
) -> list[ResultChange]:
    """Return the differences. Sharing, order and the kind of a container don't count."""
    walk = _ResultWalk(first, second, ignore, tolerance)
    found = list(walk.run(RESULT, RESULT, Place("result", progress=ignore.start)))
    walk.leave_out_all_below(RESULT)  # or a part that is ignored there would come up again
    theirs = _numbered(second.optimizers)
    for key, at in _numbered(first.optimizers).items():
        place = Place("optimizer", name="optimizer", trail=((), ".optimizer"))
        place = place.item(at) if len(first.optimizers) > 1 else place
        if key in theirs and "optimizer" not in ignore.names:
            found += walk.run(FIRST_OPTIMIZER + at, FIRST_OPTIMIZER + theirs[key], place)
    return found


def _numbered(optimizers: list[object]) -> dict[tuple[str, int], int]:
    """Tell those that are alike apart by the order of their last steps."""
    names = list(map(repr, optimizers))
    return {(name, names[at:].count(name)): at for at, name in enumerate(names)}


def of_files(
    first: Ending, second: Ending, place: Place, ignore: Ignore, tolerance: Tolerance
) -> list[ResultChange]:
    return list(_ResultWalk(first, second, ignore, tolerance).run(RESULT, RESULT, place))


class _ResultWalk:
    def __init__(self, first: Ending, second: Ending, ignore: Ignore, tolerance: Tolerance) -> None:
        self.first, self.second, self.ignore, self.tolerance = first, second, ignore, tolerance
        self.left, self.right = first.snapshot, second.snapshot
        self.matcher = Matcher(self.left, self.right, ignore.names)
        self.partners: dict[int, int] = {}
        self.visited: set[tuple[int, int]] = set()
        self.left_out: set[int] = set()  # nodes of the first
        self.pending: list[tuple[int, int, _Pair]] = []  # a heap, with the plainest path first
        self.order = count()
        # Keys that are objects are paired last, once other paths have paired those objects.
        self.unordered = deque[_Pair]()
        self.functions = deque[_Pair]()  # their closures come last of all
        self.one_sided: list[_Pair] = []

    def run(self, first: int, second: int, place: Place) -> Iterator[ResultChange]:
        self._queue(_Pair(first, second, place), first, second, place)
        while self.pending or self.unordered or self.functions:
            if self.pending:
                yield from self._compare(heappop(self.pending)[-1])
            elif self.unordered:
                self._queue_entries(self.unordered.popleft())
            else:
                self._queue_closures(self.functions.popleft())
        paired = set(self.partners), set(self.partners.values())
        yield from filter(None, (self._whole_parts(pair, paired) for pair in self.one_sided))
        self.one_sided = []

    def leave_out_all_below(self, position: int) -> None:
        pending = [cell[0] for cell in self.left.cells[position : position + 1] if is_node(cell)]
        while pending:
            if (node := pending.pop()) not in self.left_out:
                self.left_out.add(node)
                pending += self.left.child_nodes(node)

    def _cells(self, pair: _Pair) -> tuple[Cell, Cell]:
        return (
            ABSENT if pair.first is None else self.left.cells[pair.first],
            ABSENT if pair.second is None else self.right.cells[pair.second],
        )

    def _queue(self, holder: _Pair, first: int | None, second: int | None, place: Place) -> None:
        is_further = place.trail is not holder.place.trail
        detour = holder.detour + (_detour(place) if is_further else 0)
        pair = _Pair(first, second, place, detour)
        if not same_atom(*self._cells(pair)):
            heappush(self.pending, (detour, next(self.order), pair))

    def _compare(self, pair: _Pair) -> Iterator[ResultChange]:
        if is_ignored(pair.place, self.ignore):
            self._skip(pair)
            return
        before, after = self._cells(pair)
        if is_node(before) and before[0] in self.left_out:
            return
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

    def _nodes(self, pair: _Pair, i: int, j: int) -> Iterator[ResultChange]:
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
        """Compare what no other path has reached, as a trainer's model may be."""
        (i,), (j,) = self._cells(pair)
        if self.left.forms[i].kind is self.right.forms[j].kind is NodeKind.FUNCTION:
            theirs = _positions(self.right, j)
            for label, at in _positions(self.left, i).items():
                if label in theirs and getattr(label, "name", "").startswith(_HELD_BY_FUNCTIONS):
                    self._queue(pair, at, theirs[label], pair.place.part(label))

    def _items(self, pair: _Pair, i: int, j: int) -> Iterator[ResultChange]:
        size, new_size = len(self.left.children(i)), len(self.right.children(j))
        is_log = size > new_size > 0 and i in self.first.logs
        skipped = size - new_size if is_log else 0
        if is_log:
            message = f"has {new_size:,} of the first run's {size:,} items, as a log does"
            yield ResultChange(pair.place, message, Role.NOTE)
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

    def _arrays(self, pair: _Pair, mine: Any, theirs: Any) -> Iterator[ResultChange]:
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

    def _values(self, pair: _Pair, before: Cell, after: Cell) -> Iterator[ResultChange]:
        sides = (self.left, before), (self.right, after)
        if not same_atom(before, after) and (found := describe(*sides, pair.place, self.tolerance)):
            texts = {_ADDRESS.sub("", each) for each in (before, after) if type(each) is str}
            is_an_address = type(before) is type(after) is str and len(texts) == 1
            change = self._change(
                pair, found.message, Role.NOTE if is_an_address else self._role(pair)
            )
            value = after.checksum() if isinstance(after, Elements) else hash(str(after))
            yield change._replace(
                rounding=found.rounding,
                after=value,
                is_fraction=type(after) is float and after % 1 != 0,
            )

    def _role(self, pair: _Pair) -> Role:
        if pair.place.topic:
            return Role.NOTE
        sides = (self.first, pair.first), (self.second, pair.second)
        return max(ending.role_at(at) for ending, at in sides if at is not None)

    def _change(self, pair: _Pair, message: str, role: Role) -> ResultChange:
        is_split = (
            pair.first in self.first.split_by_rank or pair.second in self.second.split_by_rank
        )
        return ResultChange(pair.place, message, role, message, is_split_by_rank=is_split)

    def _whole_parts(self, pair: _Pair, paired: tuple[set[int], set[int]]) -> ResultChange | None:
        """Describe a part that only one run has. It has the highest role of all that it holds."""
        before, after = self._cells(pair)
        if (
            pair.place.name is None
            and _is_empty(self.left, before)
            and _is_empty(self.right, after)
        ):
            return None  # as a defaultdict makes on a look-up
        role = self._role(pair)
        for ending, cell, others in zip(
            (self.first, self.second), (before, after), paired, strict=True
        ):
            if is_node(cell) and not pair.place.topic:
                role = max(role, _highest_role(ending, cell[0], others))
        found = describe((self.left, before), (self.right, after), pair.place, self.tolerance)
        return found and self._change(pair, found.message, role)._replace(is_in_both=False)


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


def _alike(before: Any, after: Any) -> tuple[Cell, Cell]:
    """Make cells of two numbers, of one type, so that a tolerance applies to both."""
    if type(before) is not type(after):
        before, after = float(before), float(after)
    return NAN if before != before else before, NAN if after != after else after


def _highest_role(ending: Ending, node: int, paired: set[int]) -> Role:
    snapshot, pending, seen, role = ending.snapshot, [node], paired, Role.NOTE
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            start = snapshot.starts[node]
            positions = range(start, start + len(snapshot.children(node)))
            role = max([role, *map(ending.role_at, positions)])
            pending += snapshot.child_nodes(node)
    return role
