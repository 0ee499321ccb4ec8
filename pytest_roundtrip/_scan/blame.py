"""Name the place to fix for a finding: the code that ran, or else the class that holds the part."""

import copyreg
import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any, Final

from .._attempt import attempt
from .._report.findings import Finding
from .._run.effects import Part
from .._snapshot import classes
from .._snapshot.code import declaring_class
from .._snapshot.model import Recording
from .._snapshot.traits import is_foundation
from .._system.real import os
from .._text import module_of, type_name
from .results import Blame, Definition
from .suite_code import SuiteCode

_PICKLING: Final[tuple[str, ...]] = (
    *("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"),
    *("__getnewargs_ex__", "__getnewargs__"),
)
# A load looks for `__setstate__` on an empty object, and calls these to rebuild one.
_RUN_BY_A_LOAD: Final = ("__new__", "__init__", "__hash__", "__setitem__")
_lines: Final[dict[tuple[str, str], int | None]] = {}
_Method = tuple[type, str, FunctionType]


def blame(
    record: Recording,
    way: Sequence[Part],
    finding: Finding,
    suite: SuiteCode,
    fails_alone: Callable[[Part], bool],
) -> Blame:
    """Blame the innermost of the library's objects on the way that shows the fault by itself."""
    own = [part for part in way if suite.is_an_instance(part.obj)]
    maker = _maker_of(way[-1].obj, suite) if finding.kind in ("dump", "load") else None
    if finding.kind == "dump" and not maker:
        maker = _maker_of_class(way[-1].obj, suite)
    if not own:
        place = maker or Definition(type_name(type(way[0].obj)), None)
        return Blame(place.name, finding._detail.cause.attribute, None, place.location, True)
    if finding.kind == "entangled":  # the shared part is never the one that shares it
        own = [part for part in own if part.steps != finding._detail.steps] or own
    part = next((each for each in reversed(own[1:]) if fails_alone(each)), own[0])
    cls, below = type(part.obj), finding._detail.steps[len(part.steps) :]
    attribute = below[0][1:] if below and below[0].startswith(".") else ""
    is_indirect = finding._detail.cause.type_name not in map(type_name, classes.mro(cls))
    if found := _getattr_that_ran(record, finding):
        owner, name, function = found
        is_indirect |= owner not in classes.mro(cls)
        return Blame(type_name(owner), attribute, name, _location(function, owner), is_indirect)
    if maker and finding.kind == "dump" and maker.is_class:
        is_indirect |= maker.name not in map(type_name, classes.mro(cls))
        holder = None if is_indirect else Definition(type_name(cls), _location(cls, cls))
        return Blame(maker.name, attribute, None, maker.location, is_indirect, holder)
    if type(reducer := copyreg.dispatch_table.get(cls)) is FunctionType:
        name = f"{reducer.__module__}.{reducer.__qualname__}"
        return Blame(type_name(cls), attribute, name, _location(reducer, reducer), is_indirect)
    if found := _hook(cls, finding, attribute):
        owner, name, function = found
        location = _location(function, owner)
        return Blame(type_name(owner), attribute, name, location, is_indirect, None, maker)
    owner = declaring_class(cls, attribute) if attribute else cls
    owner = owner if suite.is_scanned(owner) else cls
    holder, location = Definition(type_name(cls), _location(cls, cls)), _location(owner, owner)
    return Blame(type_name(owner), attribute, None, location, is_indirect, holder, maker)


def function_in(part: Any) -> FunctionType | None:
    """Return the function that it is, or that a method or a `partial` calls."""
    while type(part) in (MethodType, partial):
        part = part.__func__ if type(part) is MethodType else part.func
    return part if type(part) is FunctionType else None


def _maker_of(part: object, suite: SuiteCode) -> Definition | None:
    """Return the class, or else the function, whose code made this function of the library."""
    if not ((function := function_in(part)) and suite.is_the_packages(function)):
        return None
    module = str(function.__globals__["__name__"])
    # `functools.wraps` gives a function another's names, but leaves those of its code.
    qualname = getattr(function.__code__, "co_qualname", function.__qualname__)
    outer = qualname.partition(".<locals>")[0]
    if isinstance(cls := classes.imported(module, outer.rpartition(".")[0]), type):
        return Definition(type_name(cls), _location(cls, cls), is_class=True)
    return Definition(f"{module}.{outer}", _file_and_line(module, function.__code__.co_firstlineno))


def _maker_of_class(part: Any, suite: SuiteCode) -> Definition | None:
    """Return the module that made its class with `type()`, under a name that leads nowhere."""
    cls = part if issubclass(type(part), type) else type(part)
    module, name = module_of(cls), cls.__qualname__
    if "<locals>" in name or classes.imported(module, name) is not None or classes.is_native(cls):
        return None
    return Definition(module, _file_and_line(module, None)) if suite.is_scanned(cls) else None


def _has_raised(found: _Method | None, finding: Finding) -> bool:
    code = found and found[2].__code__
    return bool(code and (code.co_filename, code.co_firstlineno) in finding._detail.frames)


def _getattr_that_ran(record: Recording, finding: Finding) -> _Method | None:
    """A load's search for the part is no guide here, since the recursion breaks it too."""
    methods = (_defined(cls, ("__getattr__",)) for cls in record.classes)
    is_load = finding.kind == "load"
    return next((each for each in methods if is_load and _has_raised(each, finding)), None)


def _hook(cls: type, finding: Finding, attribute: str) -> _Method | None:
    names = ("__deepcopy__", *_PICKLING) if finding.serializer == "deepcopy" else _PICKLING
    if finding.kind == "dump" and attribute:  # the others don't choose which attributes are dumped
        names = tuple(name for name in names if not name.startswith(("__getnew", "__set")))
    defined = [found for name in names if (found := _defined(cls, (name,)))]
    if raising := [each for each in defined if _has_raised(each, finding)]:
        return raising[-1]
    found = _defined(cls, names)
    if finding.kind == "load":
        called = (_defined(cls, (name,)) for name in _RUN_BY_A_LOAD)
        refused = finding._detail.refused_call
        ran = (
            each for each in called if each and (each[1] == refused or _has_raised(each, finding))
        )
        return found or next(ran, None)
    if found and _asks_for_state(found[2]):
        return _defined(cls, ("__getstate__",)) or found
    return found


def _asks_for_state(hook: FunctionType) -> bool:
    """Say whether it leaves the state to `__getstate__`, which is then the place to fix."""
    code = hook.__code__
    return hook.__name__ != "__getstate__" and "__getstate__" in (*code.co_names, *code.co_consts)


def _defined(cls: type, names: tuple[str, ...]) -> _Method | None:
    for base in classes.mro(cls):
        for name in () if is_foundation(base) else names:
            member = classes.namespace(base).get(name)
            if type(function := getattr(member, "__func__", member)) is FunctionType:
                return base, name, function
    return None


def _location(definition: Any, owner: Any) -> str | None:
    module = module_of(owner) if isinstance(owner, type) else owner.__module__
    code = getattr(attempt(inspect.unwrap, definition)[0], "__code__", None)
    if code is not None and code.co_filename == getattr(sys.modules.get(module), "__file__", None):
        return _file_and_line(module, code.co_firstlineno)
    return _file_and_line(module, _line_of(owner))  # a class, or a decorator's hook


def _line_of(definition: Any) -> int | None:
    key = definition.__module__, definition.__qualname__
    if key not in _lines:  # finding a class parses its whole file
        _lines[key] = (attempt(inspect.getsourcelines, definition)[0] or ((), None))[1]
    return _lines[key]


def _file_and_line(module: str, line: int | None) -> str | None:
    """Return `file:line`, from the folder that holds the package."""
    if not isinstance(file := getattr(sys.modules.get(module), "__file__", None), str):
        return None
    depth = module.count(".") + 1 + (os.path.basename(file) == "__init__.py")
    return "/".join(file.split(os.sep)[-depth:]) + (f":{line}" if line else "")
