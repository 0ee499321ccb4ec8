"""Record what a run ended with, and what a difference in each part would mean."""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from .. import _libraries
from .._attempt import attempt
from .._snapshot import classes, hooks
from .._snapshot.model import NodeKind, Recording, Snapshot, is_node
from .._snapshot.places import places, places_of
from .._snapshot.recorder import Recorder
from .._system import files
from .._system.real import pickle
from .._text import type_name
from . import roles
from .roles import Role

_POINTER: Final = re.compile(r"ctypes\.c_(void|char)_p|_ctypes\._Pointer|PyCapsule|_CDataBase")
_ADDRESSES: Final = range(1 << 32, 1 << 48)
RESULT, FIRST_OPTIMIZER = 1, 2  # the positions of their cells


@dataclass
class Ending:
    """What one rank ended with, or what a file holds, as plain data."""

    snapshot: Snapshot  # of a list: the result, and then each optimizer that has stepped
    roles: dict[int, Role]  # by the position of a cell
    logs: set[int]  # the nodes of the lists that may hold only the end of the first run's
    # Cells of state that is split another way on another number of ranks.
    split_by_rank: set[int] = field(default_factory=set)
    # By node: the steps to a sharded tensor, and this rank's share of it.
    shards: dict[int, tuple[tuple[str, ...], Any]] = field(default_factory=dict)
    # By node: the values of a sharded tensor, once the ranks' shares are joined.
    wholes: dict[int, Any] = field(default_factory=dict)
    optimizers: list[object] = field(default_factory=list)  # what tells each from the others

    def role_at(self, position: int) -> Role:
        return self.roles.get(position, Role.NOTE)


class Summary(NamedTuple):
    """What the test's process learns of an ending."""

    file: str
    has_optimizers: bool
    arrays: int  # in the result, with the other state
    plain_values: int
    unreadable: list[tuple[str, bool]]  # each part's path and type, and whether it is returned
    digests: frozenset[bytes | None]
    devices: set[str]


def write(
    result: object, optimizers: list[Any], recorder: Recorder, known: Container[Any], file: str
) -> Summary:
    """Record the ending in a file. Arrays with the known digests don't keep their values."""
    training = _libraries.training()
    states = [training.state_of(each) for each in optimizers] if training else []
    record = record_whole([result, *states], recorder)
    ending = Ending(record, roles.of(record), roles.possible_logs(record))
    ending.optimizers = [
        (s.type_name, [p.numel() for p in next(iter(s.parts.values()))]) for s in states
    ]
    if training:
        ending.split_by_rank = roles.split_by_rank(record)
        shards = {n: s for n, obj in enumerate(record.objects) if (s := training.shard_of(obj))}
        located = places(record) if shards else ()
        ending.shards = {n: (at.steps(), shards[n]) for n, at in located if n in shards}
    in_result = roles.reach(record, [RESULT], lambda *_: True)
    counted = [ending.role_at(p) for p in in_result if not _is_empty(record.cells[p])]
    summary = Summary(
        file,
        bool(states),
        sum(role >= Role.ARRAY for role in counted),
        counted.count(Role.PLAIN),
        list(_unreadable(record, ending)),
        frozenset(values.digest for values in record.elements.values()),
        record.devices,
    )
    ending.snapshot = record.detached(known)
    files.write_unsynced(file, pickle.dumps(ending, pickle.HIGHEST_PROTOCOL))
    return summary


def _is_empty(cell: object) -> bool:
    return cell is None or is_node(cell)


def record_whole(root: object, recorder: Recorder) -> Recording:
    """Record it, with each object that holds an address by what it pickles."""
    record, adapters = recorder.record(root), recorder.layouts.user_adapters
    holders = {type_name(type(each)) for each in _holders_of_addresses(record)} - adapters.keys()
    if not holders:
        return record
    return Recorder(recorder.max_objects, adapters | dict.fromkeys(holders, _pickled)).record(root)


def _holders_of_addresses(record: Recording) -> Iterator[object]:
    pointers = {id(cls) for cls in record.classes if _is_pointer(cls)}
    for node in record.labels:
        cls = type(obj := record.objects[node])
        if record.forms[node].kind is NodeKind.RECORD and not roles.is_framework(cls):
            values = [record.objects[c[0]] if is_node(c) else c for c in record.children(node)]
            has_number = any(type(each) is int and each in _ADDRESSES for each in values)
            has_pointer = any(id(type(each)) in pointers for each in values)
            is_plain = classes.is_stdlib(cls) or type(obj).__module__.startswith("pytest_roundtrip")
            if (has_pointer or (has_number and hooks.has_python_dump_hook(cls))) and not is_plain:
                yield obj


def _is_pointer(cls: type) -> bool:
    return any(_POINTER.search(type_name(base)) for base in classes.mro(cls))


def _pickled(obj: Any) -> dict[str, object]:
    reduced, error = attempt(obj.__reduce_ex__, 4)
    if error is not None or isinstance(reduced, str):
        return {"state": UnreadState()}
    state = (*reduced, None)[2]
    parts = state if type(state) is dict else {"state": state}
    # Without a hook of its own, it gives just the address again.
    kept = {n: UnreadState() if _is_pointer(type(v)) else v for n, v in parts.items()}
    return {"arguments": tuple(each for each in reduced[1] if each is not type(obj)), **kept}


class UnreadState:
    """Stands for state that can't be had."""


def _unreadable(record: Recording, ending: Ending) -> Iterator[tuple[str, bool]]:
    marks = {n for n, obj in enumerate(record.objects) if type(obj) is UnreadState}
    holders = (n for n in record.labels if marks and not marks.isdisjoint(record.child_nodes(n)))
    counted = {c[0] for p in ending.roles if is_node(c := record.cells[p])}
    returned = {c[0] for p in roles.returned(record) if is_node(c := record.cells[p])}
    nodes = {*record.opaque, *holders} & counted
    for node, place in places_of(record, nodes, roles.NOTHING_IGNORED).items():
        path = "".join(("result", *place.steps()[1:]))
        yield f"{path} ({record.forms[node].type_name})", node in returned


def of_file(loaded: object, recorder: Recorder) -> Ending:
    """Record what a file holds. Only its arrays and floats count, apart from random states."""
    record = record_whole([loaded], recorder)
    is_counted: Callable[[int], bool] = lambda at: roles.is_array_or_float(record, at)  # noqa: E731
    found = {at: role for at, role in roles.of(record, _is_random_state).items() if is_counted(at)}
    return Ending(record, found, roles.lists_of_plain_values(record, range(len(record.forms))))


def _is_random_state(obj: Any) -> bool:
    names = set(map(type_name, classes.mro(type(obj))))
    if (
        not names.isdisjoint(_libraries.GENERATORS)
        or "numpy.random.bit_generator.BitGenerator" in names
    ):
        return True
    if type(obj) in (tuple, list) and len(obj) in (3, 5):  # Python's, and numpy's older one
        return (type(obj[0]) is str and obj[0] == "MT19937") or (
            type(obj[1]) in (tuple, list) and len(obj[1]) == 625
        )
    training = _libraries.training()
    is_numpys = type(obj) is dict and "bit_generator" in obj
    return is_numpys or bool(training and training.is_random_state(obj))
