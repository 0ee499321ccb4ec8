"""In a run's process: record what `train` returned, and what each part is to the user."""

import dis
import inspect
import numbers
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cache
from types import CodeType, FunctionType
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._snapshot import classes, traits
from .._snapshot.model import NodeKind, Recording, Snapshot, is_node
from .._snapshot.parts import Label, Style
from .._snapshot.places import label_of, places
from .._snapshot.recorder import Recorder
from .._text import module_of, type_name

_DEFINITIONS: Final = (NodeKind.CLASS, NodeKind.FUNCTION, NodeKind.REFERENCE)
_NAMESPACES: Final = ("types.SimpleNamespace", "argparse.Namespace", "collections.UserDict")
_CONTAINERS: Final = (dict, list, tuple, set, frozenset, numbers.Number, str, bytes)


class Role(IntEnum):
    """What a difference in a value means. The highest role that fits decides."""

    BOOKKEEPING = auto()
    PLAIN = auto()  # it is returned, or a class of the project's own sets it
    ARRAY = auto()  # it is reached by public names
    STATE = auto()  # of a module, an optimizer or a scheduler


@dataclass
class Ending:
    """What one rank's `train` returned, as plain data."""

    snapshot: Snapshot
    roles: dict[int, Role]  # by the position of a cell
    returned: set[int]  # the nodes that are returned, themselves or in containers
    # Cells of state that is split another way on another number of ranks.
    split_by_rank: set[int] = field(default_factory=set)
    # By node: the steps to a sharded tensor, and this rank's share of it.
    shards: dict[int, tuple[tuple[str, ...], Any]] = field(default_factory=dict)
    # By node: the values of a sharded tensor, once the ranks' shares are joined.
    wholes: dict[int, Any] = field(default_factory=dict)

    @property
    def has_values(self) -> bool:
        """Whether a difference in anything would be a finding."""
        cells = (self.snapshot.cells[position] for position in self.roles)
        return any(cell is not None and not is_node(cell) for cell in cells)

    def role_at(self, position: int) -> Role:
        return self.roles.get(position, Role.BOOKKEEPING)


class _Edge(NamedTuple):
    position: int
    node: int  # that holds the cell
    label: Label | None  # None in a container


def ending_of(result: object, recorder: Recorder, known_digests: Container[Any]) -> Ending:
    """Record the result. Arrays with the known digests don't keep their values."""
    record = recorder.record(result)
    returned = _reach(record, [0], _is_inside_a_value)
    plain = returned | _reach(record, _set_by_own_classes(record), _is_inside_a_value)
    roles = dict.fromkeys(plain, Role.PLAIN)
    for position in _reach(record, [0], _is_public):
        if is_node(cell := record.cells[position]) and _is_array(record, cell[0]):
            roles |= dict.fromkeys(_reach(record, [position], _is_inside_an_array), Role.ARRAY)
    ending = Ending(record, roles, {c[0] for p in returned if is_node(c := record.cells[p])})
    if training := _libraries.training():
        state = _cells_named(record, training.state_attributes)
        roles |= dict.fromkeys(_reach(record, state, _is_inside_state), Role.STATE)
        weights = _reach(record, _cells_named(record, training.weight_attributes), _is_inside_state)
        split = _cells_named(record, training.attributes_split_by_rank)
        ending.split_by_rank = _reach(record, split, lambda *_: True) - weights
        shards = {n: s for n, obj in enumerate(record.objects) if (s := training.shard_of(obj))}
        located = places(record) if shards else ()
        ending.shards = {n: (at.steps(), shards[n]) for n, at in located if n in shards}
    ending.snapshot = record.detached(known_digests)
    return ending


def _edges(record: Recording, node: int) -> Iterator[_Edge]:
    form, start, labels = record.forms[node], record.starts[node], record.labels.get(node)
    if form.kind not in _DEFINITIONS:
        for index in range(len(record.children(node))):
            yield _Edge(start + index, node, label_of(form, labels[index]) if labels else None)


def _reach(
    record: Recording, start: Iterable[int], follows: Callable[[Recording, _Edge], bool]
) -> set[int]:
    """Return the positions of the cells that these lead to, by the edges that it `follows`."""
    pending, reached, entered = list(start), set(), set()
    while pending:
        reached.add(position := pending.pop())
        if is_node(cell := record.cells[position]) and cell[0] not in entered:
            entered.add(cell[0])
            edges = (e for e in _edges(record, cell[0]) if not (e.label and e.label.topic))
            pending += (e.position for e in edges if e.label is None or follows(record, e))
    return reached


def _is_array_class(cls: type) -> bool:
    return not _libraries.ARRAY_CLASSES.isdisjoint(map(type_name, classes.mro(cls)))


def _is_array(record: Recording, node: int) -> bool:
    """Say whether it is an array with dimensions. One without counts as a plain value."""
    values = record.elements.get(node)
    return _is_array_class(type(record.objects[node])) and (values is None or bool(values.shape))


def _is_inside_an_array(record: Recording, edge: _Edge) -> bool:
    assert edge.label is not None
    is_wrapper = edge.node not in record.elements  # its values are in its attributes
    is_array = _is_array_class(type(record.objects[edge.node]))
    return is_array and (is_wrapper or edge.label.style is not Style.ATTRIBUTE)


def _is_inside_a_value(record: Recording, edge: _Edge) -> bool:
    """Follow what containers, numbers, dates and tables are made of, and no other object."""
    assert edge.label is not None
    cls, form = type(record.objects[edge.node]), record.forms[edge.node]
    if _is_array_class(cls):
        return not _is_array(record, edge.node) and edge.label.style is Style.FACT
    if classes.package_of(cls) in _libraries.TABLE_LIBRARIES or type_name(cls) in _NAMESPACES:
        return True
    if issubclass(cls, _CONTAINERS) or edge.label.style is Style.INLINE:
        is_attribute = (
            type(record.labels[edge.node][edge.position - record.starts[edge.node]]) is str
        )
        return not is_attribute
    is_method = form.type_name in ("method", "builtin_function_or_method")
    return traits.is_foundation(cls) and not (form.mutable or is_method)


def _is_inside_state(record: Recording, edge: _Edge) -> bool:
    return _is_inside_an_array(record, edge) or _is_inside_a_value(record, edge)


def _is_public(record: Recording, edge: _Edge) -> bool:
    assert edge.label is not None
    form, cls = record.forms[edge.node], type(record.objects[edge.node])
    if classes.find(cls, "__next__")[0] or not form.owned or _is_array_class(cls):
        return False
    if edge.label.style is Style.FACT:
        return classes.package_of(cls) in _libraries.TABLE_LIBRARIES
    training = _libraries.training()
    if training and edge.label.name in training.attributes_split_by_rank(record.objects[edge.node]):
        return False  # only a load fills some of them, and the state among them counts anyway
    return edge.label.style is not Style.ATTRIBUTE or not edge.label.name.startswith("_")


def _cells_named(record: Recording, names_in: Callable[[Any], Container[str]]) -> Iterator[int]:
    """Yield the cells of the attributes that `names_in` gives for each object."""
    for node in record.labels:
        if names := names_in(record.objects[node]):
            yield from (
                e.position for e in _edges(record, node) if e.label and e.label.name in names
            )


def _set_by_own_classes(record: Recording) -> Iterator[int]:
    assigned = cache(_assigned_by)

    def names_in(obj: object) -> Container[str]:
        bases = [base for base in classes.mro(type(obj)) if not classes.is_stdlib(base)]
        own = [base for base in bases if classes.is_own_code(module_of(base))]
        if own and len(own) == len(bases):  # no library has a part in it
            return classes.attributes(obj).keys() - traits.cached_names(type(obj))
        return set().union(*map(assigned, own))

    return _cells_named(record, names_in)


def _assigned_by(cls: type) -> set[str]:
    """Return the attributes that the class declares, or that its own methods assign."""
    members = classes.namespace(cls)
    names = {name for name, member in members.items() if not hasattr(type(member), "__get__")}
    names.update(members.get("__dataclass_fields__", ()))
    functions = (getattr(m, "fset", None) if type(m) is property else m for m in members.values())
    pending = [inspect.unwrap(f).__code__ for f in functions if type(f) is FunctionType]
    while pending:
        code = pending.pop()
        names.update(i.argval for i in dis.get_instructions(code) if i.opname == "STORE_ATTR")
        pending += (constant for constant in code.co_consts if type(constant) is CodeType)
    return names
