"""Watch a real serializer dump an object, to see which part it is at when it fails."""

import copy
import copyreg
import io
import sys
from collections.abc import Callable, Sequence
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from .._serializers.base import Codec
from .._snapshot.model import Recording
from .._text import type_name


class Position(NamedTuple):
    """Plain data, so that a child can send it just before it dies."""

    node: int  # the innermost part that the snapshot knows
    identity: int  # id() of the innermost object, known or not
    type_name: str
    in_class: bool  # it was reached through the definition of that part's class


class _Trail:
    def __init__(self, record: Recording, report: Callable[[Position], None]) -> None:
        self.known, self.report = record.nodes_by_id, report
        self.stack: list[tuple[object, int, bool]] = []

    def enter(self, obj: object) -> None:
        outer, node, in_class = self.stack[-1] if self.stack else (None, 0, False)
        if obj is type(outer):  # a class that can't be saved is its instance's fault
            self.stack.append((outer, node, True))
        elif id(obj) in self.known:
            self.stack.append((obj, self.known[id(obj)][0], False))
        else:
            self.stack.append((obj, node, in_class))
        self._tell()

    def leave(self) -> None:
        self.stack.pop()
        self._tell()

    def _tell(self) -> None:
        if self.stack:
            obj, node, in_class = self.stack[-1]
            self.report(Position(node, id(obj), type_name(type(obj)), in_class))


class _End:
    """Saved after an object's state. A C pickler gives no other sign that it is done with one."""


class _Watcher:
    """Mixed into the real pickler class. What it writes is never loaded."""

    trail: _Trail
    is_skipped: Callable[[object], bool]
    watched_protocol: int
    in_global = False

    def save(self, obj: object, *args: Any) -> None:
        """Only a pickler written in Python calls this."""
        self.trail.enter(obj)
        super().save(obj, *args)  # type: ignore[misc]
        self.trail.leave()

    def persistent_id(self, obj: object) -> str | None:
        if self.in_global:
            self.in_global = False
            self.trail.leave()
        if obj is not _End:
            return "skipped" if self.is_skipped(obj) else None
        self.trail.leave()
        return "end"

    def reducer_override(self, obj: Any) -> Any:
        if hasattr(super(), "save"):
            return NotImplemented
        self.trail.enter(obj)
        reduced = self._reduce(obj)
        if not isinstance(reduced, tuple) or len(reduced) < 2:
            self.in_global = True
            return reduced
        state = reduced[2] if len(reduced) > 2 else None
        return (*reduced[:2], (state, _End), *reduced[3:])

    def _reduce(self, obj: Any) -> Any:
        inherited = getattr(super(), "reducer_override", None)
        if inherited and (reduced := inherited(obj)) is not NotImplemented:
            return reduced
        cls = type(obj)
        if reducer := getattr(self, "dispatch_table", copyreg.dispatch_table).get(cls):
            return reducer(obj)
        if cls is FunctionType or issubclass(cls, type):
            return NotImplemented
        return obj.__reduce_ex__(self.watched_protocol)


class _Discard(io.RawIOBase):
    def write(self, data: Any) -> int:
        return len(memoryview(data))


def watch_dump(
    codec: Codec,
    record: Recording,
    report: Callable[[Position], None],
    skipped: Sequence[object] = (),
) -> None:
    """Dump again without the `skipped` parts, reporting each move. Fails as the dump does."""
    trail = _Trail(record, report)
    if codec.pickler is None:
        _watch_deepcopy(record.objects[0], trail, skipped)
        return
    pickler = codec.pickler(_Watcher, _Discard())  # type: ignore[arg-type]
    identities = set(map(id, skipped))
    pickler.trail, pickler.is_skipped = trail, lambda obj: id(obj) in identities
    pickler.dump(record.objects[0])


def _watch_deepcopy(obj: object, trail: _Trail, skipped: Sequence[object]) -> None:
    def profile(frame: FrameType, event: str, result: object) -> None:
        if frame.f_code is copy.deepcopy.__code__:
            if event == "call":
                trail.enter(frame.f_locals["x"])
            # A call that raises also "returns" None; it must stay on the trail.
            elif event == "return" and (result is not None or frame.f_locals["x"] is None):
                trail.leave()

    previous = sys.getprofile()
    sys.setprofile(profile)
    try:
        copy.deepcopy(obj, {id(part): part for part in skipped})
    finally:
        sys.setprofile(previous if callable(previous) else None)


def memo_of(codec: Codec, record: Recording) -> dict[int, int]:
    """The snapshot's node for each number that the pickle gives to an object."""
    if codec.pickler is None or not record.objects:
        return {}
    pickler = codec.pickler(type("Plain", (), {}), _Discard())  # type: ignore[arg-type]
    pickler.dump(record.objects[0])
    known = record.nodes_by_id
    return {entry[0]: known[key][0] for key, entry in pickler.memo.copy().items() if key in known}
