"""A snapshot: an object graph as flat tables, so that equal graphs compare at C speed."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, Final, NamedTuple

from .elements import Elements
from .parts import Label, Probe, Text

# A cell is a plain value, or `(index,)` for another node. Cell 0 is the root.
Cell = Any

NAN: Final = Text("nan")
NEGATIVE_ZERO: Final = Text("-0.0")


class Kind(Enum):
    SEQUENCE = "sequence"
    MAPPING = "mapping"  # its cells are the keys, then the values
    SET = "set"
    RECORD = "record"  # one cell for each label
    REFERENCE = "reference"  # importable; its one cell is the name
    CLASS = "class"  # a record of a class's definition
    FUNCTION = "function"  # a record of a function's definition


class Form(NamedTuple):
    """What all instances of one class have in common."""

    kind: Kind
    type_name: str
    mutable: bool = True
    owned: bool = True
    labels: Mapping[str, Label] = {}
    cached: frozenset[str] = frozenset()
    has_own_eq: bool = False
    by_value: bool = False  # its class can't be imported


def is_node(cell: Cell) -> bool:
    return type(cell) is tuple


@dataclass(eq=False)
class Snapshot:
    cells: list[Cell]
    # By node, in breadth-first order.
    forms: list[Form] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    objects: list[Any] = field(default_factory=list)  # empty if made in another process
    # Records only.
    labels: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    nodes_by_id: dict[int, tuple[int]] = field(default_factory=dict)
    elements: dict[int, Elements] = field(default_factory=dict)
    # Each array that shares memory, and the first array in that memory.
    aliases: dict[int, int] = field(default_factory=dict)
    probes: list[tuple[int, Probe]] = field(default_factory=list)
    revisits: int = 0

    # What the walk met, which decides how careful the check has to be.
    may_crash: bool = False
    has_hooks: bool = False
    has_hidden_state: bool = False
    unread_natives: set[str] = field(default_factory=set)
    unsafe_to_read: bool = False
    devices: set[str] = field(default_factory=set)

    def children(self, node: int) -> list[Cell]:
        end = self.starts[node + 1] if node + 1 < len(self.starts) else len(self.cells)
        return self.cells[self.starts[node] : end]

    def child_nodes(self, node: int) -> Iterator[int]:
        return (cell[0] for cell in self.children(node) if type(cell) is tuple)

    def parts(self, node: int) -> dict[Any, Cell]:
        return dict(zip(self.labels[node], self.children(node), strict=True))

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

    def detached(self, known_digests: Container[bytes | None]) -> "Snapshot":
        """Plain data for a process that already has the arrays with these digests."""
        for elements in self.elements.values():
            elements.detach(keep_contents=elements.digest not in known_digests)
        return Snapshot(
            self.cells,
            self.forms,
            self.starts,
            labels=self.labels,
            elements=self.elements,
            aliases=self.aliases,
        )
