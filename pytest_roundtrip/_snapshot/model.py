"""A snapshot: an object graph as flat tables, so that equal graphs compare at C speed."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum
from functools import cached_property
from typing import Any, Final, NamedTuple

from .elements import Elements
from .parts import Label, Probe, Text

# A cell is a plain value, or `(index,)` for another node. Cell 0 is the root.
Cell = Any

NAN: Final = Text("nan")
NEGATIVE_ZERO: Final = Text("-0.0")
NO_OBJECT: Final = object()
_HOST: Final = frozenset({"cpu", "meta"})


class NodeKind(Enum):
    SEQUENCE = "sequence"
    MAPPING = "mapping"  # its cells are the keys, then the values
    SET = "set"
    RECORD = "record"  # one cell for each label
    REFERENCE = "reference"  # importable; its one cell is the name
    CLASS = "class"  # a record of a class's definition
    FUNCTION = "function"  # a record of a function's definition


class Form(NamedTuple):
    """What all instances of one class have in common."""

    kind: NodeKind
    type_name: str
    mutable: bool = True
    owned: bool = True
    labels: Mapping[str, Label] = {}
    cached: frozenset[str] = frozenset()
    filled_by_hash: frozenset[str] = frozenset()
    may_be_frozen: bool = False  # then it isn't mutable after all
    has_own_eq: bool = False
    by_value: bool = False  # its class can't be imported
    native: bool = False  # read through the state that its native code pickles
    iterator: bool = False  # a generator, or one of Python's own iterators


def is_node(cell: Cell) -> bool:
    return type(cell) is tuple


@dataclass(eq=False)
class Snapshot:
    """Plain data, which can go to another process."""

    cells: list[Cell]
    # By node, in breadth-first order.
    forms: list[Form] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    # Records only.
    labels: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    elements: dict[int, Elements] = field(default_factory=dict)
    # Each array that shares memory, and the first array in that memory.
    aliases: dict[int, int] = field(default_factory=dict)
    # Native parts of which nothing could be read.
    opaque: list[int] = field(default_factory=list)
    devices: set[str] = field(default_factory=set)
    # By the id of its object. Without the objects, only for the ids that some cell holds.
    nodes_by_id: dict[int, tuple[int]] = field(default_factory=dict)

    def children(self, node: int) -> list[Cell]:
        end = self.starts[node + 1] if node + 1 < len(self.starts) else len(self.cells)
        return self.cells[self.starts[node] : end]

    def child_nodes(self, node: int) -> Iterator[int]:
        return (cell[0] for cell in self.children(node) if type(cell) is tuple)

    def parts(self, node: int) -> dict[Any, Cell]:
        return dict(zip(self.labels[node], self.children(node), strict=True))

    def with_id(self, cell: Cell) -> tuple[int] | None:
        """Return the cell of the part whose `id` this number is."""
        return self.nodes_by_id.get(cell) if type(cell) is int else None

    @property
    def is_on_a_device(self) -> bool:
        """Whether anything is in an accelerator's memory."""
        others = self.devices - _HOST
        return bool(others) and any(each.partition(":")[0] not in _HOST for each in others)

    def object_at(self, node: int) -> Any:
        """Only a `Recording` has its objects."""
        return NO_OBJECT

    @cached_property
    def _cell_types(self) -> list[type]:
        return list(map(type, self.cells))

    def is_identical(self, other: "Snapshot") -> bool:
        """If true, the two are equal. If false, only a full comparison can tell."""
        return (
            self.starts == other.starts
            and self._cell_types == list(map(type, other.cells))  # True is not 1
            and self.cells == other.cells
            and self.forms == other.forms
            and self.labels == other.labels
            and self.aliases == other.aliases
        )


@dataclass(eq=False)
class Recording(Snapshot):
    """A snapshot together with the live objects that it was taken from."""

    objects: list[Any] = field(default_factory=list)
    classes: list[type] = field(default_factory=list)  # of the instances among the objects
    probes: list[tuple[int, Probe]] = field(default_factory=list)
    revisits: int = 0
    # Whether every type that was met is known to do no harm.
    inert: bool = True
    # Whether a serializer visits more than was recorded.
    has_hidden_state: bool = False  # a dump may see state that the recording doesn't
    unread_natives: set[str] = field(default_factory=set)
    unsafe_to_read: bool = False

    def object_at(self, node: int) -> Any:
        return self.objects[node]

    def instances(self, base: Any) -> list[Any]:
        """The objects whose class derives from `base`."""
        kinds = {id(cls) for cls in self.classes if type.__subclasscheck__(base, cls)}
        return [obj for obj in self.objects if id(type(obj)) in kinds] if kinds else []

    def detached(self, known_digests: Container[bytes | None] = ()) -> Snapshot:
        """Let go of the objects. Arrays with these digests needn't keep their values."""
        for elements in self.elements.values():
            elements.detach(keep_contents=elements.digest not in known_digests)
        plain = Snapshot(*(getattr(self, each.name) for each in fields(Snapshot)))
        plain.nodes_by_id = {cell: node for cell in self.cells if (node := self.with_id(cell))}
        return plain
