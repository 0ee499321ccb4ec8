"""Paths, written as a user would type them."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from .._options.ignore import Ignore, Progress
from .._snapshot.model import Cell, Form, Kind, Snapshot, is_node
from .._snapshot.parts import Label, Style
from .._text import clip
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

    def step(self, text: str, name: str | None = None) -> "Place":
        if self.what:
            return Place(self.path, clip(self.what + text, _LONGEST), self.topic, name=name)
        progress = self.progress and Ignore.advance(self.progress, text)
        path = clip(self.path + text, _LONGEST)
        return Place(path, "", self.topic, Style.ATTRIBUTE, progress, name)

    def part(self, label: Label) -> "Place":
        if label.style is Style.ATTRIBUTE:
            place = self.step(f".{label.name}", label.name)
        elif label.style is Style.FACT:
            what = clip(f"{self.what} {label.name}".lstrip(), _LONGEST)
            place = Place(self.path, what, self.topic, name=label.name)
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


def _branches(snapshot: Snapshot, node: int, place: Place) -> Iterator[tuple[Place, int]]:
    form, children = snapshot.forms[node], snapshot.children(node)
    keys = len(children) // 2
    for index, cell in enumerate(children):
        if not is_node(cell):
            continue
        if form.kind is Kind.SEQUENCE:
            yield place.item(index), cell[0]
        elif form.kind is Kind.SET:
            yield place.member(snapshot, cell), cell[0]
        elif form.kind is not Kind.MAPPING:
            yield place.part(label_of(form, snapshot.labels[node][index])), cell[0]
        elif index < keys:
            yield place.key(index), cell[0]
        else:
            yield place.entry(snapshot, children[index - keys], index - keys), cell[0]


def places(
    snapshot: Snapshot, ignore: Ignore | None = None, skip: frozenset[Kind] = frozenset()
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
        for branch in _branches(snapshot, node, place):
            plain = snapshot.forms[node].owned and not branch[0].what and not branch[0].topic
            (direct if plain else roundabout).append(branch)


def is_ignored(place: Place, ignore: Ignore) -> bool:
    return place.name in ignore.names or (bool(place.progress) and ignore.matched(place.progress))


def place_of(snapshot: Snapshot, wanted: int) -> Place:
    return next((place for node, place in places(snapshot) if node == wanted), Place())
