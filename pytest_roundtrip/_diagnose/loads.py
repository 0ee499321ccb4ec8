"""Replay a load in the pure-Python unpickler, to see what it is rebuilding when it fails."""

import copyreg
import io
from collections.abc import Callable
from typing import Any, NamedTuple

from .._attempt import entries, is_machinery
from .._system.real import pickle
from .._text import type_name


class Rebuilding(NamedTuple):
    name: str  # of the class or function
    number: int | None = None  # the pickle's number for the object
    exists: bool = False  # if not, the number is the next one, which it was going to get


def _name(target: Any) -> str:
    if isinstance(target, type):
        return type_name(target)
    name = getattr(target, "__qualname__", type(target).__name__)
    return f"{getattr(target, '__module__', None) or 'builtins'}.{name}".removeprefix("builtins.")


class _Replay(pickle._Unpickler):
    stack: list[Any]
    memo: dict[int, Any]

    def __init__(self, data: bytes, report: Callable[[Rebuilding], None]) -> None:
        super().__init__(io.BytesIO(data))
        self.report = report
        self.numbers: dict[int, int] = {}
        self.numbered = 0
        watched = {
            pickle.REDUCE: lambda: self._calling(*self.stack[-2:]),
            pickle.NEWOBJ: lambda: self._calling(self.stack[-2]),
            pickle.NEWOBJ_EX: lambda: self._calling(self.stack[-3]),
            pickle.BUILD: lambda: self._filling(self.stack[-2]),
            pickle.APPEND: lambda: self._filling(self.stack[-2]),
            pickle.SETITEM: lambda: self._filling(self.stack[-3]),
            **dict.fromkeys(
                (pickle.APPENDS, pickle.SETITEMS, pickle.ADDITEMS),
                lambda: self._filling(vars(self)["metastack"][-1][-1]),
            ),
        }
        steps = {code[0]: _after(watch, self.dispatch[code[0]]) for code, watch in watched.items()}
        self.dispatch = self.dispatch | steps  # type: ignore[misc]

    def find_class(self, module: str, name: str) -> Any:
        self.report(Rebuilding(f"{module}.{name}"))
        if (module, name) in (("__builtin__", "__main__"), ("__builtin__", "NoneType")):
            import dill  # only dill writes these two

            return dill.Unpickler(io.BytesIO()).find_class(module, name)
        return super().find_class(module, name)

    def _calling(self, target: Any, args: Any = ()) -> None:
        generic = getattr(target, "__module__", None) == copyreg.__name__
        self.report(Rebuilding(_name(args[0] if generic and args else target), len(self.memo)))

    def _filling(self, obj: object) -> None:
        for number in range(self.numbered, len(self.memo)):
            self.numbers[id(self.memo.get(number))] = number
        self.numbered = len(self.memo)
        self.report(Rebuilding(type_name(type(obj)), self.numbers.get(id(obj)), exists=True))


def _after(watch: Callable[[], None], step: Callable[[Any], None]) -> Callable[[Any], None]:
    def watched(unpickler: Any) -> None:
        watch()
        step(unpickler)

    return watched


def watch_load(data: bytes, report: Callable[[Rebuilding], None]) -> None:
    """Load again, reporting each step. Raises or crashes as the load does."""
    _Replay(data, report).load()


def from_traceback(error: BaseException) -> Rebuilding | None:
    """The first function that the serializer called, if it is written in Python."""
    for entry in entries(error):
        frame = entry.tb_frame
        if not is_machinery(frame):
            code, variables = frame.f_code, frame.f_locals
            if code.co_varnames[:1] == ("self",) and "self" in variables:
                return Rebuilding(f"{type_name(type(variables['self']))}.{code.co_name}")
            return Rebuilding(f"{frame.f_globals.get('__name__')}.{code.co_name}")
    return None
