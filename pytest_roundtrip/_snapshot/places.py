"""Paths, written as a user would type them."""

from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, Final, NamedTuple

from .._ignore import Ignore, Progress
from .._text import clip
from .model import Cell, Form, NodeKind, Recording, Snapshot, is_node
from .parts import Label, Style
from .traits import is_foundation
from .values import show

# Unbounded paths would take quadratic memory in a deep graph.
_LONGEST: Final = 600


class Place(NamedTuple):
    path: str = "obj"
    what: str = ""  # the aspect of the object at `path`, such as its dtype
    topic: str | None = None
    style: Style = Style.ATTRIBUTE
    progress: Progress = frozenset()
    name: str | None = None  # of the attribute that the last step reads
    trail: tuple[Any, ...] = ()  # the trail before the last step, and that step
    # The nearest class on the way that could be to blame, and its attribute that leads here.
    owner: tuple[type, str] | None = None

    def steps(self) -> tuple[str, ...]:
        """The path after `obj`, such as `(".layers", "[0]")`."""
        steps, trail = [], self.trail
        while trail:
            trail, step = trail
            steps.append(step)
        return tuple(reversed(steps))

    def step(self, text: str, name: str | None = None) -> "Place":
        if self.what:
            what = clip(self.what + text, _LONGEST)
            return Place(self.path, what, self.topic, name=name, trail=self.trail, owner=self.owner)
        progress = self.progress and Ignore.advance(self.progress, text)
        path, owner = clip(self.path + text, _LONGEST), self.owner
        if owner and name and not owner[1]:
            owner = owner[0], name
        return Place(
            path, "", self.topic, Style.ATTRIBUTE, progress, name, (self.trail, text), owner
        )

    def inside(self, obj: object) -> "Place":
        """A list or a tensor is never to blame for how its holder saves it."""
        if self.owner and is_foundation(type(obj)):
            return self
        return self._replace(owner=(type(obj), ""))

    def part(self, label: Label) -> "Place":
        if label.style is Style.ATTRIBUTE:
            place = self.step(f".{label.name}", label.name)
        elif label.style is Style.FACT:
            what = clip(f"{self.what} {label.name}".lstrip(), _LONGEST)
            owner = self.owner and (self.owner[0], self.owner[1] or label.name)
            place = Place(
                self.path, what, self.topic, name=label.name, trail=self.trail, owner=owner
            )
        else:
            style = self.style if label.style is Style.INLINE else label.style
            place = self._replace(style=style, name=label.name)
        return place._replace(topic=label.topic) if label.topic and not self.topic else place

    def item(self, index: int) -> "Place":
        return self.step(f"[{index}]")

    def entry(self, snapshot: Snapshot, key: Cell, position: int) -> "Place":
        if self.style in (Style.MEMBERS, Style.ASPECTS) and type(key) is str:
            if key.isdigit():
                return self.step(f"[{key}]")
            if key.isidentifier():
                return self.step(f".{key}", key)
        text = show(snapshot, key)
        if is_node(key) and snapshot.forms[key[0]].mutable and text.endswith(">"):
            text = f"{text[:-1]} #{position}>"  # such keys all look alike
        return self.step(f"[{text}]")

    def key(self, position: int) -> "Place":
        return self.step(f"[<key #{position}>]")

    def member(self, snapshot: Snapshot, cell: Cell) -> "Place":
        return self.step(f"[{show(snapshot, cell)}]")


def label_of(form: Form, name: Any) -> Label:
    return name if type(name) is Label else form.labels.get(name) or Label(str(name))


def branches(snapshot: Snapshot, node: int, place: Place) -> Iterator[tuple[Place, Cell]]:
    """Each of a node's cells, with its place."""
    return _branches(snapshot, node, place, nodes_only=False)


def _branches(
    snapshot: Snapshot, node: int, place: Place, nodes_only: bool = True
) -> Iterator[tuple[Place, Cell]]:
    form, children = snapshot.forms[node], snapshot.children(node)
    keys = len(children) // 2
    if form.kind is NodeKind.RECORD and isinstance(snapshot, Recording):
        place = place.inside(snapshot.objects[node])
    for index, cell in enumerate(children):
        if nodes_only and not is_node(cell):
            continue
        if form.kind is NodeKind.SEQUENCE:
            yield place.item(index), cell
        elif form.kind is NodeKind.SET:
            yield place.member(snapshot, cell), cell
        elif form.kind is NodeKind.REFERENCE:
            yield place, cell
        elif form.kind is not NodeKind.MAPPING:
            yield place.part(label_of(form, snapshot.labels[node][index])), cell
        elif index < keys:
            yield place.key(index), cell
        else:
            yield place.entry(snapshot, children[index - keys], index - keys), cell


def places(
    snapshot: Snapshot, ignore: Ignore | None = None, skip: frozenset[NodeKind] = frozenset()
) -> Iterator[tuple[int, Place]]:
    """Every node with its plainest path. Kinds in `skip`, and what only they hold, are left out."""
    ignore = ignore or Ignore()
    direct = deque([(Place(progress=ignore.start), 0)] if snapshot.forms else [])
    roundabout: deque[tuple[Place, int]] = deque()
    seen = set()
    while direct or roundabout:
        place, node = (direct or roundabout).popleft()
        if node in seen or snapshot.forms[node].kind in skip or is_ignored(place, ignore):
            continue
        seen.add(node)
        yield node, place
        for below, (child,) in _branches(snapshot, node, place):
            plain = snapshot.forms[node].owned and not below.what and not below.topic
            (direct if plain else roundabout).append((below, child))


def is_ignored(place: Place, ignore: Ignore) -> bool:
    return ignore.covers(place.name, place.progress)


def place_of(snapshot: Snapshot, wanted: int) -> Place:
    return next((place for node, place in places(snapshot) if node == wanted), Place())


def places_of(snapshot: Snapshot, wanted: Collection[int], ignore: Ignore) -> dict[int, Place]:
    """Of those that aren't ignored."""
    found = ((node, place) for node, place in places(snapshot, ignore) if node in wanted)
    return dict(islice(found, len(wanted)))


def path_to_cell(unfinished: Snapshot, position: int) -> str:
    """Where a recording broke off. The cells from `position` on are still the objects."""
    cells = unfinished.cells[:position] + [None] * (len(unfinished.cells) - position)
    snapshot = Snapshot(cells, unfinished.forms, unfinished.starts, unfinished.labels)
    return place_of_cell(snapshot, position).path


def place_of_cell(snapshot: Snapshot, position: int) -> Place:
    if not position:
        return Place()
    owner = bisect_right(snapshot.starts, position) - 1
    below = branches(snapshot, owner, place_of(snapshot, owner))
    return next(islice(below, position - snapshot.starts[owner], None))[0]


def unmatched(snapshot: Snapshot, entries: Collection[str]) -> frozenset[str]:
    """The entries of `ignore` that name no place in the snapshot."""
    ignore = Ignore(entries)
    pending = [(Place(progress=ignore.start), 0)] if snapshot.forms else []
    seen: set[tuple[int, Progress]] = set()
    ignore.covers(None, ignore.start)
    while pending and len(ignore.used) < len(entries):
        place, node = pending.pop()
        if (node, place.progress) not in seen:
            seen.add((node, place.progress))
            for below, cell in branches(snapshot, node, place):
                is_ignored(below, ignore)
                pending += [(below, cell[0])] if is_node(cell) else []
    return frozenset(entries) - ignore.used


def is_within(steps: tuple[str, ...], above: tuple[str, ...]) -> bool:
    return steps[: len(above)] == above


def nodes_along(snapshot: Snapshot, steps: tuple[str, ...]) -> list[tuple[tuple[str, ...], int]]:
    """Follow the steps as far as they lead. Returns each node on the way, with the steps to it."""
    found: dict[tuple[str, ...], int] = {}
    pending = deque([(Place(), 0)] if snapshot.forms else [])
    while pending:
        place, node = pending.popleft()
        found.setdefault(place.steps(), node)
        if place.steps() != steps:
            below = ((at, cell[0]) for at, cell in _branches(snapshot, node, place) if not at.what)
            pending += (each for each in below if is_within(steps, each[0].steps()))
    return list(found.items())


def has_place(snapshot: Snapshot, steps: tuple[str, ...]) -> bool:
    return steps in dict(nodes_along(snapshot, steps))
