"""Give one colour to the nodes of two snapshots that look the same, in close to linear time.

All nodes start with one colour. A colour splits when its nodes' cells differ, and then only the
parents of the nodes that moved are looked at again. The largest group keeps the colour, so no node
moves more than a logarithmic number of times.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Final

from .._snapshot.model import Cell, Form, NodeKind, Snapshot, is_node

Key = tuple[int, int]  # a side, 0 or 1, and a node of it
Counts = Callable[[Form, object], bool]  # whether a record's part is looked at

_MIX: Final = 0x9E3779B97F4A7C15
_BITS: Final = (1 << 64) - 1


def _scrambled(edge: int, colour: int) -> int:
    """Terms are summed, so they must not be close to linear in their inputs, as `hash` is."""
    value = (hash((edge, colour)) * _MIX) & _BITS
    return ((value ^ (value >> 29)) * _MIX) & _BITS


class Colours:
    def __init__(self, sides: tuple[Snapshot, Snapshot], passes: Iterable[Counts]) -> None:
        self.sides = sides
        keys = [(side, node) for side in (0, 1) for node in _below_unordered(sides[side])]
        self.of = dict.fromkeys(keys, 0)
        self.members = [set(keys)]
        self.after_each_pass = []
        for counts in passes:
            self._refine(counts)
            self.after_each_pass.append(dict(self.of))

    def _edges(self, key: Key, counts: Counts) -> Iterator[tuple[object, Cell]]:
        side, node = self.sides[key[0]], key[1]
        form, cells = side.forms[node], side.children(node)
        if node in side.labels:
            named = zip(side.labels[node], cells, strict=True)
            return (pair for pair in named if counts(form, pair[0]))
        return ((None, cell) for cell in cells) if form.kind is NodeKind.SET else enumerate(cells)

    def _refine(self, counts: Counts) -> None:
        looks: dict[Key, int] = {}
        parents: dict[Key, list[tuple[Key, int]]] = defaultdict(list)
        for key in self.of:
            look = hash(self.sides[key[0]].forms[key[1]].type_name)
            for name, cell in self._edges(key, counts):
                if is_node(cell):
                    parents[child := (key[0], cell[0])].append((key, edge := hash(name)))
                    look += _scrambled(edge, self.of[child])
                else:  # as text, since hash(-1) is hash(-2)
                    plain = str(cell) if type(cell) in (int, float) and cell < 0 else cell
                    look += _scrambled(hash((name, type(cell).__name__)), hash(plain))
            looks[key] = look
        changed = set(self.of)
        while changed:
            moves = list(self._split(changed, looks))
            changed = set()
            for key, old in moves:
                for parent, edge in parents[key]:
                    looks[parent] += _scrambled(edge, self.of[key]) - _scrambled(edge, old)
                    changed.add(parent)

    def _split(self, changed: set[Key], looks: dict[Key, int]) -> Iterator[tuple[Key, int]]:
        """Yields each node that moves, with the colour that it had."""
        by_colour: dict[int, dict[int, set[Key]]] = defaultdict(lambda: defaultdict(set))
        for key in changed:
            by_colour[self.of[key]][looks[key]].add(key)
        for colour, by_look in by_colour.items():
            members, groups = self.members[colour], sorted(by_look.values(), key=len)
            # One on each side is a pair, and a difference further down must not part them.
            if len(members) <= 2 and len({side for side, _ in members}) == len(members):
                continue
            unchanged = len(members) - sum(map(len, groups))
            if len(groups[-1]) > unchanged:
                rest = members.difference(*groups)
                groups[-1:] = [rest] if rest else []
            for group in groups:
                members -= group
                self.of.update(dict.fromkeys(group, len(self.members)))
                self.members.append(group)
                yield from ((key, colour) for key in group)


def _below_unordered(side: Snapshot) -> set[int]:
    pending: list[int] = []
    for node, form in enumerate(side.forms):
        if form.kind in (NodeKind.SET, NodeKind.MAPPING):
            cells = side.children(node)
            members = cells if form.kind is NodeKind.SET else cells[: len(cells) // 2]
            pending += (cell[0] for cell in members if is_node(cell))
    region = set()
    while pending:
        if (node := pending.pop()) not in region:
            region.add(node)
            pending += side.child_nodes(node)
    return region
