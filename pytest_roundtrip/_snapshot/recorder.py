"""Walk an object graph, breadth first and without recursion, into a recording."""

import gc
import warnings
from bisect import bisect_right
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from math import copysign
from types import FunctionType
from typing import Any, Final

from .._attempt import is_out_of_device_memory
from .._errors import AdapterError, CheckerError, GraphTooLargeError
from .._text import describe_error, module_of, type_name
from . import classes, definitions, unfolding
from .elements import Elements
from .inert import INSTANCE_HOOKS
from .layouts import Layout, Layouts
from .model import NAN, NEGATIVE_ZERO, Form, NodeKind, Recording, Snapshot
from .module_globals import ClassAttributes, ModuleGlobals
from .parts import OPAQUE, UNREAD, Members, Numbers, Pairs, Parts, Record, Shared, Text, Unreadable
from .places import path_to_cell
from .registry import UserParts

_IGNORE_WARNINGS: Final = ("ignore", None, Warning, None, 0)
_LEAST_MADE_UP: Final = 10_000

_LIST: Final = Form(NodeKind.SEQUENCE, "list")
_TUPLE: Final = Form(NodeKind.SEQUENCE, "tuple", mutable=False)
_DICT: Final = Form(NodeKind.MAPPING, "dict")
_SET: Final = Form(NodeKind.SET, "set")
_FROZENSET: Final = Form(NodeKind.SET, "frozenset", mutable=False)
_SHARED: Final = Form(NodeKind.SEQUENCE, "token", owned=False)
_CLASS: Final = Form(NodeKind.CLASS, "type", mutable=False, owned=False)
_FUNCTION: Final = Form(NodeKind.FUNCTION, "function", mutable=False, owned=False)
LEFT_OUT: Final = Form(NodeKind.RECORD, "part that is left out", mutable=False, owned=False)
_CLASS_NAME: Final = _CLASS._replace(kind=NodeKind.REFERENCE)
_FUNCTION_NAME: Final = _FUNCTION._replace(kind=NodeKind.REFERENCE)


class Recorder:
    """Takes the recordings of one check."""

    def __init__(
        self,
        max_objects: int,
        user_adapters: dict[str, UserParts] | None = None,
        is_left_out: Callable[[object], bool] | None = None,
    ) -> None:
        """A part for which `is_left_out` is true is recorded as empty."""
        self.max_objects, self.is_left_out = max_objects, is_left_out
        self.layouts = Layouts(user_adapters)
        self.module_globals = ModuleGlobals()
        # For unknown native types that a child has tried: whether it survived reading them.
        self.is_readable: dict[str, bool] = {}

    def record(
        self,
        obj: object,
        cautious: bool = False,
        define_root: bool = False,
        like: Snapshot | None = None,
    ) -> Recording:
        """`cautious` leaves unread the unknown native types that no child has tried.

        `define_root` records a class or function by its definition even if it is importable.
        Attributes take the order that they have in `like`, so that a copy's tables are identical.
        """
        collects = gc.isenabled()
        gc.disable()  # the walk makes many small tuples, and no garbage
        # Cheaper than catch_warnings, which also makes every warning that was shown show again.
        filters: Any = warnings.filters
        filters.insert(0, _IGNORE_WARNINGS)
        try:
            return _Walk(self, obj, cautious, define_root, like).run()
        finally:
            with suppress(ValueError):  # an adapter may have reset them
                filters.remove(_IGNORE_WARNINGS)
            if collects:
                gc.enable()

    def define(self, obj: object) -> Recording:
        return self.record(obj, define_root=True)


class _Walk:
    def __init__(
        self,
        recorder: Recorder,
        root: object,
        cautious: bool,
        define_root: bool,
        like: Snapshot | None,
    ) -> None:
        self.orders = like.labels if like else {}
        self.recorder, self.cautious = recorder, cautious
        self.recording = Recording([root])
        self.class_attributes = ClassAttributes(self.recording.classes)
        self.defined = root if define_root else None
        self.layouts: dict[int, Layout] = {}
        self.tokens: dict[Hashable, Shared] = {}
        self.adapted: list[object] = []
        self.first_in_memory: dict[Hashable, int] = {}

    def run(self) -> Recording:
        # The hot loop: plain containers are handled inline, and names are local. It calls `id`
        # sparingly, since in a child each call runs the guard's audit hook.
        recording, limit, layouts = self.recording, self.recorder.max_objects, self.layouts
        cells, forms, starts = recording.cells, recording.forms, recording.starts
        objects, seen = recording.objects, recording.nodes_by_id
        position = 0
        try:
            for position, value in enumerate(cells):  # `cells` grows as the loop runs
                cls = type(value)
                if cls is str or cls is int or cls is bool or value is None:
                    continue
                if cls is Text or cls is Numbers or cls is bytes:
                    continue
                if cls is float:
                    if value != value:
                        cells[position] = self._nan(value, position)
                    elif not value and copysign(1, value) < 0:
                        cells[position] = NEGATIVE_ZERO
                    continue
                if cls is Shared:
                    value = self.tokens.setdefault(value.key, value)
                if node := seen.get(key := id(value)):
                    cells[position] = node
                    recording.revisits += forms[node[0]].owned
                    continue
                start = len(cells)
                if cls is dict:
                    cells += value
                    cells += value.values()
                    form = _DICT
                elif cls is list:
                    cells += value
                    form = _LIST
                elif cls is tuple:
                    cells += value
                    form = _TUPLE
                elif cls is set or cls is frozenset or cls is Members:
                    cells += _in_stable_order(value)
                    form = _FROZENSET if cls is frozenset else _SET
                elif layout := layouts.get(id(cls)):
                    form = self._instance(value, layout)
                elif issubclass(cls, (Text, Elements)):
                    self._leaf(value, bisect_right(starts, position) - 1)
                    continue
                else:
                    form = self._other(value, cls)
                cells[position] = seen[key] = (len(objects),)
                objects.append(value)
                forms.append(form)
                starts.append(start)
                if len(cells) > limit:
                    raise self._too_large(form)
        except (AdapterError, GraphTooLargeError):
            raise
        except Exception as error:
            if is_out_of_device_memory(error):
                raise
            where = f"{path_to_cell(recording, position)} ({type_name(type(cells[position]))})"
            raise CheckerError(f"reading {where} raised {describe_error(error)}") from error
        return recording

    def _nan(self, value: float, position: int) -> Text:
        """As a key, a NaN is found only by its identity, which counts if others can name it."""
        recording = self.recording
        if owners := bisect_right(recording.starts, position):
            kind, start = recording.forms[owners - 1].kind, recording.starts[owners - 1]
            if kind is NodeKind.SET or kind is NodeKind.MAPPING:
                end = recording.starts[owners] if owners < len(recording.starts) else None
                keys = ((end or len(recording.cells)) - start) // (1 if kind is NodeKind.SET else 2)
                if position < start + keys:
                    return self.recorder.module_globals.name_of(value) or NAN
        return NAN

    def _other(self, value: Any, cls: type) -> Form:
        cells = self.recording.cells
        if cls is Pairs:
            cells += value.keys + value.values
            return _DICT
        if cls is Shared:
            return _SHARED
        if cls is Record:
            self._record(value.parts)
            return Form(NodeKind.RECORD, value.type_name)
        if self.recorder.is_left_out and self.recorder.is_left_out(value):
            self._define({})
            return LEFT_OUT
        if cls is FunctionType:
            if self._is_named(value, value.__module__, value.__qualname__):
                cells.append(Text(f"{value.__module__}.{value.__qualname__}"))
                return _FUNCTION_NAME
            self._define(definitions.function_parts(value))
            return _FUNCTION
        if issubclass(cls, type):
            if self._is_named(value, module_of(value), value.__qualname__):
                cells.append(Text(type_name(value)))
                return _CLASS_NAME
            self._define(definitions.class_parts(value))
            return _CLASS
        return self._instance(value, self._meet(cls))

    def _is_named(self, value: object, module: object, qualname: str) -> bool:
        return value is not self.defined and (
            classes.is_importable(value, module, qualname)
            or (isinstance(value, type) and classes.is_native(value))
        )

    def _meet(self, cls: type) -> Layout:
        """Note what the first instance of a class means for the check."""
        recording, layout = self.recording, self.recorder.layouts.of(cls)
        recording.classes.append(cls)
        recording.inert &= layout.inert
        recording.has_hidden_state |= layout.hides_state
        name, cautious = layout.form.type_name, layout.read_cautiously
        if cautious and not self.recorder.is_readable.get(name, not self.cautious):
            recording.unread_natives.add(name)
            layout = replace(layout, read=lambda obj: cautious(obj) | OPAQUE)
        self.layouts[id(cls)] = layout
        return layout

    def _instance(self, value: object, layout: Layout) -> Form:
        recording, parts = self.recording, layout.read(value)
        node = len(recording.objects)
        if layout.identity and (layout.identity.topic or not parts):
            name = self.recorder.module_globals.name_of(value)
            if name := name or (None if parts else self.class_attributes.name_of(value)):
                parts = parts | {layout.identity: name}
        elif UNREAD in parts:
            recording.opaque.append(node)
        if recording.inert and not INSTANCE_HOOKS.isdisjoint(parts):
            recording.inert = False
        labels = tuple(parts)
        if (order := self.orders.get(node, labels)) != labels and parts.keys() == set(order):
            labels, parts = order, {label: parts[label] for label in order}
        recording.labels[node] = labels
        recording.cells += parts.values()
        if layout.is_users:
            self._count_adapted(value, layout.form)
        if layout.adapter and layout.adapter.hides_state:
            recording.has_hidden_state |= layout.adapter.hides_state(value)
        if layout.probe:
            recording.probes.append((node, layout.probe))
        return layout.form

    def _count_adapted(self, value: object, form: Form) -> None:
        """An endless adapter would take minutes to reach `max_objects` itself."""
        self.adapted.append(value)
        allowed = max(self.recorder.max_objects // 100, _LEAST_MADE_UP)
        if len(self.adapted) % (2 * allowed) == 0:
            root = self.recording.objects[0]
            if unfolding.made_up(root, self.adapted) > allowed:
                raise self._too_large(form)

    def _too_large(self, form: Form) -> GraphTooLargeError:
        return GraphTooLargeError(
            f"the object is too large for max_objects={self.recorder.max_objects:,}; raise the "
            f"option, unless the state of {form.type_name} unfolds without end"
        )

    def _define(self, parts: Parts) -> None:
        # A serializer also visits the globals that the code reads, and the recording doesn't.
        self.recording.inert = False
        self._record(parts)

    def _record(self, parts: Parts) -> None:
        self.recording.labels[len(self.recording.objects)] = tuple(parts)
        self.recording.cells += parts.values()

    def _leaf(self, values: Elements | Text, owner: int) -> None:
        recording = self.recording
        if isinstance(values, Unreadable):
            recording.unsafe_to_read, recording.inert = True, False
        if isinstance(values, Text):
            return
        recording.elements[owner] = values
        if values.device:
            recording.devices.add(values.device)
        if values.memory is not None:
            first = self.first_in_memory.setdefault(values.memory, owner)
            if first != owner:
                recording.aliases[owner] = recording.aliases[first] = first


def _in_stable_order(members: Any) -> list[object]:
    """Sorted where that is safe, so that equal sets usually give identical snapshots."""
    members = list(members)
    kind = type(members[0]) if len(members) > 1 else None
    is_plain = (kind is str or kind is int) and all(type(each) is kind for each in members)
    return sorted(members) if is_plain else members
