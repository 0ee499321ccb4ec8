"""Name the place to fix for a finding: a hook, or else the class that holds the part."""

import inspect
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, Final, NamedTuple

from .._attempt import attempt
from .._report.findings import Finding
from .._run.effects import Part
from .._snapshot import classes
from .._snapshot.code import declaring_class
from .._snapshot.traits import is_foundation
from .._system.real import os
from .._text import module_of, type_name

_PICKLING: Final = (
    *("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"),
    *("__getnewargs_ex__", "__getnewargs__"),
)
_LIVE_CLASSES: Final = frozenset(
    {
        *("_io._IOBase", "_socket.socket", "generator", "async_generator", "coroutine"),
        *("threading.Thread", "subprocess.Popen", "multiprocessing.process.BaseProcess"),
        *("tempfile._TemporaryFileWrapper", "multiprocessing.connection._ConnectionBase"),
    }
)


class Blame(NamedTuple):
    type: str
    attribute: str = ""
    hook: str | None = None
    location: str | None = None
    is_indirect: bool = False  # the finding itself names a class further down
    # The object's own class and its location, where no hook is to blame.
    holder: tuple[str, str | None] | None = None


def holds_a_live_resource(way: Sequence[Part], finding: Finding) -> bool:
    in_memory = ("_io.BytesIO", "_io.StringIO")
    parts = [part.obj for part in way]
    if classes.is_stdlib(type(parts[-1])):  # such as a codec's reader around a file
        parts += classes.attributes(parts[-1]).values()
    names = [{*map(type_name, classes.mro(type(part)))} for part in parts]
    is_live = any(each & _LIVE_CLASSES and each.isdisjoint(in_memory) for each in names)
    culprit = finding._detail.part  # a hook may have made it, and then it isn't on the way
    return is_live or culprit in _LIVE_CLASSES or culprit.startswith(("_io.", "socket."))


def blame(
    way: Sequence[Part],
    finding: Finding,
    is_scanned: Callable[[type], bool],
    fails_alone: Callable[[Part], bool],
) -> Blame:
    """Blame the innermost of the library's objects on the way that shows the fault by itself."""
    own = [part for part in way if is_scanned(type(part.obj))] or [way[0]]
    if finding.kind == "entangled":  # the shared part is never the one that shares it
        own = [part for part in own if part.steps != finding._detail.steps] or own
    part = next((each for each in reversed(own[1:]) if fails_alone(each)), own[0])
    cls, below = type(part.obj), finding._detail.steps[len(part.steps) :]
    attribute = below[0][1:] if below and below[0].startswith(".") else ""
    is_indirect = finding._detail.cause[0] not in map(type_name, classes.mro(cls))
    for names in _suspects(finding, attribute):
        if found := _defined(cls, names):
            if finding.kind != "load" and _asks_for_state(found[2]):
                found = _defined(cls, ("__getstate__",)) or found
            owner, name, function = found
            return Blame(type_name(owner), attribute, name, _location(function, owner), is_indirect)
    owner = declaring_class(cls, attribute) if attribute else cls
    owner = owner if is_scanned(owner) else cls
    location = _location(owner, owner)
    holder = type_name(cls), location if cls is owner else _location(cls, cls)
    return Blame(type_name(owner), attribute, None, location, is_indirect, holder)


def _asks_for_state(hook: FunctionType) -> bool:
    """Say whether it leaves the state to `__getstate__`, which is then the place to fix."""
    code = hook.__code__
    return hook.__name__ != "__getstate__" and "__getstate__" in (*code.co_names, *code.co_consts)


def _suspects(finding: Finding, attribute: str) -> list[tuple[str, ...]]:
    """Return the groups of methods to look for. The first group that the class has is to blame."""
    pickling = ("__deepcopy__", *_PICKLING) if finding.serializer == "deepcopy" else _PICKLING
    if finding.kind == "dump" and attribute:  # the others don't choose which attributes are dumped
        return [tuple(name for name in pickling if not name.startswith(("__getnew", "__set")))]
    if finding.kind != "load":
        return [pickling]
    # A load looks for `__setstate__` on an empty object, and calls some classes to rebuild them.
    if "__getattr__" in finding.message or "RecursionError" in finding.message:
        return [("__getattr__",), pickling]
    named = tuple(
        n for n in ("__new__", "__init__", "__hash__", "__setitem__") if n in finding.message
    )
    return [pickling, named]


def _defined(cls: type, names: tuple[str, ...]) -> tuple[type, str, FunctionType] | None:
    for base in classes.mro(cls):
        for name in () if is_foundation(base) else names:
            member = classes.namespace(base).get(name)
            if type(function := getattr(member, "__func__", member)) is FunctionType:
                return base, name, function
    return None


def _location(definition: Any, owner: type) -> str | None:
    """Return `file:line`, from the folder that holds the package."""
    module = module_of(owner)
    file = getattr(sys.modules.get(module), "__file__", None)
    code = getattr(attempt(inspect.unwrap, definition)[0], "__code__", None)
    if code is not None and code.co_filename == file:
        line = code.co_firstlineno
    else:  # a class, or a hook that a decorator gave it
        line = (attempt(inspect.getsourcelines, owner)[0] or ((), None))[1]
    if not isinstance(file, str):
        return None
    depth = module.count(".") + 1 + (os.path.basename(file) == "__init__.py")
    return "/".join(file.split(os.sep)[-depth:]) + (f":{line}" if line else "")
