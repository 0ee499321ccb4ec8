"""Say what a difference in each cell of a result means. The nearest holder decides."""

from collections.abc import Callable, Container, Iterable, Iterator
from enum import IntEnum, auto
from functools import cached_property
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._ignore import Ignore
from .._snapshot import classes, code
from .._snapshot.elements import Elements
from .._snapshot.model import NAN, NEGATIVE_ZERO, NodeKind, Recording, is_node
from .._snapshot.parts import CLASS, ITEMS, Label, Style
from .._snapshot.places import label_of
from .._text import type_name

NOTHING_IGNORED: Final = Ignore()
_BUFFERS: Final = ("bytearray", "array.array", "memoryview")
_LONG_TEXT: Final = 256  # longer bytes or text are a native model's own dump, and no plain value


class Role(IntEnum):
    """The highest role that fits decides."""

    NOTE = auto()
    PLAIN = auto()  # a finding, unless it differs between any two runs
    ARRAY = auto()
    STATE = auto()  # of a module, an optimizer, a scheduler, a gradient scaler or a metric


class _Edge(NamedTuple):
    position: int
    node: int  # that holds the cell
    label: Label | None  # None in a plain container


def _frameworks() -> Any:
    return _libraries.load("frameworks")


def is_framework(cls: type) -> bool:
    known = _frameworks()
    return classes.package_of(cls) in known.PACKAGES or type_name(cls) in known.CLASSES


def _edges(record: Recording, node: int) -> Iterator[_Edge]:
    form, start, labels = record.forms[node], record.starts[node], record.labels.get(node)
    if form.kind is not NodeKind.CLASS:
        for index in range(len(record.children(node))):
            label = label_of(form, labels[index]) if labels else None
            if not (label and (label.topic or label == CLASS or label.name == "__code__")):
                yield _Edge(start + index, node, label)


def reach(
    record: Recording, start: Iterable[int], follows: Callable[[Recording, _Edge], bool]
) -> set[int]:
    """Return the positions of the cells that these lead to, by the edges that it `follows`."""
    pending, reached, entered = list(start), set(), set()
    while pending:
        reached.add(position := pending.pop())
        if is_node(cell := record.cells[position]) and cell[0] not in entered:
            entered.add(cell[0])
            pending += (e.position for e in _edges(record, cell[0]) if follows(record, e))
    return reached


def _is_array_class(cls: type) -> bool:
    return not _libraries.ARRAY_CLASSES.isdisjoint(map(type_name, classes.mro(cls)))


def _is_inside_a_container(record: Recording, edge: _Edge) -> bool:
    """Follow what containers, arrays, tables and Python's own objects are made of."""
    cls, label = type(record.objects[edge.node]), edge.label
    if label is None or label.style is Style.INLINE:
        return True
    if _is_iterator(cls):
        return False
    if _is_array_class(cls):  # a wrapper has its values in its attributes
        return label.style is not Style.ATTRIBUTE or edge.node not in record.elements
    is_named_tuple = issubclass(cls, tuple) and not is_framework(cls)
    is_material = classes.package_of(cls) in {"numpy", *_libraries.TABLE_LIBRARIES}
    is_material |= type_name(cls) in _libraries.GENERATORS
    return is_named_tuple or is_material or classes.is_stdlib(cls) or _is_an_adapters(cls)


def _is_an_adapters(cls: type) -> bool:
    return type_name(cls) == "pytest_roundtrip._snapshot.parts.Record"


def _is_iterator(cls: type) -> bool:
    return classes.find(cls, "__next__")[0] is not None


def returned(record: Recording) -> set[int]:
    """Return the cells of what is returned, itself or in containers."""
    return reach(record, [1], _is_inside_a_container)


def of(
    record: Recording, is_left_out: Callable[[object], bool] = lambda _: False
) -> dict[int, Role]:
    """Return the role of each cell that counts. The root is a list: the result, then optimizers."""

    def is_visible(_: Recording, edge: _Edge) -> bool:
        obj, name = record.objects[edge.node], edge.label and edge.label.name
        is_cached = name in record.forms[edge.node].cached
        return not (is_cached or (edge.label and _is_iterator(type(obj))) or edge.node in left_out)

    left_out = {node for node, obj in enumerate(record.objects) if is_left_out(obj)}
    visible, holders = reach(record, [0], is_visible), _Holders(record)
    edges = (edge for node in record.labels for edge in _edges(record, node))
    held = [edge for edge in edges if not _is_inside_a_container(record, edge)]
    own = [edge.position for edge in held if edge.position in visible and holders.counts(edge)]
    counted = reach(record, [1, *own], _is_inside_a_container) & visible
    roles = dict.fromkeys(counted, Role.PLAIN)
    arrays = reach(record, (p for p in counted if _is_array(record, p)), _is_inside_a_container)
    roles |= dict.fromkeys(arrays & visible, Role.ARRAY)
    state = [edge.position for edge in held if holders.is_state(edge)]
    optimizers = range(2, 1 + len(record.children(0)))
    state += optimizers
    return roles | dict.fromkeys(reach(record, state, _is_inside_a_container), Role.STATE)


def _is_array(record: Recording, position: int) -> bool:
    """Say whether it is an array with dimensions. One without counts as a plain value."""
    if not is_node(cell := record.cells[position]):
        return isinstance(cell, str | bytes) and len(cell) > _LONG_TEXT
    cls, values = type(record.objects[cell[0]]), record.elements.get(cell[0])
    if _is_array_class(cls):
        return bool(values.shape if values else getattr(record.objects[cell[0]], "ndim", 1))
    return type_name(cls) in _BUFFERS


def is_array_or_float(record: Recording, position: int) -> bool:
    cell = record.cells[position]
    if is_node(cell):
        cls = type(record.objects[cell[0]])
        return _is_array_class(cls) or type_name(cls) in _BUFFERS
    return isinstance(cell, float | Elements) or cell is NAN or cell is NEGATIVE_ZERO


class _Holders:
    def __init__(self, record: Recording) -> None:
        self.record = record
        self._state: dict[int, Container[str]] = {}  # by node
        self._names: dict[int, frozenset[str]] = {}  # by a class's id
        self._counts: dict[tuple[int, str], bool] = {}

    def is_state(self, edge: _Edge) -> bool:
        if edge.node not in self._state:
            obj, training = self.record.objects[edge.node], _libraries.training()
            of_torch = training.state_attributes(obj) if training else ()
            self._state[edge.node] = {*of_torch, *_frameworks().state_attributes(obj)}
        return edge.label is not None and edge.label.name in self._state[edge.node]

    def counts(self, edge: _Edge) -> bool:
        """Say whether the attribute is anybody's but a framework's."""
        assert edge.label is not None
        cls, name = type(self.record.objects[edge.node]), edge.label.name
        if (id(cls), name) not in self._counts:
            self._counts[id(cls), name] = self._decide(cls, edge.label)
        return self._counts[id(cls), name]

    def _decide(self, cls: type, label: Label) -> bool:
        bases = [base for base in classes.mro(cls) if not classes.is_stdlib(base)]
        outside = [base for base in bases if not is_framework(base)]
        if len(outside) == len(bases):
            return not label.name.startswith(_frameworks().MARKS)
        if any(label.name in self._assigned_by(base) for base in outside):
            return True
        is_declared = any(label.name in self._assigned_by(base) for base in bases)
        is_an_adapters = label.style is not Style.ATTRIBUTE or not label.name.isidentifier()
        return not (is_declared or is_an_adapters or self._is_set_by_a_framework(label.name))

    def _assigned_by(self, cls: type) -> frozenset[str]:
        """Return the attributes that the class declares, or that its own methods assign."""
        if id(cls) not in self._names:
            members = classes.namespace(cls)
            names = {n for n, m in members.items() if not callable(m)} | {*code.annotated(cls)}
            for each in (each for member in members.values() for each in code.codes_of(member)):
                names |= code.assigned(each)
                if {"setattr", "__setattr__", "__dict__"}.intersection(each.co_names):
                    names.update(code.strings(each.co_consts))
            self._names[id(cls)] = frozenset(names)
        return self._names[id(cls)]

    @cached_property
    def _framework_classes(self) -> list[type]:
        bases = {id(base): base for cls in self.record.classes for base in classes.mro(cls)}
        return list(filter(is_framework, bases.values()))

    def _is_set_by_a_framework(self, name: str) -> bool:
        """Say whether one of their classes assigns it on another object than its own."""
        assigners = (cls for cls in self._framework_classes if name in self._assigned_by(cls))
        members = (member for cls in assigners for member in classes.namespace(cls).values())
        codes = (c for member in members for c in code.codes_of(member) if code.may_assign(c, name))
        is_marked = name.startswith(_frameworks().MARKS)
        return is_marked or any(name not in code.uses(each).assigned_to_self for each in codes)


def possible_logs(record: Recording) -> set[int]:
    cells = map(record.cells.__getitem__, returned(record))
    return lists_of_plain_values(record, {cell[0] for cell in cells if is_node(cell)})


def lists_of_plain_values(record: Recording, nodes: Iterable[int]) -> set[int]:
    """Return those of the nodes that are a `list` of plain values, or of dicts of them."""

    def is_plain(cell: Any, may_be_dict: bool = False) -> bool:
        if not is_node(cell):
            return True
        if may_be_dict and type(record.objects[cell[0]]) is dict:
            return all(map(is_plain, record.children(cell[0])))
        values = record.elements.get(cell[0])
        return (
            not values.shape
            if values
            else not record.forms[cell[0]].mutable and cell[0] in record.labels
        )

    # An adapter shows the items of a deque, say, as a list too.
    items = {
        record.parts(node).get(ITEMS) for node, labels in record.labels.items() if ITEMS in labels
    }
    lists = (n for n in nodes if type(record.objects[n]) is list and (n,) not in items)
    return {node for node in lists if all(is_plain(c, True) for c in record.children(node))}


def split_by_rank(record: Recording) -> set[int]:
    """Return the cells of the state that another number of ranks holds in other shares."""
    training = _libraries.load("torch.resuming")

    def cells(names_in: Callable[[Any], Container[str]]) -> Iterator[int]:
        for node in record.labels:
            if names := names_in(record.objects[node]):
                edges = _edges(record, node)
                yield from (e.position for e in edges if e.label and e.label.name in names)

    weights = reach(record, cells(training.weight_attributes), _is_inside_a_container)
    return reach(record, cells(training.attributes_split_by_rank), lambda *_: True) - weights
