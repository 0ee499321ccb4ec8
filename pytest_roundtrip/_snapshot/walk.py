"""Walk an object graph, breadth first and without recursion, into a snapshot."""

import gc
import warnings
from bisect import bisect_right
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from math import copysign
from types import FunctionType
from typing import Any, Final

from .._errors import GraphTooLargeError
from .._text import module_of, type_name
from . import classes, definitions, unfolding
from .elements import Elements
from .layouts import Layout, Layouts
from .model import NAN, NEGATIVE_ZERO, Form, Kind, Snapshot
from .parts import Members, Numbers, Pairs, Parts, Record, Shared, Text, Unreadable
from .registry import UserParts

_ATOMS: Final = frozenset(map(id, (str, int, bool, type(None), bytes, Text, Numbers)))

_IGNORE_WARNINGS: Final = ("ignore", None, Warning, None, 0)
_LEAST_MADE_UP: Final = 10_000

_LIST: Final = Form(Kind.SEQUENCE, "list")
_TUPLE: Final = Form(Kind.SEQUENCE, "tuple", mutable=False)
_DICT: Final = Form(Kind.MAPPING, "dict")
_SET: Final = Form(Kind.SET, "set")
_FROZENSET: Final = Form(Kind.SET, "frozenset", mutable=False)
_SHARED: Final = Form(Kind.SEQUENCE, "token", owned=False)
_CLASS: Final = Form(Kind.CLASS, "type", mutable=False, owned=False)
_FUNCTION: Final = Form(Kind.FUNCTION, "function", mutable=False, owned=False)
_CLASS_NAME: Final = _CLASS._replace(kind=Kind.REFERENCE)
_FUNCTION_NAME: Final = _FUNCTION._replace(kind=Kind.REFERENCE)


class Camera:
    """Takes the snapshots of one check."""

    def __init__(self, max_objects: int, user_adapters: dict[str, UserParts] | None = None) -> None:
        self.max_objects = max_objects
        self.layouts = Layouts(user_adapters)
        # For native types that nobody has vetted: whether asking for their state is safe.
        self.is_safe: dict[str, bool] = {}
        self.cautious = False  # whether a type that isn't listed there goes unread

    def take_cautiously(self, obj: object) -> Snapshot:
        self.cautious = True
        try:
            return self.take(obj)
        finally:
            self.cautious = False

    def take(self, obj: object, define_root: bool = False) -> Snapshot:
        """`define_root` records a class or function by its definition even if it is importable."""
        collects = gc.isenabled()
        gc.disable()  # the walk makes many small tuples, and no garbage
        # Cheaper than catch_warnings, which also makes every warning that was shown show again.
        filters: Any = warnings.filters
        filters.insert(0, _IGNORE_WARNINGS)
        try:
            return _Walk(self, obj, define_root).run()
        finally:
            with suppress(ValueError):  # an adapter may have reset them
                filters.remove(_IGNORE_WARNINGS)
            if collects:
                gc.enable()


class _Walk:
    def __init__(self, camera: Camera, root: object, define_root: bool) -> None:
        self.camera = camera
        self.snapshot = Snapshot([root])
        self.defined = root if define_root else None
        self.layouts: dict[int, Layout] = {}
        self.tokens: dict[Hashable, Shared] = {}
        self.adapted: list[object] = []
        self.first_in_memory: dict[Hashable, int] = {}

    def run(self) -> Snapshot:
        # The hot loop: plain containers are handled inline, and names are local.
        snapshot, limit, layouts = self.snapshot, self.camera.max_objects, self.layouts
        cells, forms, starts = snapshot.cells, snapshot.forms, snapshot.starts
        objects, seen = snapshot.objects, snapshot.nodes_by_id
        for position, value in enumerate(cells):  # `cells` grows as the loop runs
            cls = type(value)
            if id(cls) in _ATOMS:
                continue
            if cls is float:
                if value != value:
                    cells[position] = NAN
                elif not value and copysign(1, value) < 0:
                    cells[position] = NEGATIVE_ZERO
                continue
            if cls is Shared:
                value = self.tokens.setdefault(value.key, value)
            if id(value) in seen:
                cells[position] = node = seen[id(value)]
                snapshot.revisits += forms[node[0]].owned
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
            elif id(cls) in layouts:
                form = self._instance(value, layouts[id(cls)])
            elif cls is Unreadable or issubclass(cls, Elements):
                self._array_values(value, bisect_right(starts, position) - 1)
                continue
            else:
                form = self._other(value, cls)
            cells[position] = seen[id(value)] = (len(objects),)
            objects.append(value)
            forms.append(form)
            starts.append(start)
            if len(cells) > limit:
                raise self._too_large(form)
        return snapshot

    def _other(self, value: Any, cls: type) -> Form:
        cells = self.snapshot.cells
        if cls is set or cls is frozenset or cls is Members:
            cells += _in_stable_order(value)
            return _FROZENSET if cls is frozenset else _SET
        if cls is Pairs:
            cells += value.keys + value.values
            return _DICT
        if cls is Shared:
            return _SHARED
        if cls is Record:
            self._record(value.parts)
            return Form(Kind.RECORD, value.type_name)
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
        snapshot = self.snapshot
        layout = self.layouts[id(cls)] = self.camera.layouts.of(cls)
        snapshot.may_crash |= layout.hooks.may_crash
        snapshot.has_hooks |= layout.hooks.may_change_original
        camera, name = self.camera, layout.form.type_name
        if layout.read_cautiously and not camera.is_safe.get(name, not camera.cautious):
            snapshot.unread_natives.add(name)
            layout = self.layouts[id(cls)] = replace(layout, read=layout.read_cautiously)
        if layout.adapter and not layout.adapter.complete:
            snapshot.has_hidden_state = True
            snapshot.has_hooks |= not layout.adapter.vetted
            snapshot.may_crash |= not layout.adapter.vetted
        return layout

    def _instance(self, value: object, layout: Layout) -> Form:
        self._record(layout.read(value))
        if layout.is_users:
            self._count_adapted(value, layout.form)
        if layout.adapter and layout.adapter.probe:
            self.snapshot.probes.append((len(self.snapshot.objects), layout.adapter.probe))
        return layout.form

    def _count_adapted(self, value: object, form: Form) -> None:
        """An endless adapter would take minutes to reach `max_objects` itself."""
        self.adapted.append(value)
        allowed = max(self.camera.max_objects // 100, _LEAST_MADE_UP)
        if len(self.adapted) % (2 * allowed) == 0:
            root = self.snapshot.objects[0]
            if unfolding.made_up(root, self.adapted) > allowed:
                raise self._too_large(form)

    def _too_large(self, form: Form) -> GraphTooLargeError:
        return GraphTooLargeError(
            f"the object is too large for max_objects={self.camera.max_objects:,}; raise the "
            f"option, unless the state of {form.type_name} unfolds without end"
        )

    def _define(self, parts: Parts) -> None:
        # A serializer also visits the globals that the code reads, and the record doesn't.
        self.snapshot.may_crash = True
        self._record(parts)

    def _record(self, parts: Parts) -> None:
        self.snapshot.labels[len(self.snapshot.objects)] = tuple(parts)
        self.snapshot.cells += parts.values()

    def _array_values(self, values: Elements | Unreadable, owner: int) -> None:
        snapshot = self.snapshot
        if isinstance(values, Unreadable):
            snapshot.unsafe_to_read = snapshot.may_crash = True
            return
        snapshot.elements[owner] = values
        if values.device:
            snapshot.devices.add(values.device)
        if values.memory is not None:
            first = self.first_in_memory.setdefault(values.memory, owner)
            if first != owner:
                snapshot.aliases[owner] = snapshot.aliases[first] = first


def _in_stable_order(members: Any) -> list[object]:
    """Sorted where that is safe, so that equal sets usually give identical snapshots."""
    members = list(members)
    kinds = {id(type(member)) for member in members}
    return sorted(members) if kinds in ({id(str)}, {id(int)}) else members
