"""Pair the members of two sets, or the keys of two dicts, by what they look like."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Final, NamedTuple

from .._snapshot.model import Cell, Form, Recording, Snapshot, is_node
from .._snapshot.places import label_of
from .colours import Colours

_MOST_COMPARISONS: Final = 250_000

Group = tuple[list[int], list[int]]  # nodes of the left side, and of the right


class Match(NamedTuple):
    left: int | None  # a position, or None where the other side has no partner
    right: int | None
    guessed: bool = False  # others looked just the same


class Matcher:
    def __init__(self, left: Snapshot, right: Snapshot, ignored: frozenset[str]) -> None:
        self.sides, self.ignored = (left, right), ignored

    @cached_property
    def _colours(self) -> Colours:
        # Public state decides first, since caches and notes may rightly differ.
        return Colours(self.sides, (self._is_essential, self._is_compared))

    def look_of_copy(self, node: int) -> Hashable:
        """The same for nodes of the copy that can't be told apart."""
        return "colour", self._colours.of.get((1, node), ~node)

    def match(self, left: list[Cell], right: list[Cell], paired: Mapping[int, int]) -> list[Match]:
        """`paired` maps the left nodes that other paths have already paired."""
        free = {(type(cell), cell): position for position, cell in enumerate(right)}
        matches, waiting = [], {}
        for position, cell in enumerate(left):
            partner = self._known_partner(cell[0], paired) if is_node(cell) else cell
            if (part := self.sides[0].with_id(cell)) and (int, cell) not in free:
                partner = self._ids_in_copy.get(paired.get(part[0], -1), cell)
            found = free.pop((type(partner), partner), None)
            if found is None and is_node(cell):
                waiting[cell[0]] = position
            else:
                matches.append(Match(position, found))
        others = {cell[0]: position for (_, cell), position in free.items() if is_node(cell)}
        if waiting and others:
            for mine, theirs, guessed in self._pair_nodes((list(waiting), list(others))):
                matches.append(Match(waiting.pop(mine), others[theirs], guessed))
                del free[tuple, (theirs,)]
        matches += (Match(position, None) for position in waiting.values())
        return matches + [Match(None, position) for position in free.values()]

    @cached_property
    def _ids_in_copy(self) -> dict[int, int]:
        return {node: number for number, (node,) in self.sides[1].nodes_by_id.items()}

    def _known_partner(self, node: int, paired: Mapping[int, int]) -> Cell:
        """Return the cell that it was paired with, or that stands for the very same object."""
        left, right = self.sides
        if node in paired or not isinstance(right, Recording):
            return (paired.get(node),)
        return right.nodes_by_id.get(id(left.object_at(node)), (None,))

    def _pair_nodes(self, group: Group, depth: int = 0) -> Iterator[tuple[int, int, bool]]:
        """Nodes of one colour are paired, and then the others by what they have in common."""
        passes = self._colours.after_each_pass
        alike: dict[int, Group] = defaultdict(lambda: ([], []))
        for side, nodes in enumerate(group):
            for node in nodes:
                alike[passes[depth][side, node]][side].append(node)
        unlike: Group = [], []
        for mine, theirs in alike.values():
            if len(mine) != len(theirs):
                unlike[0].extend(mine)
                unlike[1].extend(theirs)
            elif len(mine) > 1 and depth + 1 < len(passes):
                yield from self._pair_nodes((mine, theirs), depth + 1)
            else:
                yield from ((a, b, len(mine) > 1) for a, b in zip(mine, theirs, strict=True))
        yield from self._most_similar(unlike)

    def _is_compared(self, form: Form, name: object) -> bool:
        return label_of(form, name).name not in self.ignored and name not in form.filled_by_hash

    def _is_essential(self, form: Form, name: object) -> bool:
        label = label_of(form, name)
        may_be_cache = label.name.startswith("_") or label.name in form.cached
        return self._is_compared(form, name) and not (label.topic or may_be_cache)

    def _most_similar(self, group: Group) -> Iterator[tuple[int, int, bool]]:
        mine, theirs = group
        guessed = len(mine) > 1 or len(theirs) > 1
        left = {node: _features(self.sides[0], node) for node in mine}
        right = {node: _features(self.sides[1], node) for node in theirs}
        if len(mine) * len(theirs) > _MOST_COMPARISONS:
            # Those that look the same nearby fall into the same place in this order.
            ordered = (sorted(s, key=lambda n: hash(frozenset(s[n]))) for s in (left, right))
            yield from ((a, b, guessed) for a, b in zip(*ordered, strict=False))
            return
        for _, a, b in sorted((-len(left[a] & right[b]), a, b) for a in mine for b in theirs):
            if a in left and b in right:
                del left[a], right[b]
                yield a, b, guessed


def _features(side: Snapshot, node: int, depth: int = 3) -> set[Hashable]:
    found: set[Hashable] = {side.forms[node].type_name}
    cells = side.children(node)[:30]
    for name, cell in zip(side.labels.get(node) or range(len(cells)), cells, strict=False):
        if not is_node(cell):
            found.add((name, cell))
        elif depth:
            found.update((name, feature) for feature in _features(side, cell[0], depth - 1))
    return found
