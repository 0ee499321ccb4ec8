"""Pair the members of two sets, or the keys of two dicts, by what they look like."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Final, NamedTuple

from .._snapshot.model import Cell, Form, Kind, Snapshot, is_node
from .places import label_of

_MOST_WORK: Final = 3_000_000  # nodes coloured, over all rounds
_MOST_COMPARISONS: Final = 250_000

Group = tuple[list[int], list[int]]  # nodes of the left side, and of the right


class Match(NamedTuple):
    left: int | None  # a position, or None where the other side has no partner
    right: int | None
    guessed: bool = False  # others looked just the same


class _Colours:
    """Round k gives one number to all nodes that look the same k steps deep."""

    def __init__(self, sides: tuple[Snapshot, Snapshot], counts: Callable[..., bool]) -> None:
        self.sides, self.counts = sides, counts
        self.regions = [_below_unordered(side) for side in sides]
        self.rounds: list[list[dict[int, int]]] = []
        self.distinct = 0
        self.settled = False

    def __iter__(self) -> Iterator[list[dict[int, int]]]:
        depth = 0
        while depth < len(self.rounds) or not self.settled:
            if depth == len(self.rounds):
                self._add_round()
            yield self.rounds[depth]
            depth += 1

    def _add_round(self) -> None:
        previous = self.rounds[-1] if self.rounds else [{}, {}]
        numbers: dict[object, int] = {}
        self.rounds.append(
            [
                {n: numbers.setdefault(self._look(side, n, known), len(numbers)) for n in region}
                for side, region, known in zip(self.sides, self.regions, previous, strict=True)
            ]
        )
        work = len(self.rounds) * sum(map(len, self.regions))
        self.settled = len(numbers) == self.distinct or work > _MOST_WORK
        self.distinct = len(numbers)

    def _look(self, side: Snapshot, node: int, known: dict[int, int]) -> object:
        form = side.forms[node]
        cells = [known.get(c[0]) if is_node(c) else (type(c), c) for c in side.children(node)]
        if node in side.labels:
            named = zip(side.labels[node], cells, strict=True)
            return form.type_name, frozenset(pair for pair in named if self.counts(form, pair[0]))
        return form.type_name, frozenset(cells) if form.kind is Kind.SET else tuple(cells)


def _below_unordered(side: Snapshot) -> set[int]:
    pending: list[int] = []
    for node, form in enumerate(side.forms):
        if form.kind in (Kind.SET, Kind.MAPPING):
            cells = side.children(node)
            members = cells if form.kind is Kind.SET else cells[: len(cells) // 2]
            pending += (cell[0] for cell in members if is_node(cell))
    region = set()
    while pending:
        if (node := pending.pop()) not in region:
            region.add(node)
            pending += side.child_nodes(node)
    return region


class Matcher:
    def __init__(self, left: Snapshot, right: Snapshot, ignored: frozenset[str]) -> None:
        self.sides, self.ignored = (left, right), ignored
        self._passes: list[_Colours] = []

    def match(self, left: list[Cell], right: list[Cell], paired: Mapping[int, int]) -> list[Match]:
        """`paired` maps the left nodes that other paths have already paired."""
        free = {(type(cell), cell): position for position, cell in enumerate(right)}
        matches, waiting = [], {}
        for position, cell in enumerate(left):
            partner = (paired.get(cell[0]),) if is_node(cell) else cell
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

    def _pair_nodes(self, group: Group) -> Iterator[tuple[int, int, bool]]:
        # Public state decides first, since caches and notes may rightly differ.
        self._passes = self._passes or [
            _Colours(self.sides, self._is_essential),
            _Colours(self.sides, lambda form, name: label_of(form, name).name not in self.ignored),
        ]
        tied = [group]
        for colours in self._passes:
            for left_colours, right_colours in colours:
                groups, tied = tied, []
                for mine, theirs in groups:
                    alike, unlike = _split(mine, theirs, left_colours, right_colours)
                    yield from ((a[0], b[0], False) for a, b in alike if len(a) == 1)
                    tied += (found for found in alike if len(found[0]) > 1)
                    yield from self._most_similar(unlike)
                if not tied:
                    return
        for mine, theirs in tied:
            yield from ((a, b, True) for a, b in zip(mine, theirs, strict=True))

    def _is_essential(self, form: Form, name: object) -> bool:
        label = label_of(form, name)
        may_be_cache = label.name.startswith("_") or label.name in form.cached
        return not (label.topic or may_be_cache or label.name in self.ignored)

    def _most_similar(self, group: Group) -> Iterator[tuple[int, int, bool]]:
        mine, theirs = group
        guessed = len(mine) > 1 or len(theirs) > 1
        if len(mine) * len(theirs) > _MOST_COMPARISONS:
            yield from ((a, b, guessed) for a, b in zip(mine, theirs, strict=False))
            return
        left = {node: _features(self.sides[0], node) for node in mine}
        right = {node: _features(self.sides[1], node) for node in theirs}
        for _, a, b in sorted((-len(left[a] & right[b]), a, b) for a in mine for b in theirs):
            if a in left and b in right:
                del left[a], right[b]
                yield a, b, guessed


def _split(
    mine: list[int], theirs: list[int], left: dict[int, int], right: dict[int, int]
) -> tuple[list[Group], Group]:
    """The groups of one colour that are as large on both sides, and all the other nodes."""
    by_colour: dict[int, Group] = defaultdict(lambda: ([], []))
    for node in mine:
        by_colour[left[node]][0].append(node)
    for node in theirs:
        by_colour[right[node]][1].append(node)
    uneven = [(a, b) for a, b in by_colour.values() if len(a) != len(b)]
    unlike = [n for a, _ in uneven for n in a], [n for _, b in uneven for n in b]
    return [(a, b) for a, b in by_colour.values() if len(a) == len(b)], unlike


def _features(side: Snapshot, node: int, depth: int = 3) -> set[Hashable]:
    found: set[Hashable] = {side.forms[node].type_name}
    cells = side.children(node)[:30]
    for name, cell in zip(side.labels.get(node) or range(len(cells)), cells, strict=False):
        if not is_node(cell):
            found.add((name, cell))
        elif depth:
            found.update((name, feature) for feature in _features(side, cell[0], depth - 1))
    return found
