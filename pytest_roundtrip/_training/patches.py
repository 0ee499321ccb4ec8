"""Carry what the test has patched, with `monkeypatch` or `unittest.mock`, into each run."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, Final, NamedTuple

from .._errors import OptionError, WorkerError
from .._snapshot import classes
from .._snapshot.module_globals import globals_of, namespaces
from .._system.imports import on_import
from .._system.real import os
from .._text import module_of, type_name
from .._worker import jobs
from . import mocks

_NOT_THE_TESTS: Final = ("_pytest", "pytest", "pluggy", "pytest_roundtrip", "xdist", "pyfakefs")
_DEEPEST: Final = 3  # of the objects that are searched for below a module's globals
_ABSENT: Final = object()

Route = tuple[tuple[bool, Any], ...]  # from a module: whether each step is a key, and its name
_originals: Final[dict[tuple[str, Route], object]] = {}  # in a run: what the patches replaced


class Patch(NamedTuple):
    module: str
    route: Route  # to what is patched, which is the last step
    value: bytes | None  # None if it is deleted
    obstacle: str | None = None  # why it can't travel

    def __str__(self) -> str:
        return self.module + "".join(f"[{n!r}]" if key else f".{n}" for key, n in self.route)


class _Active(NamedTuple):
    target: Any
    is_key: bool
    name: Any
    original: object

    @property
    def value(self) -> object:
        if self.is_key:
            return self.target.get(self.name, _ABSENT)
        if isinstance(self.target, type | ModuleType):
            return vars(self.target).get(self.name, _ABSENT)
        return getattr(self.target, self.name, _ABSENT)


class Patches:
    """The test's patches, as they are now."""

    def __init__(self) -> None:
        active = [each for each in _active() if _is_the_tests(each)]
        places = _places({id(each.target): each.target for each in active})
        self._routes = [
            (module, (*route, (each.is_key, each.name)), each)
            for each in active
            for module, route in places.get(id(each.target), ())
        ]
        self._replaced = {
            id(each.original): (module, route)
            for module, route, each in self._routes
            if callable(each.original) and not isinstance(each.target, type)
        }
        unplaced = {type_name(type(e.target)) for e in active if id(e.target) not in places}
        self.remarks = [
            f"a patch to a {name} that no module holds reaches a run only if train holds it"
            for name in sorted(unplaced)
        ]
        self.all = [self._packed(*each) for each in self._routes]

    def pack(self, value: object, what: str) -> bytes:
        """Pickle it, with a mock as a new one, and what a patch has replaced by its place."""
        replaced = self._replaced

        class Mixin(jobs.KeepsFileNames):
            def reducer_override(self, obj: object) -> Any:
                if id(obj) in replaced:
                    return _original, replaced[id(obj)]
                return mocks.reduction(obj) or super().reducer_override(obj)

        return jobs.pack(value, what, Mixin)

    def _packed(self, module: str, route: Route, active: _Active) -> Patch:
        if (value := active.value) is _ABSENT:
            return Patch(module, route, None)
        try:
            return Patch(module, route, self.pack(value, "its value"))
        except WorkerError as error:
            return Patch(module, route, None, str(error))

    def refuse_any_to(self, file: str) -> None:
        """Raise OptionError if the file that a command runs is a patched module's."""
        for patch in self.all:
            patched = globals_of(sys.modules.get(patch.module)).get("__file__")
            if patched and os.path.realpath(patched) == os.path.realpath(file):
                raise OptionError(
                    f"the test has patched {patch}, but the command runs that file anew as "
                    "__main__; give the value as an argument, or check a function that calls main()"
                )


def _instances(module: str, name: str) -> list[Any]:
    cls = classes.imported(module, name)
    return [each for each in gc.get_referrers(cls) if type(each) is cls] if cls else []


def _active() -> Iterator[_Active]:
    for each in _instances("_pytest.monkeypatch", "MonkeyPatch"):
        yield from (_Active(target, False, name, old) for target, name, old in each._setattr)
        yield from (_Active(target, True, key, old) for target, key, old in each._setitem)
    for module in ("unittest.mock", "mock.mock"):
        for each in _instances(module, "_patch"):
            if hasattr(each, "is_local"):  # only between its start and its stop
                yield _Active(each.target, False, each.attribute, each.temp_original)
        for each in _instances(module, "_patch_dict"):
            if each._original is not None:
                keys = {*each.values, *(each._original if each.clear else ())}
                yield from (
                    _Active(each.in_dict, True, k, each._original.get(k, _ABSENT)) for k in keys
                )


def _is_the_tests(patch: _Active) -> bool:
    if patch.target is sys.modules["os"].environ or patch.value is patch.original:
        return False
    return all(_package_of(each) not in _NOT_THE_TESTS for each in (patch.target, patch.value))


def _package_of(obj: object) -> str:
    if issubclass(type(obj), ModuleType):
        name = globals_of(obj).get("__name__")
    elif type(obj) is FunctionType:
        name = obj.__module__
    else:
        name = module_of(obj if isinstance(obj, type) else type(obj))
    return str(name).partition(".")[0]


def _places(targets: dict[int, Any]) -> dict[int, list[tuple[str, Route]]]:
    """Return, by the id of each target, the modules that lead to it, with the way from each."""
    found: dict[int, list[tuple[str, Route]]] = {}
    for key, target in targets.items():
        if isinstance(target, ModuleType) and sys.modules.get(target.__name__) is target:
            found[key] = [(target.__name__, ())]
        elif isinstance(target, type) and classes.is_importable(
            target, module_of(target), target.__qualname__
        ):
            steps = target.__qualname__.split(".")
            found[key] = [(module_of(target), tuple((False, step) for step in steps))]
    level: list[tuple[str, Route, object]] = [(n, (), sys.modules[n]) for n, _ in namespaces()]
    for _ in range(_DEEPEST):
        if not (wanted := targets.keys() - found.keys()):
            break
        level = [(m, (*route, step), part) for m, route, obj in level for step, part in _parts(obj)]
        for module, route, part in level:
            if id(part) in wanted:
                found.setdefault(id(part), []).append((module, route))
        own = {m for m, _ in namespaces() if not classes.is_installed(sys.modules[m])}
        level = [each for each in level if each[0] in own and type(each[2]) is not ModuleType]
    return found


def _parts(obj: Any) -> Iterator[tuple[tuple[bool, Any], object]]:
    if issubclass(type(obj), ModuleType):
        yield (False, "__dict__"), globals_of(obj)
    if issubclass(type(obj), dict):
        yield from (((True, k), v) for k, v in list(dict.items(obj)) if type(k) in (str, int))
    elif type(obj) is not FunctionType:
        held = classes.namespace(obj) if isinstance(obj, type) else classes.attributes(obj)
        yield from (((False, n), v) for n, v in held.items() if type(n) is str and n[:2] != "__")


def _follow(obj: Any, route: Route) -> Any:
    for is_key, name in route:
        obj = obj[name] if is_key else getattr(obj, name)
    return obj


def _original(module: str, route: Route) -> object:
    imported = import_module(module)  # which may apply the patch
    return _originals[module, route] if (module, route) in _originals else _follow(imported, route)


def apply(patches: list[Patch], refuse: Callable[[Exception], object]) -> None:
    """In a run: make each patch, as soon as its module is imported."""
    for patch in patches:
        on_import(patch.module, partial(_apply, patch, refuse))


def _apply(patch: Patch, refuse: Callable[[Exception], object], module: ModuleType) -> None:
    (is_key, name), obstacle = patch.route[-1], patch.obstacle
    with suppress(AttributeError, LookupError):
        _originals.setdefault((patch.module, patch.route), _follow(module, patch.route))
    try:
        target = _follow(module, patch.route[:-1])
        if patch.value is not None:
            value = jobs.unpack(patch.value, "its value")
            target.__setitem__(name, value) if is_key else setattr(target, name, value)
        elif obstacle is None:
            with suppress(AttributeError, LookupError):
                target.__delitem__(name) if is_key else delattr(target, name)
    except (WorkerError, AttributeError, LookupError) as error:
        obstacle = str(error)
    if obstacle:
        advice = "patch it with something that cloudpickle can dump, or patch it inside train"
        refuse(OptionError(f"the test's patch to {patch} can't reach a run: {obstacle}; {advice}"))
